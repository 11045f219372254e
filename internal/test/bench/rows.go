package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/client/load"
	"github.com/kiln-log/kiln/internal/kind/bytes"
)

const (
	entrySize, batchSize = 1024, 1000
	batchClients         = 16
	million              = 1_000_000
	warmup, duration     = 2 * time.Second, 6 * time.Second
)

// A row is a line of the table.
type row struct{ name, got, target, verdict string }

func judge(name, got, target string, met bool) row {
	if met {
		return row{name, got, target, "met"}
	}
	return row{name, got, target, "**missed**"}
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// auditMillion writes a million entries, and times their audit.
func (s *suite) auditMillion(ctx context.Context) (rows []row, err error) {
	err = s.withKiln(func(l *log) error {
		if _, err := l.measure(ctx, load.Load{Workload: bytes.Workload(entrySize, batchSize), Clients: batchClients, Entries: million}); err != nil {
			return err
		}
		l.Kill()
		rows, err = s.audit(ctx, l)
		return err
	})
	return rows, err
}

func (s *suite) audit(ctx context.Context, l *log) ([]row, error) {
	const name = "`kiln audit`, a million entries"
	folder, keyFile := filepath.Join(l.dir, ".kiln", "public", "logs", "demo"), filepath.Join(l.dir, "log.vkey")
	command := func(path string, args ...string) func() error {
		return func() error {
			if out, err := exec.CommandContext(ctx, path, args...).CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w: %s", path, err, out)
			}
			return nil
		}
	}
	kiln, err := bestOfThree(command(s.kiln, "audit", folder, "--key", l.key))
	if err != nil {
		return nil, err
	}
	hashing, _ := bestOfThree(func() error { hashOnAllCores(million * entrySize); return nil })
	got := fmt.Sprintf("%.2f s", kiln.Seconds())
	rows := []row{
		judge(name, got, fmt.Sprintf("2 × SHA-256's %.2f s", hashing.Seconds()), kiln <= 2*hashing),
		{name, got, "faster than `fsck`", "no peer"},
	}
	if s.fsck == "" {
		return rows, nil
	}
	if folder, err = filepath.Abs(folder); err != nil {
		return nil, err
	}
	if err := os.WriteFile(keyFile, []byte(l.key), 0o644); err != nil {
		return nil, err
	}
	fsck, err := bestOfThree(command(s.fsck, "--storage_url", "file://"+filepath.ToSlash(folder), "--public_key", keyFile, "--ui=false", "-N", "4"))
	rows[1] = judge(name, got, fmt.Sprintf("faster than `fsck`'s %.2f s", fsck.Seconds()), kiln < fsck)
	return rows, err
}

func bestOfThree(f func() error) (time.Duration, error) {
	best := time.Duration(math.MaxInt64)
	for range 3 {
		began := time.Now()
		if err := f(); err != nil {
			return 0, err
		}
		best = min(best, time.Since(began))
	}
	return best, nil
}

// hashOnAllCores hashes that many bytes from the processor's cache, as a floor.
func hashOnAllCores(size int) {
	var wg sync.WaitGroup
	for range runtime.NumCPU() {
		wg.Go(func() {
			h, block := sha256.New(), make([]byte, 64<<10)
			for range size / runtime.NumCPU() / len(block) {
				h.Write(block)
			}
		})
	}
	wg.Wait()
}

// scale writes without a pause, so that the store gets no time to catch up. Each
// rate is taken over a window that is centered on its size.
func (s *suite) scale(ctx context.Context) ([]row, error) {
	const name = "10 million 64-byte entries"
	var rows []row
	err := s.withKiln(func(l *log) error {
		r, err := l.send(ctx, load.Load{Workload: bytes.Workload(64, batchSize), Clients: batchClients, Entries: 11 * million})
		if err != nil {
			return err
		}
		if len(r.Errors) > 0 {
			return fmt.Errorf("some requests failed: %v", r.Errors)
		}
		rate := func(from, to int) float64 {
			return float64(to-from) / (r.AnsweredAt(to/batchSize-1) - r.AnsweredAt(from/batchSize-1)).Seconds()
		}
		small, large := rate(million/2, million*3/2), rate(9*million, 11*million)
		rows = append(rows, judge(name+": rate", fmt.Sprintf("%.0f/s (%.0f%%)", large, 100*large/small), fmt.Sprintf("80%% of %.0f/s at 1 million", small), large >= 0.8*small && small > 0))
		if peak, err := l.PeakMemory(); err != nil {
			rows = append(rows, row{name + ": memory", "", "under 512 MiB", "needs Linux"})
		} else {
			rows = append(rows, judge(name+": memory", fmt.Sprintf("%d MiB at the peak", peak>>20), "under 512 MiB", peak < 512<<20))
		}

		l.Kill()
		began := time.Now()
		if err := l.start(s.kiln); err != nil {
			return err
		}
		first, err := l.send(ctx, load.Load{Workload: bytes.Workload(64, 1), Clients: 1, Entries: 1})
		if err != nil {
			return err
		}
		restart := time.Since(began)
		rows = append(rows, judge(name+": `kill -9` to the next 200", fmt.Sprintf("%.2f s", restart.Seconds()), "within 2 s", restart <= 2*time.Second))
		if err := l.verify(ctx, first); err != nil {
			return err
		}
		return l.verify(ctx, r)
	})
	return rows, err
}
