package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	probeGap, probeTimeout = 2 * time.Second, 5 * time.Second
	// maxSkew is how far a replica's clock may be from the database's. Locks, and the order
	// of shippers' batches, count on replicas' clocks.
	maxSkew = time.Second
)

// Serve does a replica's part in the background, until stop is called: it watches the stores, their records and
// the clock. hear is called for each log that another replica wakes.
func (c *Cluster) Serve(ctx context.Context, hear func(log string)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	c.probe(ctx)
	done := wait.Meanwhile(func() error {
		return wait.All(
			func() error { c.DB.Serve(ctx, hear); return nil },
			func() error {
				for wait.For(ctx, probeGap) == nil {
					c.probe(ctx)
				}
				return nil
			},
		)
	})
	return func() {
		cancel()
		_ = done()
	}
}

func (c *Cluster) probe(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	databaseErr, bucketErr := c.readRecords(limited)
	if ctx.Err() != nil {
		return
	}
	c.setFault(&c.databaseDown, databaseErr, "the database doesn't answer", "the database answers again")
	c.setFault(&c.bucketDown, bucketErr, "the bucket doesn't answer", "the bucket answers again")

	// The server read its clock at some time between these two.
	asked := time.Now()
	if theirs, err := c.DB.Now(limited); err == nil {
		if off := max(asked.Sub(theirs), time.Until(theirs)); off > maxSkew {
			err = fmt.Errorf("they differ by %v", off.Round(time.Millisecond))
		}
		c.setFault(&c.clockIsOff, err, "this replica isn't ready, as its clock isn't the database's; set both by NTP", "this replica's clock agrees with the database's again")
	}
}

// setFault records whether a fault is present, and logs when it begins or ends.
func (c *Cluster) setFault(fault *atomic.Bool, err error, began, ended string) {
	switch was := fault.Swap(err != nil); {
	case err != nil && !was:
		c.logger.Error(began, "error", err)
	case err == nil && was:
		c.logger.Info(ended)
	}
}

func (c *Cluster) trouble() error {
	if c.databaseDown.Load() || c.bucketDown.Load() {
		return store.ErrDown
	}
	return nil
}

// BucketIsDown reports whether the bucket failed its last probe.
func (c *Cluster) BucketIsDown() bool { return c.bucketDown.Load() }

// ClockIsOff reports whether this machine's clock was over a second from the database's, when that last answered.
func (c *Cluster) ClockIsOff() bool { return c.clockIsOff.Load() }
