package lambda

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/aws/aws-lambda-go/events"
)

// Request is an HTTP API's event, in payload format 2.0.
type Request = events.APIGatewayV2HTTPRequest

// Response is the answer to a Request.
type Response = events.APIGatewayV2HTTPResponse

// Serve answers an HTTP API's event with a handler. Bodies are exact bytes in
// both directions. It takes the body out of the event, so that no copy outlives its
// reading: add-entry needs that memory for a shipper's largest batch.
func Serve(ctx context.Context, handler http.Handler, event *Request) (Response, error) {
	if event.Version != "2.0" {
		return Response{}, fmt.Errorf("the event has version %.20q; this function takes HTTP API events of payload format 2.0", event.Version)
	}
	r, err := newRequest(ctx, event)
	if err != nil {
		return Response{}, err
	}
	event.Body = ""
	w := &responseWriter{header: http.Header{}}
	handler.ServeHTTP(w, r)
	w.WriteHeader(http.StatusOK)
	if r.Method != http.MethodHead && w.body.Len() > 0 {
		w.response.Body, w.response.IsBase64Encoded = base64.StdEncoding.EncodeToString(w.body.Bytes()), true
	}
	return w.response, nil
}

func newRequest(ctx context.Context, event *Request) (*http.Request, error) {
	var body interface {
		io.Reader
		Len() int
	} = strings.NewReader(event.Body)
	if event.IsBase64Encoded {
		decoded, err := base64.StdEncoding.DecodeString(event.Body)
		if err != nil {
			return nil, fmt.Errorf("decoding the event's body: %w", err)
		}
		body = bytes.NewReader(decoded)
	}
	// Despite its name, rawPath is decoded already. Parsing it as a URL would
	// decode it twice, and would end it at a "?" or a "#". The template's stage is
	// the default one, which has no segment in the path.
	target := &url.URL{Path: event.RawPath, RawQuery: event.RawQueryString}
	r := &http.Request{
		Method: event.RequestContext.HTTP.Method, URL: target, RequestURI: target.RequestURI(),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Host: event.RequestContext.DomainName, RemoteAddr: event.RequestContext.HTTP.SourceIP,
		Header: make(http.Header, len(event.Headers)),
		// A MultiReader lets go of what it has read to the end.
		Body: io.NopCloser(io.MultiReader(body)), ContentLength: int64(body.Len()),
	}
	// Repeated headers arrive joined by commas, which means the same.
	for name, value := range event.Headers {
		r.Header.Set(name, value)
	}
	// This is the length that the writer sent, so the handler can see when API
	// Gateway has altered a body that it took for text.
	if sent, err := strconv.ParseInt(r.Header.Get("Content-Length"), 10, 64); err == nil && sent >= 0 {
		r.ContentLength = sent
	}
	return r.WithContext(ctx), nil
}

type responseWriter struct {
	header   http.Header
	body     bytes.Buffer
	response Response
}

func (w *responseWriter) Header() http.Header { return w.header }

func (w *responseWriter) WriteHeader(status int) {
	if w.response.StatusCode != 0 {
		return
	}
	w.response = Response{StatusCode: status, Headers: make(map[string]string, len(w.header))}
	for name, values := range w.header {
		w.response.Headers[name] = strings.Join(values, ", ")
	}
}

func (w *responseWriter) Write(b []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(b)
}
