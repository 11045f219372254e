package frontend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// A part is the entries of a shipper's batch that make one ticket.
type part struct {
	entries [][]byte
	// id is zero unless the batch has an Idempotency-Key.
	id logstore.TicketID
}

// ship queues a shipper's batch as tickets, and answers once they are durable. Whatever can refuse
// it comes before the first is stored. After a failure the shipper sends all of it again.
func (a *api) ship(w http.ResponseWriter, r *http.Request, route kind.Route, writer kind.Sender, s kind.Submission, memory *share) error {
	ctx, size := r.Context(), queuedSize(s.Prefix, s.Entries)
	if size > kind.MaxIngestBytes {
		return errOverSize(s.Prefix, kind.MaxIngestBytes)
	}
	// A part is copied once for its prefixes, and once into its item.
	if err := memory.Reserve(2 * min(size, kind.MaxTicketBytes)); err != nil {
		return err
	}
	labels := a.retryLabels(r, route, writer)
	parts := splitIntoParts(s, logstore.MaxEntries(a.log.Kind), labels)

	var tickets []string
	var err error
	if labels != nil {
		if tickets, err = a.loggedParts(ctx, parts, writer); err != nil {
			return err
		}
	}
	if len(tickets) < len(parts) {
		if _, err := a.admit(ctx, w, route, false); err != nil {
			return err
		}
		if err := a.checkDailyCap(ctx, w, route, len(s.Entries)); err != nil {
			return err
		}
		if tickets, err = a.storeParts(ctx, parts, s.Prefix, writer); err != nil {
			return err
		}
	}
	response, err := s.Answer(kind.Outcome{Tickets: tickets})
	if err == nil {
		write(w, cmp.Or(s.Status, http.StatusOK), response)
	}
	return err
}

// splitIntoParts fills each ticket before it starts the next.
func splitIntoParts(s kind.Submission, maxEntries int, retryLabels []string) (parts []part) {
	var batch logstore.TicketID
	if retryLabels != nil {
		batch = idempotentID(s.Entries, retryLabels...)
	}
	for start := 0; start < len(s.Entries); {
		end, size := start+1, len(s.Prefix)+len(s.Entries[start])
		for ; end < min(len(s.Entries), start+maxEntries); end++ {
			if size += len(s.Prefix) + len(s.Entries[end]); size > kind.MaxTicketBytes {
				break
			}
		}
		p := part{entries: s.Entries[start:end]}
		if retryLabels != nil {
			// The number tells equal parts apart. With the bounds, a version that splits
			// otherwise would log a retry twice, rather than lose some of it.
			p.id = sha256.Sum256(fmt.Appendf(batch[:], "part %d %d %d", len(parts), start, end))
		}
		parts, start = append(parts, p), end
	}
	return parts
}

// loggedParts returns the tickets of a batch that is being sent again, if all of them have receipts.
func (a *api) loggedParts(ctx context.Context, parts []part, writer kind.Sender) (tickets []string, err error) {
	for _, p := range parts {
		if receipt, err := a.earlierReceipt(ctx, a.asStored(ticket{id: p.id}, writer)); receipt == nil {
			return nil, err
		}
		tickets = append(tickets, ticket{id: p.id}.String())
	}
	return tickets, a.syncTicket(ctx, ticket{})
}

// storeParts makes each part durable before it stores the next, so no scan sees one without those before it.
func (a *api) storeParts(ctx context.Context, parts []part, prefix []byte, writer kind.Sender) (tickets []string, err error) {
	// A writer who has hung up will send it all again, and a seal waits only so long for a write.
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	for _, p := range parts {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%w: a batch took over %v to queue", store.ErrBusy, maxWait)
		}
		entries := withPrefix(prefix, slices.Clone(p.entries))
		clear(p.entries)
		t, err := a.randomTicket(a.shipped.next(a.Now()))
		if err := cmp.Or(err, a.salt(entries)); err != nil {
			return nil, err
		}
		t.id, t.key = cmp.Or(p.id, t.id), logstore.Ordered(t.key)
		if _, err := a.enqueue(ctx, a.asStored(t, writer), entries); err != nil {
			return nil, err
		}
		if err := a.syncTicket(ctx, t); err != nil {
			return nil, err
		}
		tickets = append(tickets, t.String())
	}
	return tickets, nil
}

// A risingClock dates queue keys, so that they rise though the clock stands still or steps back.
type risingClock struct {
	mu   sync.Mutex
	last time.Time
}

// maxStepBack is the largest step back that a risingClock hides. A key also says how old its
// ticket is, so a clock that was far ahead mustn't date all later ones.
const maxStepBack = time.Minute

func (c *risingClock) next(now time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A key holds the wall clock's microseconds.
	now = now.Truncate(time.Microsecond)
	if back := c.last.Sub(now); back >= 0 && back < maxStepBack {
		now = c.last.Add(time.Microsecond)
	}
	c.last = now
	return now
}
