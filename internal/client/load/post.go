package load

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/kiln-log/kiln/internal/client"
)

const (
	// Patience is how long a request may take, which is more than a log takes to answer 504.
	Patience = 35 * time.Second
	// MaxAnswer holds the indexes of the largest batch many times over.
	MaxAnswer = 1 << 20
)

// A Conn is one client's connection, which posts one request at a time.
type Conn interface {
	// Post returns the answer's status and body, which is valid until the next call.
	Post(ctx context.Context, body []byte) (status int, answer []byte, err error)
	Close()
}

// A Connect returns a Conn that posts to a URL with some headers, and dials when it must.
type Connect func(target *url.URL, header http.Header) Conn

type httpConn struct {
	client *http.Client
	url    string
	header http.Header
	answer bytes.Buffer
}

func connectHTTP(target *url.URL, header http.Header) Conn {
	c := client.NewHTTPClient()
	c.Timeout = Patience
	return &httpConn{client: c, url: target.String(), header: header}
}

func (c *httpConn) Close() { c.client.CloseIdleConnections() }

func (c *httpConn) Post(ctx context.Context, body []byte) (int, []byte, error) {
	// The transport may still be reading a body after the answer has come.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(bytes.Clone(body)))
	if err != nil {
		return 0, nil, err
	}
	request.Header = c.header
	response, err := c.client.Do(request)
	if err != nil {
		return 0, nil, errors.Unwrap(err) // It is a *url.Error, which repeats the URL.
	}
	defer response.Body.Close()
	c.answer.Reset()
	n, err := c.answer.ReadFrom(io.LimitReader(response.Body, MaxAnswer+1))
	if n > MaxAnswer {
		err = errors.New("the answer is over 1 MiB")
	}
	return response.StatusCode, c.answer.Bytes(), err
}
