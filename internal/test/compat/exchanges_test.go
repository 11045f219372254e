package compat

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/rekortest"
)

// lastTicket stands for the latest ticket's ID, in paths and in answers.
const lastTicket = "{ticket}"

// changing matches what follows the start of an event's time, or a cosignature's key ID.
var changing = regexp.MustCompile(`(\\ntime 2200-01-01T01:)[0-9:.]{9}Z|(— example\.com/witness .{5})\S+`)

type exchange struct {
	Request request `json:"request"`
	// Stalled means that no sequencer runs meanwhile.
	Stalled bool     `json:"stalled,omitempty"`
	Answer  response `json:"answer"`
}

type response struct {
	Status  int     `json:"status"`
	Headers headers `json:"headers"`
	Body    content `json:"body,omitzero"`
}

// play sends requests to new logs, in order and on virtual time, and returns
// the answers.
func play(t *testing.T, dir string, exchanges []exchange) (answers []response) {
	synctest.Test(t, func(t *testing.T) {
		s := newStack(t, dir, store.Store{}, opened)
		must.OK(t, s.Manager.LoadAll(t.Context()))
		id := lastTicket
		for _, e := range exchanges {
			if !e.Stalled {
				s.Resume()
				time.Sleep(5 * time.Second)
			}
			e.Request.Path = strings.ReplaceAll(e.Request.Path, lastTicket, id)
			w := s.do(e.Request)
			_, latest, _ := strings.Cut(w.Header.Get("Location"), "/tickets/")
			id = cmp.Or(latest, id)
			answers = append(answers, responseOf(w, id))
			s.Pause()
		}
	})
	return answers
}

func responseOf(w logtest.Answer, id string) response {
	body := bytes.ReplaceAll(w.Body, []byte(id), []byte(lastTicket))
	r := response{w.Status, headers{}, contentOf(changing.ReplaceAll(body, []byte("$1$2…")))}
	for name := range w.Header {
		if name != "Content-Length" {
			r.Headers[name] = strings.ReplaceAll(w.Header.Get(name), id, lastTicket)
		}
	}
	return r
}

func TestRecordedExchangesReplay(t *testing.T) {
	// Wording may change, and so may what depends on the clock.
	loose := []string{"title", "detail", "message", "reason", "behind_seconds", "timestamp", "signature", "pass"}
	eachVersion(t, func(t *testing.T, dir string) {
		exchanges := must.Decode[[]exchange](t, must.Read(t, dir, "exchanges.json"))
		for i, got := range play(t, dir, exchanges) {
			want := exchanges[i].Answer
			if strings.HasSuffix(exchanges[i].Request.Path, rekortest.Route) && want.Headers["Content-Type"] == "application/problem+json" {
				want = inRekorsShape(want)
			}
			if strings.HasSuffix(exchanges[i].Request.Path, search.StatementPath) && got.Status == http.StatusOK {
				got.Body, want.Body = subjectOf(got.Body), subjectOf(want.Body)
			}
			same := got.Status == want.Status
			for name, value := range want.Headers {
				// A list of methods or of headers may grow, and a delay may change.
				for member := range strings.SplitSeq(value, ", ") {
					same = same && (slices.Contains(strings.Split(got.Headers[name], ", "), member) || name == "Retry-After" && got.Headers[name] != "")
				}
			}
			if same && strings.HasSuffix(want.Headers["Content-Type"], "json") {
				same = alike(must.Decode[any](t, want.Body.data()), must.Decode[any](t, got.Body.data()), loose)
			} else {
				same = same && bytes.Equal(got.Body.data(), want.Body.data())
			}
			if !same {
				t.Errorf("exchange %d, %s %s:\n got %+v\nwant %+v", i, exchanges[i].Request.Method, exchanges[i].Request.Path, got, want)
			}
		}
	})
}

// inRekorsShape is a deliberate break, which the changelog lists. The 400 that v2 records
// for a POST of {} to Rekor's route keeps its status, and has the body of Rekor's errors.
func inRekorsShape(recorded response) response {
	recorded.Headers["Content-Type"] = "application/json"
	recorded.Body = contentOf([]byte(`{"code": 3, "message": "", "details": []}`))
	return recorded
}

// subjectOf returns what a statement is of. Its version, and so its segments, may change.
func subjectOf(statement content) content {
	s := must.Get(search.Parse(statement.data()))
	return contentOf(fmt.Append(nil, s.Checkpoint, s.Kind, s.Listed))
}

// alike compares JSON values. An object may have gained fields, and a field with
// a loose name need only keep its type.
func alike(old, now any, loose []string) bool {
	fields, isObject := old.(map[string]any)
	if !isObject {
		return reflect.DeepEqual(old, now)
	}
	current, _ := now.(map[string]any)
	for name, value := range fields {
		if !alike(value, current[name], loose) && (!slices.Contains(loose, name) || reflect.TypeOf(value) != reflect.TypeOf(current[name])) {
			return false
		}
	}
	return true
}
