//go:build unix

package model

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	batchSize = 1000
	// A stack as it comes has fewShards, and a tuned one manyShards.
	fewShards, manyShards = 4, 64
	// tableQuota is the most write units that a table may have until AWS is asked.
	tableQuota = 40000
	// Over mostOnDefaultCPU single adds a second, the sequencer is given a whole vCPU.
	mostOnDefaultCPU = 1500
	// It then needs warm reads too: readsPerAdd covers its look-ups and a writer's polls.
	readsPerAdd = 7
)

// steady is one log under one flow.
func steady(shards int, dedup bool, rate float64, batch int, span time.Duration) scenario {
	logs := []logSpec{{"demo", shards, dedup}}
	return scenario{logs: logs, flows: []flow{{logs: logs, rate: rate, batch: batch}}, span: span}
}

// partitionLimit is the rate of single adds that fills the fullest partition. A
// put and a delete take two write units each.
func partitionLimit(shards int, warm warmth) float64 {
	return partitionWrites / 4 * float64(shards) / float64(crowd(shards, warm.partitions()))
}

// tuned is a log that is set up for a rate of single adds, with some to spare.
func tuned(rate float64, span time.Duration) scenario {
	sc := steady(fewShards, true, rate, 1, span)
	if sc.settle = 4 * time.Second; rate > 0.95*partitionLimit(fewShards, sc.warm) {
		sc.logs[0].shards = manyShards
	}
	for rate > 0.9*partitionLimit(manyShards, sc.warm) {
		sc.warm.writes += 10000
	}
	if rate > mostOnDefaultCPU {
		sc.megabytes, sc.warm.reads = megabytesPerCPU, readsPerAdd*rate
	}
	return sc
}

// sampled has only one writer in twenty wait, and the rest take a 202. The queue
// and the sequencer get the same work, and the model has far less.
func sampled(sc scenario) scenario {
	waiting, rest := sc.flows[0], sc.flows[0]
	waiting.rate /= 20
	rest.rate, rest.async = rest.rate-waiting.rate, true
	sc.flows = []flow{waiting, rest}
	return sc
}

func inSeconds(d time.Duration) string {
	if d == never {
		return "no 200"
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func waits(o *outcome) string {
	return fmt.Sprintf("p50 %s, p99 %s", inSeconds(o.wait(0.5)), inSeconds(o.wait(0.99)))
}

func (r *report) waitRow(key, name string, o *outcome) {
	r.row(key, "Time to a 200, "+name, "p50 < 1 s, p99 < 2 s", waits(o), verdict(o.wait(0.5) < time.Second && o.wait(0.99) < 2*time.Second), o)
}

func (r *report) billRow(key, name string, target float64, o *outcome) {
	dollars := o.perMillion(o.bill.dollars())
	r.row(key, "A million entries at 1,000/s: "+strings.ToLower(name), fmt.Sprintf("$%.2f", target), fmt.Sprintf("$%.2f", dollars), verdict(dollars <= target && !o.overrun), o)
	r.keep(func() { r.bills[name] = o })
}

func (r *report) addPoint(rate float64, o *outcome) {
	r.keep(func() { r.points = append(r.points, point{rate, o.wait(0.5), o.wait(0.99)}) })
}

func (r *report) singles() {
	o := r.run(tuned(1000, 24*time.Second))
	r.waitRow("1a", "at 1,000 single adds/s", o)
	r.billRow("4a", "Single adds", 7, o)
	r.addPoint(1000, o)
}

func (r *report) fastest() {
	sc := sampled(tuned(3000, 12*time.Second))
	sc.giveUp = true
	o := r.run(sc)
	r.row("2a", "One log, single adds, with 1 writer in 20 waiting", "3,000/s, p50 < 1 s", "at 3,000/s, "+waits(o), verdict(o.carried() && o.wait(0.5) < time.Second), o)
	if o.carried() {
		r.addPoint(3000, o)
	}
}

// curve is only for the plot.
func (r *report) curve() {
	if *plotFlag == "" {
		return
	}
	for rate, span := range map[float64]time.Duration{1: 200, 10: 80, 100: 40, 300: 24} {
		r.addPoint(rate, r.run(tuned(rate, span*time.Second)))
	}
}

func (r *report) fromIdle() {
	after := func(gap time.Duration, shards int) *outcome {
		sc := steady(shards, true, 1/gap.Seconds(), 1, 101*gap)
		sc.flows[0].apart, sc.settle = true, gap
		return r.run(sc)
	}
	for key, shards := range map[string]int{"1b1": fewShards, "1b2": manyShards} {
		o := after(time.Minute, shards)
		figure := fmt.Sprintf("%s; %s for 100,000", waits(o), money(o.perMillion(o.bill.dollars())/10))
		r.row(key, "Time to a 200, from a minute idle", "p50 < 0.4 s", figure, verdict(o.wait(0.5) < 400*time.Millisecond), o)
	}
	r.waitRow("1c", "from 25 minutes idle, with a cold start", after(25*time.Minute, fewShards))
}

// roundRate keeps two digits.
func roundRate(rate float64) float64 {
	digit := math.Pow10(int(math.Log10(rate)) - 1)
	return math.Round(rate/digit) * digit
}

// search steps up from a rate while the load is carried, or down until it is.
func (r *report) search(key, name string, rate, factor float64, at func(rate float64) scenario) {
	var most, least float64
	var carried, overrun *outcome
	for (carried == nil || overrun == nil) && rate >= 100 {
		sc := at(rate)
		sc.giveUp = true
		next := rate * factor
		if o := r.run(sc); o.carried() {
			most, carried = rate, o
		} else {
			least, overrun, next = rate, o, rate/factor
		}
		rate = roundRate(next)
	}
	limit := fmt.Sprintf("%s (%.0f%%)", overrun.nearest(), 100*overrun.use[overrun.nearest()])
	if overrun.use[overrun.nearest()] < 0.85 {
		limit = "the time that a round takes, most of all " + limit
	}
	r.row(key, name, "", fmt.Sprintf("carries %s/s; %s/s is stopped by %s", commas(most), commas(least), limit), "", cmp.Or(carried, overrun))
}

// ceiling searches from just below what the fullest partition could take.
func (r *report) ceiling(key string, shards int, warm warmth, span time.Duration) {
	r.search(key, "The ceiling of single adds, with 1 writer in 20 waiting", roundRate(0.95*partitionLimit(shards, warm)), 1.12, func(rate float64) scenario {
		sc := sampled(steady(shards, true, rate, 1, span))
		sc.settle, sc.warm = 4*time.Second, warm
		if rate > mostOnDefaultCPU {
			sc.megabytes, sc.warm.reads = megabytesPerCPU, readsPerAdd*rate
		}
		return sc
	})
}

func (r *report) newCeilings() {
	r.ceiling("2b1", fewShards, warmth{}, 30*time.Second)
	r.ceiling("2b2", 16, warmth{}, 24*time.Second)
	r.ceiling("2b3", manyShards, warmth{}, 24*time.Second)
}

func (r *report) quotaCeiling() {
	r.ceiling("2c", manyShards, warmth{writes: tableQuota}, 12*time.Second)
}

func (r *report) batchCeiling() {
	at := func(rate float64) scenario {
		sc := steady(fewShards, false, rate, batchSize, 24*time.Second)
		sc.settle = 6 * time.Second
		return sc
	}
	o := r.run(at(20000))
	r.row("2d", "One log, batches, dedup off", "20,000/s", "at 20,000/s, "+waits(o), verdict(o.carried()), o)
	r.search("2e", "Its ceiling", 25000, 1.25, at)
}

func (r *report) batchBills() {
	r.billRow("4b", "Batches", 1, r.run(steady(fewShards, true, 1000, batchSize, time.Minute)))
	r.billRow("4c", "Batches, dedup off", 0.15, r.run(steady(fewShards, false, 1000, batchSize, time.Minute)))
}

func (r *report) monthlyBills() {
	// Eight minutes take in a sequencer's timeout, and the clean-up of partial tiles.
	for adds, span := range map[float64]time.Duration{1e5: 2 * time.Hour, 1e7: 8 * time.Minute, 1e9: 30 * time.Second} {
		sc := steady(fewShards, true, adds/month.Seconds(), 1, span)
		if sc.flows[0].rate > partitionLimit(fewShards, sc.warm) {
			sc.logs[0].shards = 16
		}
		o := r.run(sc)
		r.monthRow(adds, o, inSeconds(o.wait(0.5))+", "+inSeconds(o.wait(1)))
	}
}

func (r *report) monthRow(adds float64, o *outcome, wait string) {
	items := map[string]float64{"The seed's secret": secretPrice}
	for c, units := range o.bill {
		items[c.name] = units * c.price / o.months()
	}
	cells := []string{commas(adds), money(o.monthly()), largest(items), money(o.storage() / o.months()), wait}
	r.keep(func() { r.months[fmt.Sprintf("%12.0f", adds)] = strings.Join(cells, " | ") })
}

// largest names the three largest items of a bill.
func largest(items map[string]float64) string {
	names := slices.SortedFunc(maps.Keys(items), func(a, b string) int { return cmp.Compare(items[b], items[a]) })[:3]
	for i, name := range names {
		names[i] = name + " " + money(items[name])
	}
	return strings.Join(names, "; ")
}

func money(dollars float64) string {
	if dollars >= 100 {
		return "$" + commas(dollars)
	}
	return fmt.Sprintf("$%.2f", dollars)
}

func (r *report) neighbours() {
	logs := make([]logSpec, 100)
	for i := range logs {
		logs[i] = logSpec{fmt.Sprint("log", i), fewShards, true}
	}
	idle := r.run(scenario{logs: logs, span: 5 * time.Minute})
	longest := quantile(idle.scheduled, 1)
	r.row("5c", "100 logs, an idle scheduled run", "< 1 s", inSeconds(longest), verdict(longest < time.Second), idle)

	beside := func(warm warmth, loud ...flow) *outcome {
		flows := append([]flow{{logs: logs[1:], rate: 12, batch: 1}}, loud...)
		return r.run(scenario{logs: logs, warm: warm, flows: flows, span: 16 * time.Second, settle: 4 * time.Second})
	}
	normal := beside(warmth{}).wait(0.5)
	saturate := func(key, how string, rate float64, batch int, warm warmth) {
		o := beside(warm, flow{logs: logs[:1], rate: rate, batch: batch, async: true})
		if o.use[o.nearest()] <= 1 {
			r.t.Errorf("%s at %.0f/s don't saturate a log; raise the rate", how, rate)
		}
		figure := fmt.Sprintf("%s, against p50 %s; %.0f%% refused; the one is held by %s", waits(o), inSeconds(normal), 100*o.refused(), o.nearest())
		r.row(key, "99 logs beside one saturated by "+how, "p50 within 2 ×", figure, verdict(o.wait(0.5) <= 2*normal), o)
	}
	saturate("5a", "single adds", 1300, 1, warmth{writes: 8000})
	saturate("5b", "batches", 6000, batchSize, warmth{})
}
