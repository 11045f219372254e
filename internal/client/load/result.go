package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// Rate returns the entries that were answered each second, after the warm-up.
func (r *Result) Rate() float64 {
	count := 0
	for _, a := range r.answers {
		if a.at > r.load.Warmup && a.at <= r.end {
			count += r.load.Workload.Entries
		}
	}
	return float64(count) / max(r.end-r.load.Warmup, 1).Seconds()
}

// AnsweredAt returns when the nth answer came, from the start of the warm-up.
func (r *Result) AnsweredAt(n int) time.Duration { return r.answers[n].at }

// Latency returns a quantile, from 0 to 1, of the time to a 200 after the
// warm-up. Answers that came after the end count too: they are the slow ones.
func (r *Result) Latency(quantile float64) time.Duration {
	var latencies []time.Duration
	for _, a := range r.answers {
		if a.at > r.load.Warmup {
			latencies = append(latencies, a.latency)
		}
	}
	if len(latencies) == 0 {
		return 0
	}
	slices.Sort(latencies)
	return latencies[max(int(math.Ceil(quantile*float64(len(latencies))))-1, 0)]
}

// Verified counts the entries that were answered, and the indexes that they got.
// The two differ by the repeats that the log recognized.
type Verified struct{ Entries, Indexes int64 }

// Verify checks that each answer names an index at which the log, under a
// checkpoint that trust takes, holds the entry that was sent.
func (r *Result) Verify(ctx context.Context, source *client.Source, trust client.Trust) (Verified, error) {
	slots, err := r.slots(ctx)
	if err != nil {
		return Verified{}, err
	}
	if len(slots) == 0 {
		return Verified{}, errors.New("no request got a 200")
	}
	slices.SortFunc(slots, func(a, b slot) int { return cmp.Compare(a.index, b.index) })
	first, last := slots[0].index, slots[len(slots)-1].index
	if first < 0 {
		return Verified{}, fmt.Errorf("the log answered with the index %d", first)
	}
	c, err := source.Checkpoint(ctx, trust, last+1)
	if err != nil {
		return Verified{}, err
	}
	if c.Tree.N <= last {
		return Verified{}, fmt.Errorf("the log answered with the index %d, and its checkpoint has only %d entries", last, c.Tree.N)
	}
	var v Verified
	log := client.TileReader{Fetch: source.Fetch, Format: r.load.Workload.Format}
	err = log.Audit(ctx, c.Tree, first, func(start int64, leaves []kind.Leaf) error {
		for previous := int64(-1); len(slots) > 0 && slots[0].index < start+int64(len(leaves)); slots = slots[1:] {
			index := slots[0].index
			leaf := leaves[index-start]
			if leaf.Header != nil {
				leaf.Hash = tiles.LeafHash(leaf.Entry)
			}
			if slots[0] != slotOf(index, leaf.Hash) {
				return fmt.Errorf("the log answered with the index %d, where it has another entry", index)
			}
			v.Entries++
			if index != previous {
				v.Indexes++
			}
			previous = index
		}
		return nil
	})
	return v, err
}

// A slot is a [kind.Assignment] with half of its hash, as a run keeps millions.
type slot struct {
	index int64
	hash  [16]byte
}

func slotOf(index int64, hash tlog.Hash) slot { return slot{index, [16]byte(hash[:])} }

func (r *Result) slots(ctx context.Context) ([]slot, error) {
	each := r.load.Workload.Entries
	slots := make([]slot, len(r.answers)*each)
	return slots, wait.Each(ctx, r.answers, runtime.GOMAXPROCS(0), func(ctx context.Context, i int, a answer) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		made, err := r.load.Workload.Assignments(a.request, a.body)
		for j, assigned := range made {
			slots[i*each+j] = slotOf(assigned.Index, assigned.LeafHash)
		}
		return err
	})
}
