//go:build unix

package model

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var trailEntriesFlag = flag.Int("trail-entries", 1<<18, "how many entries the section trail erases one of")

func (r *report) trail() {
	r.cores <- struct{}{}
	defer func() { <-r.cores }()
	row := func(cells ...string) {
		r.keep(func() { r.trails[fmt.Sprint(len(r.trails))] = strings.Join(cells, " | ") })
	}
	const span = 4 * time.Hour
	held := privateTrail()
	held.settings += ", hold: true"
	events := idleMonth(r.t, r.platform, privateEvents(), span)
	more := func(v variety) (float64, string) {
		dollars := idleMonth(r.t, r.platform, v, span) - events
		return dollars, fmt.Sprintf("$%.3f more than an `events` log's $%.3f", dollars, events)
	}
	dollars, figure := more(privateTrail())
	row("A month idle, with a retention", fmt.Sprintf("$%.2f more", maxIdleTrail), figure, verdict(dollars <= maxIdleTrail))
	_, figure = more(held)
	row("The same, under a hold", "", figure, "")

	var out erased
	var err error
	synctest.Test(r.t, func(t *testing.T) { out, err = r.platform.erase(t.Context(), *trailEntriesFlag) })
	if err != nil {
		r.t.Error(err)
		runtime.Goexit()
	}
	row(fmt.Sprintf("From `erase` until no current object holds one of %s entries, with the schedule at its worst", commas(float64(*trailEntriesFlag))), "5 minutes",
		fmt.Sprintf("%s for the body, %s for its terms' keys", inSeconds(out.body), inSeconds(out.terms)), verdict(max(out.body, out.terms) <= maxErasure))
}
