package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// A gate is the queue as the frontends see it. A request can outlast its config,
// and the gate keeps it from queueing a ticket that no sequencer would take.
type gate struct {
	store.Queue
	storage storage

	// puts holds a *sync.RWMutex for each log, which is read-locked throughout each Put.
	puts sync.Map
	// config is changed only by admitOnly.
	config atomic.Pointer[config.Config]
}

func (g *gate) putsOf(log string) *sync.RWMutex {
	puts, _ := g.puts.LoadOrStore(log, new(sync.RWMutex))
	return puts.(*sync.RWMutex)
}

func (g *gate) Put(ctx context.Context, log string, item store.Item) error {
	puts := g.putsOf(log)
	puts.RLock()
	defer puts.RUnlock()
	if _, err := g.config.Load().Log(log); err != nil {
		return kind.Refuse(http.StatusNotFound, "the log %q has just been removed; GET /logs lists the others", log)
	}
	// The queue may work, but no round could.
	if g.storage.cluster != nil && g.storage.cluster.BucketIsDown() {
		return store.ErrDown
	}
	return g.Queue.Put(ctx, log, item)
}

// admitOnly shuts the gate on the logs that a config leaves out. It fails, and
// changes nothing, if one of them has a ticket that isn't logged yet. Only their
// writers wait for that to be known.
func (g *gate) admitOnly(ctx context.Context, c *config.Config) error {
	for _, log := range g.config.Load().Logs {
		if _, err := c.Log(log.Name); err == nil {
			continue
		}
		puts := g.putsOf(log.Name)
		puts.Lock()
		defer puts.Unlock()

		err := admin.ScanQueue(ctx, logstore.New(g.storage.Store, log), func(_ store.Item, logged bool) error {
			if !logged {
				return errors.New("it has queued tickets; keep it with `frozen: true` until they are logged")
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("log %q can't be removed: %w", log.Name, err)
		}
	}
	g.config.Store(c)
	return nil
}
