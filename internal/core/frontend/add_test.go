package frontend_test

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
)

func TestAddAnswersWithTheIndex(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		s.Post("demo/add", "a").Gives("0").Has("Content-Type: text/plain; charset=utf-8", "Cache-Control: no-store")
		s.Post("demo/add", "b", wantJSON).Gives(`{"index":1,"leaf_hash":"` + leafHash("b") + `","duplicate":false}`)
		s.Post("demo/add", "a", "Accept: text/html, Application/JSON;q=0.9").Gives(`{"index":0,"leaf_hash":"` + leafHash("a") + `","duplicate":true}`)
		s.Post("demo/add?proof=0", "b", "Accept: */*").Gives("1")
		s.Post("demo/add?proof=yes", "c").Is(400, "proof=1")
		s.wantSize("demo", 2)

		s.Post("plain/add", "a").Gives("0")
		s.Post("plain/add", "a").Gives("1")
	})
}

func TestEntriesComeBackUnchangedOnBothBackends(t *testing.T) {
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	tooLong := strings.Repeat(string(every), 256)
	entries := []string{"", string(every), tooLong[1:]}
	for name, open := range backends.All {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, open(t), "logs: {plain: {origin: example.com/plain, writers: anyone, dedup: false, interval: 1ms}}")
			for i, entry := range entries {
				s.Post("plain/add", entry, isBinary).Gives(strconv.Itoa(i))
			}
			s.Post("plain/add", tooLong, isBinary).Is(413, "65535")
			s.Post("plain/add-batch", logtest.Batch(tooLong), isJSON).Is(413, "65535")
			s.Post("plain/add-batch", logtest.Batch(entries...), isJSON).Gives(`{"indexes":[3,4,5]}`)
			s.Post("plain/add-batch", logtest.Bundle(entries...), isBinary).Gives(`{"indexes":[6,7,8]}`)
			s.Get("plain/tile/entries/000.p/9").Gives(strings.Repeat(logtest.Bundle(entries...), 3))
		})
	}
}

func TestBatchIsOneTicketInEitherEncoding(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		s.Post("demo/add-batch", logtest.Batch("a", "b", "a", ""), isJSON).Gives(`{"indexes":[0,1,0,2]}`)
		s.Post("demo/add-batch", logtest.Bundle("c", "b", "d"), isBinary).Gives(`{"indexes":[3,1,4]}`)
		s.Post("demo/add-batch", "\ufeff{\r\n \"entries\": [\"\\/w==\"]\r\n}\r\n", "Content-Type: Application/JSON; charset=utf-8").Gives(`{"indexes":[5]}`)
		s.Get("demo/tile/entries/000.p/6").Gives(logtest.Bundle("a", "b", "", "c", "d", "\xff"))
	})
}

func TestBadBatchLogsNothing(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		for _, body := range []string{
			``, `[]`, `{}`, `{"entries":[]}`, `{"entries":null}`, `{"entries":"YQ=="}`, `{"Entries":["YQ=="]}`,
			`{"entries":["YQ==",null]}`, `{"entries":["YQ==",1]}`, `{"entries":["YQ==",[97]]}`, `{"entries":["YQ==","YQ"]}`,
			`{"entries":["YQ==",]}`, `{"entries":["YQ==" "YQ=="]}`, `{"entries":["YQ=="]`, `{"entries":["YQ=="],"more":1}`, `{"entries":["YQ=="]}{}`,
		} {
			s.Post("small/add-batch", body, isJSON).Is(400)
		}
		s.Post("small/add-batch", "", isBinary).Is(400, "no entries")
		s.Post("small/add-batch", logtest.Bundle("a")+"\x00", isBinary).Is(400, "entry 1")
		s.Post("small/add-batch", logtest.Bundle("a")+"\x00\x05abc", isBinary).Is(400, "entry 1")
		s.Post("small/add-batch", logtest.Bundle("a", "123456789"), isBinary).Is(413, "entry 1", "limit of 8")
		s.Post("small/add-batch", logtest.Batch("a")).Is(415, "application/json", "application/octet-stream")
		s.Post("small/add-batch?proof=1", logtest.Batch("a"), isJSON).Is(400, "lookup")
		s.Post("small/add", "123456789").Is(413, "limit of 8")
		s.wantSize("small", 0)
		s.Post("small/add", "12345678").Gives("0")
	})
}

func TestBatchLimitsAreExact(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		s.Post("demo/add-batch", logtest.Batch(make([]string, 10_000)...), isJSON).Is(200)
		s.Post("demo/add-batch", logtest.Batch(make([]string, 10_001)...), isJSON).Is(413, "10000")
		s.Post("demo/add-batch", logtest.Bundle(make([]string, 10_000)...), isBinary).Is(200)
		s.Post("demo/add-batch", logtest.Bundle(make([]string, 10_001)...), isBinary).Is(413, "10000")
		full := strings.Repeat(logtest.Bundle(strings.Repeat("x", 65534)), 64)
		s.Post("demo/add-batch", full, isBinary).Is(200)
		s.Post("demo/add-batch", full+"\x00", isBinary).Is(413, "4194304")
	})
}

func checkProof(t *testing.T, s *site, a logtest.Answer, entry string, index int64) {
	t.Helper()
	a.Is(200, fmt.Sprintf("c2sp.org/tlog-proof@v1\nindex %d\n", index)).Has("Content-Type: text/plain; charset=utf-8")
	reader := outside.Reader{Origin: "example.com/demo", Key: logtest.Decode[kind.About](s.Get("demo/log.json")).Keys[0]}
	_, err := reader.Proof(a.Body, entry)
	must.OK(t, err)
}

func TestProofsVerifyWithOutsideCode(t *testing.T) {
	inBubble(t, func(t *testing.T, s *site) {
		checkProof(t, s, s.Post("demo/add?proof=1", "first"), "first", 0)
		entries := logtest.Numbered(1, 301)
		s.Post("demo/add-batch", logtest.Bundle(entries...), isBinary).Is(200)
		checkProof(t, s, s.Post("demo/add?proof=1", "last", wantJSON), "last", 301)
		checkProof(t, s, s.Post("demo/add?proof=1", "entry 255"), "entry 255", 255)
		checkProof(t, s, s.Get("demo/lookup/"+leafHash("entry 256")+"?proof=1"), "entry 256", 256)
	})
}

func TestFailedProofStillLeadsToTheIndex(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		noTiles := s.failing(store.ErrBusy, "Objects.")
		s.Get(noTiles.Post("plain/add?proof=1", "a").Is(503).Location()).Gives(`{"indexes":[0]}`)
	})
}

func TestLookupFindsPublishedEntries(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		s.Post("demo/add-batch", logtest.Bundle("a", "b"), isBinary).Is(200)
		s.Get("demo/lookup/" + leafHash("b")).Gives(`{"index":1}`)
		s.Get("demo/lookup/" + strings.ToUpper(leafHash("a"))).Gives(`{"index":0}`)
		s.Get("demo/lookup/"+leafHash("c")).Is(404, "zero byte")
		s.Get("small/lookup/" + leafHash("a")).Is(404)
		for _, notAHash := range []string{"", "/", "/" + leafHash("a")[2:], "/" + leafHash("a") + "/", "/a/b", "/a%0A/b"} {
			s.Get("demo/lookup"+notAHash).Is(400, "64 hex digits")
		}
		s.Get("demo/lookup/" + leafHash("a") + "?proof=2").Is(400)
		s.Post("plain/add", "a").Is(200)
		s.Get("plain/lookup/"+leafHash("a")).Is(404, "dedup")
		s.Get("certs/lookup/"+leafHash("a")).Is(404, "bytes log")
	})
}

func TestLookupNamesNoIndexBeyondTheCheckpoint(t *testing.T) {
	inBubble(t, func(t *testing.T, s *site) {
		s.Post("demo/add", "a").Gives("0")
		s.Pause()
		recovered := logstore.NewDedupRecord(tlog.RecordHash([]byte("b")), logstore.Position{Index: 1})
		must.OK(t, s.Store.Records.Put(t.Context(), "demo", []store.Record{recovered}))
		s.Get("demo/lookup/" + leafHash("b")).Is(404)
		s.Get("demo/lookup/" + leafHash("b") + "?proof=1").Is(404)
		s.Get("demo/lookup/" + leafHash("a")).Is(200)
		s.failing(store.ErrBusy, "Objects.").Get("demo/lookup/" + leafHash("a")).Is(503)
		must.OK(t, s.Store.Objects.Delete(t.Context(), []string{store.PublicKey("demo", "checkpoint")}))
		s.Get("demo/lookup/" + leafHash("a")).Is(404)
	})
}

func digest(body string) string {
	sum := sha256.Sum256([]byte(body))
	return "sha-256=:" + base64.StdEncoding.EncodeToString(sum[:]) + ":"
}

func TestAlteredEntryIsNeverLogged(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		sum := sha512.Sum512([]byte("a"))
		long := "sha-512=:" + base64.StdEncoding.EncodeToString(sum[:]) + ":"
		for _, value := range []string{digest("a"), long, "md5=:AAAA:, " + digest("a") + "," + long, "SHA" + digest("a")[3:]} {
			s.Post("demo/add", "a", "Content-Digest: "+value).Gives("0")
		}
		for _, value := range []string{digest("a"), long, digest("b") + ", " + long, digest("b") + ", " + digest("a"), "sha-256=:AAAA:", "sha-256=" + leafHash("b"), "md5=:AAAA:", ""} {
			s.Post("demo/add", "b", "Content-Digest: "+value).Is(400, "Content-Digest")
		}
		s.Post("demo/add-batch", logtest.Batch("b"), isJSON, "Content-Digest: "+digest("b")).Is(400, "Content-Digest")
		for _, length := range []string{"1", "3", "two"} {
			s.Post("demo/add", "bb", "Content-Length: "+length).Is(400, "Content-Length")
		}
		s.Post("demo/add", "b", "Content-Encoding: gzip").Is(415, "Content-Encoding")
		s.wantSize("demo", 1)
	})
}

func TestTextThatTheGatewayMayHaveDamagedIsRefused(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		for _, media := range []string{"text/plain", "Text/CSV; charset=latin1", "application/json", "application/vnd.in-toto+json", "application/xml"} {
			media = "Content-Type: " + media
			s.Post("demo/add", "\xff", media).Is(415, "application/octet-stream")
			s.Post("demo/add", "\xff", media, "Content-Digest: "+digest("\xff")).Is(415, "application/octet-stream")
			s.Post("demo/add", "x\ufffd", media).Is(415, "application/octet-stream")
			s.Post("demo/add", "x\ufffd", media, "Content-Digest: "+digest("x\xff")).Is(400, "altered")
			s.Post("demo/add", "\ufffd", media, "Content-Digest: "+digest("\ufffd")).Gives("0")
			s.Post("demo/add", "\ufeffé\r\n", media).Gives("1")
		}
		s.Post("demo/add", "\xff\ufffd", isBinary).Gives("2")
		// This is curl's default, and the body is not parsed as a form.
		s.Post("demo/add", "a=%41+\xff", "Content-Type: application/x-www-form-urlencoded").Gives("3")
		s.Get("demo/tile/entries/000.p/4").Gives(logtest.Bundle("\ufffd", "\ufeffé\r\n", "\xff\ufffd", "a=%41+\xff"))
	})
}

func TestOnlyWritersWrite(t *testing.T) {
	inBubble(t, func(t *testing.T, s *site) {
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte("ci-token")))
		s.Post("private/add", "a").Is(401, "Bearer").Has("WWW-Authenticate: Bearer")
		s.Post("private/add-batch", logtest.Batch("a"), isJSON).Is(401)
		for _, value := range []string{"Bearer", "Bearer secret-guess", "Bearer " + hash, "Basic ci-token", "ci-token"} {
			a := s.Post("private/add", "a", "Authorization: "+value).Is(401)
			if strings.Contains(string(a.Body), "secret-guess") || strings.Contains(string(a.Body), "ci-token") {
				t.Errorf("the answer repeats the token: %s", a.Body)
			}
		}
		s.Post("private/add", "a", asCI).Gives("0")
		s.Post("private/add", "a", "Authorization: bearer  ops-token").Gives("1")
		s.Get("private/checkpoint").Is(200)
		s.wantSize("private", 2)
		s.Post("demo/add", "a", "Authorization: Bearer anything").Gives("0")
	})
}

func TestFrozenLogRefusesWritesAndIsStillRead(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		s.Post("frozen/add", "a").Is(403, "frozen")
		s.Post("frozen/add-batch", logtest.Batch("a"), isJSON, "Idempotency-Key: k").Is(403, "frozen")
		s.Get("frozen/status").Is(200, `"state":"frozen"`)
		s.Get("frozen/checkpoint").Is(200)

		first := s.Post("plain/add", "a", "Idempotency-Key: k").Gives("0")
		s.Pause()
		log := s.Log("plain")
		log.Frozen = true
		s.Post("plain/add", "a", "Idempotency-Key: k").Gives(string(first.Body))
		s.Post("plain/add", "a", "Idempotency-Key: other").Is(403)
	})
}

func TestStatusTellsStateSizeAndDelay(t *testing.T) {
	inBubble(t, func(_ *testing.T, s *site) {
		s.Post("demo/add", "a").Is(200)
		s.Get("demo/status").Gives(`{"state":"active","size":1,"reason":"","behind_seconds":0,"missing_witnesses":[],"parked":0,"problem":""}`).Has("Cache-Control: no-store")
		s.Pause()
		s.Post("demo/add", "b", async).Is(http.StatusAccepted)
		time.Sleep(2500 * time.Millisecond)
		s.Get("demo/status").Is(200, `"size":1,`, `"behind_seconds":2.5,`)

		s.recordHalt("demo", "a tile changed", true)
		s.Get("demo/status").Is(200, `"state":"halted"`, `"reason":"a tile changed"`)
		s.Post("demo/add", "c").Is(503, "halted", "a tile changed").Has("Retry-After: 60")
		s.Post("plain/add", "c", async).Is(202)

		s.recordHalt("demo", "a tile changed", false)
		time.Sleep(time.Second)
		s.Post("demo/add", "c", async).Is(202)
		s.Get("demo/status").Is(200, `"state":"active"`)
	})
}
