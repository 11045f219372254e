package model

import (
	"errors"
	"maps"
	"math"
	"net/http"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/storetest"
)

// templatePlatform has the functions' sizes from template.yaml, and free CPU.
func templatePlatform(t *testing.T) platform {
	template := awstest.LoadTemplate(t, nil)
	number := func(function, property string) float64 {
		n, err := strconv.ParseFloat(template.Properties(function).At(property).String(), 64)
		if err != nil {
			t.Fatalf("%s of %s: %v", property, function, err)
		}
		return n
	}
	sizeOf := func(function string) size {
		return size{number(function, "MemorySize"), seconds(number(function, "Timeout"))}
	}
	return platform{addEntry: sizeOf("AddEntryFunction"), sequencer: sizeOf("SequencerFunction")}
}

// long skips a test that takes seconds under the race detector, if the run is short.
func long(t *testing.T) {
	if testing.Short() {
		t.Skip("it plays a long time; run it without -short")
	}
}

// alone is a log whose placement doesn't matter.
var alone = logSpec{name: "a", shards: 1}

func storeOn(c *cloud) store.Store { return newStore(&machine{cloud: c, share: 1}) }

// undelayed reaches the stand-ins at once, for a test that runs on real time.
type undelayed struct{ *cloud }

func (u undelayed) Do(r *http.Request) (*http.Response, error) {
	out, err := u.serve(r, tableOperation(r))
	return out.response(r), err
}

func TestStandInsKeepTheStoresPromises(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		c := newCloud(1, warmth{1e6, 1e6}, alone)
		// The template can't warm this table, and the test writes its largest items.
		c.tables["state"].writes.perPartition, c.tables["state"].writes.perTable = 1e6, 1e6
		return newStore(undelayed{c})
	})
}

func TestUnitsAreRoundedAsAWSRoundsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ctx := newCloud(1, warmth{}, alone), t.Context()
		s := storeOn(c)
		billed := func(what string, err error, want bill) {
			t.Helper()
			if got := c.meter.take(); err != nil || !maps.Equal(got, want) {
				t.Errorf("%s: got %v and error %v, want %v", what, got, err, want)
			}
		}
		// The names p, k and v, the partition "a_0" and the ID take 22 bytes.
		keys := []store.QueueKey{{ID: [16]byte{1}}, {ID: [16]byte{2}}, {ID: [16]byte{3}}}
		billed("1 KB", s.Queue.Put(ctx, "a", store.Item{Key: keys[0], Value: make([]byte, 1002)}), bill{tableWrites("queue"): 1})
		billed("a byte more", s.Queue.Put(ctx, "a", store.Item{Key: keys[1], Value: make([]byte, 1003)}), bill{tableWrites("queue"): 2})
		_, _, _, err := s.Queue.Scan(ctx, "a", store.QueueKey{}, 10)
		billed("a page, by its total", err, bill{tableReads("queue"): 1})
		_, err = s.Queue.Get(ctx, "a", keys)
		billed("a batch, by each item or miss", err, bill{tableReads("queue"): 3})
		billed("deletes, by what was there", s.Queue.Delete(ctx, "a", keys), bill{tableWrites("queue"): 1 + 2 + 1})

		billed("a swap", s.State.Swap(ctx, "a", store.Head, "", "1", make([]byte, 4500)), bill{tableWrites("state"): 5})
		if err = s.State.Swap(ctx, "a", store.Head, "0", "2", nil); !errors.Is(err, store.ErrConflict) {
			t.Errorf("a stale swap gave %v", err)
		}
		billed("a failed condition", nil, bill{tableWrites("state"): 5})
		_, _, err = s.State.Get(ctx, "a", store.Head)
		billed("a consistent read", err, bill{tableReads("state"): 2})

		receipt := store.Record{Key: store.RecordKey{Type: store.Receipt}, Value: []byte{1}}
		must.OK(t, s.Records.Put(ctx, "a", []store.Record{receipt}))
		_, err = s.Records.Await(ctx, "a", receipt.Key)
		billed("a poll", err, bill{tableWrites("records"): 1, tableReads("records"): 0.5})
	})
}

func TestWritesAreThrottledAtEachLimit(t *testing.T) {
	// Each write is 100 units, and a limit allows a burst of one second.
	for _, test := range []struct {
		name         string
		shards, want int
		warm         warmth
	}{
		{"a partition", 1, 10, warmth{}},
		{"a new table", 64, 40, warmth{}},
		{"a warm table", 64, 60, warmth{writes: 6000}},
		// Three of these share a partition.
		{"shards that are placed together", 4, 20, warmth{}},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCloud(1, test.warm, logSpec{name: "a", shards: test.shards})
			admitted := func() (n int) {
				for i := range 320 {
					key := item{"p": {S: "a_" + strconv.Itoa(i%test.shards)}, "k": {S: "k"}}
					if _, ok := c.tables["queue"].write(&c.meter, key, &row{sortKey: "k", size: 100 << 10}, nil); ok {
						n++
					}
				}
				return n
			}
			burst := admitted()
			time.Sleep(time.Second / 2)
			if later := admitted(); burst != test.want || later != test.want/2 {
				t.Errorf("%s took %d writes, and %d half a second later; want %d, and half that", test.name, burst, later, test.want)
			}
		})
	}
}

func TestThrottledBatchesAreFinishedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := newCloud(1, warmth{}, alone), time.Now()
		records := make([]store.Record, 60)
		for i := range records {
			records[i] = store.Record{Key: store.RecordKey{ID: [32]byte{byte(i)}}, Value: make([]byte, 80<<10-100)}
		}
		must.OK(t, storeOn(c).Records.Put(t.Context(), "a", records))
		// The last of 4,800 units must wait for all but 4,000 and its own 80.
		if units, took := c.meter.take()[tableWrites("records")], time.Since(began); units != 4800 || took < 180*time.Millisecond {
			t.Errorf("got %v units in %v", units, took)
		}
	})
}

func TestOneAddIsBilledExactly(t *testing.T) {
	p := templatePlatform(t)
	synctest.Test(t, func(t *testing.T) {
		logs := []logSpec{{"demo", 1, true}}
		o, err := p.run(t.Context(), scenario{logs: logs, flows: []flow{{logs: logs, rate: 1, batch: 1}}, span: time.Second})
		must.OK(t, err)
		for c, want := range map[charge]float64{
			gatewayRequests:        1,
			lambdaRequests:         2, // add-entry and the sequencer
			tableWrites("queue"):   4, // a put and a delete, each just over 1 KB
			tableWrites("records"): 3, // a dedup record, a receipt and a mark
			bucketWrites:           4, // a listing of the right edge, a bundle, a tile and the checkpoint
			addEntrySeconds:        math.Ceil((o.wait(1)-gatewayDelay).Seconds()*1000) / 1000 * p.addEntry.megabytes / 1024,
		} {
			if o.bill[c] != want {
				t.Errorf("%s: got %v, want %v", c.name, o.bill[c], want)
			}
		}
		if least := coldStart + wakeDelay + 2*bucketDelay; o.entries != 1 || o.wait(1) < least || o.wait(1) == never {
			t.Errorf("got %d entries after %v, want 1 after %v or more", o.entries, o.wait(1), least)
		}
	})
}

func TestWrongAnswersAreCaught(t *testing.T) {
	p := templatePlatform(t)
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		s, err := p.deploy([]logSpec{{"demo", 1, true}}, warmth{})
		must.OK(t, err)
		s.sequence(lambda.Event{})
		l := newLedger(s.config.Logs[0], s.cloud)
		status, err := s.write(ctx, l, flow{batch: 2}, 1)
		must.OK(t, errors.Join(err, s.drain()))
		if size, err := l.audit(ctx); status != http.StatusOK || size != 2 || err != nil {
			t.Fatalf("got status %d, size %d and error %v", status, size, err)
		}
		for what, index := range map[string]int64{"a repeated index": 1, "an unpublished index": 2} {
			if l.note(ctx, []int64{index}, []uint32{0}) == nil {
				t.Errorf("%s passed", what)
			}
		}
		l.accept([]uint32{0})
		if _, err := l.audit(ctx); err == nil {
			t.Error("a lost entry passed")
		}
		clear(l.queued)
		l.told[0], l.told[1] = l.told[1], l.told[0]
		if _, err := l.audit(ctx); err == nil {
			t.Error("swapped indexes passed")
		}
	})
}

func TestCallsShareTheirInstancesCPU(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &machine{cloud: newCloud(1, warmth{}, alone), costs: costs{perCall: 0.1}, share: 0.5}
		keys := make([]store.RecordKey, 300)
		for i := range keys {
			keys[i].ID = [32]byte{byte(i), byte(i >> 8)}
		}
		began := time.Now()
		_, err := newStore(m).Records.Get(t.Context(), "a", keys)
		if took := time.Since(began); err != nil || took != 600*time.Millisecond {
			t.Errorf("three calls of 100 ms on half a CPU took %v, with error %v", took, err)
		}
	})
}

func TestFitFindsTheCostsBehindSamples(t *testing.T) {
	want := costs{perCall: 1e-4, perItem: 2e-6, perTableByte: 8e-9, perBucketByte: 3e-9}
	var samples []sample
	for sort, w := range []work{{2e4, 3e3, 6e6, 5e6}, {3e3, 8e4, 8e6, 8e7}, {2e3, 2e5, 2e8, 1e7}, {2e3, 2e3, 6e5, 3e8}} {
		samples = append(samples, sample{drill{sort: sort}, w, seconds(want.of(w))})
	}
	for i, got := range fit(samples) {
		if math.Abs(got-want[i]) > want[i]/1000 {
			t.Errorf("cost %d: got %g, want %g", i, got, want[i])
		}
	}
}
