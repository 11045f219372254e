package keeper

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	day = 24 * time.Hour
	// safetyDelay is how long expiry waits after a change that may have been a mistake. A jump
	// of the clock by this much counts as such a change.
	safetyDelay = 7 * day
	// A log that is younger than newLogAge has no record because no run has come yet.
	newLogAge = 5 * time.Minute
	// expiryRetry is how long a queued expiry may stay unlogged before another is queued.
	expiryRetry = time.Hour
)

// policyChanged reports whether the record must take something up from the config or the head.
func (r *run) policyChanged() bool {
	p := &r.progress
	return r.holdChanged() || p.Retention != r.Retention.Milliseconds() || p.Epoch != r.head.Epoch || p.Seen == 0
}

// holdChanged tells an older config from a newer one by time alone. A program whose config has
// a hold keeps saying so, and any other lifts it only once none has for as long as one can run.
func (r *run) holdChanged() bool {
	held := r.progress.Held
	if r.Hold {
		return held == 0 || !r.pace.soleWriter && r.elapsed(held, r.pace.stall/3)
	}
	return held != 0 && (r.pace.soleWriter || r.elapsed(held, r.pace.stall))
}

func (r *run) takeUpHold() (changed bool) {
	if !r.holdChanged() {
		return false
	}
	if r.progress.Held, r.progress.Next = r.now(), (bodies.Expiry{}); !r.Hold {
		r.progress.Held = 0
		r.wait("a hold was lifted")
	}
	return true
}

func (r *run) wait(reason string) {
	r.progress.WaitUntil, r.progress.WaitReason = r.now()+safetyDelay.Milliseconds(), reason
}

// takeUpRetention records the config's retention, and makes expiry wait on any doubt. Where the
// record doesn't describe this storage, all that was ever removed is removed again.
func (r *run) takeUpRetention(ctx context.Context) error {
	p, retention := &r.progress, r.Retention.Milliseconds()
	switch {
	case p.Seen == 0:
		if young, err := r.isYoung(ctx); err != nil {
			return err
		} else if !young {
			r.wait("the log was imported or recovered, or the record of its retention was lost")
		}
	case p.Epoch != r.head.Epoch:
		r.wait("the log was recovered")
	case r.elapsed(p.Seen, safetyDelay):
		r.wait("the clock jumped, or the log didn't run, for over 7 days")
	case retention != 0 && p.Retention == 0:
		r.wait("a retention was set")
	case retention != 0 && retention < p.Retention:
		r.wait("the retention was shortened")
	}
	if p.Seen == 0 || p.Epoch != r.head.Epoch {
		p.Scanned, p.Walked, p.Redo = r.tree.Tree.N, r.tree.Tree.N, r.tree.Tree.N > 0
		p.Merged, p.Deleted, p.Swept = 0, 0, 0
	}
	// Cursors that no run could have written would keep work from being done.
	p.Scanned = min(max(p.Scanned, 0), r.tree.Tree.N)
	p.Pending = slices.DeleteFunc(p.Pending, func(removal bodies.Pending) bool { return removal.Index >= p.Scanned })
	p.Epoch, p.Seen, p.Retention = r.head.Epoch, r.now(), retention
	return nil
}

func (r *run) isYoung(ctx context.Context) (bool, error) {
	if r.head.Epoch != "" || r.tree.Tree.N == 0 {
		return r.head.Epoch == "" && r.head.Before.Size == 0, nil
	}
	leaves, err := r.tree.Bundle(ctx, 0)
	return err == nil && !r.elapsed(leaves[0].Timestamp, newLogAge), err
}

// expiryDue reports whether the planned expiry falls due within some time.
func (r *run) expiryDue(within time.Duration) bool {
	next := r.progress.Next
	return next.At != 0 && next.At <= r.now()+within.Milliseconds()
}

// planExpiry works out what will go next and when, for the status, and queues it if that is now.
func (r *run) planExpiry(ctx context.Context) error {
	p, now, retention := &r.progress, r.now(), r.Retention.Milliseconds()
	planned := p.Next
	if p.Next = (bodies.Expiry{}); retention == 0 || r.Hold || p.Held != 0 || r.head.Sealed || p.Redo {
		return nil
	}
	oldest, err := r.oldestBody(ctx)
	if err != nil || oldest == nil {
		return err
	}
	last := p.Asked.At
	if r.expiry != nil {
		last = max(last, r.expiry.Timestamp)
	}
	at := max(oldest.Timestamp+retention, p.WaitUntil, last+min(r.Retention/10, day).Milliseconds())
	if p.Asked.Below > p.KeptFrom {
		at = max(at, p.Asked.At+expiryRetry.Milliseconds())
	}
	// What is old enough at a time can't change, once an entry that is too young follows it.
	if p.Next = planned; planned.At != at || planned.Below >= p.Sized || at <= now {
		p.Next.At = at
		if p.Next.Below, _, err = r.loggedBy(ctx, max(at, now)-retention); err != nil {
			return err
		}
	}
	if p.Sized = r.tree.Tree.N; at > now {
		return nil
	}
	return r.submit(ctx, now)
}

// oldestBody returns the first leaf that is kept and isn't an expiry, or nil. An expiry's own
// body is empty, and must not call for another.
func (r *run) oldestBody(ctx context.Context) (*kind.Leaf, error) {
	for index := r.progress.KeptFrom; index < r.tree.Tree.N; index = bodies.Span(index / tiles.Width).End {
		leaves, err := r.tree.Bundle(ctx, index)
		if err != nil {
			return nil, err
		}
		for _, leaf := range leaves[index%tiles.Width:] {
			if leaf.Removes == nil || !leaf.Removes.IsExpiry() {
				return &leaf, nil
			}
		}
	}
	return nil, nil
}

// loggedBy returns how many entries were logged at or before a time, and when the last of them was.
func (r *run) loggedBy(ctx context.Context, cutoff int64) (count, last int64, err error) {
	count = r.progress.KeptFrom
	// The last bundle goes first, as it often settles the matter.
	for end, probe := r.tree.Tree.N, r.tree.Tree.N-1; count < end; probe = (count + end) / 2 {
		leaves, err := r.tree.Bundle(ctx, probe)
		if err != nil {
			return 0, 0, err
		}
		for i, leaf := range leaves {
			if index := probe/tiles.Width*tiles.Width + int64(i); index < count || index >= end {
				continue
			} else if leaf.Timestamp <= cutoff {
				count, last = index+1, leaf.Timestamp
			} else {
				end = index
			}
		}
	}
	return count, last, nil
}

// submit queues an expiry. Saving the record is what accepts it: that fails if another program has
// stored a hold, or taken up another retention, since this run read it.
func (r *run) submit(ctx context.Context, now int64) error {
	status, err := r.stored.ReadStatus(ctx)
	if err != nil || status.Halted(r.head.Version) {
		return err
	}
	below, last, err := r.loggedBy(ctx, now-r.Retention.Milliseconds())
	if err != nil || below <= r.progress.KeptFrom {
		return err
	}
	before := r.progress.Asked
	r.progress.Asked, r.progress.Next = bodies.Expiry{Below: below, At: now}, bodies.Expiry{}
	if err := r.save(ctx); err != nil {
		r.progress.Asked = before
		return err
	}
	// The save lets only one run ask, so the ticket's ID needn't be random.
	id := sha256.Sum256(fmt.Appendf(nil, "kiln expiry %d %d", below, now))
	r.submitted.Store(r.log, true)
	return r.stored.Enqueue(ctx, store.NewQueueKey(0, time.UnixMilli(now), [8]byte(id[:])), logstore.TicketID(id), [][]byte{r.ExpiryEntry(below, last, id[:])})
}
