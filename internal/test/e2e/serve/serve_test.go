//go:build e2e

// Package serve tests the real kiln serve binary: killed, signalled, sent far too
// much, and given a disk that is small or damaged.
package serve

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
)

const config = `logs:
  dedup: {origin: example.com/dedup, writers: anyone}
  plain: {origin: example.com/plain, writers: anyone, dedup: false}
`

// TestServe builds the binary once, for all its parts.
func TestServe(t *testing.T) {
	binary := logtest.Build(t)
	for name, test := range map[string]func(t *testing.T, binary, dir string){
		"KillingItUnderLoadLosesNothing":            killingItUnderLoadLosesNothing,
		"ASignalUnderLoadStopsItCleanly":            aSignalUnderLoadStopsItCleanly,
		"ASecondProcessIsRefused":                   aSecondProcessIsRefused,
		"HugeRequestsAreRefusedWithMemoryFlat":      hugeRequestsAreRefusedWithMemoryFlat,
		"SlowReadersOfALargeBundleLeaveMemoryFlat":  slowReadersOfALargeBundleLeaveMemoryFlat,
		"OldBundlesAreBoundedAndEveryWidthIsServed": oldBundlesAreBoundedAndEveryWidthIsServed,
		"AFlippedBitInTheFirstJournalIsReported":    aFlippedBitInTheFirstJournalIsReported,
		"ASmallDisk":                                aSmallDisk,
	} {
		t.Run(name, func(t *testing.T) {
			test(t, binary, must.Dir(t, map[string][]byte{"logs.yaml": []byte(config)}))
		})
	}
}

// interruptUnderLoad stops the server at a random moment while both logs are
// written to, restarts it and verifies them, so many times over.
func interruptUnderLoad(t *testing.T, binary, dir string, rounds int, interrupt func(*logtest.Process)) {
	p, random := logtest.ServeFor(t, binary, dir), rand.New(rand.NewPCG(1, 2))
	ledgers := map[string]*logtest.Ledger{
		"dedup": {Reader: outside.Reader{Key: p.Keys["dedup"]}, Dedup: true},
		"plain": {Reader: outside.Reader{Key: p.Keys["plain"]}},
	}
	for round := range rounds {
		var left atomic.Int64
		left.Store(1 + random.Int64N(50))
		enough := make(chan struct{})
		var writers sync.WaitGroup
		for name, ledger := range ledgers {
			writers.Go(func() {
				ledger.Write(t.Context(), p.URLs[name], uint64(round), func() {
					if left.Add(-1) == 0 {
						close(enough)
					}
				})
			})
		}
		select {
		case <-enough:
		case <-time.After(time.Minute):
			t.Fatalf("round %d: the writers got too few answers: %s", round, p.Kill())
		}
		time.Sleep(time.Duration(random.Int64N(int64(12 * time.Millisecond))))
		interrupt(p)
		writers.Wait()

		p = logtest.ServeFor(t, binary, dir)
		var g errgroup.Group
		for name, ledger := range ledgers {
			g.Go(func() error {
				if err := ledger.Verify(t.Context(), p.URLs[name], round%20 == 0 || round == rounds-1); err != nil {
					return fmt.Errorf("log %s: %w", name, err)
				}
				return nil
			})
		}
		if err := g.Wait(); err != nil {
			t.Fatalf("round %d: %v\n%s", round, err, p.Kill())
		}
	}
	for name, ledger := range ledgers {
		t.Logf("log %s: %d answers of 200 and %d of 202 held over %d rounds", name, ledger.Indexed, ledger.Queued, rounds)
		if ledger.Indexed == 0 || ledger.Queued == 0 {
			t.Error("that is too few to show anything")
		}
	}
}

func killingItUnderLoadLosesNothing(t *testing.T, binary, dir string) {
	// Only the first start has anything to say: that it made the seed and the logs.
	logtest.ServeFor(t, binary, dir).Kill()
	interruptUnderLoad(t, binary, dir, 200, func(p *logtest.Process) {
		if stderr := p.Kill(); stderr != "" {
			t.Fatalf("before it was killed, it said: %s", stderr)
		}
	})
}

func aSignalUnderLoadStopsItCleanly(t *testing.T, binary, dir string) {
	signals := []os.Signal{syscall.SIGTERM, os.Interrupt}
	interruptUnderLoad(t, binary, dir, len(signals), func(p *logtest.Process) {
		must.OK(t, p.Stop(signals[0]))
		signals = signals[1:]
	})
}

func aSecondProcessIsRefused(t *testing.T, binary, dir string) {
	logtest.ServeFor(t, binary, dir)
	second, err := logtest.Serve(binary, dir)
	if err == nil {
		second.Kill()
	}
	must.Fail(t, err, "exit status 1", "another process is using it")
}
