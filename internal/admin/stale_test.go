package admin_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

// fromCopyOf makes the source a copy whose log.json has a submission URL.
func (m *move) fromCopyOf(url string) {
	folder := must.Get(client.Open(m.TempDir(), nil))
	m.source.Status = func(ctx context.Context, about kind.About) (*kind.Status, error) {
		about.SubmissionURL = url
		return folder.HomeStatus(ctx, about)
	}
}

func TestACopyOfAPrivateLogThatStillRunsIsRefused(t *testing.T) {
	readers := "    readers: " + privatetest.Members("reader") + "\n"
	m := newMove(t, readers)
	m.settings += readers
	// Only an open log gives its log.json to a stranger.
	for _, writers := range []string{"anyone", privatetest.Members("writer")} {
		live := logtest.Start(t, logtest.Options{Config: strings.Replace(logtest.Demo, "anyone", writers, 1) + readers, Store: m.old.Store})
		m.fromCopyOf(live.LogURL("demo"))
		_, err := m.plan(m.log())
		must.Fail(t, err, "import from that URL", "submission_url", "nothing was changed")
		if !errors.Is(err, client.ErrNotReader) {
			t.Error(err)
		}
		for _, gone := range []string{live.LogURL("other"), ""} {
			m.fromCopyOf(gone)
			must.Get(m.plan(m.log()))
		}
		live.Stop()
	}
}

func TestACopyOfALogThatAnswersAndGivesNoStatusIsRefused(t *testing.T) {
	for status, refused := range map[int]bool{http.StatusTooManyRequests: true, http.StatusServiceUnavailable: true, http.StatusNotFound: false} {
		m := newMove(t, "")
		m.fromCopyOf(must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/log.json" {
				fmt.Fprint(w, `{"origin": "example.com/demo"}`)
				return
			}
			w.Header().Set("Retry-After", "60")
			w.WriteHeader(status)
		}))
		if _, err := m.plan(m.log()); (err != nil) != refused {
			t.Errorf("a status of %d gave %v", status, err)
		}
	}
}

func TestASealAtASmallerSizeVouchesForNothing(t *testing.T) {
	m := newMove(t, "")
	for size, vouches := range map[int64]bool{299: false, 300: true} {
		m.status = &kind.Status{State: "frozen", Sealed: true, Size: size}
		if plan := must.Get(m.plan(m.log())); plan.Sealed != vouches {
			t.Errorf("with a seal at %d, the plan has %+v", size, plan.Assurances)
		}
	}
}

// Earlier editions of tlog-witness give 409 for another root at the same size.
func TestAWitnessThatConflictsAtTheSameSizeShowsAFork(t *testing.T) {
	for _, body := range []string{"300\n", ""} {
		m := newMove(t, "")
		url := must.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusConflict)
			fmt.Fprint(w, body)
		})
		_, policy := witnesstest.Panel(url+"/%s", "two")
		m.settings += "    witnesses: " + must.Write(t, t.TempDir()+"/policy", policy) + "\n"
		m.excused = []string{"a", "b", "c"}
		_, err := m.plan(m.log())
		must.Fail(t, err, "another tree")
	}
}

func TestRecoveryRefusesFilesThatACopyDidNotFinishBringingForward(t *testing.T) {
	newer := newSite(t, memory.New(), "")
	same := newer.Object(store.PublicKey("demo", "checkpoint"))
	newer.enqueue(0, 300, 600)
	must.OK(t, newer.sequence())
	for name, open := range backends.All {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, open(t), "")
			must.Get(s.examine(s.log()))
			if name != "local" {
				return
			}
			s.Overwrite(store.PublicKey("demo", client.NextCheckpointPath), newer.Object(store.PublicKey("demo", "checkpoint")))
			_, err := s.examine(s.log())
			must.Fail(t, err, "size 600", "kiln copy")
			s.Overwrite(store.PublicKey("demo", client.NextCheckpointPath), same)
			must.Get(s.examine(s.log()))
		})
	}
}

func TestRecoveryOfAnImportedLogRefusesAnotherLogsRecords(t *testing.T) {
	m := newMove(t, "")
	must.OK(t, m.run())
	must.OK(t, m.sequence())
	m.Store.State, m.Store.Records = &memory.State{}, &memory.Records{}
	key := tiles.LeafHash(fmt.Appendf(nil, "entry %30d", 100))
	must.OK(t, m.Stored().PutRecords(t.Context(), []store.Record{logstore.NewDedupRecord(key, logstore.Position{Index: 2})}))
	_, err := m.examine(m.log())
	must.Fail(t, err, "another log's")
}

// The first release leaves an import's claim in place, and so does a restored version of it.
func TestAnImportNeverTakesBackACheckpointThatOutgrewItsClaim(t *testing.T) {
	m := newMove(t, "")
	must.OK(t, m.run())
	claim := m.Object(claimKey)
	m.wantWhole(300)
	m.Overwrite(claimKey, claim)
	m.Store.State = &memory.State{}
	must.Fail(t, m.run(), "its checkpoint has size 301", "nothing was changed")
}

func TestAnImportRefusesAFolderThatMayBeAnUnfinishedCopy(t *testing.T) {
	m := newMove(t, "")
	fetch := m.source.Fetch
	planWith := func(next []byte, failure error) error {
		m.source.Folder, m.source.Fetch = true, func(ctx context.Context, path string, buf []byte) ([]byte, error) {
			if path == client.NextCheckpointPath {
				return next, failure
			}
			return fetch(ctx, path, buf)
		}
		_, err := m.plan(m.log())
		return err
	}
	must.OK(t, planWith(nil, fs.ErrNotExist))
	must.Fail(t, planWith([]byte("a later checkpoint"), nil), "was cut short")
	must.Fail(t, planWith(nil, fs.ErrPermission), "unfinished copy", "permission denied")
}
