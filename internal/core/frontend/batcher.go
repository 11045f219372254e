package frontend

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/kind"
)

const (
	// linger is the longest that a batch waits for its writer's earlier one to be answered. It keeps a
	// slow round from holding back the next one's entries.
	linger = 15 * time.Millisecond
	// When a crowd is answered, the next batch waits up to regroup for it to come back. A pool of
	// connections would otherwise split into two groups, each of which waits for the other's round.
	crowd, regroup = 32, 8 * time.Millisecond
)

// A batcher lets one writer's concurrent single adds share a ticket, and so the cost of its item,
// its receipt and its wait. A receipt has one header, so writers are never mixed.
type batcher struct {
	mu    sync.Mutex
	lanes map[kind.Sender]*lane
}

// A lane is a writer's, for as long as that has batches under way.
type lane struct {
	writer   kind.Sender
	underWay int
	// open is the batch that requests may still join, or nil.
	open *batch
}

// A batch is the requests that share a ticket.
type batch struct {
	entries      [][]byte
	size, shards int
	// expected is how many more requests it waits for, until timer fires.
	expected int
	timer    *time.Timer
	// waiting counts the requests that want the receipt. The last to hang up calls giveUp.
	waiting atomic.Int32
	giveUp  context.CancelFunc

	// ticket and err are set once queued is closed, and sent once answered is.
	ticket           ticket
	err              error
	sent             progress
	queued, answered chan struct{}
}

// mayShare is false in a private log that anyone may write to, as only its writer may see a ticket's results there.
func (a *api) mayShare(route kind.Route, s kind.Submission) bool {
	privateButOpen := a.log.Private() && len(a.log.Writers) == 0
	return a.ShareTickets && route.Shareable && queuedSize(s.Prefix, s.Entries) <= smallBody && !privateButOpen
}

// sendShared is like [api.sendAlone], for a submission of one entry that joins a batch.
func (a *api) sendShared(ctx context.Context, w http.ResponseWriter, route kind.Route, writer kind.Sender, s *kind.Submission, async bool) (progress, error) {
	shards, err := a.admitEntries(ctx, w, route, s)
	if err != nil {
		return progress{}, err
	}
	s.Entries = withPrefix(s.Prefix, s.Entries)
	if err := a.salt(s.Entries); err != nil {
		return progress{}, err
	}
	b, place := a.join(writer, s.Entries[0], shards, async)
	s.Entries = nil
	sent := b.wait(ctx, async)
	if len(b.entries) > 1 {
		sent.ticket.place = uint16(place)
	}
	return sent, b.err
}

// wait doesn't return before the batch is queued, so that no entry is held that no request's memory covers.
func (b *batch) wait(ctx context.Context, async bool) progress {
	if !async {
		select {
		case <-b.answered:
			return b.sent
		case <-ctx.Done():
		}
	}
	<-b.queued
	// The last one stays, so that no batch is still at work once its requests have ended.
	if !async && b.waiting.Add(-1) == 0 {
		b.giveUp()
		<-b.answered
	}
	return progress{ticket: b.ticket}
}

// join adds an entry to its writer's open batch, and returns its place there.
func (a *api) join(writer kind.Sender, entry []byte, shards int, async bool) (b *batch, place int) {
	a.batcher.mu.Lock()
	defer a.batcher.mu.Unlock()
	l := a.batcher.lanes[writer]
	if l == nil {
		l = &lane{writer: writer}
		a.batcher.lanes[writer] = l
	}
	// An entry's length takes three bytes at most. Only a batch of one is ever so large that it spills.
	size := len(entry) + 3
	if b = a.open(l); b.size > 0 && b.size+size > a.Store.SpillOver || len(b.entries) == kind.MaxTicketEntries {
		a.dispatch(l)
		b = a.open(l)
	}
	b.entries, b.size, b.shards = append(b.entries, entry), b.size+size, shards
	if !async {
		b.waiting.Add(1)
	}
	if b.expected = max(b.expected-1, 0); b.expected == 0 && l.underWay == 0 {
		a.dispatch(l)
	}
	return b, len(b.entries)
}

// open returns a lane's open batch, which may be new. The caller holds the lock.
func (a *api) open(l *lane) *batch {
	if l.open == nil {
		b := &batch{queued: make(chan struct{}), answered: make(chan struct{})}
		l.open, b.timer = b, time.AfterFunc(linger, func() {
			a.batcher.mu.Lock()
			defer a.batcher.mu.Unlock()
			if l.open == b {
				a.dispatch(l)
			}
		})
	}
	return l.open
}

// dispatch starts a lane's open batch on its way, or forgets a lane that has nothing left to do. The caller holds the lock.
func (a *api) dispatch(l *lane) {
	if b := l.open; b != nil {
		b.timer.Stop()
		if l.open = nil; len(b.entries) > 0 {
			l.underWay++
			go a.carry(l, b)
		}
	}
	if l.underWay == 0 {
		delete(a.batcher.lanes, l.writer)
	}
}

// carry takes a batch from the queue to its receipt, on no request's context.
func (a *api) carry(l *lane, b *batch) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	b.giveUp = cancel
	deadline := time.Now().Add(maxWait)
	b.ticket, b.err = a.randomTicket(a.Now())
	b.ticket.key.Shard %= uint8(b.shards)
	b.sent.ticket = b.ticket
	stored := a.asStored(b.ticket, l.writer)
	if b.err == nil {
		b.sent.unanswered, b.err = a.enqueue(ctx, stored, b.entries)
	}
	clear(b.entries)
	if b.err == nil && b.waiting.Load() > 0 {
		close(b.queued)
		a.await(ctx, stored, deadline, &b.sent)
	} else {
		defer close(b.queued)
	}
	// The lane is freed first, or a lone writer's next request could find it busy.
	defer close(b.answered)
	a.batcher.mu.Lock()
	defer a.batcher.mu.Unlock()
	l.underWay--
	if answered := int(b.waiting.Load()); b.sent.logged && answered >= crowd {
		next := a.open(l)
		next.expected += answered * 9 / 10
		next.timer.Reset(regroup)
	} else if l.open == nil || l.open.expected == 0 {
		a.dispatch(l)
	}
}
