package sim

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/memory"
)

// These are the faults that strike storage while no sequencer runs.

// quiesce ends every process that is at work. Idle instances stay warm.
func (w *world) quiesce() {
	w.locked(func() {
		for _, p := range w.processes {
			if !slices.ContainsFunc(w.warm, func(in *instance) bool { return in.process == p }) {
				p.kill()
			}
		}
	})
	w.running.Wait()
}

// loseStores empties one, two or three of the four stores, and lets the log try to
// go on. The oracle remembers all that was signed, and no other history may be.
func (w *world) loseStores() {
	w.quiesce()
	lost, empty := 1+w.r.IntN(14), memory.New()
	for i, name := range []string{"bucket", "state", "queue", "records"} {
		if lost>>i&1 == 0 {
			continue
		}
		switch w.counts["fault: "+name+" lost"]++; name {
		case "bucket":
			w.raw.Objects, w.trail.bucketLost, w.index.statement = empty.Objects, true, nil
			for _, facts := range w.items {
				facts.damaged = true // Any of them may have had a spilled body.
			}
		case "state":
			w.raw.State, w.head = empty.State, storedHead{}
		case "queue":
			w.raw.Queue = empty.Queue
			for _, facts := range w.items {
				facts.lost = true
			}
		case "records":
			w.raw.Records = empty.Records
		}
	}
	w.restored = true
	w.burst(1)
	w.stopAll()
	w.locked(func() { w.faulty = false })
	w.tick(10 * time.Minute)
	if w.hasSigned && w.head.Shards == 0 {
		if w.counts["path: creation refused"]++; w.status().Halt == nil {
			w.violate("a log that lost its head isn't halted")
		}
	}
}

// checkBorn holds the log's first signature to a born record in each store.
func (w *world) checkBorn() {
	ctx := context.Background()
	_, _, err := w.raw.Objects.Get(ctx, "private/born/"+logName)
	_, version, _ := w.raw.State.Get(ctx, logName, "born")
	items, _, _, _ := w.raw.Queue.Scan(ctx, logName, store.QueueKey{Shard: 254}, 1)
	records, _ := w.raw.Records.Get(ctx, logName, []store.RecordKey{{Type: 'b'}})
	if err != nil || version == "" || len(items) == 0 || records[0] == nil {
		w.violate("a key signed before every store had the born record")
	}
}

// damageIdleFiles spoils one of an idle log's own files. The schedule alone must
// repair it within ten minutes.
func (w *world) damageIdleFiles() {
	ctx := context.Background()
	fault := pick(w.r, "checkpoint deleted", "old checkpoint", "damaged signature", "log.json deleted")
	key := w.root + "checkpoint"
	if fault == "log.json deleted" {
		key = w.root + "log.json"
	}
	good, etag, err := w.raw.Objects.Get(ctx, key)
	w.must(err)
	var bad []byte
	switch fault {
	case "old checkpoint":
		if bad = w.firstCheckpoint; w.parseCheckpoint(bad).N == w.published.N {
			return
		}
	case "damaged signature":
		bad = slices.Clone(good)
		at := bytes.Index(bad, []byte("— "+origin+" ")) + len("— "+origin+" ") + 60
		bad[at] = pick(w.r, bytes.ReplaceAll([]byte("AB"), bad[at:at+1], nil)...)
	}
	if w.counts["fault: "+fault]++; bad == nil {
		err = w.raw.Objects.Delete(ctx, []string{key})
	} else {
		_, err = w.raw.Objects.Put(ctx, key, store.Object{Data: bad}, etag)
	}
	w.must(err)
	for range 9 {
		w.tick(time.Minute)
		// The oracle has checked any checkpoint that the log wrote.
		if now, _, err := w.raw.Objects.Get(ctx, key); err == nil && !bytes.Equal(now, bad) {
			return
		}
	}
	w.violate("an idle log still has the fault %q", fault)
}
