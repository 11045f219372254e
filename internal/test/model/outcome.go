package model

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

const (
	// month is the length of a billing month.
	month = 730 * time.Hour
	// never stands for the wait of a writer that got no 200.
	never = month
	// versionLife is how long the bucket keeps what was replaced or deleted.
	versionLife = 3 * 24 * time.Hour
)

// An outcome is what came of a scenario.
type outcome struct {
	scenario
	// answers has a list for each flow, in the order sent.
	answers [][]answer
	overrun bool
	// bill runs from the start of the span until the queue is empty.
	bill    bill
	entries int64
	// idleBill is that of the scenario's idle time, and trail the index's longest.
	idleBill bill
	trail    time.Duration
	// scheduled holds how long each scheduled run took.
	scheduled []time.Duration
	// addEntries and sequencers are the peaks of concurrency.
	addEntries, sequencers int
	// peak is the most that the tables which can be warmed took in a second.
	peak warmth
	// use gives, for each limit, the mean part of it that the load called for.
	use map[string]float64
	// recordBytes are stored in the records table, and bucketBytes were written to S3.
	recordBytes, bucketBytes int
	objects                  map[string]object
}

func (o *outcome) collect(s *stack) {
	c, queue, records := s.cloud, s.cloud.tables["queue"], s.cloud.tables["records"]
	o.bill, o.scheduled, o.overrun = c.meter.take(), s.scheduled, s.overrun.Load()
	o.addEntries, o.sequencers = s.addEntries.most, s.sequencers.most
	o.recordBytes, o.bucketBytes = records.stored(), c.bucket.written
	o.objects = c.bucket.objects
	o.peak = warmth{records.reads.peak.most, max(queue.writes.peak.most, records.writes.peak.most)}
	if len(o.answers) == 0 {
		return
	}
	// A run that gave up is shorter than its span.
	offered := o.answers[0][len(o.answers[0])-1].sent.Seconds()
	o.use = map[string]float64{
		"the sequencer's CPU": s.sequencers.computing,
		"S3's writes":         c.bucket.writes.total / prefixWrites / offered,
	}
	for name, t := range c.tables {
		for side, capacity := range map[string]*capacity{"reads": &t.reads, "writes": &t.writes} {
			o.use["a "+name+" partition's "+side] = capacity.hottest / capacity.perPartition / offered
		}
	}
}

func quantile(values []time.Duration, q float64) time.Duration {
	if len(values) == 0 {
		return never
	}
	return slices.Sorted(slices.Values(values))[int(math.Ceil(q*float64(len(values))))-1]
}

// waitBetween returns a quantile of the waits of the first flow's writers that
// came between two times.
func (o *outcome) waitBetween(from, to time.Duration, q float64) time.Duration {
	var waits []time.Duration
	for _, a := range o.answers[0] {
		if a.refused() {
			a.wait = never
		}
		if from <= a.sent && a.sent < to {
			waits = append(waits, a.wait)
		}
	}
	return quantile(waits, q)
}

// wait returns a quantile of the first flow's waits, once the stack has settled.
func (o *outcome) wait(q float64) time.Duration { return o.waitBetween(o.settle, o.span, q) }

// refused is the share of the first flow's writers that were.
func (o *outcome) refused() (share float64) {
	for _, a := range o.answers[0] {
		if a.refused() {
			share += 1 / float64(len(o.answers[0]))
		}
	}
	return share
}

// carried reports whether the stack kept up: no writer was refused or answered
// slowly, no limit was passed on the strength of a burst, and waits weren't still
// growing. A load that is 5% too much adds 50 ms a second to the wait.
func (o *outcome) carried() bool {
	half := (o.span - o.settle) / 2
	growth := o.waitBetween(o.span-half, o.span, 0.5) - o.waitBetween(o.settle, o.span-half, 0.5)
	return !o.overrun && o.use[o.nearest()] <= 1 && growth < half/20
}

// nearest names the limit that a run used most of.
func (o *outcome) nearest() string {
	return slices.MaxFunc(slices.Sorted(maps.Keys(o.use)), func(a, b string) int { return cmp.Compare(o.use[a], o.use[b]) })
}

// perMillion scales dollars that a run spent to a million entries.
func (o *outcome) perMillion(dollars float64) float64 { return dollars / float64(o.entries) * 1e6 }

// months is the length of the run.
func (o *outcome) months() float64 { return float64(o.span) / float64(month) }

// monthly is a month's bill at the run's load, storage aside.
func (o *outcome) monthly() float64 { return o.bill.dollars()/o.months() + secretPrice }

// storage is what it costs a month to keep what the run stored, with the backups of its records.
func (o *outcome) storage() float64 {
	// All else that is written to S3 is partial tiles and checkpoints, which go.
	kept := float64(o.entries) * (2 + entryBytes + tlog.HashSize)
	versions := max(float64(o.bucketBytes)-kept, 0) * float64(versionLife) / float64(month)
	return (kept+versions)*bucketBytePrice + float64(o.recordBytes)*(tableBytePrice+backupBytePrice)
}
