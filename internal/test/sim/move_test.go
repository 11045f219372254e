package sim

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/memory"
)

// These are the deploys of a log that moves.
const unfrozen, frozen, imported = 1, 2, 3

// tries is how often the operator runs a command before the faults let up for it.
const tries = 4

// runMove is a history in which the log is sealed, and imported into a second home.
// The first home's sequencers run on beside it, with any config.
func (w *world) runMove() {
	defer w.stopAll()
	w.plan.change, w.move = "freeze", &move{cutSeal: w.r.IntN(3) == 0, dropped: map[store.QueueKey]bool{}}
	w.backUpState()
	w.burst(0)
	if w.plan.trail {
		w.burst(1)
	}
	w.locked(func() {
		if w.r.IntN(2) == 0 {
			w.backUpState()
		}
		w.deploys, w.move.lateBackup = frozen, w.r.IntN(2) == 0
	})
	last, ok := w.sealOldHome()
	if !ok {
		return
	}
	if w.r.IntN(2) == 0 {
		w.quiesce()
		w.move.restore()
		w.readHead()
		w.counts["fault: state restored after a seal"]++
	}
	if _, err := admin.Examine(context.Background(), w.operatorsLog(frozen, w.raw)); !errors.Is(err, admin.ErrSealed) {
		w.locked(func() { w.violate("recovery of a sealed log gave %v", err) })
	}
	w.burst(20)

	var accepted []*submission
	w.locked(func() {
		accepted, w.accepted, w.deploys = w.accepted, nil, imported
		w.move.other = home{raw: memory.New(), oracle: newOracle(), bodyFiles: newBodyFiles()}
		// The checkpoint mustn't go back from one home to the next, in size or in time.
		w.move.other.published, w.move.other.publishedTime = w.published, w.publishedTime
		w.changeHome()
	})
	if !w.importToNewHome(last) {
		return
	}
	w.burst(21)
	w.age()
	w.drain()
	w.stopAll()
	w.counts["path: grew in its new home"] += count(w.published.N > last.Size)
	w.changeHome()
	w.deploys = frozen
	w.checkOldHome(last, accepted)
}

func (w *world) backUpState() { w.move.restore = w.raw.State.(*memory.State).Backup() }

func (w *world) operatorsLog(deploys int, st store.Store) admin.StoredLog {
	return admin.StoredLog{Config: w.plan.config(deploys).Logs[0], Store: st, Keys: fixtureKeys{}, Now: time.Now}
}

// operate runs one of the operator's commands, as a process that meets faults.
func (w *world) operate(r *rand.Rand, deploys int, command func(context.Context, admin.StoredLog) error) error {
	w.mu.Lock()
	p, ctx := w.newProcess(fmt.Sprintf("%s%x", operator, r.Uint32()), r)
	w.mu.Unlock()
	log := w.operatorsLog(deploys, p.store(false))
	log.Now = p.now
	err := command(ctx, log)
	w.logf("%s ended: %v", p.name, err)
	return err
}

// sealOldHome seals the log while writers and sequencers of the last config are at work.
func (w *world) sealOldHome() (last logstore.Tree, ok bool) {
	defer w.locked(func() { w.faulty = true })
	for try := 0; ; try++ {
		r, calm := w.fork(), try >= tries
		if calm {
			w.locked(func() { w.faulty = false })
			w.stopAll()
			w.removeFalseCopies()
			w.tick(3 * time.Minute)
		}
		w.dropParked()
		var err error
		var sealing sync.WaitGroup
		sealing.Go(func() {
			time.Sleep(between(r, 0, pick[time.Duration](r, 100, 1000, 5000)*time.Millisecond))
			w.locked(w.noteWaiting)
			err = w.operate(r, frozen, func(ctx context.Context, log admin.StoredLog) error {
				log.Quiet = pick(r, 0, 0, time.Minute)
				plan, err := admin.ExamineSeal(ctx, log)
				if err == nil {
					last, _, err = plan.Apply(ctx)
				}
				return err
			})
		})
		if !calm {
			w.burst(10 + try)
		}
		sealing.Wait()
		w.locked(func() {
			w.counts["path: seal cut short"] += count(err != nil && w.move.sealed)
			if err != nil && try == tries+3 {
				w.violate("with no fault, the log can't be sealed: %v", err)
			}
		})
		if err == nil || try == tries+3 {
			return last, err == nil
		}
		w.startSequencer(w.fork(), 0, true)
		time.Sleep(between(w.r, time.Second, 20*time.Second))
	}
}

// dropParked does what seal asks of the operator first.
func (w *world) dropParked() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.move.sealed {
		return
	}
	log := w.operatorsLog(frozen, w.raw)
	parked, err := log.ListParked(context.Background())
	w.must(err)
	for _, p := range parked {
		w.move.dropped[p.Key] = true
		w.must(p.Drop(context.Background()))
	}
}

// importToNewHome imports the log while both homes' sequencers are at work.
func (w *world) importToNewHome(last logstore.Tree) (ok bool) {
	var old logstore.LogStore
	w.locked(func() { old = logstore.New(w.move.other.raw, w.plan.config(frozen).Logs[0]) })
	source := admin.Source{
		Size: last.Size, Kind: clients.All()[w.plan.config(imported).Logs[0].KindName],
		Status: func(context.Context, kind.About) (*kind.Status, error) { return nil, nil },
		Fetch: func(ctx context.Context, path string, _ []byte) ([]byte, error) {
			data, _, err := old.File(ctx, path)
			return slices.Clone(data), err
		},
	}
	defer w.locked(func() { w.faulty = true })
	for try := 0; ; try++ {
		w.locked(func() {
			w.faulty = try < tries
			// The source has every body that it ever had.
			w.changeHome()
			w.removeFalseCopies()
			w.putBack()
			w.changeHome()
		})
		for range 2 {
			w.startSequencer(w.fork(), between(w.r, 0, 2*time.Second), w.r.IntN(2) == 0)
		}
		err := w.operate(w.fork(), imported, func(ctx context.Context, log admin.StoredLog) error {
			log.HTTP = &http.Client{Transport: log.Store.Objects.(objects).process}
			plan, err := admin.ExamineImport(ctx, log, source)
			if err != nil {
				return err
			}
			return plan.Apply(ctx, log.Store)
		})
		w.locked(func() {
			w.counts["path: import cut short"] += count(err != nil && w.move.fenced)
			if ok = w.head.Shards > 0; !ok && (err == nil || try == tries+3) {
				w.violate("with no fault, the import left no head, and gave %v", err)
			}
		})
		if ok || try == tries+3 {
			return ok
		}
		time.Sleep(between(w.r, time.Millisecond, 20*time.Second))
	}
}

// checkOldHome looks at the sealed log once the faults have stopped. Each ticket that
// it accepted is in the tree that moved, or its writer is told that it isn't.
func (w *world) checkOldHome(last logstore.Tree, accepted []*submission) {
	w.tick(10 * time.Minute)
	if w.published != last.Merkle() || w.queued() > 0 {
		w.violate("the log was sealed at size %d, and has size %d and %d queued items", last.Size, w.published.N, w.queued())
	}
	wr := &writer{w: w, name: "late", r: w.fork()}
	for _, s := range accepted {
		for _, location := range s.locations {
			ticket, err := base64.RawURLEncoding.DecodeString(path.Base(location))
			w.must(err)
			key := store.QueueKeyFrom([store.QueueKeySize]byte(ticket[33:])).In(store.Parked)
			switch answer := wr.request(http.MethodGet, location, nil, http.Header{}); {
			case answer.Code == http.StatusOK:
				w.checkAnswer(s, answer.Body.Bytes())
			case answer.Code != http.StatusGone && !w.move.dropped[key]:
				w.violate("5: a ticket of the sealed log gives %d: %s", answer.Code, answer.Body)
			}
		}
	}
	w.deploys = unfrozen
	wr = &writer{w: w, name: "later", r: w.fork()}
	if status := wr.submit(wr.compose(0)); status != http.StatusForbidden {
		w.violate("a write to the sealed log got %d", status)
	}
}
