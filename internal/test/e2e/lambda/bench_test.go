//go:build e2e

package lambda

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// BenchmarkFunctions prints each figure beside its target. Run it with
// -benchtime 1x.
func BenchmarkFunctions(b *testing.B) {
	report := func(what string, got, target float64, unit string) {
		fmt.Printf("%-52s %7.1f %-3s (target: under %.0f)\n", what, got, unit, target)
	}
	for _, function := range []string{awstest.AddEntry, awstest.Sequencer} {
		report(function+": zip for arm64", zipMB(b, function), 10, "MB")
	}

	s := start(b, nil)
	s.dropWakes.Store(true)
	must.OK(b, s.schedule())
	report("SequencerFunction: start-up to the end of an idle run", coldMilliseconds(b, s.sequencer, s.schedule), 150, "ms")
	report("AddEntryFunction: start-up to a 202", coldMilliseconds(b, s.addEntry, func() error {
		return s.post(plainLog, "add", "entry", logtest.Async, "Idempotency-Key: ").Check(http.StatusAccepted)
	}), 150, "ms")

	// 8,000 tickets of 32,768 entries and nearly 32 MiB in all: every cap of a round.
	const tickets, entries, shards = 8000, 32768, 4
	var group errgroup.Group
	group.SetLimit(16)
	for n := range tickets {
		group.Go(func() error {
			batch := make([][]byte, (entries+n)/tickets)
			for i := range batch {
				batch[i] = make([]byte, 1008)
				rand.Read(batch[i])
			}
			var id logstore.TicketID
			binary.BigEndian.PutUint64(id[:], uint64(n))
			return logstore.LogStore{Store: s.Store, Name: dedupLog}.Enqueue(b.Context(), store.NewQueueKey(uint8(n%shards), time.Now(), [8]byte(id[:8])), id, batch)
		})
	}
	must.OK(b, group.Wait())
	_, err := s.sequencer.invoke([]byte(`{"log":"` + dedupLog + `"}`))
	must.OK(b, err)
	if !slices.ContainsFunc(s.sequencer.logged(finishedRound), func(l line) bool { return l.Tickets == tickets }) {
		b.Fatalf("no round took all %d tickets: %v", tickets, s.sequencer.logged(finishedRound))
	}
	report("SequencerFunction: resident on the largest round", s.sequencer.peakMiB(b), 512, "MiB")

	s = startTrail(b)
	s.dropWakes.Store(true)
	var slowest time.Duration
	for _, batch := range fullBatches() {
		slowest = max(slowest, s.send(b, batch))
	}
	// 1,769 MB buys one vCPU.
	memory := must.Get(strconv.ParseFloat(s.template.Properties(awstest.AddEntry).At("MemorySize").String(), 64))
	report("AddEntryFunction: resident on the largest batch", s.addEntry.peakMiB(b), memory, "MiB")
	report("AddEntryFunction: its CPU time, at its share of a vCPU", slowest.Seconds()*1769/memory, 20, "s")
}

func zipMB(b *testing.B, function string) float64 {
	dir := b.TempDir()
	_, err := build(must.Root(b), function, "arm64", "logs.yaml", dir)
	must.OK(b, err)
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	must.OK(b, w.AddFS(os.DirFS(dir)))
	must.OK(b, w.Close())
	return float64(out.Len()) / 1e6
}

// coldMilliseconds returns the median time of a call that starts a new instance.
func coldMilliseconds(b *testing.B, h *host, call func() error) float64 {
	times := make([]float64, 11)
	for i := range times {
		h.cool()
		began := time.Now()
		must.OK(b, call())
		times[i] = time.Since(began).Seconds() * 1000
	}
	slices.Sort(times)
	return times[len(times)/2]
}
