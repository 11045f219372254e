package model

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	estimate "github.com/kiln-log/kiln/internal/host/bill"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

const (
	// maxIdleTrail is what a month of an idle trail may cost over one of an events log, in dollars.
	maxIdleTrail = 0.10
	maxErasure   = 5 * time.Minute
)

// filledRest has more bundles than the keeper's hourly check reads.
func filledRest(v variety, span time.Duration) rest {
	r := plainRest(span)
	r.variety, r.filled = v, 20_000
	return r
}

// idleMonth returns the dollars of a month of a filled log.
func idleMonth(t *testing.T, p platform, v variety, span time.Duration) (dollars float64) {
	synctest.Test(t, func(t *testing.T) { dollars = must.Get(p.idle(t.Context(), filledRest(v, span))).dollars() })
	return dollars
}

func TestAnIdleTrailCostsLittleMoreThanAnEventsLog(t *testing.T) {
	long(t)
	p := templatePlatform(t)
	trail, events := idleMonth(t, p, privateTrail(), 2*time.Hour), idleMonth(t, p, privateEvents(), 2*time.Hour)
	if t.Logf("$%.3f against $%.3f", trail, events); trail-events > maxIdleTrail || trail <= events {
		t.Error("that is too much more, or the keeper wasn't billed")
	}
}

func TestAnErasureLeavesTheCurrentObjectsInFiveMinutes(t *testing.T) {
	long(t)
	p := templatePlatform(t)
	synctest.Test(t, func(t *testing.T) {
		out := must.Get(p.erase(t.Context(), 10_000))
		if t.Logf("the body took %v, and its terms %v", out.body, out.terms); max(out.body, out.terms) > maxErasure || min(out.body, out.terms) < time.Minute {
			t.Error("that is too long, or the schedule wasn't at its worst")
		}
	})
}

func TestTheEstimateOfTheWorstDayCoversBodyFilesAndSmallEntries(t *testing.T) {
	long(t)
	const trail = "kind: trail, readers: anyone"
	for _, c := range []struct {
		kind        string
		batch, size int
		span        time.Duration
	}{
		{trail, 1, 1 << 10, time.Minute},
		{trail, 1, kind.MaxBody, 4 * time.Second},
		{trail, 200, 1 << 10, 6 * time.Second},
		{trail, kind.MaxTicketEntries, 1, time.Second},
		{trail, kind.MaxTicketEntries, 385, time.Second},
		{"kind: bytes", kind.MaxTicketEntries, 1, time.Second},
	} {
		v := variety{settings: fmt.Sprintf("%s, max_batch_entries: %d, max_entry_bytes: %d", c.kind, c.batch, c.size)}
		worst := estimate.WorstDay(must.Get(parseConfig([]logSpec{{"demo", 4, false}}, v)).Logs[0])
		route, body := "add", strings.Repeat("a", c.size)
		if c.batch > 1 {
			route, body = "add-batch", logtest.Bundle(slices.Repeat([]string{body}, c.batch)...)
		}
		p := templatePlatform(t)
		synctest.Test(t, func(t *testing.T) {
			dollars, kept, err := p.flood(v, route, []byte(body), estimate.RequestsPerSecond, c.span)
			must.OK(t, err)
			times := float64(24 * time.Hour / c.span)
			day, monthly := dollars*times, float64(kept)*times*bucketBytePrice
			t.Logf("%s, %d of %d bytes: modelled $%.2f and $%.3f a month, estimated $%.2f and $%.3f", c.kind, c.batch, c.size, day, monthly, worst.Dollars, worst.Monthly)
			if day > worst.Dollars || day < worst.Dollars/10 {
				t.Error("the estimate is too low, or far too high")
			}
			// The last bundle's partial tiles stay, and a short flood has few other bundles.
			if (c.batch > 1 || c.size == kind.MaxBody) && math.Abs(worst.Monthly/monthly-1) > 0.15 {
				t.Error("the estimate of keeping the day is wrong")
			}
		})
	}
}
