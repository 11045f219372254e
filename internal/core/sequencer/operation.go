// Package sequencer runs the rounds of one log.
//
// An [Operation] is built from storage by [Load], and holds all that is cached
// for its log. One conditional write of the head decides a round; everything
// after it follows from the head and the queue, so whoever loads the log next
// can do it again and get the same bytes. That is why the log stays correct
// with any number of sequencers, frozen or killed at any line.
//
// After any error an Operation is unusable: throw it away and load another.
// ../README.md tells the protocol file by file.
package sequencer

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/witness"
)

// A KeySource opens a log's signing keys.
type KeySource interface {
	Open(ctx context.Context, origin string, key config.Key) (checkpoint.Key, error)
	// ForeignSeed reports whether derived keys may have signed in other storage.
	ForeignSeed(ctx context.Context) (bool, error)
}

// Env is the environment that all the logs of a program share. Page and Metrics may be nil.
type Env struct {
	Store store.Store
	Keys  KeySource
	// Halt, unless it is nil, returns why no log may sign in this storage, if none may. A Manager then
	// writes nothing there.
	Halt func() string
	// A log's URLs are these bases, then /logs/ and its name.
	SubmissionBase, MonitoringBase string
	// NoPrivateLogs means that the read side couldn't serve a private log.
	NoPrivateLogs bool
	// Timed means that the host runs each log at its [NextHeartbeat], so the
	// schedule needn't sign whenever it can.
	Timed bool
	// Domain is the custom domain that writers use, if there is one.
	Domain string
	// Page returns the explorer that is published beside the tiles.
	Page func(kind.About) []byte
	// HTTP reaches witnesses.
	HTTP *http.Client
	// Budget bounds the memory of all the logs that share it. A Manager sets it.
	Budget  *Budget
	Metrics metrics.Sink
	Logger  *slog.Logger
	Now     func() time.Time
}

// An Operation serves one log. Only one goroutine may call it at a time.
type Operation struct {
	// These are fixed when the Operation is built.
	log       *config.Log
	env       Env
	stored    logstore.LogStore
	metrics   metrics.Recorder
	logger    *slog.Logger
	keys      keyring
	witnesses *witness.Group

	// head, published and status are as they were last read or written.
	head      logstore.Head
	published logstore.Published
	status    logstore.Status
	// tree is the last finished tree: head.After, between rounds.
	tree frontier
	// stale holds the queue items whose receipts were seen.
	// The next commit makes it safe to delete them.
	stale logstore.StaleItems
	// attached holds paths of attachments that are known to be stored.
	attached map[string]bool
	// unsigned means that the checkpoint lacks a signature that it should have.
	unsigned bool
	// large means that the last batch was too much for a small round.
	large bool
	// chore is the next call of a clean-up that is under way.
	chore chore
	// partials is nil until a round ends on a disk of limited size.
	partials *heldPartials
}

func newOperation(log *config.Log, env Env) *Operation {
	return &Operation{
		log:      log,
		env:      env,
		stored:   logstore.New(env.Store, log),
		metrics:  metrics.Recorder{Sink: env.Metrics, Name: log.Name},
		logger:   env.Logger.With("log", log.Name),
		stale:    logstore.StaleItems{},
		attached: map[string]bool{},
	}
}

// parallel is how many objects a round reads or writes at once.
const parallel = 64

var (
	quorumMetric  = metrics.Metric{Name: "quorum_missed", Help: "Checkpoints that too few witnesses cosigned.", Billed: true}
	aheadMetric   = metrics.Metric{Name: "witness_ahead", Help: "Times that a witness reported a larger tree than the head's.", Billed: true}
	parkedMetric  = metrics.Metric{Name: "parked_tickets", Help: "Queue items that were parked.", Billed: true}
	entriesMetric = metrics.Metric{Name: "entries", Help: "Entries added to the tree.", Billed: true}
	roundsMetric  = metrics.Metric{Name: "rounds", Help: "Rounds finished, empty ones included."}
	secondsMetric = metrics.Metric{Name: "round_seconds", Help: "Time from a round's plan to its last record.", Type: metrics.Seconds}
)

// Metrics lists what Operations report.
func Metrics() []metrics.Metric {
	return []metrics.Metric{logstore.HaltedMetric, logstore.ProblemMetric, logstore.AgeMetric, quorumMetric, aheadMetric, parkedMetric, entriesMetric, roundsMetric, secondsMetric}
}
