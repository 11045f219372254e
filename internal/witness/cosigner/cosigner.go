// Package cosigner is a witness for other logs (c2sp.org/tlog-witness), as one
// plain http.Handler.
//
// Its state for a log is the checkpoint that it publishes. A cosignature leaves
// only once a conditional write has put it there, in place of the very checkpoint
// that the new one was proved to extend. No state is kept in memory, so any number
// of cosigners may share a store.
//
// add.go and subtree.go are the two calls, state.go what they read and write, and
// evidence.go what is kept of a conflict. docs/guides/run-a-witness.md is the manual.
package cosigner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/store"
)

var (
	cosignedMetric = metrics.Metric{Name: "witness_cosigned", Help: "Checkpoints that this witness cosigned."}
	conflictMetric = metrics.Metric{Name: "witness_conflicts", Help: "Requests that proved a log to have signed two histories."}
	stoppedMetric  = metrics.Metric{Name: "witness_stopped", Help: "Requests refused as this witness's state for a log is lost or damaged."}
)

// Metrics lists what a cosigner reports. They belong to no log.
func Metrics() []metrics.Metric {
	return []metrics.Metric{cosignedMetric, conflictMetric, stoppedMetric}
}

// A KeySource opens a witness's keys.
type KeySource interface {
	Witness(ctx context.Context, name string) (ed25519, mldsa44 checkpoint.Key, err error)
	// ForeignSeed reports whether they may have cosigned with other storage.
	ForeignSeed(ctx context.Context) (bool, error)
}

// Options is what a cosigner is built from.
type Options struct {
	Config *config.Witness
	Keys   KeySource
	// Store is used for its Objects and its State.
	Store store.Store
	// Halt, unless it is nil, returns why the witness may not cosign, if it may not.
	Halt func() string
	// ReadsAt is the base URL to which monitors are redirected. If it is empty,
	// they are served from the store.
	ReadsAt string
	// Health, unless it is nil, is kept up to date.
	Health *Health
	// Metrics may be nil, and so may Alarm, which is called at a conflict or a stop.
	Metrics metrics.Sink
	Alarm   func()
	Logger  *slog.Logger
	Now     func() time.Time
}

// A Cosigner is the handler for [Path] and all below it.
type Cosigner struct {
	Options
	ed25519, mldsa44 key
	// ownSeed is set once the storage has been seen to own the seed, which is for good.
	ownSeed atomic.Bool
}

// A key is both halves of one of the witness's keys.
type key struct {
	checkpoint.Cosigner
	public policy.Witness
}

// About is the content of witness.json.
type About struct {
	Name string `json:"name"`
	// Keys are the verifier keys: Ed25519, and then ML-DSA-44.
	Keys []string `json:"keys"`
}

// New opens the witness's keys. It touches no storage.
func New(ctx context.Context, o Options) (*Cosigner, error) {
	ed25519, mldsa44, err := o.Keys.Witness(ctx, o.Config.Name)
	if err != nil {
		return nil, fmt.Errorf("opening the witness's keys: %w", err)
	}
	c := &Cosigner{Options: o}
	if c.ed25519, err = newKey(o.Config, ed25519); err != nil {
		return nil, err
	}
	if c.mldsa44, err = newKey(o.Config, mldsa44); err != nil {
		return nil, err
	}
	return c, nil
}

func newKey(w *config.Witness, private checkpoint.Key) (k key, err error) {
	k.Cosigner = checkpoint.Cosigner{Name: w.Name, Key: private}
	if k.public, err = policy.NewWitness(k.VerifierKey()); err != nil {
		return key{}, err
	}
	for origin, log := range w.Logs {
		if log.HasKeyOf(k.public) {
			return key{}, fmt.Errorf("the witness's list gives %q one of the witness's own keys; list the log's key, which `kiln keys` prints", origin)
		}
	}
	return k, nil
}

// About returns the witness's name and keys.
func (c *Cosigner) About() About {
	return About{c.Config.Name, []string{c.ed25519.public.VerifierKey, c.mldsa44.public.VerifierKey}}
}

// listed is the allowlist check. It comes before any call to storage.
func (c *Cosigner) listed(origin string) (policy.ListedLog, error) {
	log, ok := c.Config.Logs[origin]
	if !ok {
		return log, kind.Refuse(http.StatusNotFound, "this witness doesn't know the log %.255q; send its operator the log's key", origin)
	}
	return log, nil
}

func (c *Cosigner) count(m metrics.Metric) { metrics.Recorder{Sink: c.Metrics}.Record(m, 1) }

// raise reports what the witness's operator must look into.
func (c *Cosigner) raise(m metrics.Metric) {
	c.count(m)
	if c.Alarm != nil {
		c.Alarm()
	}
}

func originHash(origin string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(origin))) }
