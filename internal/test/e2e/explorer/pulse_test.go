//go:build e2e

package explorer_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

var maintenancePage = []byte("<!doctype html><title>Back soon</title><p>We are down for maintenance.</p>\n")

func kiln(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), logtest.Build(t), args...)
	cmd.Dir = t.TempDir()
	return cmd
}

func TestOnlyAHealthyStatusMakesALogLive(t *testing.T) {
	t.Parallel()
	s := filled(t, 3)
	b := visit(t, s.url)
	b.see("#pulse.good", "Live")
	for _, c := range []struct{ status, pulse, notice string }{
		{`{"state": "active", "size": 3, "problem": "the <b>disk</b> is full"}`, "Has a problem", "the <b>disk</b> is full"},
		{`{"state": "halted", "size": 3, "reason": "no head", "problem": "a bad record"}`, "Halted", "a bad record"},
		{`{"state": "active", "size": 3, "problem": ""}`, "Live", ""},
		{`{"state": "active", "size": 3}`, "Live", ""},
		{`{"state": "active", "size": 9}`, "Behind the log", ""},
		{string(maintenancePage), "Status unknown", ""},
	} {
		s.serve("status", []byte(c.status))
		b.load(s.url)
		b.see("#pulse", c.pulse)
		b.see("#notices", c.notice)
		if c.pulse == "Has a problem" {
			b.photograph("problem")
		}
	}
}

func TestAFrozenLogWhoseStatusFailsIsNotLive(t *testing.T) {
	t.Parallel()
	s := start(t, open+", frozen: true", nil)
	s.fail("status", http.StatusTooManyRequests)
	b := visit(t, s.url)
	b.see("#verdict", "Verified")
	b.see("#pulse", "Status unknown")
}

func TestASealedLogSaysSo(t *testing.T) {
	t.Parallel()
	s := start(t, open+", frozen: true", nil)
	s.stack.Pause()
	seal, err := admin.ExamineSeal(t.Context(), admin.StoredLog{Config: s.stack.Log("releases"), Store: s.stack.Store, Keys: s.stack.Env.Keys, Now: time.Now})
	must.OK(t, err)
	_, _, err = seal.Apply(t.Context())
	must.OK(t, err)
	b := visit(t, s.url)
	// Either word will do: a copy has no status, and a cache may hold the old log.json.
	for _, missing := range []string{"status", "log.json"} {
		s.overrides.Clear()
		s.fail(missing, http.StatusNotFound)
		b.load(s.url)
		b.see("#pulse", "Sealed")
		b.see("#notices", "The log is sealed")
		b.lack("#notices", "frozen")
		b.see("#add:disabled", "Add")
		b.see("#verdict", "Verified")
	}

	// The log has moved, and grown past the seal of its old home.
	s = filled(t, 3)
	s.fail("status", http.StatusNotFound)
	s.serve("log.json", []byte(`{"sealed_size": 2}`))
	b = visit(t, s.url)
	b.until(`performance.getEntriesByName(%q).length > 0`, s.url+"log.json")
	b.see("#verdict", "Verified")
	b.see("#pulse", "Status unknown")
}

func TestTheStatusFollowsWhenTheTreeGrows(t *testing.T) {
	t.Parallel()
	s := filled(t, 3)
	s.serve("status", []byte(`{"state": "halted", "size": 3, "reason": "no head"}`))
	b := visit(t, s.url)
	b.see("#pulse", "Halted")
	b.verified(2)
	var asked atomic.Int32
	s.handle("status", func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		s.pass(w, r)
	})
	// The next poll is further off than the test's patience.
	s.add("repaired")
	b.see("#pulse", "Live")
	b.lack("#notices", "halted")

	// A healthy log's growth costs no call.
	b.skipAhead(15 * time.Second)
	s.add("more")
	b.see("#entries", "more")
	if n := asked.Load(); n != 1 {
		t.Errorf("the page asked for the status %d times, want 1", n)
	}
}

func TestACheckpointThatDoesNotParseIsDamage(t *testing.T) {
	t.Parallel()
	s := filled(t, 3)
	b, sound := visit(t, s.url), s.get("checkpoint")
	for _, damaged := range [][]byte{sound[:len(sound)/2], nil, bytes.Replace(sound, []byte("\n3\n"), []byte("\nthree\n"), 1), append([]byte{0xff}, sound...)} {
		s.serve("checkpoint", damaged)
		b.load(s.url)
		b.see("#verdict.bad", "Verification failed", "The log's checkpoint is damaged")
		b.lack("main", "keeps trying")
	}
}

func TestACopyIsNotLiveThoughItsLogIs(t *testing.T) {
	t.Parallel()
	s := filled(t, 3)
	b := visit(t, must.Serve(t, s.readSide)+logPath, strings.TrimSuffix(s.writeURL, logPath))
	b.submit("Find", "item 1.", "Found: entry 1")
	b.see("#pulse", "Perhaps a copy")
	b.see("#notices", s.url)
}

func TestAHungServerIsNotLive(t *testing.T) {
	t.Parallel()
	s := filled(t, 3)
	b := visit(t, s.url)
	b.see("#pulse", "Live")
	asked, release := s.hold("checkpoint")
	must.Eventually(t, "a poll", func() bool { return asked.Load() > 0 })
	b.skipAhead(11 * time.Second)
	b.see("#pulse", "Not updating")
	b.lack("#notices", "can't be reached") // That comes only when the request times out.
	release()
	b.see("#pulse", "Live")

	// The read side goes on answering, and the status grows old.
	s.hold("status")
	b.skipAhead(70 * time.Second)
	b.see("#pulse", "Status unknown")
}

func TestAMaintenancePageIsAnOutageAndPasses(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"checkpoint", "tile/0/000.p/3", "tile/entries/000.p/3"} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			s := filled(t, 3)
			s.handle(path, func(w http.ResponseWriter, _ *http.Request) {
				if path != "checkpoint" {
					w.Header().Set("Cache-Control", "max-age=3600")
				}
				_, _ = w.Write(maintenancePage)
			})
			b := visit(t, s.url)
			b.see("main", "This page keeps trying")
			b.lack("#verdict", "failed")
			b.lack("#verdict", "Verified")
			s.overrides.Clear()
			b.see("#verdict", "Verified")
			b.verified(2)
		})
	}
}

func TestALogThatHaltsBeforeItsFirstCheckpointHasAPage(t *testing.T) {
	t.Parallel()
	config := logtest.Demo + "    inception: 2020-01-01\n"
	p := logtest.ServeFor(t, logtest.Build(t), must.Dir(t, map[string][]byte{"logs.yaml": []byte(config)}))
	b := visit(t, strings.TrimSuffix(p.URLs["demo"], "/")+"/")
	b.see("#notices", "The log is halted", "inception", "no checkpoint yet")
	b.see("h1", "example.com/demo")
	b.see("#home", "All logs")
	b.photograph("halted-new")
}

func TestMissingWitnessesGoByTheNamesOfTheirKeys(t *testing.T) {
	t.Parallel()
	w := witnesstest.New("witness.example/north", checkpoint.Ed25519)
	w.Trust(start(t, open, nil).key())
	policy := fmt.Appendf(nil, "witness w7 %s %s\nquorum w7\n", w.VerifierKey(), must.Serve(t, w.ServeHTTP))
	s := start(t, open+", witnesses: policy", map[string][]byte{"policy": policy})
	s.serve("status", []byte(`{"state": "active", "missing_witnesses": ["w7"]}`))
	b := visit(t, s.url)
	b.see("#notices", "It lacks witness.example/north.")
	b.see("#signers", "witness.example/north")
	b.see("#pulse", "Waiting for witnesses")
}
