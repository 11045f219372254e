// Package home opens the place where logs are kept, together with their keys. That is
// a data folder or a deployed stack, and an operator's commands needn't know which.
package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/stack"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
)

// sequencerLife is the sequencer function's timeout, and a minute for a write
// that it left in flight.
const sequencerLife = 6 * time.Minute

// ErrNoFolder means that a path holds none of a data folder's parts.
var ErrNoFolder = errors.New("not a data folder")

// A Location names a deployed stack, or if Stack is empty, a data folder.
type Location struct{ Data, Stack string }

// A Home is the storage at a location.
type Home struct {
	// Store is empty for a data folder until that is opened or created.
	Store store.Store
	// Stack is nil for a data folder.
	Stack *stack.Stack

	data   string
	logger *slog.Logger
	// db and guard are set while a data folder is open.
	db    *local.DB
	guard *Guard
}

// Find returns the home at a location. It neither makes nor locks a data folder, whose
// server may be running.
func Find(ctx context.Context, at Location, logger *slog.Logger) (*Home, error) {
	if at.Stack == "" {
		return &Home{data: at.Data, logger: logger}, nil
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
	if err != nil || h.Stack != nil {
		return h, err
	}
	// Opening would create the folder, and hide a mistyped name.
	if !IsFolder(h.data) {
		return nil, fmt.Errorf("%s is %w", h.data, ErrNoFolder)
	}
	return h, h.open(ctx, "")
}

func (h *Home) open(ctx context.Context, config ServedUnder) (err error) {
	if h.db, h.guard, err = OpenFolder(ctx, h.data, config, h.logger); err == nil {
		h.Store = h.db.Store()
	}
	return err
}

// Create makes sure that a log can be written into the home. It opens a data folder,
// with a seed if it is new, and refuses one that is a copy.
func (h *Home) Create(ctx context.Context) (err error) {
	if h.Stack == nil && h.db == nil {
		err = h.open(ctx, AConfigFile)
	}
	return cmp.Or(err, h.Halt())
}

// Close releases a data folder.
func (h *Home) Close() error {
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
	return errors.New(copyReason)
}

// Log returns one of the home's logs, for an operator's job. It opens no key.
func (h *Home) Log(settings *config.Log) admin.StoredLog {
	log := admin.StoredLog{Config: settings, Store: h.Store, Now: time.Now, HTTP: &http.Client{}}
	if h.Stack != nil {
		log.Quiet = sequencerLife
	}
	return log
}

// IsFolder goes by any of a data folder's parts: one may have only private logs, and
// another only the files that were left after a loss.
func IsFolder(data string) bool {
	return local.Has(data, "kiln-format", store.PublicPrefix, store.RestrictedPrefix)
}
