package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/memory"
)

// store returns the world's store as one process sees it. A lockless process
// gets a lock of its own, which nobody else ever holds.
func (p *process) store(lockless bool) store.Store {
	s := state{process: p}
	if lockless {
		s.ownLock = &memory.State{}
	}
	backend := store.Store{Objects: objects{p}, Queue: queue{p}, State: s, Records: records{p}, SpillOver: 900, Interval: 200 * time.Millisecond}
	if p.w.oneMachine() {
		return p.onOneMachine(backend)
	}
	return backend
}

func read[T any](ctx context.Context, p *process, label string, get func() (T, error)) (T, error) {
	var value, zero T
	err := p.do(ctx, call{label: label, effect: func(float64) (err error) {
		value, err = get()
		return err
	}})
	if err != nil {
		return zero, err
	}
	return value, nil
}

// some returns a share of a batch, and not only from its start.
func some[T any](items []T, share float64) []T {
	n := int(share * float64(len(items)))
	if int(share*1000)%2 == 0 {
		return items[:n]
	}
	return items[len(items)-n:]
}

type tagged struct {
	data []byte
	tag  string
}

type objects struct{ *process }

func (o objects) Get(ctx context.Context, key string) ([]byte, string, error) {
	got, err := read(ctx, o.process, "get "+key, func() (v tagged, err error) {
		v.data, v.tag, err = o.w.raw.Objects.Get(ctx, key)
		if !strings.HasPrefix(o.name, operator) {
			o.w.overtake(key)
		}
		return v, err
	})
	return got.data, got.tag, err
}

func (o objects) Put(ctx context.Context, key string, object store.Object, etag string) (string, error) {
	w, stored := o.w, ""
	if key == w.statementKey {
		w.locked(func() { w.sawStatement(object.Data) })
	}
	lose := strings.HasPrefix(key, "private/spills/") && o.chance("lose spill", "lost spill")
	err := o.do(ctx, call{label: "put " + key, write: true, effect: func(float64) error {
		if lose {
			w.lost[key] = true
			return nil
		}
		if !strings.HasPrefix(o.name, operator) {
			w.stallMerge(key)
		}
		before := w.file(key)
		tag, err := w.raw.Objects.Put(ctx, key, object, etag)
		if err == nil {
			stored = tag
		}
		w.sawPut(o.name, key, before, object.Data, err)
		return err
	}})
	w.mu.Lock()
	defer w.mu.Unlock()
	return stored, err
}

// chance reports whether a fault that damages data strikes now.
func (p *process) chance(label, fault string) bool {
	r := p.dice(label)
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	if !p.w.faulty || r.Float64() >= p.w.plan.faultRate/2 {
		return false
	}
	p.w.counts["fault: "+fault]++
	return true
}

func (o objects) List(ctx context.Context, prefix, after string, limit int) ([]store.Listed, error) {
	return read(ctx, o.process, "list "+prefix, func() ([]store.Listed, error) { return o.w.raw.Objects.List(ctx, prefix, after, limit) })
}

func (o objects) Delete(ctx context.Context, keys []string) error {
	return o.do(ctx, call{label: "delete objects", write: true, batch: true, effect: func(share float64) error {
		defer o.w.sawDelete(some(keys, share))
		return o.w.raw.Objects.Delete(ctx, some(keys, share))
	}})
}

type queue struct{ *process }

func (q queue) Put(ctx context.Context, log string, item store.Item) error {
	whole := item.Value
	if item.Key.Shard < store.MaxShards && strings.HasPrefix(q.name, "sequencer") {
		q.w.locked(func() { q.w.sawExpiryQueued(q.process, whole) })
	}
	if item.Key.Shard < store.MaxShards && q.chance("flip bit", "flipped bit in a queue item") {
		r := q.dice("which bit")
		item.Value = slices.Clone(whole)
		item.Value[r.IntN(len(whole))] ^= 1 << r.IntN(8)
	}
	return q.do(ctx, call{label: "enqueue " + log + item.Key.String(), write: true, effect: func(float64) error {
		if item.Tentative && q.w.items[item.Key.ID] == nil {
			q.w.unsynced.items[item.Key] = true
		}
		q.w.sawEnqueue(item.Key, whole, !bytes.Equal(whole, item.Value))
		return q.w.raw.Queue.Put(ctx, log, item)
	}})
}

func (q queue) Scan(ctx context.Context, log string, after store.QueueKey, limit int) ([]store.Item, store.QueueKey, bool, error) {
	label, done := "scan "+string(rune('0'+after.Shard)), false
	if q.chance("short "+label, "short page") {
		limit = min(limit, q.dice("page of "+label).IntN(3))
	}
	items, err := read(ctx, q.process, label, func() (items []store.Item, err error) {
		items, after, done, err = q.w.raw.Queue.Scan(ctx, log, after, limit)
		return items, err
	})
	return items, after, done, err
}

func (q queue) Get(ctx context.Context, log string, keys []store.QueueKey) ([][]byte, error) {
	return read(ctx, q.process, "get items "+log, func() ([][]byte, error) { return q.w.raw.Queue.Get(ctx, log, keys) })
}

func (q queue) Delete(ctx context.Context, log string, keys []store.QueueKey) error {
	return q.do(ctx, call{label: "delete items", write: true, batch: true, effect: func(share float64) error {
		q.w.sawDequeue(some(keys, share))
		return q.w.raw.Queue.Delete(ctx, log, some(keys, share))
	}})
}

type state struct {
	*process
	ownLock store.State
}

func (s state) Get(ctx context.Context, log string, slot store.Slot) ([]byte, string, error) {
	if slot == store.Lock && s.ownLock != nil {
		return s.ownLock.Get(ctx, log, slot)
	}
	got, err := read(ctx, s.process, "get "+log+" "+string(slot), func() (v tagged, err error) {
		v.data, v.tag, err = s.w.raw.State.Get(ctx, log, slot)
		return v, err
	})
	return got.data, got.tag, err
}

func (s state) Swap(ctx context.Context, log string, slot store.Slot, old, version string, value []byte) error {
	if slot == store.Lock && s.ownLock != nil {
		return s.ownLock.Swap(ctx, log, slot, old, version, value)
	}
	if slot == keeperSlot {
		s.w.locked(func() { s.mayNotExpire = "without saving its record" })
	}
	return s.do(ctx, call{label: "swap " + log + " " + string(slot), write: true, effect: func(float64) error {
		before, _, _ := s.w.raw.State.Get(ctx, log, slot)
		err := s.w.raw.State.Swap(ctx, log, slot, old, version, value)
		if slot == keeperSlot && err == nil {
			s.w.sawKeeperRecord(s.process, before, value)
		}
		s.w.sawSwap(s.name, slot, old == "", before, value, err)
		return err
	}})
}

type records struct{ *process }

func (r records) Get(ctx context.Context, log string, keys []store.RecordKey) ([][]byte, error) {
	label := "get records"
	if len(keys) > 0 {
		label = fmt.Sprintf("get records %s %c%x", log, keys[0].Type, keys[0].ID[:2])
		if keys[0].Type == store.Mark {
			// A mark's key holds an epoch, which no seed decides.
			label = "get mark"
		}
	}
	return read(ctx, r.process, label, func() ([][]byte, error) { return r.w.raw.Records.Get(ctx, log, keys) })
}

// Put makes each stage a call of its own, as on AWS.
func (r records) Put(ctx context.Context, log string, stages ...[]store.Record) error {
	all := slices.Concat(stages...)
	early := r.w.oneMachine() && slices.ContainsFunc(all, func(r store.Record) bool { return r.Key.Type == store.Receipt })
	for _, stage := range stages {
		if len(stage) == 0 {
			continue
		}
		err := r.do(ctx, call{label: fmt.Sprintf("put records %s %c", log, stage[0].Key.Type), write: true, batch: true, effect: func(share float64) error {
			r.w.sawRecords(r.name, some(stage, share))
			if early {
				r.w.showRecords(some(stage, share))
			}
			return r.w.raw.Records.Put(ctx, log, some(stage, share))
		}})
		if err != nil {
			return err
		}
	}
	if early {
		return r.syncRecords(ctx, all)
	}
	return nil
}

func (r records) Await(ctx context.Context, log string, key store.RecordKey) ([]byte, error) {
	// The wait for a shared ticket is on no request's context, and must still end with its process.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	value, err := r.rawStore().Records.Await(ctx, log, key)
	if err != nil {
		return nil, err
	}
	// A power cut at the instant of the receipt goes first.
	select {
	case <-ctx.Done():
	case <-time.After(time.Nanosecond):
	}
	return read(ctx, r.process, fmt.Sprintf("await %x", mix(0, fmt.Sprint(key))), func() ([]byte, error) { return value, nil })
}

// Open gives keys that are as far away as KMS, and that the oracle watches.
func (p *process) Open(ctx context.Context, origin string, spec config.Key) (checkpoint.Key, error) {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	if spec.Retired && len(p.w.head.RetiredKeys) > 0 {
		p.w.counts["fault: retired key destroyed"]++
		return nil, errInjected
	}
	key, err := fixtureKeys{}.Open(ctx, origin, spec)
	return remoteKey{key, p}, err
}

func (*process) ForeignSeed(context.Context) (bool, error) { return false, nil }

type remoteKey struct {
	checkpoint.Key
	p *process
}

func (k remoteKey) Sign(ctx context.Context, message []byte) ([]byte, error) {
	return read(ctx, k.p, fmt.Sprintf("sign %x", mix(0, string(message))), func() ([]byte, error) {
		k.p.w.sawSigning(k.Key, message)
		return k.Key.Sign(ctx, message)
	})
}

// RoundTrip takes a request to a witness.
func (p *process) RoundTrip(r *http.Request) (*http.Response, error) {
	w, name := p.w, strings.TrimSuffix(r.URL.Host, ".invalid")
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	var answer *httptest.ResponseRecorder
	err = p.do(r.Context(), call{label: "ask " + name, write: true, effect: func(float64) error {
		w.sawShown(body)
		if w.faulty && time.Now().Before(w.downUntil[name]) {
			w.counts["fault: witness down"]++
			return errors.New("connection refused")
		}
		answer = httptest.NewRecorder()
		w.witnesses[name].ServeHTTP(answer, &http.Request{Method: r.Method, URL: r.URL, Body: io.NopCloser(bytes.NewReader(body))})
		if answer.Code == http.StatusConflict {
			w.counts["path: witness corrected its size"]++
		}
		if answer.Code == http.StatusUnprocessableEntity {
			w.violate("witness %s was shown an inconsistent checkpoint:\n%s", name, body)
		}
		return nil
	}})
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return answer.Result(), nil
}

// witnessesUp takes an operator's requests to the witnesses, with no fault.
type witnessesUp struct{ w *world }

func (u witnessesUp) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	u.w.witnesses[strings.TrimSuffix(r.URL.Host, ".invalid")].ServeHTTP(answer, r)
	return answer.Result(), nil
}
