package server

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A reloadable is a server on virtual time, with a spy on its storage.
type reloadable struct {
	logtest.Client
	server *server
	spy    logtest.Spy
	text   string
}

func startReloadable(t *testing.T, text string) *reloadable {
	r, data, storage := &reloadable{text: text}, t.TempDir(), memory.New()
	storage.Interval = time.Millisecond
	must.OK(t, keys.WriteSeed(filepath.Join(data, local.SeedPath), keys.NewSeed()))
	must.Get(logstore.LogSeeds(storage.Objects).Owns(t.Context(), must.Get(keys.ReadSeed(filepath.Join(data, local.SeedPath))), true))
	load := func() (*config.Config, error) { return config.Parse("logs.yaml", []byte(r.text), kinds.All()) }
	c := must.Get(load())
	r.server = newServer(Options{Config: c, Data: data, Logger: logtest.Quiet(), Load: load}, Site{}, inFolder(data, r.spy.On(storage)))
	r.server.start(t.Context(), r.server.build(t.Context(), c, home.SeedKeys(filepath.Join(data, local.SeedPath))))
	t.Cleanup(func() { r.server.current.Load().manager.Stop() })
	r.Client = logtest.Client{T: t, Handler: r.server, Below: "/logs/"}
	time.Sleep(10 * time.Second)
	return r
}

// slowDown makes the calls with a prefix take turns, as on one disk.
func (r *reloadable) slowDown(prefix string, each time.Duration) {
	turn := make(chan struct{}, 1)
	r.spy.Before(func(_ context.Context, call string) error {
		if strings.HasPrefix(call, prefix) {
			turn <- struct{}{}
			time.Sleep(each)
			<-turn
		}
		return nil
	})
}

// longestWait writes to a log throughout a reload.
func (r *reloadable) longestWait(log, text string) (longest time.Duration) {
	ctx, enough := context.WithCancel(r.T.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			began := time.Now()
			r.Post(log+"/add", fmt.Sprint(began, i)).Is(http.StatusOK)
			longest = max(longest, time.Since(began))
			time.Sleep(50 * time.Millisecond)
		}
	})
	r.text = text
	_, err := r.server.reload(ctx)
	enough()
	writer.Wait()
	must.OK(r.T, err)
	return longest
}

// numberedLogs returns the lines of the logs n0, n1 and so on.
func numberedLogs(count, shards int) (text string) {
	for i := range count {
		text += fmt.Sprintf("  n%d: {origin: example.com/n%[1]d, writers: anyone, shards: %d}\n", i, shards)
	}
	return text
}

func TestAReloadDoesNotPauseALogThatHasNotChanged(t *testing.T) {
	const steady = "logs:\n  steady: {origin: example.com/steady, writers: anyone}\n"
	for name, c := range map[string]struct{ next, slow string }{
		"others are added":   {numberedLogs(4, 1), "Objects.Get public/logs/n"},
		"others are changed": {numberedLogs(2, 2), "Objects.Get public/logs/n"},
		"others are removed": {"", "Queue.Scan n"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := startReloadable(t, steady+numberedLogs(2, 1))
				r.slowDown(c.slow, 200*time.Millisecond)
				if waited := r.longestWait("steady", steady+c.next); waited > 10*time.Millisecond {
					t.Errorf("a write waited %v", waited)
				}
			})
		})
	}
}

func TestWhenEveryLogChangesEachPausesOnlyForItsOwnTurn(t *testing.T) {
	const count = 200
	for _, log := range []string{"n0", fmt.Sprint("n", count-1)} {
		synctest.Test(t, func(t *testing.T) {
			r := startReloadable(t, "logs:\n"+numberedLogs(count, 1))
			r.slowDown("Objects.Get public/logs/n", 2*time.Millisecond)
			began := time.Now()
			if waited := r.longestWait(log, "logs:\n"+numberedLogs(count, 2)); waited > time.Since(began)/4 {
				t.Errorf("a write to %s waited %v, in a reload of %v", log, waited, time.Since(began))
			}
		})
	}
}

// inFolder stands for a data folder that has only its seed.
func inFolder(data string, s store.Store) storage {
	return storage{Store: s, Guard: new(home.FolderGuard), seed: filepath.Join(data, local.SeedPath), passKey: []byte(rand.Text())}
}
