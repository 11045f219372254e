//go:build e2e && unix

package replicas

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/aws"
	"github.com/kiln-log/kiln/internal/store/postgres"
	"github.com/kiln-log/kiln/internal/test/clustertest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/storetest"
)

// openDB makes the tables, and does a replica's upkeep until the test ends.
func (s *site) openDB(t *testing.T, hear func(log string)) *postgres.DB {
	db := must.Get(postgres.Open(t.Context(), clustertest.URL(s.database, s.addresses...), logtest.Quiet()))
	must.OK(t, db.Create(t.Context()))
	var serving sync.WaitGroup
	serving.Go(func() { db.Serve(t.Context(), hear) })
	t.Cleanup(func() { serving.Wait(); db.Close() })
	return db
}

func TestTheStoreConforms(t *testing.T) {
	bothWays(t, func(s *site) {
		storetest.Run(s.T, func(t *testing.T) store.Store {
			s := s.another()
			return s.openDB(t, nil).Store(must.Get(aws.NewBucket(s.s3.Config(), s.bucket, prefix)))
		})
	})
}

func receipt(n byte, expires time.Time) store.Record {
	return store.Record{Key: store.RecordKey{Type: store.Receipt, ID: [32]byte{n}}, Value: []byte{n}, Expires: expires}
}

func TestAReceiptReachesAWriterAtAnotherReplica(t *testing.T) {
	bothWays(t, func(s *site) {
		heard := make(chan string, 100)
		sequencer, frontend := s.openDB(s.T, func(log string) { heard <- log }), s.openDB(s.T, func(string) { s.Error("a replica heard itself") })
		time.AfterFunc(300*time.Millisecond, func() {
			_ = sequencer.Store(nil).Records.Put(s.Context(), "demo", []store.Record{receipt(1, time.Time{})})
		})
		ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
		defer cancel()
		must.Get(frontend.Store(nil).Records.Await(ctx, "demo", receipt(1, time.Time{}).Key))
		if s.bouncer == nil {
			must.Eventually(s, "a wake is heard", func() bool { frontend.Wake("demo"); return len(heard) > 0 && <-heard == "demo" })
		}
	})
}

func TestNoVersionOutlivesARestartAFailoverOrARestore(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	standby := s.postgres.Standby()
	s.postgres.Set("synchronous_standby_names", "*")
	s.addresses = append(s.addresses, standby.Address())
	state, ctx := s.openDB(t, nil).Store(nil).State, t.Context()
	held := rand.Text()
	must.OK(t, state.Swap(ctx, "demo", store.Head, "", held, []byte("head")))
	for _, event := range []struct {
		name   string
		happen func()
	}{
		{"restart", func() { s.postgres.Crash(); s.postgres.Start() }},
		{"restore", func() { s.postgres.Dump(s.database)(s.database) }},
		{"failover", func() { s.postgres.Crash(); standby.Set("synchronous_standby_names", ""); standby.Promote() }},
	} {
		// One holder has read the version, and the other has written it.
		for _, written := range []bool{false, true} {
			if event.name == "failover" && !written {
				continue
			}
			if written {
				next := rand.Text()
				must.OK(t, state.Swap(ctx, "demo", store.Head, held, next, []byte("head")))
				held = next
			}
			event.happen()
			var value []byte
			var version string
			must.Eventually(t, "the database answers", func() bool {
				var err error
				value, version, err = state.Get(ctx, "demo", store.Head)
				return err == nil
			})
			if err := state.Swap(ctx, "demo", store.Head, held, rand.Text(), nil); string(value) != "head" || version == held || !errors.Is(err, store.ErrConflict) {
				t.Fatalf("after a %s the head is %q, version %s is %s, and a swap gives %v", event.name, value, held, version, err)
			}
			held = version
		}
	}
}

// A restore adds the keys last.
func TestNoSlotIsMadeWhileItsTableHasNoKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	state := s.openDB(t, nil).Store(nil).State
	s.postgres.Query(s.database, "ALTER TABLE kiln_state DROP CONSTRAINT kiln_state_pkey")
	if state.Swap(t.Context(), "demo", store.Head, "", "1", nil) == nil {
		t.Error("a head was made, as a second one could be")
	}
}

func TestAStandbyIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, true).init(logtest.Demo)
	state, standby := s.open().State, s.postgres.Standby()
	s.addresses = []string{standby.Address()}
	s.kiln("serve", 1, "standby", "name the primary")
	// A connection that is open already doesn't show which server is behind it.
	s.bouncer.MoveTo(standby)
	must.Eventually(t, "a read is refused", func() bool {
		_, _, err := state.Get(t.Context(), "demo", store.Head)
		return err != nil
	})
}

func TestEveryWriteWaitsForASynchronousStandby(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	st := s.openDB(t, nil).Store(nil)
	queued := store.Item{Key: store.NewQueueKey(0, time.Now(), [8]byte{}), Value: []byte("a")}
	must.OK(t, st.Queue.Put(t.Context(), "demo", queued))
	must.OK(t, st.State.Swap(t.Context(), "demo", store.Head, "", "1", nil))
	s.postgres.Set("synchronous_standby_names", "absent")
	must.Eventually(t, "the setting takes effect", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		probe := store.Item{Key: store.NewQueueKey(0, time.Now(), [8]byte{}), Value: []byte("a")}
		return errors.Is(st.Queue.Put(ctx, "probe", probe), context.DeadlineExceeded)
	})
	for name, write := range map[string]func(context.Context) error{
		"an item":    func(ctx context.Context) error { return st.Queue.Put(ctx, "other", queued) },
		"a deletion": func(ctx context.Context) error { return st.Queue.Delete(ctx, "demo", []store.QueueKey{queued.Key}) },
		"a new slot": func(ctx context.Context) error { return st.State.Swap(ctx, "other", store.Head, "", "1", nil) },
		"a swap":     func(ctx context.Context) error { return st.State.Swap(ctx, "demo", store.Head, "1", "2", nil) },
		"a record": func(ctx context.Context) error {
			return st.Records.Put(ctx, "demo", []store.Record{receipt(1, time.Time{})})
		},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		if err := write(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with no standby, %s gave %v", name, err)
		}
		cancel()
	}
}

func TestReceiptsExpireAndNothingElseDoes(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	past := time.Now().Add(-time.Minute)
	records := []store.Record{receipt(1, past), receipt(2, time.Now().Add(time.Hour)), {Key: store.RecordKey{Type: store.Mark}, Value: []byte{3}, Expires: past}}
	st := s.openDB(t, nil).Store(nil)
	must.OK(t, st.Records.Put(t.Context(), "demo", records))
	s.openDB(t, nil) // A replica looks as it starts.
	must.Eventually(t, "only the old receipt has gone", func() bool {
		return fmt.Sprint(must.Get(st.Records.Get(t.Context(), "demo", []store.RecordKey{records[0].Key, records[1].Key, records[2].Key}))) == "[[] [2] [3]]"
	})
}

func TestTheQueuesTableDoesNotBloat(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.postgres.Set("autovacuum", "off")
	queue := s.openDB(t, nil).Store(nil).Queue
	// Each second passes 2 MB through the queue, in rows and out of line.
	pass := func(seconds int) (size int) {
		for range 5 * seconds {
			var puts sync.WaitGroup
			keys := make([]store.QueueKey, 200)
			for i := range keys {
				keys[i] = store.NewQueueKey(uint8(i%4), time.Now(), [8]byte([]byte(rand.Text())))
				value := make([]byte, []int{1000, 3000}[i%2])
				rand.Read(value)
				puts.Go(func() { _ = queue.Put(s.Context(), "demo", store.Item{Key: keys[i], Value: value}) })
			}
			puts.Wait()
			must.OK(t, queue.Delete(t.Context(), "demo", keys))
			time.Sleep(200 * time.Millisecond)
		}
		return must.Get(strconv.Atoi(s.postgres.Query(s.database, "SELECT pg_total_relation_size('kiln_queue')")))
	}
	if size := pass(12); size < 400_000 || size > 12_000_000 {
		t.Errorf("after 24 MB, the table has %d bytes", size)
	}
}
