package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/client/budget"
)

const (
	// A body must bring floorBytes in each floorTime.
	floorBytes = 16 << 10
	floorTime  = 10 * time.Second
	// attemptTimeout bounds all of one attempt.
	attemptTimeout = 3 * time.Minute
)

// errPutOff ends an attempt that has to wait for memory. Its open response might hold the
// very connection or worker that the server needs for an earlier bundle.
var errPutOff = errors.New("there is no memory for the response yet")

// A pacer watches one attempt, tells of a slow one, and ends one that is too slow.
type pacer struct {
	body     io.Reader
	received atomic.Int64
	// answered is set once the headers have come.
	answered atomic.Bool
}

// pace returns the attempt's context, whose cause says why it was ended. No warning is
// given once stop has returned.
func (c *caller) pace(ctx context.Context, request string) (_ context.Context, p *pacer, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	p = new(pacer)
	var watching sync.WaitGroup
	watching.Go(func() {
		cancel(p.watch(ctx, func(waited time.Duration) {
			c.warnIfSlow(waited, fmt.Errorf("%s: %d bytes have come in %v", request, p.received.Load(), waited))
		}))
	})
	return ctx, p, func() {
		cancel(nil)
		watching.Wait()
	}
}

// watch counts ticks, so that a process that was suspended doesn't blame the server.
func (p *pacer) watch(ctx context.Context, tell func(waited time.Duration)) error {
	const tick = time.Second
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	// The body had mark bytes at markedAt.
	var waited, markedAt time.Duration
	var mark int64
	blocked := 0
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if budget.Waiting(ctx) {
			if blocked++; blocked == 2 {
				return errPutOff
			}
			continue
		}
		waited += tick
		if received := p.received.Load(); !p.answered.Load() || received-mark >= floorBytes {
			mark, markedAt = received, waited
		}
		switch {
		case waited-markedAt >= floorTime:
			return fmt.Errorf("the response is too slow: it brought under %d KiB in %v; check the network and the server", floorBytes>>10, floorTime)
		case waited >= attemptTimeout:
			return fmt.Errorf("the response is too slow: it wasn't complete after %v; check the network and the server", attemptTimeout)
		}
		tell(waited)
	}
}

// follow returns the response's body, to be read in its place.
func (p *pacer) follow(body io.Reader) io.Reader {
	p.body = body
	p.answered.Store(true)
	return p
}

// Read asks for a little at a time, as a chunked body would fill all of b before it returned.
func (p *pacer) Read(b []byte) (int, error) {
	n, err := p.body.Read(b[:min(len(b), floorBytes)])
	p.received.Add(int64(n))
	return n, err
}
