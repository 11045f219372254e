// Package doctor examines a running log as its users would, and the storage and
// account behind it. Each check says what it saw, and what to fix.
//
// Only the round trip adds to the log, and only if it is asked for.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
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
	// Subject is a log's URL, a stack's name or a data folder.
	Subject string `json:"subject"`
	Check   string `json:"check"`
	Result  Result `json:"result"`
	Detail  string `json:"detail"`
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

// Options names a log to examine, and says how.
type Options struct {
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
	Options
	about kind.About
	kind  kind.Client
	// reads and writes are the URLs of the log's two sides.
	reads, writes string
	// checkpoint is nil unless its signature is good, and status unless the
	// write side gave one.
	checkpoint *policy.Verified
	status     *kind.Status
	// note is the checkpoint that was fetched last.
	note []byte
	// unanswered is the error of the present check's first failed probe.
	unanswered error
}

// A Report gathers the findings of some checks.
type Report struct {
	Failed   int64     `json:"failed"`
	Findings []Finding `json:"findings"`
	// Show, if it is set, is given each finding as it is made.
	Show func(Finding) `json:"-"`
}

// A check returns one finding. If it sets the finding's Check, that replaces the name it was run under.
type check func(context.Context) Finding

// run makes one check, and reports its finding.
func (r *Report) run(ctx context.Context, subject, name string, c check) Finding {
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	f := c(limited)
	// An interrupted check says nothing about the log.
	if f == notApplicable || ctx.Err() != nil {
		return f
	}
	f.Subject, f.Check = subject, cmp.Or(f.Check, name)
	r.Findings = append(r.Findings, f)
	if f.Result == Failed {
		r.Failed++
	}
	if r.Show != nil {
		r.Show(f)
	}
	return f
}

// CheckLog checks a log through its URL, or the witness that is there in its place.
func (r *Report) CheckLog(ctx context.Context, log Options) {
	e := &exam{Options: log}
	run := func(name string, c check) Finding { return r.run(ctx, log.Source.URL, name, e.probing(c)) }
	// Without log.json, every other check would only repeat the same cause.
	if f := run("log.json", e.checkAboutOrWitness); f.Result == Failed || f.Check == witnessCheck {
		return
	}
	run("signature", e.checkSignature)
	run("tiles", e.checkTiles)
	run("state", e.checkState)
	run("freshness", e.checkFreshness)
	run("cache headers", e.checkCaching)
	run("cached 404s", e.checkMissing)
	run("read CORS", e.checkReadCORS)
	run("write CORS", e.checkWriteCORS)
	run("privacy", e.checkPrivacy)
	run("round trip", e.checkRoundTrip)
}

const witnessCheck = "witness"

// checkAboutOrWitness reads log.json. If there is none, the URL may be a witness's, or
// that of a site which has only a witness to show.
func (e *exam) checkAboutOrWitness(ctx context.Context) Finding {
	found := e.checkAbout(ctx)
	site, isPrefix := strings.CutSuffix(e.Source.URL, cosigner.Path)
	// Keys and a round trip are for a log, so no witness's answer passes for them.
	if found.Result != Failed || e.Policy != nil || e.RoundTrip || !admin.IsSiteURL(site) {
		return found
	}
	if !isPrefix {
		if logs, err := admin.LogURLs(ctx, site); err != nil || len(logs) > 0 {
			return found
		}
	}
	switch about, err := admin.WitnessAt(ctx, site); {
	case err == nil:
		return Finding{Check: witnessCheck, Result: OK, Detail: about.Name + " answers with its keys; no log was checked"}
	case isPrefix:
		const fix = "check that the site runs, and that its config has `witness:`; on AWS, read the witness function's log lines"
		return Finding{Check: witnessCheck, Result: Failed, Detail: err.Error(), Fix: fix}
	}
	return found
}
