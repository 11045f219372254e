package frontend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/access"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// storedPrivacy remembers what storage says of a log, once it says anything.
// Privacy is permanent, so that never goes out of date.
type storedPrivacy struct{ known, private atomic.Bool }

// private reports whether the config or storage says that the log is private. So
// dropping its readers from the config opens nothing.
func (a *api) private(ctx context.Context) (bool, error) {
	if a.log.Private() || a.privacy.known.Load() {
		return a.log.Private() || a.privacy.private.Load(), nil
	}
	private, known, err := a.stored.ReadPrivacy(ctx, a.log.Origin)
	if err == nil && known {
		a.privacy.private.Store(private)
		a.privacy.known.Store(true)
	}
	return private, err
}

// PublicLogs returns the names of the logs that anyone may know of. With an error,
// it leaves out those whose privacy couldn't be read.
func (f *Frontend) PublicLogs(ctx context.Context) ([]string, error) {
	names := make([]string, len(f.Config.Logs))
	// The reads keep ctx, so that one log's failure cuts no other's short.
	err := wait.Each(ctx, f.Config.Logs, 32, func(_ context.Context, i int, log *config.Log) error {
		private, err := f.logs[log].private(ctx)
		if err == nil && !private {
			names[i] = log.Name
		}
		return err
	})
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), err
}

// routePrivate lets a request to a private log through to its route, if whoever
// sent it may have that. What is not listed here is for readers alone.
func (a *api) routePrivate(w http.ResponseWriter, r *http.Request, path string) error {
	w.Header().Set("Cache-Control", "private, no-store")
	route, ofKind := a.routes[path]
	_, isFile := a.stored.Headers(path)
	var err error
	switch isPost := r.Method == http.MethodPost; {
	case r.Method == http.MethodOptions:
		// A preflight has no token, so it mustn't tell which routes there are.
		return preflight(w, "GET, HEAD, POST, OPTIONS")
	case !a.log.Private():
		return unauthorized(w, "this log is private, and its config lists no readers; its operator must put them back")
	case len(a.PassKey) == 0:
		return kind.Refuse(http.StatusServiceUnavailable, "%s", logstore.NoPrivateLogs)
	case path == "" || path == logstore.ExplorerFile:
		return allow(w, r, http.MethodGet, a.privatePage)
	case isPost && route.Submit != nil, strings.HasPrefix(path, "tickets/"):
		// These ask for a writer's token themselves.
	case isPost:
		// It is refused as a write would be, or the message would reveal the log's kind.
		if _, err = a.writer(w, r); err == nil {
			err = kind.Refuse(http.StatusNotFound, "a log of kind %s takes no POST at %.100q; it has %s", a.log.KindName, path, strings.Join(a.routeNames, ", "))
		}
	case isFile && a.readsAt == "" && a.PassKey.Admits(a.log.Name, r.URL.Query().Get("pass"), a.Now()):
		// With no CDN, this is the read side, where a pass opens the files.
	case (path == logstore.AboutFile || path == "status") && a.asEraser(r) != nil:
		// An eraser needs these two to see an erasure through.
	case path == logstore.AboutFile || ofKind:
		err = a.readerOrWriter(w, r)
	default:
		err = a.reader(w, r)
	}
	switch {
	case err != nil:
		return err
	case path == "pass":
		return allow(w, r, http.MethodGet, a.pass)
	case path == "metrics" && a.Scrape != nil:
		return allow(w, r, http.MethodGet, a.scrape)
	}
	return a.route(w, r, path)
}

// readerOrWriter admits both. It refuses with the reader's message, unless the token
// might still be a writer's, as when its issuer is down.
func (a *api) readerOrWriter(w http.ResponseWriter, r *http.Request) error {
	notReader := a.reader(w, r)
	if notReader == nil {
		return nil
	}
	_, err := a.writer(w, r)
	if refusal, ok := errors.AsType[*kind.Refusal](err); ok && refusal.Status == http.StatusUnauthorized {
		return notReader
	}
	w.Header().Del("WWW-Authenticate")
	return err
}

func (a *api) scrape(w http.ResponseWriter, r *http.Request) error {
	a.reportHealth(r.Context())
	a.Scrape(w, r, a.log.Name)
	return nil
}

// privatePage is the same for every private log, and holds nothing of this one.
func (a *api) privatePage(w http.ResponseWriter, r *http.Request) error {
	if !strings.HasSuffix(r.URL.Path, "/") && !strings.HasSuffix(r.URL.Path, "/"+logstore.ExplorerFile) {
		return redirect(w, "/logs/"+a.log.Name+"/")
	}

	w.Header().Set("Cache-Control", "private, max-age=60")
	write(w, http.StatusOK, kind.Response{ContentType: "text/html; charset=utf-8", Body: a.PrivatePage(a.readsAt)})
	return nil
}

// pass exchanges a reader's token for a pass to the log's files.
func (a *api) pass(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, map[string]any{
		"url": cmp.Or(a.privateFiles(), "/logs/"+a.log.Name), "pass": a.PassKey.Sign(a.log.Name, a.Now()), "expires_in": access.PassLifetime.Seconds(),
	})
}

// privateFiles returns the URL of the log's files on the CDN, if there is one.
func (a *api) privateFiles() string {
	if a.readsAt == "" {
		return ""
	}
	return a.readsAt + "/" + store.RestrictedPath(a.log.Name)
}

// storedID returns the ID under which a ticket is stored. In a private log that follows
// from its writer too, so no other can use its URL.
func (a *api) storedID(id logstore.TicketID, who kind.Sender) logstore.TicketID {
	if !a.log.Private() {
		return id
	}
	return sha256.Sum256(fmt.Appendf(id[:], "%q %q %q", who.Name, who.Issuer, who.Subject))
}

// writer returns who may write with a request's token. In a log that is open to
// anyone that is nobody in particular, whatever the token.
func (a *api) writer(w http.ResponseWriter, r *http.Request) (kind.Sender, error) {
	if len(a.log.Writers) == 0 {
		return kind.Sender{}, nil
	}
	return a.member(w, r, a.log.Writers, "this log takes entries only from its writers")
}

// asEraser returns the eraser whose token a request has, or nil.
func (a *api) asEraser(r *http.Request) *kind.Sender {
	if who, err := a.checker.Match(r.Context(), a.log.Erasers, access.Token(r)); err == nil {
		return &who
	}
	return nil
}

// eraser returns who may erase with a request's token. With no erasers, that is nobody.
func (a *api) eraser(w http.ResponseWriter, r *http.Request) (kind.Sender, error) {
	who, err := a.member(w, r, a.log.Erasers, "nothing was erased: only the log's erasers may erase")
	refusal, _ := errors.AsType[*kind.Refusal](err)
	// A stranger is refused as a write would be, or the message would reveal the log's kind.
	if refusal != nil && refusal.Status == http.StatusUnauthorized && a.log.Private() && a.readerOrWriter(w, r) != nil {
		_, err = a.writer(w, r)
		return kind.Sender{}, cmp.Or(err, error(refusal))
	} else if err != nil {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	return who, err
}

func (a *api) reader(w http.ResponseWriter, r *http.Request) error {
	_, err := a.member(w, r, a.log.Readers, "this log is private, and only its readers may have that")
	return err
}

func (a *api) member(w http.ResponseWriter, r *http.Request, members []config.Member, rule string) (kind.Sender, error) {
	token := access.Token(r)
	if token == "" {
		return kind.Sender{}, unauthorized(w, rule+"; send Authorization: Bearer <token>")
	}
	who, err := a.checker.Match(r.Context(), members, token)
	if errors.Is(err, access.ErrUnknownToken) {
		return kind.Sender{}, unauthorized(w, rule+", and "+err.Error())
	}
	if errors.Is(err, access.ErrIssuerDown) {
		return kind.Sender{}, kind.Refuse(http.StatusServiceUnavailable, "%v; try again shortly", err)
	}
	return who, err
}

func unauthorized(w http.ResponseWriter, detail string) error {
	w.Header().Set("WWW-Authenticate", "Bearer")
	return kind.Refuse(http.StatusUnauthorized, "%s", detail)
}
