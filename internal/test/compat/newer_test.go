package compat

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// inFormat returns a record with another format version, and its checksum repaired.
func inFormat(format byte, stored []byte) []byte {
	b := slices.Concat([]byte{format}, stored[1:len(stored)-crc32.Size])
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
}

// A rollback leaves records that the running version can't read. Each test finds
// one in a log that holds "old" and has "queued" waiting, and later gives it its
// own format back, which stands for the upgrade.
func TestNewerRecordIsRefusedAndNothingIsLost(t *testing.T) {
	const url = "/logs/dedup/"
	async := headers{"Prefer": "respond-async"}
	setRecord := func(s *stack, key store.RecordKey, format byte) {
		values, err := s.Store.Records.Get(s.T.Context(), "dedup", []store.RecordKey{key})
		must.OK(s.T, err)
		must.OK(s.T, s.Store.Records.Put(s.T.Context(), "dedup", []store.Record{{Key: key, Value: inFormat(format, values[0])}}))
	}
	oldHash := tlog.RecordHash([]byte("old"))
	for what, test := range map[string]struct {
		set func(s *stack, old logstore.TicketID, queued store.Item, format byte)
		// asks is a path that needs the record.
		asks string
	}{
		"head": {set: func(s *stack, _ logstore.TicketID, _ store.Item, format byte) {
			value, version, err := s.Store.State.Get(s.T.Context(), "dedup", store.Head)
			must.OK(s.T, err)
			must.OK(s.T, s.Store.State.Swap(s.T.Context(), "dedup", store.Head, version, rand.Text(), inFormat(format, value)))
		}},
		"queue item": {set: func(s *stack, _ logstore.TicketID, queued store.Item, format byte) {
			values, err := s.Store.Queue.Get(s.T.Context(), "dedup", []store.QueueKey{queued.Key})
			must.OK(s.T, err)
			if values[0] == nil {
				s.T.Fatal("the item is gone")
			}
			must.OK(s.T, s.Store.Queue.Put(s.T.Context(), "dedup", store.Item{Key: queued.Key, Value: inFormat(format, values[0])}))
		}},
		"receipt": {asks: lastTicket, set: func(s *stack, old logstore.TicketID, _ store.Item, format byte) {
			setRecord(s, logstore.ReceiptKey(old), format)
		}},
		"dedup record": {asks: fmt.Sprintf("%slookup/%x", url, oldHash[:]), set: func(s *stack, _ logstore.TicketID, _ store.Item, format byte) {
			setRecord(s, logstore.DedupRecordKey(oldHash), format)
		}},
	} {
		t.Run(what, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStack(t, "testdata/v1", store.Store{}, opened)
				var logged bytes.Buffer
				s.Options.Logger = slog.New(slog.NewTextHandler(&logged, nil))
				s.Stack = s.Restart()
				run := func(d time.Duration) {
					s.Resume()
					time.Sleep(d)
					s.Pause()
				}
				oldURL := s.do(post(url+"add", "old", async)).Is(http.StatusAccepted).Location()
				old, err := logstore.DecodeItem(s.queued("dedup")[0].Value)
				must.OK(t, err)
				run(10 * time.Second)
				queuedURL := s.do(post(url+"add-batch", logtest.Bundle("queued", "old"), headers{"Prefer": "respond-async", "Content-Type": octets})).Is(http.StatusAccepted).Location()
				queued := s.queued("dedup")[0]

				test.set(s, old.Ticket, queued, 255)
				s.Stack = s.Restart()
				run(30 * time.Second)
				told := logged.String()
				if test.asks != "" {
					told = string(s.Get(strings.Replace(test.asks, lastTicket, oldURL, 1)).Want(http.StatusServiceUnavailable))
				}
				if !strings.Contains(told, "the "+what+" has format 255") || !strings.Contains(told, "upgrade Kiln") {
					t.Errorf("the message is %q", told)
				}
				if status := string(s.get(url + "status")); !strings.Contains(status, `"state":"active"`) || !strings.Contains(status, `"parked":0`) {
					t.Errorf("the status is %s", status)
				}
				want := `{"indexes":[1,0]}`
				if what == "queue item" {
					// One item holds up no other, however long it waits.
					run(2 * time.Minute)
					for range 4 {
						s.do(post(url+"add", "later", async)).Want(http.StatusAccepted)
						run(6 * time.Second)
					}
					s.Get(queuedURL).Want(http.StatusAccepted)
					want = `{"indexes":[2,0]}`
				}

				test.set(s, old.Ticket, queued, logstore.Format)
				run(2 * time.Minute)
				if got := strings.TrimSpace(string(s.get(oldURL))) + strings.TrimSpace(string(s.get(queuedURL))); got != `{"indexes":[0]}`+want {
					t.Errorf("the tickets give %s, want index 0 and %s", got, want)
				}
			})
		})
	}
}

// queued returns the items of a log's queue, oldest first.
func (s *stack) queued(name string) (all []store.Item) {
	log := s.Log(name)
	for shard := range log.Shards {
		items, _, _, err := s.Store.Queue.Scan(s.T.Context(), name, store.QueueKey{Shard: uint8(shard)}, 100)
		must.OK(s.T, err)
		all = append(all, items...)
	}
	slices.SortFunc(all, func(a, b store.Item) int { return a.Key.Compare(b.Key) })
	return all
}

func TestNewerDataFolderIsRefusedUntouched(t *testing.T) {
	data := copyFolder(t, "testdata/v1")
	must.Write(t, filepath.Join(data, "kiln-format"), "255\n")
	contents := func() map[string]string {
		files := map[string]string{}
		must.OK(t, fs.WalkDir(os.DirFS(data), ".", func(path string, d fs.DirEntry, err error) error {
			if files[path] = ""; err == nil && !d.IsDir() {
				files[path] = string(must.Read(t, data, path))
			}
			return err
		}))
		return files
	}
	before := contents()
	_, err := local.Open(data, logtest.Quiet(), local.Hooks{})
	must.Fail(t, err, "format 255", "newer kiln")
	if !maps.Equal(before, contents()) {
		t.Error("the folder changed")
	}
}
