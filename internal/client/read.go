package client

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/client/budget"
	"github.com/kiln-log/kiln/internal/core/wait"
)

var (
	errTooLarge = errors.New("it is too large")
	errBadGzip  = errors.New("its gzip data is damaged")
)

func tooLarge(limit int) error {
	return fmt.Errorf("%w: the limit for such a file is %d MiB", errTooLarge, limit>>20)
}

// readCapped reads at most limit bytes into buf, or into memory from the context's budget.
// size is a hint, and is negative if there is none.
func readCapped(ctx context.Context, r io.Reader, size int64, limit int, buf []byte) ([]byte, error) {
	if size > int64(limit) {
		return nil, tooLarge(limit)
	}
	buf = buf[:0]
	// The spare byte is room to find the end in.
	for room := max(int(size)+1, bytes.MinRead); ; {
		if len(buf) == cap(buf) && len(buf) >= room {
			// The old buffer and the new one are held together, so the last step is a long one.
			if room = 2 * len(buf); room > limit/4 {
				room = limit + 1
			}
		}
		if cap(buf) < room {
			if err := budget.Take(ctx, room); err != nil {
				return nil, err
			}
			buf = append(make([]byte, 0, room), buf...)
		}
		n, err := r.Read(buf[len(buf):cap(buf)])
		switch buf = buf[:len(buf)+n]; {
		case len(buf) > limit:
			return nil, tooLarge(limit)
		case err == io.EOF:
			return buf, nil
		case err != nil:
			return nil, err
		}
	}
}

// gunzip returns at most limit bytes, in memory from the context's budget.
func gunzip(ctx context.Context, data []byte, limit int) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", errBadGzip, err)
	}
	// The trailer gives the size, unless the data has several members or is false. A
	// large buffer gets room for the limit, so that it is never held beside a larger one.
	size := int64(binary.LittleEndian.Uint32(data[len(data)-4:]))
	if size > int64(limit/4) {
		size = int64(limit)
	}
	plain, err := readCapped(ctx, r, size, limit, nil)
	if err != nil && !errors.Is(err, errTooLarge) && ctx.Err() == nil {
		return nil, fmt.Errorf("%w (%w)", errBadGzip, err)
	}
	return plain, err
}

const (
	// A body must bring floorBytes in each floorTime.
	floorBytes = 16 << 10
	floorTime  = 10 * time.Second
	// attemptTimeout bounds all of one attempt.
	attemptTimeout = 3 * time.Minute
)

// A pacer counts the bytes of one attempt's response, so that a slow one is reported, and
// one that is too slow is ended.
type pacer struct {
	io.Reader
	received atomic.Int64
	// answered is set once the headers have come.
	answered atomic.Bool
}

// watch runs until the attempt's context ends, or returns why the attempt must be ended.
// It counts ticks, so that a process that was suspended doesn't blame the server.
func (p *pacer) watch(ctx context.Context, c *caller, request string) error {
	// The body had mark bytes at markedAt.
	var markedAt time.Duration
	var mark int64
	for waited := time.Second; wait.For(ctx, time.Second) == nil; waited += time.Second {
		received := p.received.Load()
		if !p.answered.Load() || received-mark >= floorBytes {
			mark, markedAt = received, waited
		}
		switch {
		case waited-markedAt >= floorTime:
			return fmt.Errorf("the response is too slow: it brought under %d KiB in %v; check the network and the server", floorBytes>>10, floorTime)
		case waited >= attemptTimeout:
			return fmt.Errorf("the response is too slow: it wasn't complete after %v; check the network and the server", attemptTimeout)
		}
		c.warnIfSlow(waited, fmt.Errorf("%s: %d bytes have come in %v", request, received, waited))
	}
	return nil
}

// Read asks for a little at a time, as a chunked body would fill all of b before it returned.
func (p *pacer) Read(b []byte) (int, error) {
	n, err := p.Reader.Read(b[:min(len(b), floorBytes)])
	p.received.Add(int64(n))
	return n, err
}
