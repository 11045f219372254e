//go:build e2e && long

package ship

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/shiptest"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

const count = 100_000

func TestLongTheCollectorDeliversThroughAnOutage(t *testing.T) {
	t.Parallel()
	s := serve(t, "", nil)
	s.CheckCollector(func() func() {
		s.Kill()
		return func() {
			time.Sleep(3 * time.Second)
			s.start()
		}
	})
}

func TestLongAnOutageOfTheWitnessesLosesAndDoublesNoLine(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	witness := witnesstest.New("witness.example", checkpoint.Ed25519)
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			witness.ServeHTTP(w, r)
		}
	})
	s := serve(t, "    witnesses: policy\n", map[string][]byte{"policy": fmt.Appendf(nil, "witness w %s %s\nquorum w\n", witness.VerifierKey(), url)})
	witness.Trust(s.Keys["audit"])
	lines, write := shiptest.Lines(0, count), s.SyslogNG()
	write(lines[:1000]...)
	s.Await(1000)

	// The log queues batches for a minute, and then refuses them.
	down.Store(true)
	for chunk := range slices.Chunk(lines[1000:], 1320) {
		write(chunk...)
		time.Sleep(time.Second)
	}
	if status := s.Status(); status.Size > 1000 || status.Behind < 60 {
		t.Fatalf("after the outage the status is %+v", status)
	}
	down.Store(false)
	s.Await(count)
	time.Sleep(7 * time.Second) // syslog-ng would have sent a batch again by now.
	s.Want(s.Read("tail", "--from", "0", "--once"), lines)
}

func TestLongKillingTheServerLosesNoLineAndKeepsTheirOrder(t *testing.T) {
	t.Parallel()
	s := serve(t, "", nil)
	lines, write := shiptest.Lines(0, count), s.SyslogNG()
	const kills = 4
	for i, chunk := range slices.Collect(slices.Chunk(lines, count/kills)) {
		write(chunk...)
		s.Await(i*count/kills + 1000)
		s.Kill()
		s.start()
	}
	// A batch whose answer a kill took is sent again.
	var all, first []string
	must.Eventually(t, "the last line is logged", func() bool {
		s.Await(count)
		all = s.Read("tail", "--from", "0", "--once")
		return all[len(all)-1] == lines[count-1]
	})
	seen := map[string]bool{}
	for _, line := range all {
		if !seen[line] {
			first, seen[line] = append(first, line), true
		}
	}
	s.Want(first, lines)
	if t.Logf("%d lines were logged twice", len(all)-count); len(all)-count > kills*1000 {
		t.Error("that is more than a batch for each kill")
	}
}
