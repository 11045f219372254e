package compat

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// retentionYAML returns a config of two trails, given the rest of each one's settings.
func retentionYAML(held, shortened string) string {
	return fmt.Sprintf(`logs:
  held: {origin: example.com/held, %[1]s, erasers: [{name: privacy, token_sha256: %[2]x}], %[3]s}
  shortened: {origin: example.com/shortened, %[1]s, %[4]s}
`, "kind: trail, writers: anyone, readers: anyone, interval: 5ms", sha256.Sum256([]byte(eraseToken)), held, shortened)
}

// newDataFolder makes a part's data folder. Its records have the same bytes in every
// store, and the version's other fixtures show where each store puts them.
func newDataFolder(t *testing.T, dir string) store.Store {
	db, _, err := home.OpenFolder(t.Context(), filepath.Join(dir, "local"), home.ForLogs, logtest.Quiet())
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, db.Close()) })
	return db.Store()
}

// fillRetention leaves each trail with one body, which is past its retention. Only the
// keeper's record says why that must stay, as the config that is kept has no hold.
func fillRetention(t *testing.T, dir string) {
	st := newDataFolder(t, dir)
	before := newStackWith(t, dir, retentionYAML("retention: 1d", "retention: 30d"), st, written.Add(-2*day))
	after := newStackWith(t, dir, retentionYAML("retention: 1d, hold: true", "retention: 1d"), st, written)
	for _, name := range []string{"held", "shortened"} {
		before.round(name)
		before.Post(name+"/add", "old", logtest.Async).Want(http.StatusAccepted)
		before.round(name)
		before.keep(name, keeper.Replicated())
		after.keep(name, keeper.Replicated())
	}
	must.Write(t, filepath.Join(dir, "logs.yaml"), retentionYAML("retention: 1d", "retention: 1d"))

	// No one trail has every field at once, so those are stored under a name of their own.
	now := written.UnixMilli()
	must.Get(logstore.LogStore{Store: st, Name: "troubled"}.WriteProgress(t.Context(), bodies.Slot, "", bodies.Progress{
		Epoch: "A", Seen: now, FailingSince: now, Scanned: 900, Pending: []bodies.Pending{{Index: 899, Time: now, Applied: now, Rechecked: true}},
		Redo: true, Walked: 768, Merged: 3, Deleted: 1, Swept: 2, Checked: now,
		Held: now, Retention: day.Milliseconds(), WaitUntil: now, WaitReason: "a reason", KeptFrom: 600,
		Asked: bodies.Expiry{Below: 600, At: now}, Next: bodies.Expiry{Below: 700, At: now}, Sized: 900,
	}))
}

// bodiesAfterKeeping lets a replica expire what it will, and returns the trail's status.
func (s *stack) bodiesAfterKeeping(name string) kind.BodiesStatus {
	s.keep(name, keeper.Replicated())
	s.round(name)
	s.keep(name, keeper.Replicated())
	return *logtest.Decode[kind.Status](s.Get(name + "/status")).Bodies
}

func TestAStoredHoldStopsErasureAndExpiryUntilItIsLifted(t *testing.T) {
	eachPart(t, "retention", func(t *testing.T, dir string) {
		st := backends.Folder(t, copyFolder(t, dir)).Store()
		after := func(d time.Duration) *stack { return newStack(t, dir, st, written.Add(d)) }

		// The keeper is due after a minute. For six, a config with no hold may only be an older one.
		s := after(2 * time.Minute)
		if b := s.bodiesAfterKeeping("held"); !b.Hold || b.KeptFrom != 0 {
			t.Errorf("under the hold, the status is %+v", b)
		}
		s.Post("held/erase", `{"indexes":[0],"reason":"a request"}`, "Authorization: Bearer "+eraseToken, logtest.JSON, logtest.Async).Is(http.StatusConflict, "legal hold")

		for _, d := range []time.Duration{time.Hour, 6 * day} {
			if b := after(d).bodiesAfterKeeping("held"); b.Hold || b.KeptFrom != 0 || b.Waiting != "a hold was lifted" {
				t.Errorf("after %v, the status is %+v", d, b)
			}
		}
		if b := after(8 * day).bodiesAfterKeeping("held"); b.KeptFrom != 1 {
			t.Errorf("after the wait, the status is %+v", b)
		}
	})
}

func TestAStoredWaitPutsExpiryOffUntilItEnds(t *testing.T) {
	eachPart(t, "retention", func(t *testing.T, dir string) {
		st := backends.Folder(t, copyFolder(t, dir)).Store()
		b := newStack(t, dir, st, written.Add(6*day)).bodiesAfterKeeping("shortened")
		if b.KeptFrom != 0 || !strings.Contains(b.Waiting, "shortened") || !b.WaitingUntil.Truncate(time.Hour).Equal(written.Add(7*day)) {
			t.Errorf("during the wait, the status is %+v", b)
		}
		if b := newStack(t, dir, st, written.Add(8*day)).bodiesAfterKeeping("shortened"); b.KeptFrom != 1 {
			t.Errorf("after the wait, the status is %+v", b)
		}
	})
}

func TestNoFieldOfAStoredKeepersRecordIsDropped(t *testing.T) {
	eachPart(t, "retention", func(t *testing.T, dir string) {
		stored := logstore.LogStore{Store: backends.Folder(t, copyFolder(t, dir)).Store(), Name: "troubled"}
		raw, _, err := logstore.ReadProgress[any](t.Context(), stored, bodies.Slot)
		must.OK(t, err)
		progress, _, err := logstore.ReadProgress[bodies.Progress](t.Context(), stored, bodies.Slot)
		must.OK(t, err)
		if !alike(raw, must.Decode[any](t, must.Get(json.Marshal(progress))), nil) {
			t.Errorf("the keeper's record %v was read as %+v", raw, progress)
		}
	})
}
