package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"time"

	"github.com/kiln-log/kiln/internal/client/load"
)

// A conn posts one request at a time over HTTP/1.1, and dials when it must.
// net/http's client spends more on a request than the log does, so on shared
// cores it would be what is measured.
type conn struct {
	target *url.URL
	// head is a request up to the value of its Content-Length.
	head []byte

	socket  net.Conn
	reader  *bufio.Reader
	release func() bool
	out     []byte
	answer  bytes.Buffer
}

// connect is a [load.Connect].
func connect(ctx context.Context, target *url.URL, header http.Header) load.Post {
	head := bytes.NewBufferString("POST " + target.RequestURI() + " HTTP/1.1\r\nHost: " + target.Host + "\r\n")
	_ = header.Write(head) // A buffer takes every write.
	c := &conn{target: target, head: append(head.Bytes(), "Content-Length: "...)}
	return func(body []byte) (int, []byte, error) { return c.Post(ctx, body) }
}

func (c *conn) dial(ctx context.Context) (err error) {
	dialer := &net.Dialer{Timeout: load.Patience}
	dial, port := dialer.DialContext, "80"
	if c.target.Scheme == "https" {
		dial, port = (&tls.Dialer{NetDialer: dialer}).DialContext, "443"
	}
	socket, err := dial(ctx, "tcp", net.JoinHostPort(c.target.Hostname(), cmp.Or(c.target.Port(), port)))
	if err != nil {
		return err
	}
	c.socket, c.reader = socket, bufio.NewReader(socket)
	c.release = context.AfterFunc(ctx, func() { socket.Close() })
	return nil
}

func (c *conn) Close() {
	if c.socket != nil {
		c.release()
		c.socket.Close()
		c.socket = nil
	}
}

// Post returns the answer's status and body, which is valid until the next call.
func (c *conn) Post(ctx context.Context, body []byte) (status int, answer []byte, err error) {
	if c.socket == nil {
		if err := c.dial(ctx); err != nil {
			return 0, nil, err
		}
	}
	c.out = strconv.AppendInt(append(c.out[:0], c.head...), int64(len(body)), 10)
	c.out = append(append(c.out, "\r\n\r\n"...), body...)
	_ = c.socket.SetDeadline(time.Now().Add(load.Patience)) // If it fails, so does the write.
	// A server that refuses a body may stop reading it, and its answer says why.
	_, unsent := c.socket.Write(c.out)
	status, keep, err := readAnswer(c.reader, &c.answer)
	if err != nil || unsent != nil || !keep {
		c.Close()
	}
	return status, c.answer.Bytes(), err
}

// readAnswer reads a response, and reports whether the connection can be kept.
func readAnswer(r *bufio.Reader, body *bytes.Buffer) (status int, keep bool, err error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return 0, false, err
	}
	if len(line) >= 12 && bytes.HasPrefix(line, []byte("HTTP/1.")) {
		status, _ = strconv.Atoi(string(line[9:12]))
	}
	if status < 200 {
		return 0, false, fmt.Errorf("the answer starts %.40q, which is no final HTTP/1.1 status", line)
	}
	length, chunked, keep := int64(-1), false, line[7] == '1'
	err = readHeaders(r, func(name, value []byte) (err error) {
		switch {
		case bytes.EqualFold(name, []byte("Content-Length")):
			length, err = strconv.ParseInt(string(value), 10, 64)
		case bytes.EqualFold(name, []byte("Transfer-Encoding")):
			chunked = true
		case bytes.EqualFold(name, []byte("Connection")):
			keep = keep && !bytes.EqualFold(value, []byte("close"))
		}
		return err
	})
	if err != nil {
		return 0, false, err
	}

	body.Reset()
	rest := &io.LimitedReader{R: r, N: load.MaxAnswer + 1}
	switch {
	case chunked:
		rest.R, length = httputil.NewChunkedReader(r), -1
	case length >= 0:
		rest.N = min(rest.N, length)
	default:
		keep = false
	}
	switch n, err := body.ReadFrom(rest); {
	case err != nil:
		return 0, false, err
	case n > load.MaxAnswer:
		return 0, false, errors.New("the answer is over 1 MiB")
	case n < length:
		return 0, false, io.ErrUnexpectedEOF
	case chunked:
		return status, keep, readHeaders(r, func(_, _ []byte) error { return nil })
	}
	return status, keep, nil
}

func readHeaders(r *bufio.Reader, visit func(name, value []byte) error) error {
	for {
		line, err := r.ReadSlice('\n')
		name, value, ok := bytes.Cut(line, []byte(":"))
		if err != nil || !ok {
			return err
		}
		if err := visit(name, bytes.TrimSpace(value)); err != nil {
			return err
		}
	}
}
