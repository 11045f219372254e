// Package doctor examines a running log as its users would, and the storage and
// account behind it. Each check says what it saw, and what to fix.
//
// Only the round trip adds to the log, and only if it is asked for.
package doctor

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// checkTimeout bounds each check. It is above the time that a write may wait.
const checkTimeout = 45 * time.Second

// A Result is how a check ended.
type Result string

// The results. Only a failure means that the log doesn't keep a promise.
const (
	OK      Result = "ok"
	Warning Result = "warning"
	Failed  Result = "failed"
	Skipped Result = "skipped"
)

// A Finding is the outcome of one check. Its text may quote the log's server.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	// Fix is set for a warning or a failure.
	Fix string `json:"fix,omitempty"`
}

// notApplicable is the outcome of a check that is for other logs. It isn't shown.
var notApplicable = Finding{}

func ok(format string, args ...any) Finding {
	return Finding{Result: OK, Detail: fmt.Sprintf(format, args...)}
}

func skipped(why string) Finding { return Finding{Result: Skipped, Detail: why} }

func warning(fix, format string, args ...any) Finding {
	return Finding{Result: Warning, Detail: fmt.Sprintf(format, args...), Fix: fix}
}

func failed(fix, format string, args ...any) Finding {
	return Finding{Result: Failed, Detail: fmt.Sprintf(format, args...), Fix: fix}
}

// A Log is a log to examine.
type Log struct {
	// Source must be a URL.
	Source *client.Source
	Kinds  map[string]kind.Client
	// Policy is what the user trusts. If it is nil, the log's own keys are.
	Policy        *policy.Policy
	PolicyOptions policy.Options
	// RoundTrip allows one entry to be added, with Token if the log needs one.
	RoundTrip bool
	Token     string
	Now       func() time.Time
}

// An exam holds what the earlier checks of one log learned for the later ones.
type exam struct {
	Log
	about kind.About
	kind  kind.Client
	// reads and writes are the URLs of the log's two sides.
	reads, writes string
	// checkpoint is nil unless its signature is good, and status unless the
	// write side gave one.
	checkpoint *policy.Verified
	status     *client.Status
	// note is the checkpoint that was fetched last.
	note []byte
	// unanswered is the error of the present check's first failed probe.
	unanswered error
}

// AboutCheck comes first. Without log.json, every other check would only repeat
// the same cause.
const AboutCheck = "log.json"

type check struct {
	name string
	run  func(context.Context) Finding
}

// Examine checks a log through its URL, and yields each finding as it is made.
func Examine(ctx context.Context, log Log) iter.Seq[Finding] {
	e := &exam{Log: log}
	return perform(ctx, []check{
		{AboutCheck, e.checkAbout},
		{"signature", e.checkSignature},
		{"tiles", e.checkTiles},
		{"state", e.checkState},
		{"freshness", e.checkFreshness},
		{"cache headers", e.probing(e.checkCaching)},
		{"cached 404s", e.probing(e.checkMissing)},
		{"read CORS", e.probing(e.checkReadCORS)},
		{"write CORS", e.probing(e.checkWriteCORS)},
		{"privacy", e.probing(e.checkPrivacy)},
		{"round trip", e.checkRoundTrip},
	})
}

// A Backend is what a log runs on.
type Backend struct {
	Store store.Store
	// Concurrency returns how many Lambda instances the account may run at once in
	// the region, and how many of those the functions without a reservation share.
	// It is nil for a backend that doesn't run on Lambda.
	Concurrency func(context.Context) (limit, unreserved int, err error)
}

// ExamineBackend checks storage and the account. It touches no log's data.
func ExamineBackend(ctx context.Context, b Backend) iter.Seq[Finding] {
	checks := []check{{"object writes", b.checkObjects}, {"state writes", b.checkState}}
	if b.Concurrency != nil {
		checks = append(checks, check{"concurrency", b.checkConcurrency})
	}
	return perform(ctx, checks)
}

func perform(ctx context.Context, checks []check) iter.Seq[Finding] {
	return func(yield func(Finding) bool) {
		for _, c := range checks {
			ctx, cancel := context.WithTimeout(ctx, checkTimeout)
			found := c.run(ctx)
			cancel()
			if found == notApplicable {
				continue
			}
			found.Check = c.name
			if !yield(found) || c.name == AboutCheck && found.Result == Failed {
				return
			}
		}
	}
}
