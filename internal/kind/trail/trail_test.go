package trail_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/kind/trail"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
	"github.com/kiln-log/kiln/internal/test/outside"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

const (
	app     = "Authorization: Bearer app"
	auditor = "Authorization: Bearer auditor"
	privacy = "Authorization: Bearer privacy"
)

func configWith(settings string) string {
	return fmt.Sprintf("logs: {a: {origin: example.com/a, kind: trail, shards: 1, writers: %s, erasers: %s, %s}}",
		privatetest.Members("app"), privatetest.Members("privacy"), settings)
}

// stored returns all of a store's objects, one after another.
func stored(s *logtest.Stack) (all string) {
	for _, object := range must.Get(s.Store.Objects.List(s.T.Context(), "", "", 1000)) {
		data, _, _ := s.Store.Objects.Get(s.T.Context(), object.Key)
		all += string(data)
	}
	return all
}

func status(s *logtest.Stack) kind.Status {
	return logtest.Decode[kind.Status](s.Get("a/status", auditor))
}

func reconfigure(s *logtest.Stack, settings string) *logtest.Stack {
	s.Options.Config = configWith(settings)
	s = s.Restart()
	s.Resume()
	time.Sleep(time.Minute)
	return s
}

func start(t *testing.T, settings string) *logtest.Stack {
	s := logtest.New(t, logtest.Options{Config: configWith(settings)})
	s.Resume()
	time.Sleep(time.Second)
	return s
}

func TestAnErasureChangesNoTileOnAnyBackend(t *testing.T) {
	for name, open := range backends.All {
		t.Run(name, func(t *testing.T) {
			s := logtest.Start(t, logtest.Options{Config: configWith("readers: anyone"), Store: open(t)})
			large := strings.Repeat("x", kind.MaxBody)
			s.Post("a/add-batch", logtest.Bundle(logtest.Numbered(0, 200)...), logtest.Binary, app).Want(http.StatusOK)
			s.Post("a/add", large, app).Gives("200")
			s.Post("a/add", large+"x", app).Is(http.StatusRequestEntityTooLarge)
			s.Post("a/add-batch", logtest.Batch(logtest.Numbered(201, 300)...), logtest.JSON, app).Want(http.StatusOK)
			reader := outside.Reader{URL: s.LogURL("a"), Key: s.Keys("a")[0]}
			before := slices.Clone(must.Get(reader.Entries(t.Context(), true)))
			s.Post("a/erase", `{"indexes": [299, 17, 200, 17], "reason": "request 1"}`, privacy).Gives(`{"index":300}`)
			must.Eventually(t, "the erasure is finished, and the first bundle merged", func() bool {
				return status(s).Bodies.FinishedBelow > 300 && s.Get("a/body/000").Status == http.StatusOK
			})
			after := must.Get(reader.Entries(t.Context(), true))
			if !slices.Equal(after[:300], before) || !strings.Contains(after[300], "\nwriter privacy\nerase 17 200 299\nbody ") {
				t.Errorf("the erasure is %q", after[300])
			}
			all := stored(s)
			for text, want := range map[string]bool{"entry 17\x00": false, "entry 299": false, "entry 18\x00": true, "entry 298": true, "request 1": true} {
				if strings.Contains(all, text) != want {
					t.Errorf("that the store has %q should be %v", text, want)
				}
			}
			if body := s.Get("a/body/000").Has("Cache-Control: public, max-age=60").Body; len(body) > 20_000 {
				t.Errorf("the merged file still has %d bytes", len(body))
			}
		})
	}
}

func TestARefusedErasureErasesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		private := "readers: " + privatetest.Members("auditor")
		s := start(t, private)
		s.Post("a/add-batch", logtest.Bundle(logtest.Numbered(0, 2100)...), logtest.Binary, app).Want(http.StatusOK)
		const good = `{"indexes": [1], "reason": "r"}`
		var scattered []int
		for i := range 1001 {
			scattered = append(scattered, 2*i)
		}
		for body, want := range map[string]string{
			`{"indexes": [1, 2100], "reason": "r"}`:            "no entry 2100",
			`{"indexes": [-1], "reason": "r"}`:                 "no entry -1",
			`{"indexes": [1], "reason": " \n"}`:                "the reason is empty",
			`{"indexes": [1]}`:                                 "the reason is empty",
			`{"indexes": [], "reason": "r"}`:                   "no indexes",
			`{"indexes": [null], "reason": "r"}`:               "whole numbers",
			`{"indexes": [1.5], "reason": "r"}`:                "whole numbers",
			`{"indexes": [1], "indexes": [2], "reason": "r"}`:  "must be JSON",
			`{"indexes": [1], "reason": "r", "dry_run": true}`: "no other key",
			``: "must be JSON",
		} {
			s.Post("a/erase", body, privacy).Is(http.StatusBadRequest, "nothing was erased", want)
		}
		s.Post("a/erase", fmt.Sprintf(`{"indexes": %s, "reason": "r"}`, must.Get(json.Marshal(scattered))), privacy).Is(http.StatusRequestEntityTooLarge, "split it")
		s.Post("a/erase", `{"indexes": [1], "reason": "`+strings.Repeat("r", 4097)+`"}`, privacy).Is(http.StatusRequestEntityTooLarge, "shorten it")
		s.Post("a/erase", good, app).Is(http.StatusUnauthorized, "only the log's erasers")
		s.Post("a/erase", good, auditor).Is(http.StatusUnauthorized, "only the log's erasers")
		if stranger := s.Post("a/erase", good).Want(http.StatusUnauthorized); bytes.Contains(stranger, []byte("eras")) {
			t.Errorf("a stranger learns the log's kind: %s", stranger)
		}
		for _, path := range []string{"checkpoint", "pass", "body/000"} {
			s.Get("a/"+path, privacy).Is(http.StatusUnauthorized)
		}
		s.Post("a/add", "entry", privacy).Is(http.StatusUnauthorized)

		// A frontend whose config is from before the hold obeys it too.
		older := s.With(func(*frontend.Options) {})
		s = reconfigure(s, private+", hold: true")
		s.Post("a/erase", good, privacy).Is(http.StatusConflict, "legal hold")
		older.Post("a/erase", good, privacy).Is(http.StatusConflict, "legal hold")
		if got := status(s); got.Size != 2100 || !got.Bodies.Hold || !strings.Contains(stored(s), "entry 1\x00") {
			t.Errorf("the status is %+v", got)
		}

		s = reconfigure(s, private+", frozen: true")
		s.Post("a/add", "entry", app).Is(http.StatusForbidden)
		s.Post("a/erase", "\ufeff"+good, privacy).Gives(`{"index":2100}`)
		ticket := s.Post("a/erase", good, privacy, logtest.Async).Is(http.StatusAccepted).Location()
		time.Sleep(time.Minute)
		s.Get(ticket, privacy).Is(http.StatusOK, "2101")
		s.Get(ticket, app).Is(http.StatusNotFound)
		if strings.Contains(stored(s), "entry 1\x00") {
			t.Error("a frozen trail erased nothing")
		}
	})
}

func TestARetryIsLoggedOnceAndItsProofHasTheLoggedSalt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, "readers: anyone")
		const key = "Idempotency-Key: k"
		first := must.Get(client.ParseProof(s.Post("a/add?proof=1", "erase 0\n", app, key).Want(http.StatusOK)))
		again := must.Get(client.ParseProof(s.Post("a/add?proof=1", "erase 0\n", app, key).Want(http.StatusOK)))
		other := must.Get(client.ParseProof(s.Post("a/add?proof=1", "erase 0\n", app).Want(http.StatusOK)))
		salt := func(p client.Proof) []byte { return p.Extra[len(p.Extra)-18:][:16] }
		if again.Index != 0 || !bytes.Equal(again.Extra, first.Extra) || other.Index != 1 || bytes.Equal(salt(other), salt(first)) {
			t.Errorf("the proofs have %q, %q and %q", first.Extra, again.Extra, other.Extra)
		}
		answer := logtest.Decode[map[string]any](s.Post("a/add", "x", app, "Accept: application/json"))
		if header, _ := answer["header"].(string); !strings.HasSuffix(header, "\nwriter app\n") || answer["leaf_hash"] != nil {
			t.Errorf("the receipt gives %v", answer)
		}
		s.Post("a/erase", `{"indexes": [0], "reason": "r"}`, privacy).Want(http.StatusOK)
		time.Sleep(time.Minute)
		s.Post("a/add?proof=1", "erase 0\n", app, key).Is(http.StatusGone, "index 0")
		if all := stored(s); strings.Contains(all, string(salt(first))) || !strings.Contains(all, string(salt(other))) {
			t.Error("the wrong salt is gone")
		}
	})
}

func TestAShorterRetentionAndALiftedHoldWaitAWeek(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		var ahead atomic.Int64
		now := func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
		s := logtest.New(t, logtest.Options{Config: configWith("readers: anyone, retention: 1h"), Now: now})
		s.Resume()
		time.Sleep(time.Minute)
		expect := func(after time.Duration, keptFrom int64, waiting string) {
			t.Helper()
			ahead.Add(int64(after - 2*time.Minute))
			time.Sleep(2 * time.Minute)
			if got := status(s).Bodies; got.KeptFrom != keptFrom || got.Waiting != waiting {
				t.Fatalf("the status is %+v", got)
			}
		}
		s.Post("a/add", "first body", app).Gives("0")
		expect(59*time.Minute, 0, "")
		expect(3*time.Minute, 1, "")
		s.Post("a/add", "second body", app).Gives("2")
		s = reconfigure(s, "readers: anyone, retention: 1s")
		expect(7*day-time.Hour, 1, "the retention was shortened")
		if got := status(s).Bodies; got.ExpiresBelow != 3 || !got.ExpiresAt.Equal(got.WaitingUntil) {
			t.Errorf("the status is %+v", got)
		}
		s = reconfigure(s, "readers: anyone, retention: 1s, hold: true")
		expect(2*time.Hour, 1, "")
		s = reconfigure(s, "readers: anyone, retention: 1s")
		expect(7*day-time.Hour, 1, "a hold was lifted")
		if all := stored(s); strings.Contains(all, "first body") || !strings.Contains(all, "second body") {
			t.Error("the wrong body is gone")
		}
		expect(2*time.Hour, 3, "")
		if strings.Contains(stored(s), "second body") || status(s).Size != 4 {
			t.Errorf("the status is %+v", status(s))
		}
	})
}

func TestMistakesInTheConfig(t *testing.T) {
	for text, want := range map[string]string{
		configWith("frozen: false"):                                                                          "has no readers",
		configWith("readers: anyone, retention: 400"):                                                        "s, h, d or y",
		configWith("readers: anyone, retention: 6m"):                                                         "s, h, d or y",
		configWith("readers: anyone, retention: 0d"):                                                         "s, h, d or y",
		configWith("readers: anyone, retention: 1.5y"):                                                       "s, h, d or y",
		configWith("readers: anyone, retention: 101y"):                                                       "at most 100y",
		configWith("readers: anyone, retension: 1y"):                                                         "retension",
		configWith("readers: anyone, hold: maybe"):                                                           "hold",
		configWith("readers: anyone, dedup: true"):                                                           "two equal events",
		configWith("readers: anyone, max_entry_bytes: 1048577"):                                              "1048576",
		"logs: {a: {origin: example.com/a, kind: trail, writers: anyone, readers: anyone, erasers: anyone}}": "kiln token --eraser",
		"logs: {a: {origin: example.com/a, kind: events, writers: anyone, retention: 1y}}":                   "retention",
		"logs: {a: {origin: example.com/a, writers: anyone, max_entry_bytes: 65536}}":                        "65535",
		strings.Replace(configWith("readers: anyone"), "name: privacy", "name: privacy, role: writer", 1):    "role",
	} {
		_, err := config.Parse("logs.yaml", []byte(text), kinds.All())
		must.Fail(t, err, want)
	}
}

func TestNoErasureIsFinishedWhileAnExpiredFileHasItsBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var spy logtest.Spy
		s := logtest.New(t, logtest.Options{Config: configWith("readers: anyone, retention: 60s"), Store: spy.On(memory.New()), Logger: logtest.Quiet()})
		spy.Fail(errors.New("denied"), "Objects.Delete")
		s.Resume()
		time.Sleep(time.Second)
		s.Post("a/add-batch", logtest.Bundle(logtest.Numbered(0, 512)...), logtest.Binary, app).Want(http.StatusOK)
		time.Sleep(2 * time.Minute)
		s.Post("a/erase", `{"indexes": [17], "reason": "r"}`, privacy).Gives(`{"index":513}`)
		time.Sleep(10 * time.Minute)
		if got := status(s).Bodies; got.FinishedBelow > 512 || got.Overdue() == nil {
			t.Errorf("the status is %+v", got)
		}
		spy.Before(nil)
		time.Sleep(time.Minute)
		if got := status(s).Bodies; got.FinishedBelow < 514 || got.UnfinishedSeconds > 0 || strings.Contains(stored(s), "entry 17\x00") {
			t.Errorf("the status is %+v", got)
		}
	})
}

func TestAnErasuresTermsGoThoughTheKeepersRecordIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, "readers: anyone, search: {fields: [user]}")
		s.Post("a/add", `{"user":"ann"}`, app).Gives("0")
		time.Sleep(time.Minute)
		s.Post("a/add", `{"user":"bob"}`, app).Gives("1")
		time.Sleep(300 * time.Millisecond)
		s.Post("a/erase", `{"indexes": [0], "reason": "r"}`, privacy).Want(http.StatusOK)
		log, key := logstore.New(s.Store, s.Log("a")), sha256.Sum256([]byte("user=ann"))
		kept, version, err := logstore.ReadProgress[bodies.Progress](t.Context(), log, bodies.Slot)
		if err != nil || kept.Scanned > 2 || !strings.Contains(stored(s), string(key[:12])) {
			t.Fatalf("the keeper is at %+v already, %v", kept, err)
		}
		must.Get(log.WriteProgress(t.Context(), bodies.Slot, version, bodies.Progress{}))
		must.Eventually(t, "it is finished", func() bool { return status(s).Bodies.FinishedBelow > 2 })
		if strings.Contains(stored(s), string(key[:12])) {
			t.Error("the index still has the term")
		}
	})
}

func TestATokensSubjectGoesWithItsBody(t *testing.T) {
	issuer := oidctest.Start(t)
	s := logtest.Start(t, logtest.Options{Config: strings.Replace(configWith("readers: anyone"), privatetest.Members("app"), fmt.Sprintf("[{name: ci, oidc: {issuer: %q, claims: {team: a}}}]", issuer.URL), 1)})
	token := "Authorization: Bearer " + issuer.Token("example.com/a", oidctest.Claims{"team": "a", "sub": "ann@example.com"})
	proof := must.Get(client.ParseProof(s.Post("a/add?proof=1", "body", token).Want(http.StatusOK)))
	if who, _, _ := (trail.Format{}).CutHeader(proof.Extra); who.Name != "ci" || who.Subject != "ann@example.com" || !strings.Contains(stored(s), who.Subject) {
		t.Errorf("the proof names %+v", who)
	}
	ticket := s.Post("a/add", "second", token, logtest.Async).Is(http.StatusAccepted).Location()
	must.Eventually(t, "it is logged", func() bool { return s.Get(ticket, token).Status == http.StatusOK })
	s.Post("a/erase", `{"indexes": [0, 1], "reason": "r"}`, privacy).Want(http.StatusOK)
	must.Eventually(t, "it is finished", func() bool { return status(s).Bodies.FinishedBelow > 2 })
	if all := stored(s) + string(s.Get(ticket, token).Body); strings.Contains(all, "ann@example.com") {
		t.Error("a file or the receipt still has the subject")
	}
}
