package admin_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

func TestRecoveryCarriesOnOverATrailsGapsAndRequeuesNoLoggedTicket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		s := logtest.New(t, logtest.Options{Config: "logs: {a: {origin: example.com/a, kind: trail, shards: 1, writers: anyone, readers: anyone, erasers: " + privatetest.Members("privacy") + "}}"})
		queued := func(body string) []store.Item {
			s.Post("a/add", body, logtest.Async, "Idempotency-Key: k").Want(http.StatusAccepted)
			items, _, _, err := s.Store.Queue.Scan(ctx, "a", store.QueueKey{}, 10)
			must.OK(t, err)
			return items
		}
		must.OK(t, s.Manager.LoadAll(ctx))
		queued("a secret")
		backup := queued("a secret") // A retry has another salt.
		s.Resume()
		time.Sleep(time.Minute)
		s.Post("a/erase", `{"indexes": [0], "reason": "r"}`, "Authorization: Bearer privacy").Want(http.StatusOK)
		time.Sleep(time.Minute)
		s.Pause()
		queued("never logged")

		// The queue's backup comes back, and the other tables are lost.
		must.OK(t, errors.Join(s.Store.Queue.Put(ctx, "a", backup[0]), s.Store.Queue.Put(ctx, "a", backup[1])))
		s.Options.Store.State, s.Options.Store.Records = &memory.State{}, &memory.Records{}
		s = s.Restart()
		log := admin.StoredLog{Config: s.Log("a"), Store: s.Store, Keys: s.Env.Keys, Now: time.Now}
		must.OK(t, must.Get(admin.Examine(ctx, log)).Apply(ctx))
		_, err := log.ChooseParked(ctx, []store.QueueKey{backup[0].Key.In(store.Parked)}, false, true)
		must.Fail(t, err, "logged already, from index 0")
		for _, parked := range must.Get(log.ChooseParked(ctx, nil, true, true)) {
			must.OK(t, parked.Requeue(ctx))
		}
		s.Resume()
		time.Sleep(time.Minute)
		s.Post("a/add", "next").Gives("3")
		rig, all := logtest.Rig{T: t, Store: s.Store}, ""
		for _, key := range rig.Keys("") {
			all += string(rig.Object(key))
		}
		if strings.Contains(all, "a secret") || !strings.Contains(all, "never logged") {
			t.Error("the wrong ticket was logged")
		}
	})
}

func TestARecoveredTrailStepsOverTheBodiesOfALostRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		s := logtest.New(t, logtest.Options{Config: "logs: {a: {origin: example.com/a, kind: trail, shards: 1, writers: anyone, readers: anyone}}"})
		must.OK(t, s.Manager.LoadAll(ctx))
		s.Post("a/add", "queued", logtest.Async).Want(http.StatusAccepted)
		// However late its round comes, an entry is dated within a minute of its ticket.
		dated := time.Now().Add(time.Minute)
		time.Sleep(time.Hour)
		for _, at := range []time.Time{dated, dated.AddDate(1, 0, 0)} {
			logtest.Rig{T: t, Store: s.Store}.Overwrite(store.PublicKey("a", fmt.Sprint("body/000.0-", at.UnixMilli())), []byte("other bodies"))
		}
		s.Options.Store.State = &memory.State{}
		s = s.Restart()
		log := admin.StoredLog{Config: s.Log("a"), Store: s.Store, Keys: s.Env.Keys, Now: time.Now}
		must.OK(t, must.Get(admin.Examine(ctx, log)).Apply(ctx))
		s.Resume()
		time.Sleep(time.Minute)
		s.Post("a/add", "next").Gives("1")
		if head := must.Get(logstore.New(s.Store, s.Log("a")).ReadHead(ctx)); head.Timestamp > time.Now().UnixMilli() {
			t.Error("a file's name dated the log ahead of the clock")
		}
	})
}
