package frontend

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

type requestIDKey struct{}

// WithRequestID gives a request the ID that its errors are logged under.
func WithRequestID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, requestIDKey{}, id)
}

// exposed lists the headers that scripts of other origins may read.
const exposed = "Location, Retry-After, Preference-Applied"

func write(w http.ResponseWriter, status int, response kind.Response) {
	h := w.Header()
	h["Content-Type"] = []string{response.ContentType}
	h["Content-Length"] = []string{strconv.Itoa(len(response.Body))}
	if h["Cache-Control"] == nil {
		h["Cache-Control"] = []string{"no-store"}
	}
	if status != http.StatusOK {
		h.Set("Access-Control-Expose-Headers", exposed)
	}
	w.WriteHeader(status)
	// A client that has gone can't be told.
	_, _ = w.Write(response.Body)
}

// writeOK sends a response, unless making it failed.
func writeOK(w http.ResponseWriter, response kind.Response, err error) error {
	if err == nil {
		write(w, http.StatusOK, response)
	}
	return err
}

func writeJSON(w http.ResponseWriter, status int, value any) error {
	response, err := kind.JSON(value)
	if _, ok := value.(errorBody); ok {
		response.ContentType = "application/problem+json"
	}
	if err == nil {
		write(w, status, response)
	}
	return err
}

// An errorBody is an error response (RFC 9457).
type errorBody struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

// These end the paths that Sigstore's and OpenTelemetry's clients write to. An error there has the shape
// that they expect whatever the log, which may be misspelt, or private and so keep its kind secret.
const (
	rekorRoute = "/api/v2/log/entries"
	otlpRoute  = "/v1/logs"
)

// An rpcStatus is an error response of that shape: a google.rpc.Status.
type rpcStatus struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Details [0]any `json:"details"`
}

const protobufType = "application/x-protobuf"

func (s rpcStatus) protobuf() []byte {
	b := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), uint64(s.Code))
	return protowire.AppendString(protowire.AppendTag(b, 2, protowire.BytesType), s.Message)
}

// grpcCodes has gRPC's code for each status. Any other status means a bad request.
var grpcCodes = map[int]int{
	http.StatusUnauthorized:       16, // UNAUTHENTICATED
	http.StatusForbidden:          7,  // PERMISSION_DENIED
	http.StatusNotFound:           5,  // NOT_FOUND
	http.StatusMethodNotAllowed:   12, // UNIMPLEMENTED
	http.StatusRequestTimeout:     4,  // DEADLINE_EXCEEDED
	http.StatusTooManyRequests:    8,  // RESOURCE_EXHAUSTED
	http.StatusServiceUnavailable: 14, // UNAVAILABLE
	http.StatusGatewayTimeout:     4,  // DEADLINE_EXCEEDED
}

const grpcInvalidArgument = 3

// answer sends a handler's error, if it has one.
func (f *Frontend) answer(w http.ResponseWriter, r *http.Request, log string, err error) {
	if err == nil {
		return
	}
	refusal, ok := errors.AsType[*kind.Refusal](err)
	if !ok {
		refusal = &kind.Refusal{Status: http.StatusServiceUnavailable, Detail: f.explain(r.Context(), log, err)}
	}
	switch refusal.Status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		if w.Header().Get("Retry-After") == "" {
			w.Header().Set("Retry-After", "1")
		}
	}
	status, isOTLP := rpcStatus{Code: cmp.Or(grpcCodes[refusal.Status], grpcInvalidArgument), Message: refusal.Detail}, strings.HasSuffix(r.URL.Path, otlpRoute)
	// Strings and a number always encode.
	switch media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
	case isOTLP && media == protobufType:
		write(w, refusal.Status, kind.Response{ContentType: protobufType, Body: status.protobuf()})
	case isOTLP, strings.HasSuffix(r.URL.Path, rekorRoute):
		_ = writeJSON(w, refusal.Status, status)
	default:
		_ = writeJSON(w, refusal.Status, errorBody{http.StatusText(refusal.Status), refusal.Status, refusal.Detail})
	}
}

// explain returns what a client is told of a failure. The store's own message stays in
// the program's log, because it names tables and buckets.
func (f *Frontend) explain(ctx context.Context, log string, err error) string {
	switch {
	case errors.Is(err, store.ErrFull):
		return "the log's disk is full; try again once its operator has made room"
	case errors.Is(err, store.ErrBusy):
		return "the log is overloaded; try again shortly"
	case f.Store.Trouble != nil && errors.Is(f.Store.Trouble(), store.ErrDown), errors.Is(err, store.ErrDown):
		return "the log has a problem: " + logstore.Problem(store.ErrDown)
	}
	id, ok := ctx.Value(requestIDKey{}).(string)
	if !ok {
		id = rand.Text()
	}
	if ctx.Err() == nil {
		f.Logger.Error("a request failed", "log", log, "request_id", id, "error", err)
	}
	if errors.Is(err, logstore.ErrNewer) {
		return err.Error()
	}
	return "the log's storage failed; try again, and if that lasts, give its operator the request ID " + id
}
