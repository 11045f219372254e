package local

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kiln-log/kiln/internal/store"
)

// state serves every slot from memory, where a value arrives once it is durable.
// Lock and Wake are never stored: they speak of a process, and die with it.
type state struct {
	kv *kv

	mu    sync.Mutex
	slots map[slotKey]*slot
}

type slotKey struct {
	log  string
	slot store.Slot
}

type slot struct {
	// turn is held from the check of a swap's condition until its outcome is
	// known, which may be after its caller has given up.
	turn chan struct{}

	version string // guarded by state.mu
	value   []byte // guarded by state.mu
}

func loadState(k *kv) (*state, error) {
	s := &state{kv: k, slots: map[slotKey]*slot{}}
	return s, k.each(stateTable, func(key, value []byte) error {
		log, name, _ := bytes.Cut(key[1:], []byte{0})
		size, n := binary.Uvarint(value)
		if n <= 0 || size > uint64(len(value)-n) {
			return fmt.Errorf("the %.20q of log %.64q is %w", name, log, errMalformed)
		}
		value = value[n:]
		s.set(s.slot(string(log), store.Slot(name)), string(value[:size]), bytes.Clone(value[size:]))
		return nil
	})
}

func (s *state) slot(log string, name store.Slot) *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := slotKey{log, name}
	if s.slots[key] == nil {
		s.slots[key] = &slot{turn: make(chan struct{}, 1)}
	}
	return s.slots[key]
}

func (s *state) set(slot *slot, version string, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot.version, slot.value = version, value
}

func (s *state) Get(_ context.Context, log string, name store.Slot) ([]byte, string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slot := s.slots[slotKey{log, name}]; slot != nil {
		return slot.value, slot.version, nil
	}
	return nil, "", nil
}

func (s *state) Swap(ctx context.Context, log string, name store.Slot, old, version string, value []byte) error {
	slot := s.slot(log, name)
	var stall <-chan struct{}
	stored := name != store.Lock && name != store.Wake
	if stored {
		stall = s.kv.disk.stall()
	}
	select {
	case slot.turn <- struct{}{}:
	case <-stall:
		return store.ErrFull
	case <-ctx.Done():
		return ctx.Err()
	}
	finish := func(err error) {
		if err == nil {
			s.set(slot, version, value)
		}
		<-slot.turn
	}
	if _, current, _ := s.Get(ctx, log, name); current != old {
		finish(store.ErrConflict)
		return store.ErrConflict
	}
	if !stored {
		finish(nil)
		return nil
	}
	key := append(appendPrefix(nil, stateTable, log), name...)
	encoded := append(append(binary.AppendUvarint(nil, uint64(len(version))), version...), value...)
	return s.kv.write(ctx, write{finish: finish, fill: func(b *pebble.Batch) error { return b.Set(key, encoded, nil) }})
}
