package indexer_test

import (
	"context"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

func TestAnIndexWithNoRoomStillDeletesTheOneBeforeIt(t *testing.T) {
	const byN = plain + "    search: {fields: [n]}\n"
	for name, change := range map[string]func(*rig){
		"new fields":           func(*rig) {},
		"a deleted statement":  func(r *rig) { r.Remove(statement) },
		"search off, and back": func(r *rig) { r.deploy(plain); r.tick(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			scheduled(t, func(r *rig) {
				r.deploy(byUser)
				r.add(10)
				r.tick(time.Minute)
				old := root + r.statement().Cover[0].Rules
				// The disk has room only once the old index has gone.
				r.spy.Before(func(_ context.Context, call string) error {
					if strings.HasPrefix(call, "Objects.Put "+root+"search/v") && len(r.Keys(old)) > 0 {
						return store.ErrFull
					}
					return nil
				})
				change(r)
				r.deploy(byN)
				if r.tick(time.Minute, time.Minute, 3*time.Minute); len(r.Keys(old)) == 0 {
					r.Error("readers had no time to finish")
				}
				r.tick(16*time.Minute, 16*time.Minute, 16*time.Minute)
				if left := r.Keys(old); len(left) > 0 {
					r.Fatalf("the old index still has %q", left)
				}
				r.wantTrue(10)
			})
		})
	}
}

func TestAnIndexThatCannotGrowStillFollowsARotation(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(10)
		r.tick(time.Minute)
		r.spy.Fail(store.ErrFull, "Objects.Put "+root+"search/v")
		r.add(1)
		for _, keys := range []string{"{derived: 1}, {derived: 2}", "{derived: 1, retired: true}, {derived: 2}"} {
			r.deploy(byUser + "    keys: [" + keys + "]\n")
			r.tick(time.Hour)
		}
		r.wantTrue(10)
	})
}

// slow gives up on a write of the statement, which lands later.
type slow struct{ store.Objects }

func (o slow) Put(ctx context.Context, key string, object store.Object, etag string) (string, error) {
	if key != statement {
		return o.Objects.Put(ctx, key, object, etag)
	}
	time.AfterFunc(time.Second, func() { must.Get(o.Objects.Put(context.WithoutCancel(ctx), key, object, etag)) })
	return "", os.ErrDeadlineExceeded
}

func TestAStatementThatLandsLateKeepsItsFiles(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(5)
		r.tick(time.Minute)
		r.add(5)
		r.spy.Fail(store.ErrFull, "Objects.Put "+statement)
		r.tick(time.Minute)
		r.spy.Fail(nil)
		// That run's files are now old enough to be swept, unless a statement names them.
		time.Sleep(2 * time.Hour)
		r.Store.Objects = slow{r.Store.Objects}
		r.deploy(byUser)
		r.follow()
		time.Sleep(2 * time.Second)
		r.wantTrue(10)
	})
}

func TestAnErasureDeletesNoSegmentUntilItsStatementIsPublished(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(logtest.Demo + "    kind: trail\n    readers: anyone\n    erasers: " + privatetest.Members("privacy") + "\n    search: {fields: [user]}\n")
		for _, user := range []string{"ann", "bob"} {
			r.stack.Post("demo/add", `{"user":"`+user+`"}`, logtest.Async).Want(http.StatusAccepted)
			must.OK(r, r.manager.RunWoken(r.Context(), "demo"))
			r.follow()
		}
		before := r.Keys(root + search.Root)
		r.stack.Post("demo/erase", `{"indexes": [0], "reason": "r"}`, "Authorization: Bearer privacy", logtest.Async).Want(http.StatusAccepted)
		must.OK(r, r.manager.RunWoken(r.Context(), "demo"))
		keeper.New(r.stack.Env, keeper.OnSchedule()).Follow(r.Context(), r.stack.Log("demo"), func() bool { return false })
		kept := func(key string) bool { return slices.Contains(r.Keys(root+search.Root), key) }

		r.spy.Fail(store.ErrConflict, "Objects.Put "+statement)
		r.follow()
		for _, key := range before {
			if !kept(key) {
				r.Errorf("%s went, though another run's statement may name it", key)
			}
		}
		r.spy.Fail(nil)
		r.follow()
		for _, key := range before {
			if key != "statement" && kept(key) {
				r.Errorf("%s still has the erased body's terms", key)
			}
		}
	})
}

// deaf reads whether or not its caller has given up, as a disk does.
type deaf struct{ store.Objects }

func (o deaf) Get(ctx context.Context, key string) ([]byte, string, error) {
	return o.Objects.Get(context.WithoutCancel(ctx), key)
}

func TestAStepEndsWithItsProgram(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.Store.Objects = deaf{r.Store.Objects}
		r.deploy(byUser)
		r.add(4096)
		ctx, stop := context.WithCancel(r.Context())
		defer stop()
		r.spy.Before(func(_ context.Context, call string) error {
			switch call {
			case "Objects.Get " + root + "tile/entries/000":
				stop()
			case "Objects.Get " + root + "tile/entries/015":
				r.Error("the step read on to its end")
			}
			return nil
		})
		if r.indexer.Follow(ctx, r.stack.Log("demo"), func() bool { return false }); ctx.Err() == nil {
			r.Error("no bundle was read")
		}
	})
}
