package logtest

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

// Headers that many requests carry.
const (
	Async  = "Prefer: respond-async"
	JSON   = "Content-Type: application/json"
	Binary = "Content-Type: application/octet-stream"
	// Protobuf is for OTLP.
	Protobuf = "Content-Type: application/x-protobuf"
	Gzipped  = "Content-Encoding: gzip"
)

// A Client sends requests to a URL or, if it has none, straight to a handler.
type Client struct {
	T       testing.TB
	URL     string
	Handler http.Handler
	// Below goes before each path that doesn't start with a slash.
	Below string
	// Seen, unless it is nil, is shown each answer.
	Seen func(*http.Request, Answer)
}

// At returns a client of the paths below a URL.
func At(t testing.TB, url string) Client { return Client{T: t, URL: url, Below: "/"} }

// Request returns a request for Do. Each header is written "Name: value".
func (c Client) Request(method, path string, body io.Reader, headers ...string) (r *http.Request) {
	if !strings.HasPrefix(path, "/") {
		path = c.Below + path
	}
	if c.URL == "" {
		r = httptest.NewRequest(method, path, body)
	} else {
		r = must.Get(http.NewRequest(method, c.URL+path, body))
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	return r
}

// Do sends a request. It never fails the test: the answer's checks do that.
func (c Client) Do(r *http.Request) Answer {
	a := Answer{T: c.T, To: fmt.Sprintf("%s %.120s", r.Method, r.URL)}
	if c.URL == "" {
		w := httptest.NewRecorder()
		c.Handler.ServeHTTP(w, r)
		a.Status, a.Header, a.Body = w.Code, w.Header(), w.Body.Bytes()
	} else {
		response, err := http.DefaultClient.Do(r)
		if a.Err = err; err != nil {
			return a
		}
		defer response.Body.Close()
		a.Status, a.Header, a.Gzipped = response.StatusCode, response.Header, response.Uncompressed
		a.Body, a.Err = io.ReadAll(response.Body)
	}
	if c.Seen != nil {
		c.Seen(r, a)
	}
	return a
}

// Send sends a request with no body.
func (c Client) Send(method, path string, headers ...string) Answer {
	return c.Do(c.Request(method, path, nil, headers...))
}

// Get sends a GET.
func (c Client) Get(path string, headers ...string) Answer {
	return c.Send(http.MethodGet, path, headers...)
}

// Post sends a POST.
func (c Client) Post(path, body string, headers ...string) Answer {
	return c.Do(c.Request(http.MethodPost, path, strings.NewReader(body), headers...))
}

// Bundle encodes entries as a bundle, which add-batch takes as [Binary].
func Bundle(entries ...string) string {
	var b []byte
	for _, entry := range entries {
		b = append(binary.BigEndian.AppendUint16(b, uint16(len(entry))), entry...)
	}
	return string(b)
}

// Batch encodes entries as add-batch takes them in [JSON].
func Batch(entries ...string) string {
	var quoted []string
	for _, entry := range entries {
		quoted = append(quoted, `"`+base64.StdEncoding.EncodeToString([]byte(entry))+`"`)
	}
	return `{"entries":[` + strings.Join(quoted, ",") + `]}`
}

// Numbered returns the entries "entry <i>" for i in [from, to).
func Numbered(from, to int) (entries []string) {
	for i := from; i < to; i++ {
		entries = append(entries, fmt.Sprint("entry ", i))
	}
	return entries
}

// Gzip compresses a body.
func Gzip(body string) string {
	var out strings.Builder
	z := must.Get(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	must.Get(io.WriteString(z, body))
	must.Get(0, z.Close())
	return out.String()
}
