package main

import (
	"context"
	"iter"
	"strings"

	"github.com/kiln-log/kiln/internal/admin/doctor"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

// examineLogOrWitness checks the log at a URL. If there is none, the URL may be a
// witness's, or that of a site which has only a witness to show.
func examineLogOrWitness(ctx context.Context, log doctor.Log) iter.Seq[doctor.Finding] {
	return func(yield func(doctor.Finding) bool) {
		for f := range doctor.Examine(ctx, log) {
			// Keys and a round trip are for a log, so no witness's answer passes for them.
			if f.Check == doctor.AboutCheck && f.Result == doctor.Failed && log.Policy == nil && !log.RoundTrip {
				if witness, ok := checkWitness(ctx, log.Source.URL); ok {
					f = witness
				}
			}
			if !yield(f) {
				return
			}
		}
	}
}

// checkWitness reports false if the URL doesn't stand for a witness.
func checkWitness(ctx context.Context, url string) (doctor.Finding, bool) {
	site, isPrefix := strings.CutSuffix(url, cosigner.Path)
	if !isSiteURL(site) {
		return doctor.Finding{}, false
	}
	if !isPrefix {
		if logs, err := doctor.LogURLs(ctx, site); err != nil || len(logs) > 0 {
			return doctor.Finding{}, false
		}
	}
	about, err := witnessAtURL(ctx, site)
	if err != nil {
		const fix = "check that the site runs, and that its config has `witness:`; on AWS, read the witness function's log lines"
		return doctor.Finding{Check: "witness", Result: doctor.Failed, Detail: err.Error(), Fix: fix}, isPrefix
	}
	return doctor.Finding{Check: "witness", Result: doctor.OK, Detail: about.Name + " answers with its keys; no log was checked"}, true
}
