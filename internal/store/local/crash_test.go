package local

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// before returns a filesystem that calls f before each operation that changes
// something. An error from f is the operation's.
func before(fsys vfs.FS, f func(errorfs.Op) error) vfs.FS {
	return errorfs.Wrap(fsys, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsRead {
			return nil
		}
		return f(op)
	}))
}

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
}

// A machine is a filesystem that can lose its power.
type machine struct{ *vfs.MemFS }

func newMachine() *machine { return &machine{MemFS: vfs.NewCrashableMem()} }

// afterPowerCut returns what was synced, and a percentage of the blocks and
// directory entries that weren't.
func (m *machine) afterPowerCut(unsynced int, seed uint64) *machine {
	return &machine{MemFS: m.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsynced, RNG: rand.New(rand.NewPCG(seed, 0))})}
}

// serveFiles serves the log "demo" as a static web server would.
func (m *machine) serveFiles(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if data, err := m.UnsafeGetFileDataBuffer("var/data/public/logs/demo" + r.URL.Path); err != nil {
			http.NotFound(w, r)
		} else {
			_, _ = w.Write(data)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// serveOn runs the log "demo" on a filesystem.
func serveOn(t *testing.T, fsys vfs.FS, ledger *logtest.Ledger) (url string, stop func()) {
	t.Helper()
	db, err := open(fsys, "var/data", quiet(), hooks)
	must.OK(t, err)
	config := fmt.Sprintf("logs: {demo: {origin: example.com/demo, writers: anyone, dedup: %v}}", ledger.Dedup)
	// Small batches spill too, so that the faults reach spilled bodies.
	st := db.Store()
	st.SpillOver = 1000
	stack := logtest.Start(t, logtest.Options{Config: config, Store: st, Logger: quiet()})
	ledger.Reader.Key = stack.Keys("demo")[0]
	return stack.LogURL("demo"), func() { stack.Stop(); must.OK(t, db.Close()) }
}

func TestAPowerCutLosesNothingThatWasAcknowledged(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			ledger, m := &logtest.Ledger{Dedup: seed%2 == 0}, newMachine()
			for life := range 6 {
				// The cut may come while the folder is opened or a round replayed.
				var left atomic.Int64
				left.Store(1 + random.Int64N(400))
				unsynced, cutSeed := []int{0, 0, 50}[random.IntN(3)], random.Uint64()
				powered, cut := context.WithCancel(t.Context())
				next := make(chan *machine, 1)
				// On a disk that is low on room, each start and each round deletes tiles.
				var disk vfs.FS = m
				if seed >= 8 {
					disk = lowDisk{m}
				}
				url, stop := serveOn(t, before(disk, func(errorfs.Op) error {
					if left.Add(-1) == 0 {
						cut()
						next <- m.afterPowerCut(unsynced, cutSeed)
					}
					return nil
				}), ledger)
				if ledger.Write(powered, url, random.Uint64(), func() {}); powered.Err() == nil {
					t.Fatalf("life %d: writes failed with the power on: %v", life, ledger.Verify(t.Context(), url, true))
				}
				stop()
				// No replay has repaired anything yet.
				if m = <-next; ledger.Indexed > 0 {
					must.OK(t, ledger.VerifyFiles(t.Context(), m.serveFiles(t), false))
				}
				if life%2 == 1 {
					url, stop := serveOn(t, m, ledger)
					must.OK(t, ledger.Verify(t.Context(), url, true))
					stop()
				}
				cut()
			}
			if ledger.Indexed == 0 || ledger.Queued == 0 {
				t.Errorf("there were %d 200s and %d 202s, so little was tested", ledger.Indexed, ledger.Queued)
			}
		})
	}
}

// wantFull checks that a write is refused, quickly and with the reason.
func wantFull(t *testing.T, url string) {
	t.Helper()
	must.Eventually(t, "a write is refused", func() bool {
		a := logtest.At(t, url).Post("add", fmt.Sprint(rand.Uint64()), logtest.Async)
		if a.Status == http.StatusAccepted {
			return false
		}
		if a.Want(http.StatusServiceUnavailable, "disk is full"); a.Header.Get("Retry-After") == "" {
			t.Fatal("the refusal has no Retry-After")
		}
		return true
	})
}

// writeSome writes until it has a few answers, and reports whether it got them.
func writeSome(t *testing.T, ledger *logtest.Ledger, url string) bool {
	ctx, enough := context.WithCancel(t.Context())
	defer enough()
	var answers atomic.Int64
	ledger.Write(ctx, url, 1, func() {
		if answers.Add(1) == 20 {
			enough()
		}
	})
	return ctx.Err() != nil
}

func TestADiskThatFillsAtAnyMomentLosesNothingAndClears(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			var room atomic.Int64 // in operations
			room.Store(1 << 40)
			filling, filled := context.WithCancel(t.Context())
			defer filled()
			ledger := &logtest.Ledger{Dedup: seed%2 == 0}
			url, stop := serveOn(t, before(vfs.NewMem(), func(op errorfs.Op) error {
				takesRoom := op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt || op.Kind == errorfs.OpCreate || op.Kind == errorfs.OpMkdirAll || op.Kind == errorfs.OpRename
				if takesRoom && room.Add(-1) < 0 {
					filled()
					return syscall.ENOSPC
				}
				return nil
			}), ledger)
			defer stop()

			room.Store(20 + rand.New(rand.NewPCG(seed, 2)).Int64N(100))
			ledger.Write(filling, url, seed, func() {})
			wantFull(t, url)
			logtest.At(t, url).Get("checkpoint").Is(http.StatusOK)

			room.Store(1 << 40)
			must.Eventually(t, "writes are taken again", func() bool { return writeSome(t, ledger, url) })
			must.OK(t, ledger.Verify(t.Context(), url, true))
		})
	}
}

func TestTheReserveRefusesNewEntriesAndLetsTheQueueDrain(t *testing.T) {
	fsys, ledger := vfs.NewMem(), &logtest.Ledger{}
	url, stop := serveOn(t, fsys, ledger)
	defer stop()
	ledger.Write(t.Context(), url, 1, func() { fsys.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 40, AvailBytes: reserve - 1}) })
	wantFull(t, url)
	must.Eventually(t, "the queue has drained", func() bool {
		return bytes.Contains(logtest.At(t, url).Get("status").Want(http.StatusOK), []byte(`"behind_seconds":0,`))
	})

	fsys.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 40, AvailBytes: 2 * reserve})
	must.Eventually(t, "writes are taken again", func() bool { return writeSome(t, ledger, url) })
	must.OK(t, ledger.Verify(t.Context(), url, true))
}
