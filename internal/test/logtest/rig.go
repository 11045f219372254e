package logtest

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

// Demo is a config file of one log, to which a test can add lines of settings.
const Demo = "logs:\n  demo:\n    origin: example.com/demo\n    writers: anyone\n"

// A Rig reaches one log's storage directly, for tests that run its sequencer by
// hand. They may swap parts of the store for others.
type Rig struct {
	*testing.T
	Store   store.Store
	LogName string
}

// Spied returns what a sequencer needs to run a config on the rig's store as it
// is now, with its calls passing through a spy.
func (r Rig) Spied(spy *Spy, text string) (*config.Config, sequencer.Env) {
	return Setup(r.T, Options{Config: text, Store: spy.On(r.Store), Logger: Quiet()})
}

// Stored returns the log's typed storage.
func (r Rig) Stored() logstore.LogStore { return logstore.LogStore{Store: r.Store, Name: r.LogName} }

// A Ticket is one that a rig has queued.
type Ticket struct {
	ID  logstore.TicketID
	Key store.QueueKey
}

// EnqueueAt queues a ticket in a shard, as if at a time.
func (r Rig) EnqueueAt(shard uint8, at time.Time, entries ...string) (q Ticket) {
	r.Helper()
	rand.Read(q.ID[:])
	q.Key = store.NewQueueKey(shard, at, [8]byte(q.ID[:]))
	var raw [][]byte
	for _, entry := range entries {
		raw = append(raw, []byte(entry))
	}
	must.OK(r, r.Stored().Enqueue(r.Context(), q.Key, q.ID, raw))
	return q
}

// Enqueue queues a ticket in the first shard.
func (r Rig) Enqueue(entries ...string) Ticket { return r.EnqueueAt(0, time.Now(), entries...) }

// Indexes returns those of a ticket's receipt, or nil if it has none.
func (r Rig) Indexes(q Ticket) (indexes []int64) {
	if receipt := must.Get(r.Stored().Receipt(r.Context(), q.ID)); receipt != nil {
		for _, result := range must.Get(logstore.DecodeReceipt(receipt)) {
			indexes = append(indexes, result.Index)
		}
	}
	return indexes
}

// Keys lists the objects under a prefix, without it.
func (r Rig) Keys(prefix string) (keys []string) {
	for _, object := range must.Get(r.Store.Objects.List(r.Context(), prefix, "", 1_000_000)) {
		keys = append(keys, strings.TrimPrefix(object.Key, prefix))
	}
	return keys
}

// Object returns an object that must exist.
func (r Rig) Object(key string) []byte {
	r.Helper()
	data, _, err := r.Store.Objects.Get(r.Context(), key)
	must.OK(r, err)
	return data
}

// Remove deletes an object.
func (r Rig) Remove(key string) { must.OK(r, r.Store.Objects.Delete(r.Context(), []string{key})) }

// Overwrite writes an object, whatever is there.
func (r Rig) Overwrite(key string, data []byte) {
	r.Remove(key)
	must.Get(r.Store.Objects.Put(r.Context(), key, store.Object{Data: data}, ""))
}

// Flip changes one bit of an object, in the nth byte from its end, and returns
// what puts it back.
func (r Rig) Flip(key string, n int) (undo func()) {
	data := r.Object(key)
	changed := slices.Clone(data)
	changed[len(changed)-n] ^= 1
	r.Overwrite(key, changed)
	return func() { r.Overwrite(key, data) }
}
