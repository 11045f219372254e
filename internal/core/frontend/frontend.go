// Package frontend is Kiln's HTTP API, as one plain http.Handler.
//
// It checks a log's name, lets the log's kind turn a request into entries,
// enqueues them as a ticket, and waits for the receipt. A log shipper doesn't wait.
// The frontend holds no signing key, and writes nothing but the queue.
// docs/reference/api.md describes the routes.
package frontend

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/access"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/store"
)

// A Waker sees to it that a log's queue is scanned after Wake is called.
type Waker interface {
	Wake(ctx context.Context, log string) error
}

// Options is what a frontend is built from. Metrics may be nil.
type Options struct {
	Config *config.Config
	Store  store.Store
	Waker  Waker
	// ReadsAt is the base URL to which read paths are redirected. If it is
	// empty, they are served from the store.
	ReadsAt string
	// ServesPrivate means that private logs' files are served from the store all the same.
	ServesPrivate bool
	// ShareTickets lets concurrent single adds share a ticket. It is for a program that serves many requests at once.
	ShareTickets bool
	// Halt, unless it is nil, returns why nothing may be written to this storage, if nothing may.
	Halt func() string
	// PassKey signs the passes to private logs. Without one they are refused.
	PassKey access.PassKey
	// PrivatePage returns the explorer of a private log, given ReadsAt.
	PrivatePage func(readsAt string) []byte
	// Scrape, unless it is nil, answers a reader at a private log's metrics route.
	Scrape func(w http.ResponseWriter, r *http.Request, log string)
	// SendFile, unless it is nil, is offered each file that a request may have. It
	// reports whether it has sent it, which spares reading it into memory.
	SendFile func(w http.ResponseWriter, r *http.Request, log *config.Log, path string) bool
	Metrics  metrics.Sink
	Logger   *slog.Logger
	Now      func() time.Time
	// Rand is a secure source of ticket IDs and queue keys.
	Rand io.Reader
}

// A Frontend is the handler for /logs and all below it.
type Frontend struct {
	Options
	logs map[*config.Log]*api
}

// An api answers for one log.
type api struct {
	*Options
	log        *config.Log
	routes     map[string]kind.Route
	routeNames []string
	stored     logstore.LogStore
	memory     budget
	// readsAt is ReadsAt, or empty if that isn't for this log.
	readsAt string
	reads   *reads
	health  healthCache
	checker *access.Checker
	privacy storedPrivacy
	// usage is the last daily count that was read, or nil.
	usage atomic.Pointer[logstore.Usage]
	// signers are the keys that signed the checkpoint of the last inclusion, or nil.
	signers atomic.Pointer[[]string]
	batcher batcher
	// shipped dates the keys of shippers' tickets.
	shipped risingClock
	// failing is nil unless storage failed the last write.
	failing atomic.Pointer[failing]
}

func (a *api) metrics() metrics.Recorder { return metrics.Recorder{Sink: a.Metrics, Name: a.log.Name} }

// New returns a Frontend that has read nothing yet.
func New(o Options) *Frontend {
	f := &Frontend{Options: o, logs: map[*config.Log]*api{}}
	total, checker := &budget{limit: maxHeldBytes}, &access.Checker{Now: o.Now, Logger: o.Logger}
	reads := newReads()
	for _, log := range o.Config.Logs {
		a := &api{
			Options: &f.Options,
			log:     log,
			checker: checker,
			reads:   reads,
			batcher: batcher{lanes: map[kind.Sender]*lane{}},
			routes:  map[string]kind.Route{},
			stored:  logstore.New(o.Store, log),
			memory:  budget{limit: maxHeldBytes / 2, parent: total},
		}
		if !log.Private() || !o.ServesPrivate {
			a.readsAt = o.ReadsAt
		}
		for _, route := range log.Kind.Routes() {
			a.routes[route.Path], a.routeNames = route, append(a.routeNames, route.Path)
		}
		f.logs[log] = a
	}
	return f
}

func (f *Frontend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h["Access-Control-Allow-Origin"] = []string{"*"}
	h["X-Content-Type-Options"] = []string{"nosniff"}
	rest, belowLogs := strings.CutPrefix(r.URL.Path, "/logs/")
	name, path, _ := strings.Cut(rest, "/")
	switch log, err := f.Config.Log(name); {
	case r.URL.Path == "/logs" || r.URL.Path == "/logs/":
		f.answer(w, r, "", allow(w, r, http.MethodGet, f.list))
	case !belowLogs:
		f.answer(w, r, "", kind.Refuse(http.StatusNotFound, "there is nothing at this path; a log's URL is /logs/<name>, and GET /logs lists them"))
	case err != nil:
		f.answer(w, r, "", kind.Refuse(http.StatusNotFound, "there is no log named %.64q; GET /logs lists them", name))
	default:
		f.answer(w, r, name, f.logs[log].serve(w, r, path))
	}
}

func (f *Frontend) list(w http.ResponseWriter, r *http.Request) error {
	names, err := f.PublicLogs(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, map[string]any{"logs": names})
}

// serve checks whether a log is private before it routes a request.
func (a *api) serve(w http.ResponseWriter, r *http.Request, path string) error {
	// A config may have lost a private log's readers. Its files are then out of reach,
	// and a write shows nothing of it, so those needn't ask storage if it is private.
	dir, _, _ := strings.Cut(path, "/")
	showsLog := dir == "status" || dir == "lookup" || dir == "tickets" || a.routes[path].Get != nil
	if !showsLog && !a.log.Private() {
		return a.route(w, r, path)
	}
	switch private, err := a.private(r.Context()); {
	case err != nil:
		return err
	case private:
		return a.routePrivate(w, r, path)
	}
	return a.route(w, r, path)
}

type handler func(http.ResponseWriter, *http.Request) error

func (a *api) route(w http.ResponseWriter, r *http.Request, path string) error {
	get := func(h func(http.ResponseWriter, *http.Request, string) error, arg string) error {
		return allow(w, r, http.MethodGet, func(w http.ResponseWriter, r *http.Request) error { return h(w, r, arg) })
	}
	if route := a.routes[path]; route.Submit != nil {
		return allow(w, r, http.MethodPost, func(w http.ResponseWriter, r *http.Request) error { return a.submit(w, r, route) })
	}
	_, isFile := a.stored.Headers(path)
	switch dir, arg, _ := strings.Cut(path, "/"); {
	case a.routes[path].Get != nil:
		return allow(w, r, http.MethodGet, func(w http.ResponseWriter, _ *http.Request) error {
			response, err := a.routes[path].Get()
			return writeOK(w, response, err)
		})
	case path == "status":
		return allow(w, r, http.MethodGet, a.status)
	case dir == "tickets":
		return get(a.ticket, arg)
	case dir == "lookup":
		return get(a.lookup, arg)
	case isFile || path == "":
		return get(a.read, path)
	}
	return kind.Refuse(http.StatusNotFound, "a log of kind %s has no %.100q; it has %s, status, tickets/<id>, checkpoint, log.json and tile/…", a.log.KindName, path, strings.Join(a.routeNames, ", "))
}

// allow runs a route's handler for its one method, and answers CORS preflights.
func allow(w http.ResponseWriter, r *http.Request, method string, h handler) error {
	if r.Method == method || r.Method == http.MethodHead && method == http.MethodGet {
		return h(w, r)
	}
	methods := "POST, OPTIONS"
	if method == http.MethodGet {
		methods = "GET, HEAD, OPTIONS"
	}
	if r.Method == http.MethodOptions {
		return preflight(w, methods)
	}
	w.Header().Set("Allow", methods)
	return kind.Refuse(http.StatusMethodNotAllowed, "this route takes %s, not %.20q", method, r.Method)
}

func preflight(w http.ResponseWriter, methods string) error {
	w.Header().Set("Allow", methods)
	w.Header().Set("Access-Control-Allow-Methods", methods)
	w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Digest, Content-Encoding, Content-Type, Idempotency-Key, Prefer")
	w.Header().Set("Access-Control-Max-Age", "86400")
	w.WriteHeader(http.StatusNoContent)
	return nil
}
