package sequencer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// choreTimeout is the longest that clean-up holds up a round.
	choreTimeout = 5 * time.Second
	// After a failure clean-up pauses for firstPause, doubling up to four hours.
	firstPause   = time.Minute
	maxDoublings = 8
)

// A chore is one call of clean-up. It returns the chore that follows, if any.
// A chain of them may be dropped anywhere, and is then done again from its start.
type chore func(ctx context.Context) (next chore, err error)

// cleanUp does one chore, if any is due, and reports whether more is left. Rounds
// count on none of it, so its failure doesn't end them.
func (op *Operation) cleanUp(ctx context.Context) (more bool) {
	do := op.nextChore()
	if do == nil {
		return false
	}
	limited, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	var err error
	if op.chore, err = do(limited); errors.Is(ctx.Err(), context.Canceled) {
		op.chore = nil // The program is stopping, which is no failure.
	} else if err != nil {
		op.logger.WarnContext(ctx, "clean-up failed, and will be tried again", "error", err)
		// The Operation goes by this even if it can't be stored for the others.
		failed := logstore.Failures{At: op.env.Now().UnixMilli(), Count: op.status.CleanUpFailed.Count + 1}
		op.status.CleanUpFailed = failed
		op.chore = func(ctx context.Context) (chore, error) {
			_ = op.updateStatus(ctx, func(s *logstore.Status) { s.CleanUpFailed = failed })
			return nil, nil
		}
	}
	return op.nextChore() != nil
}

func (op *Operation) nextChore() chore {
	failed := op.status.CleanUpFailed
	paused := failed.Count > 0 && !elapsed(op.env.Now(), failed.At, firstPause<<min(failed.Count-1, maxDoublings))
	switch {
	case op.chore != nil:
		return op.chore
	case paused:
		return nil
	case op.partialsDue():
		return op.listPartials
	case op.spillsDue():
		return op.listSpills
	}
	return nil
}

// progress returns the last chore of a chain, which records in the status how far clean-up
// has come.
func (op *Operation) progress(change func(*logstore.Status)) chore {
	return func(ctx context.Context) (chore, error) {
		return nil, op.updateStatus(ctx, func(s *logstore.Status) {
			s.CleanUpFailed = logstore.Failures{}
			change(s)
		})
	}
}

// A spilled body is an orphan if its writer or a sequencer died between the body
// and the item. In a versioned bucket every other body leaves a delete marker for
// some days, and a listing walks them all. So bodies are listed by the time that
// their keys start with, one window at a time, once its markers have expired.
const (
	// orphanLife is how long a spilled body may wait for its queue item.
	orphanLife = 24 * time.Hour
	// markerLife allows for the bucket's lifecycle rule, and its two roundings.
	markerLife = 7 * 24 * time.Hour
	// A window is the first 7 of the 16 hex digits of a key's microseconds: 19 hours.
	windowDigits = 7
	windowBits   = 64 - 4*windowDigits
	// maxCatchUp bounds the windows that a wrong clock can leave to be listed.
	maxCatchUp = 365 * 24 * time.Hour
)

// spillWindow returns the first window that is left to do, and its end.
func (op *Operation) spillWindow() (window int64, end time.Time) {
	now, from := op.env.Now(), time.UnixMilli(op.status.SpillsCleanedAt).Add(-orphanLife)
	if from.After(now) || now.Sub(from) > maxCatchUp {
		from = now.Add(-maxCatchUp)
	}
	window = from.UnixMicro() >> windowBits
	return window, time.UnixMicro((window + 1) << windowBits)
}

func (op *Operation) spillsDue() bool {
	_, end := op.spillWindow()
	return op.env.Now().Sub(end) >= markerLife
}

// listSpills starts on a page of the window's bodies.
func (op *Operation) listSpills(ctx context.Context) (chore, error) {
	window, end := op.spillWindow()
	prefix := store.SpillPrefix(op.log.Name)
	listed, err := op.env.Store.Objects.List(ctx, fmt.Sprintf("%s%0*x", prefix, windowDigits, window), op.status.SpillsCursor, logstore.ListPage)
	if err != nil {
		return nil, fmt.Errorf("listing spilled bodies: %w", err)
	}
	record := op.progress(func(s *logstore.Status) {
		if len(listed) == logstore.ListPage {
			s.SpillsCursor = listed[logstore.ListPage-1].Key
		} else {
			// Rounding down to a millisecond would fall back into the window.
			s.SpillsCursor, s.SpillsCleanedAt = "", end.Add(orphanLife).UnixMilli()+1
		}
	})
	var old []store.QueueKey
	for _, object := range listed {
		key, err := store.ParseQueueKey(strings.TrimPrefix(object.Key, prefix))
		if err == nil && op.env.Now().Sub(object.Modified) > orphanLife {
			old = append(old, key)
		}
	}
	if len(old) == 0 {
		return record, nil
	}
	// Parking writes the parked copy first, so this order misses no item on its way.
	return op.withoutItem(old, false, func(unqueued []store.QueueKey) chore {
		return op.withoutItem(unqueued, true, func(orphans []store.QueueKey) chore {
			return func(ctx context.Context) (chore, error) { return record, op.stored.RemoveSpills(ctx, orphans) }
		})
	}), nil
}

// withoutItem returns the chore that passes on those of some bodies that have no
// item, among the parked ones or in the queue.
func (op *Operation) withoutItem(bodies []store.QueueKey, parked bool, then func([]store.QueueKey) chore) chore {
	return func(ctx context.Context) (chore, error) {
		keys := slices.Clone(bodies)
		for i := range keys {
			if parked {
				keys[i] = keys[i].In(store.Parked)
			}
		}
		values, err := op.stored.Items(ctx, keys)
		var without []store.QueueKey
		for i, value := range values {
			if value == nil {
				without = append(without, bodies[i])
			}
		}
		return then(without), err
	}
}
