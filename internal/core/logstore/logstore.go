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
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/store"
)

// A LogStore reads and writes one log's part of a store. It caches nothing.
type LogStore struct {
	Store  store.Store
	Name   string
	Layout kind.Layout
	// Private says where its files are.
	Private bool
	// Stamps means that its kind is a [kind.Stamper], so the frontend writes the start
	// of each entry.
	Stamps bool
	// followers may keep files of their own beside the log's.
	followers map[string]config.Follower
}

// New returns a log's part of a store.
func New(backend store.Store, log *config.Log) LogStore {
	_, stamps := log.Kind.(kind.Stamper)
	return LogStore{backend, log.Name, log.Kind.Layout(), log.Private(), stamps, log.Followers}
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
func IsHalt(err error) bool { return errors.As(err, new(*Halt)) }

// during says what was being done when an error came, if one did.
func during(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// ReadProgress returns what a follower of the log keeps in a slot of its own, and its
// version. A record that is absent or damaged reads as empty.
func ReadProgress[T any](ctx context.Context, l LogStore, slot store.Slot) (progress T, version string, err error) {
	return readSlot[T](ctx, l, slot, "progress of "+string(slot))
}

// WriteProgress writes a follower's record on the condition of [store.State.Swap],
// and returns its new version.
func (l LogStore) WriteProgress(ctx context.Context, slot store.Slot, old string, progress any) (string, error) {
	version := rand.Text()
	return version, during("writing the progress of "+string(slot), l.Store.State.Swap(ctx, l.Name, slot, old, version, jsonRecord(Format, progress)))
}

// These are reported by whichever of the frontend and the sequencer learns of them.
var (
	HaltedMetric  = metrics.Metric{Name: "halted", Help: "1 while the log is halted.", Type: metrics.Gauge, Billed: true}
	ProblemMetric = metrics.Metric{Name: "problem", Help: "1 while something other than a halt keeps the log from taking entries.", Type: metrics.Gauge, Billed: true}
	AgeMetric     = metrics.Metric{Name: "queue_age_seconds", Help: "How long the oldest queued ticket has waited.", Type: metrics.Gauge, Billed: true}
)

type explained struct {
	error
	problem string
}

func (e explained) Unwrap() error { return e.error }

// WithProblem attaches the public description that [Problem] returns for an error.
func WithProblem(err error, problem string) error {
	if err == nil {
		return nil
	}
	return explained{err, problem}
}

// Problem describes a lasting failure that isn't a halt, in words that anyone may read.
// The error's own text goes only to the program's log, since it names tables, buckets and
// keys.
func Problem(err error) string {
	if e, ok := errors.AsType[explained](err); ok {
		return e.problem
	}
	switch {
	case err == nil:
		return ""
	case errors.Is(err, store.ErrFull):
		return "the disk is full; the log's operator must make room"
	case errors.Is(err, store.ErrCorrupt):
		return "a database is damaged; the log's operator must run `kiln recover`"
	case errors.Is(err, store.ErrDown):
		return "its database or its bucket doesn't answer; the log goes on by itself once both do"
	case errors.Is(err, store.ErrBusy):
		return "storage is overloaded; if that lasts, the log's operator must raise its limits"
	case errors.Is(err, ErrNewer):
		return "a newer version of Kiln has written to this log; its operator must upgrade"
	}
	return "storage keeps failing; the program's log lines tell its operator why"
}
