//go:build unix

package model

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/test/must"
)

var (
	sectionsFlag = flag.String("model", "", "run the sections of the model that match this regular `expression`")
	plotFlag     = flag.String("plot", "", "draw wait against load in this SVG `file`; needs the sections singles, fastest and curve")
	slowdownFlag = flag.Float64("slowdown", 2, "how many times the CPU that is measured here Lambda is taken to need")
	seedFlag     = flag.Uint64("seed", 1, "the seed of arrivals, entries and delays")
)

// A report runs scenarios, and gathers what they show. Rows are kept by a key
// that gives their order, as sections run at once.
type report struct {
	t        *testing.T
	platform platform
	// cores has a place for each run that may be under way.
	cores chan struct{}

	mu                                   sync.Mutex
	targets, months, idles, trails, cpus map[string]string
	bills                                map[string]*outcome
	points                               []point
}

// TestReport is a test, and not a benchmark, because virtual time needs one. A
// missed target is a line of the report. Only a wrong answer fails it.
func TestReport(t *testing.T) {
	if *sectionsFlag == "" {
		t.Skip("the model takes minutes; ask for it with -model .")
	}
	wanted, err := regexp.Compile(*sectionsFlag)
	must.OK(t, err)
	r := &report{
		t: t, platform: templatePlatform(t), cores: make(chan struct{}, min(runtime.GOMAXPROCS(0), 4)),
		targets: map[string]string{}, months: map[string]string{}, idles: map[string]string{}, trails: map[string]string{}, cpus: map[string]string{},
		bills: map[string]*outcome{},
	}
	r.platform.seed = *seedFlag
	r.calibrate()
	r.calibrateIndex()
	defer debug.SetGCPercent(debug.SetGCPercent(200))
	var sections sync.WaitGroup
	for name, section := range map[string]func(){
		"singles": r.singles, "ceiling": r.quotaCeiling, "fastest": r.fastest, "defaults": r.newCeilings, "resting": r.resting, "batches": r.batchCeiling,
		"idle": r.fromIdle, "bills": r.batchBills, "months": r.monthlyBills, "neighbours": r.neighbours, "curve": r.curve, "index": r.index,
		"trail": r.trail,
	} {
		if wanted.MatchString(name) {
			sections.Go(section)
		}
	}
	sections.Wait()
	r.print()
	if *plotFlag != "" {
		slices.SortFunc(r.points, func(a, b point) int { return cmp.Compare(a.rate, b.rate) })
		must.OK(t, os.WriteFile(*plotFlag, []byte(plot(r.points)), 0o644))
	}
}

func processCPU() time.Duration {
	var usage syscall.Rusage
	// It fails only on wrong arguments.
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// calibrate sets the platform's costs from the real CPU that the drills take.
func (r *report) calibrate() {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var samples []sample
	for _, d := range drills() {
		synctest.Test(r.t, func(t *testing.T) {
			s, err := d.measure(t.Context(), processCPU)
			if err != nil {
				t.Fatalf("%s: %v", d.name, err)
			}
			samples = append(samples, s)
		})
	}
	c := fit(samples)
	var err error
	if c[perEventByte], err = measureEvents(r.t.Context(), processCPU); err != nil {
		r.t.Fatal(err)
	}
	for i, name := range []string{
		perCall: "A call to storage", perItem: "An item in a call", perTableByte: "A KiB to or from DynamoDB",
		perBucketByte: "A KiB to or from S3, with its hashing", perEventByte: "A KiB of a request, to decode its event",
	} {
		micros := c[i] * 1e6
		if i >= perTableByte {
			micros *= 1024
		}
		r.cpus[fmt.Sprint(i)] = fmt.Sprintf("%s | %.1f µs", name, micros)
		r.platform.costs[i] = c[i] * *slowdownFlag
	}
}

// run plays a scenario on a clock of its own. If that fails, so does the section.
func (r *report) run(sc scenario) (o *outcome) {
	r.cores <- struct{}{}
	defer func() { <-r.cores }()
	var err error
	synctest.Test(r.t, func(t *testing.T) { o, err = r.platform.run(t.Context(), sc) })
	if err != nil {
		r.t.Error(err)
		runtime.Goexit()
	}
	if len(sc.flows) > 0 {
		fmt.Fprintf(os.Stderr, "checked %s entries over %v: %s; nearest limit: %s, %.0f%%\n", commas(float64(o.entries)), sc.span, waits(o), o.nearest(), 100*o.use[o.nearest()])
	}
	return o
}

// keep runs f with the report to itself.
func (r *report) keep(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

// row adds a line to the table of targets, with what the run needed.
func (r *report) row(key, name, target, figure, verdict string, o *outcome) {
	warm := "none"
	if o.warm != (warmth{}) {
		warm = fmt.Sprintf("%s / %s (peak %s / %s), %s once", commas(max(o.warm.writes, newTableWrites)), commas(max(o.warm.reads, newTableReads)), commas(o.peak.writes), commas(o.peak.reads), money(o.warm.dollars()))
	}
	shards := fmt.Sprintf("%d, %d", o.logs[0].shards, crowd(o.logs[0].shards, warmth{writes: o.warm.writes}.partitions()))
	if o.megabytes > 0 {
		name += fmt.Sprintf(", on a sequencer of %s MB", commas(o.megabytes))
	}
	cells := []string{name, target, figure, verdict, shards, fmt.Sprintf("%s + %d", commas(float64(o.addEntries)), o.sequencers), warm}
	r.keep(func() { r.targets[key] = strings.Join(cells, " | ") })
}

func printTable(head string, rows map[string]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Printf("\n| %s |\n|%s\n", head, strings.Repeat("---|", strings.Count(head, "|")+1))
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		fmt.Printf("| %s |\n", rows[key])
	}
}

func (r *report) print() {
	fmt.Printf("\nModelled, not measured on AWS. Entries are 1 KiB, batches hold 1,000, and dedup is on unless stated. add-entry has %.0f MB and the sequencer %.0f MB. Shards are placed as badly as in one table in 20.\n",
		r.platform.addEntry.megabytes, r.platform.sequencer.megabytes)
	printTable("Modelled AWS | Target | Figure | Result | Shards, and in the fullest partition | Concurrency: add-entry + sequencer | Warm writes / reads a second", r.targets)

	loads, items := slices.Sorted(maps.Keys(r.bills)), map[string]string{}
	for _, o := range r.bills {
		for c := range o.bill {
			items[c.name] = c.name
			for _, load := range loads {
				items[c.name] += fmt.Sprintf(" | $%.4f", r.bills[load].perMillion(r.bills[load].bill[c]*c.price))
			}
		}
	}
	printTable("A million entries, at 1,000 a second | "+strings.Join(loads, " | "), items)
	printTable("Single adds a month | Bill | Its largest items | Storage, at the month's end | Wait: p50, longest", r.months)
	printTable("An idle log | A month | Its largest items | Oldest checkpoint | Target | Result", r.idles)
	printTable("A private trail with search | Target | Figure | Result", r.trails)
	printTable(fmt.Sprintf("CPU, charged %g times over | Measured here", *slowdownFlag), r.cpus)
	fmt.Println()
}
