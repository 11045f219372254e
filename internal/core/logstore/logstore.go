// Package logstore is one log's storage, typed: its head, status, queue, records
// and public files. It knows how each is encoded, read and written, and holds
// the rules that more than one package needs. When a write is safe is for its
// callers to say.
package logstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// A Log is one log's share of a store. It caches nothing.
type Log struct {
	Store  store.Store
	Name   string
	Layout kind.Layout
	// Private says where its files are.
	Private bool
	// Stamps means that its kind is a [kind.Stamper].
	Stamps bool
	// followers may keep files of their own beside the log's.
	followers map[string]config.Follower
}

// Of returns a log's share of a store.
func Of(backend store.Store, log *config.Log) Log {
	_, stamps := log.Kind.(kind.Stamper)
	return Log{backend, log.Name, log.Kind.Layout(), log.Private(), stamps, log.Followers}
}

// A Halt is an error that a retry won't cure: storage or the config disagrees
// with the log's history, so going on could fork it. The log signs nothing and
// keeps its queue until a load finds the cause put right.
type Halt struct {
	// Version is that of the head that was judged. It is set once the halt is in
	// the log's [Status], and so is Since: when that head was first found halted.
	Version string `json:"version"`
	// Reason names the cause and, after a semicolon, the fix. Anyone can read it.
	Reason string `json:"reason"`
	Since  int64  `json:"since"`
}

func (h *Halt) Error() string { return "halted: " + h.Reason }

// Haltf returns a [Halt].
func Haltf(format string, args ...any) error { return &Halt{Reason: fmt.Sprintf(format, args...)} }

// IsHalt reports whether an error is a [Halt].
func IsHalt(err error) bool {
	_, ok := errors.AsType[*Halt](err)
	return ok
}

// during says what was being done when an error came, if one did.
func during(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// ReadProgress returns what a follower of the log keeps in a slot of its own, and its
// version. A record that is absent or damaged reads as empty.
func ReadProgress[T any](ctx context.Context, l Log, slot store.Slot) (progress T, version string, err error) {
	data, version, err := l.Store.State.Get(ctx, l.Name, slot)
	if err != nil {
		return progress, "", during("reading the progress of "+string(slot), err)
	}
	if progress, err = openJSON[T]("progress of "+string(slot), data); errors.Is(err, ErrDamaged) {
		err = nil
	}
	return progress, version, err
}

// WriteProgress writes a follower's record on the condition of [store.State.Swap],
// and returns its new version.
func (l Log) WriteProgress(ctx context.Context, slot store.Slot, old string, progress any) (string, error) {
	version := rand.Text()
	return version, during("writing the progress of "+string(slot), l.Store.State.Swap(ctx, l.Name, slot, old, version, jsonRecord(progress)))
}
