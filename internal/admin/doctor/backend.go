package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kiln-log/kiln/internal/store"
)

const (
	scratchPrefix = "private/doctor/"
	// scratchLog can't be a log's name. State has no delete, so every run uses
	// this one item.
	scratchLog = "_doctor"
	racers     = 8
)

// errIgnored marks a write that was accepted against its condition.
var errIgnored = errors.New("storage ignores a write's condition")

// A cell is one stored value that changes only by compare-and-swap.
type cell struct {
	// get returns the value and its version.
	get func() (value, version string, err error)
	// swap writes a value if the version is old, where "" means absent.
	swap func(old, value string) error
}

func (b Backend) checkObjects(ctx context.Context) Finding {
	key := scratchPrefix + rand.Text()
	c := cell{
		get: func() (string, string, error) {
			data, etag, err := b.Store.Objects.Get(ctx, key)
			if errors.Is(err, store.ErrNotFound) {
				err = nil
			}
			return string(data), etag, err
		},
		swap: func(old, value string) error {
			_, err := b.Store.Objects.Put(ctx, key, store.Object{Data: []byte(value), ContentType: "text/plain"}, old)
			return err
		},
	}
	// Some stores take If-Match on a missing key as met.
	err := c.refuses(`"00000000000000000000000000000000"`, "replace an object that doesn't exist")
	if err == nil {
		err = c.exercise()
	}
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if leftErr := b.Store.Objects.Delete(cleanup, []string{key}); leftErr != nil && err == nil {
		return warning("delete "+key, "conditions hold, but the scratch object is left: %v", leftErr)
	}
	return storageFinding(err)
}

func (b Backend) checkState(ctx context.Context) Finding {
	return storageFinding(cell{
		get: func() (string, string, error) {
			value, version, err := b.Store.State.Get(ctx, scratchLog, store.Status)
			return string(value), version, err
		},
		swap: func(old, value string) error {
			return b.Store.State.Swap(ctx, scratchLog, store.Status, old, rand.Text(), []byte(value))
		},
	}.exercise())
}

func storageFinding(err error) Finding {
	switch {
	case errors.Is(err, errIgnored):
		return failed("stop the log, which can fork on this storage; use S3, DynamoDB without global tables, or a local disk", "%v", err)
	case err != nil:
		return failed("check that you may write there and that no other doctor is running, and try again", "%v", err)
	}
	return ok("a write with a stale condition is refused, and of %d that race no two win", racers)
}

// exercise makes the writes that the round protocol rests on.
func (c cell) exercise() error {
	_, version, err := c.get()
	if err != nil {
		return err
	}
	var stale string
	for range 2 {
		value := rand.Text()
		if err := c.swap(version, value); err != nil {
			return fmt.Errorf("a write whose condition held: %w", err)
		}
		var read string
		stale = version
		if read, version, err = c.get(); err != nil {
			return err
		} else if read != value {
			return errors.New("a read didn't see the write before it")
		}
	}
	if err := c.refuses("", "create what already exists"); err != nil {
		return err
	}
	if err := c.refuses(stale, "replace a version that was already replaced"); err != nil {
		return err
	}

	var group errgroup.Group
	var winners atomic.Int32
	for range racers {
		group.Go(func() error {
			err := c.swap(version, rand.Text())
			if err == nil {
				winners.Add(1)
			} else if errors.Is(err, store.ErrConflict) {
				return nil
			}
			return err
		})
	}
	// No winner is no fault: a retried write can lose to itself.
	err = group.Wait()
	if winners.Load() > 1 {
		return fmt.Errorf("%w: %d writes replaced the same version", errIgnored, winners.Load())
	}
	return err
}

func (c cell) refuses(old, what string) error {
	switch err := c.swap(old, rand.Text()); {
	case err == nil:
		return fmt.Errorf("%w: it let a write %s", errIgnored, what)
	case errors.Is(err, store.ErrConflict):
		return nil
	default:
		return err
	}
}

// minConcurrency is the least that leaves room for waiting writers. Lambda
// also refuses any reservation that would leave less than this unreserved.
const minConcurrency = 100

func (b Backend) checkConcurrency(ctx context.Context) Finding {
	limit, unreserved, err := b.Concurrency(ctx)
	if err != nil {
		return failed("allow lambda:GetAccountSettings to whoever runs the doctor", "%v", err)
	}
	if unreserved < minConcurrency {
		return warning(`raise Lambda's "Concurrent executions" in Service Quotas, and then set the stack's SequencerConcurrency`,
			"the account may run %d instances, %d of them unreserved; each waiting writer holds one, so a burst can starve the sequencer", limit, unreserved)
	}
	return ok("the account may run %d instances, %d of them unreserved", limit, unreserved)
}
