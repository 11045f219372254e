package client

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/kiln-log/kiln/internal/client/budget"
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
