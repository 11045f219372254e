// Package home opens the place where logs are kept, together with their keys. That is
// a data folder, a cluster or a deployed stack, and an operator's commands needn't know which.
package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/cluster"
	"github.com/kiln-log/kiln/internal/host/stack"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
)

// sequencerLife is the sequencer function's timeout, and a minute for a write
// that it left in flight. A replica can stall for longer, which the protocol allows for.
const sequencerLife = 6 * time.Minute

// ErrNoFolder means that a path holds none of a data folder's parts.
var ErrNoFolder = errors.New("not a data folder")

// A Location names a deployed stack or a cluster, or else a data folder.
type Location struct {
	Data, Stack string
	Cluster     cluster.Location
}

// IsCluster reports whether the location names a cluster.
func (at Location) IsCluster() bool { return at.Cluster != cluster.Location{} }

// A Guard knows whether storage is its logs' one home, and can make it so.
type Guard interface {
	// LogsHalt and WitnessHalt return why the logs, or the witness, may not sign here,
	// or "" if they may.
	LogsHalt() string
	WitnessHalt() string
	Adopt(ctx context.Context, moved bool) error
}

// A Home is the storage at a location.
type Home struct {
	// Store is empty for a data folder until that is opened or created.
	Store store.Store
	// For a data folder, both of these are nil.
	Stack   *stack.Stack
	Cluster *cluster.Cluster

	// data is the data folder's path, if the home is one, and seed is the seed file's.
	data, seed string
	logger     *slog.Logger
	// db is set while a data folder is open, and guard also for a cluster.
	db    *local.DB
	guard Guard
}

// Find returns the home at a location. It neither makes nor locks a data folder, whose
// server may be running.
func Find(ctx context.Context, at Location, logger *slog.Logger) (*Home, error) {
	if at.IsCluster() {
		c, err := cluster.Open(ctx, at.Cluster, logger)
		if err != nil {
			return nil, err
		}
		return &Home{Store: c.Store, Cluster: c, seed: at.Cluster.Seed, guard: c}, nil
	} else if at.Stack == "" {
		return &Home{data: at.Data, seed: filepath.Join(at.Data, local.SeedPath), logger: logger}, nil
	}
	s, err := stack.Find(ctx, at.Stack)
	if err != nil {
		return nil, err
	}
	return &Home{Store: s.Store, Stack: s}, nil
}

// Open is [Find] for work on storage, so it locks a data folder. That must exist, and
// may be a copy: see [Home.Halt].
func Open(ctx context.Context, at Location, logger *slog.Logger) (*Home, error) {
	h, err := Find(ctx, at, logger)
	if err != nil || h.data == "" {
		return h, err
	}
	// Opening would create the folder, and hide a mistyped name.
	if !IsFolder(h.data) {
		return nil, fmt.Errorf("%s is %w", h.data, ErrNoFolder)
	}
	return h, h.open(ctx, Use{})
}

func (h *Home) open(ctx context.Context, use Use) error {
	db, guard, err := OpenFolder(ctx, h.data, use, h.logger)
	if err == nil {
		h.db, h.guard, h.Store = db, guard, db.Store()
	}
	return err
}

// Guard returns the Guard of a data folder or a cluster from [Find], and a function that
// opens its objects and state for reading. The home's server may be running.
func (h *Home) Guard() (_ Guard, peek func() (store.Store, error), _ error) {
	if h.Cluster != nil {
		return h.Cluster, func() (store.Store, error) { return h.Cluster.Peek(), nil }, nil
	} else if !IsFolder(h.data) {
		return nil, nil, fmt.Errorf("%s is %w", h.data, ErrNoFolder)
	}
	guard, err := ReadFolderGuard(h.data)
	return guard, func() (store.Store, error) { return local.Peek(h.data, h.logger) }, err
}

// Create makes sure that a log can be written into the home. It opens a data folder,
// with a seed if it is new, and refuses one that is a copy.
func (h *Home) Create(ctx context.Context) (err error) {
	if h.data != "" && h.db == nil {
		err = h.open(ctx, ForLogs)
	}
	return cmp.Or(err, h.Halt())
}

// Close releases a data folder or a cluster.
func (h *Home) Close() error {
	if h.Cluster != nil {
		h.Cluster.Close()
	}
	if h.db == nil {
		return nil
	}
	return h.db.Close()
}

// Verify fails if a data folder's databases are damaged.
func (h *Home) Verify(ctx context.Context) error {
	if h.db == nil {
		return nil
	}
	return h.db.Verify(ctx)
}

// Halt returns why no log may sign in a home that is a copy, and otherwise nil.
func (h *Home) Halt() error {
	if h.guard == nil || h.guard.LogsHalt() == "" {
		return nil
	}
	return errors.New(h.guard.LogsHalt())
}

// Log returns one of the home's logs, for an operator's job. It opens no key.
func (h *Home) Log(settings *config.Log) admin.StoredLog {
	log := admin.StoredLog{Config: settings, Store: h.Store, Now: time.Now, HTTP: &http.Client{}}
	if h.data == "" {
		log.Quiet = sequencerLife
	}
	return log
}

// IsFolder goes by any of a data folder's parts: one may have only private logs, and
// another only the files that were left after a loss.
func IsFolder(data string) bool {
	return local.Has(data, "kiln-format", store.PublicPrefix, store.RestrictedPrefix)
}
