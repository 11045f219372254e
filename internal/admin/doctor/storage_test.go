package doctor_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/kiln-log/kiln/internal/admin/doctor"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/memory"
)

// A lapse reports whether a write goes through although its condition, old,
// isn't the current version.
type lapse func(old, current string) bool

type laxObjects struct {
	store.Objects
	lapse
	sync.Mutex
}

func (o *laxObjects) Put(ctx context.Context, key string, object store.Object, etag string) (string, error) {
	o.Lock()
	defer o.Unlock()
	if _, current, _ := o.Get(ctx, key); etag != current && o.lapse(etag, current) {
		etag = current
	}
	return o.Objects.Put(ctx, key, object, etag)
}

type laxState struct {
	store.State
	lapse
	sync.Mutex
}

func (s *laxState) Swap(ctx context.Context, log string, slot store.Slot, old, version string, value []byte) error {
	s.Lock()
	defer s.Unlock()
	if _, current, _ := s.Get(ctx, log, slot); old != current && s.lapse(old, current) {
		old = current
	}
	return s.State.Swap(ctx, log, slot, old, version, value)
}

// racy keeps conditions for the first write with each, as a store does that
// checks and writes in two steps.
func racy() lapse {
	seen := map[string]bool{}
	return func(old, _ string) bool {
		defer func() { seen[old] = true }()
		return seen[old] && old != ""
	}
}

func examineStore(t *testing.T, s store.Store, want string) {
	t.Helper()
	var report doctor.Report
	report.CheckStorage(t.Context(), "store", s)
	expect(t, report.Findings, want)
}

func TestSoundStoragePassesAndKeepsNoObject(t *testing.T) {
	s := memory.New()
	for range 2 {
		examineStore(t, s, "")
	}
	if left, err := s.Objects.List(t.Context(), "", "", 10); err != nil || len(left) > 0 {
		t.Errorf("the doctor left %v (%v)", left, err)
	}
}

func TestIgnoredConditionsAreCaught(t *testing.T) {
	for want, fault := range map[string]func() lapse{
		"create what already exists": func() lapse { return func(old, _ string) bool { return old == "" } },
		"already replaced":           func() lapse { return func(old, current string) bool { return old != "" && current != "" } },
		"replaced the same version":  racy,
	} {
		s := memory.New()
		s.Objects = &laxObjects{Objects: s.Objects, lapse: fault()}
		examineStore(t, s, "object writes failed: "+want)
		s = memory.New()
		s.State = &laxState{State: s.State, lapse: fault()}
		examineStore(t, s, "state writes failed: "+want)
	}
	s := memory.New()
	s.Objects = &laxObjects{Objects: s.Objects, lapse: func(_, current string) bool { return current == "" }}
	examineStore(t, s, "object writes failed: doesn't exist")
}

type forgetfulState struct{ store.State }

func (forgetfulState) Swap(context.Context, string, store.Slot, string, string, []byte) error {
	return nil
}

type undeletable struct{ store.Objects }

func (undeletable) Delete(context.Context, []string) error { return errors.New("access denied") }

func TestALostWriteAndALeftoverAreReported(t *testing.T) {
	s := memory.New()
	s.State = forgetfulState{s.State}
	examineStore(t, s, "state writes failed: didn't see the write")
	s = memory.New()
	s.Objects = undeletable{s.Objects}
	examineStore(t, s, "object writes warning: access denied")
}

func TestASmallAccountDrawsAWarning(t *testing.T) {
	for _, c := range []struct {
		limit, unreserved int
		err               error
		want              string
	}{
		{1000, 100, nil, ""},
		{10, 10, nil, "concurrency warning: may run 10 "},
		{0, 0, errors.New("access denied"), "concurrency failed: access denied"},
	} {
		account := func(context.Context) (int, int, error) { return c.limit, c.unreserved, c.err }
		var report doctor.Report
		report.CheckConcurrency(t.Context(), "stack", account)
		expect(t, report.Findings, c.want)
	}
}
