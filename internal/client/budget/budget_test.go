package budget_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/kiln-log/kiln/internal/client/budget"
)

func TestJobsRunAheadAsFarAsTheirSizeAllowsAndFinishInOrder(t *testing.T) {
	for size, want := range map[int]int64{1 << 20: 16, 3 << 20: 16, 4 << 20: 4, 17 << 20: 4, 18 << 20: 1} {
		synctest.Test(t, func(t *testing.T) {
			jobs := make([]int, 40)
			for i := range jobs {
				jobs[i] = i
			}
			var holding atomic.Int64
			var finished []int
			err := budget.InOrder(t.Context(), slices.Values(jobs), func(ctx context.Context, job int) (int, error) {
				err := budget.Take(ctx, size)
				holding.Add(1)
				return job, err
			}, func(job int) error {
				synctest.Wait()
				if got := holding.Add(-1) + 1; got != min(want, int64(len(jobs)-job)) {
					t.Errorf("at job %d, %d jobs hold %d MiB each, want %d", job, got, size>>20, want)
				}
				finished = append(finished, job)
				return nil
			})
			if err != nil || !slices.Equal(finished, jobs) {
				t.Errorf("finished %v: %v", finished, err)
			}
		})
	}
}
