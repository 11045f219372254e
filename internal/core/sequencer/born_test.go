package sequencer_test

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

// lose empties some of the stores, each by its letter.
func (r *rig) lose(which string) {
	empty := memory.New()
	for _, letter := range which {
		switch letter {
		case 'b':
			r.Store.Objects = empty.Objects
		case 's':
			r.Store.State = empty.State
		case 'q':
			r.Store.Queue = empty.Queue
		case 'r':
			r.Store.Records = empty.Records
		}
	}
}

func (r *rig) loadAs(config string) error {
	c, env := r.Spied(r.spy, config)
	_, err := sequencer.Load(r.Context(), c.Logs[0], env)
	return err
}

func TestNoLossThatLeavesOneStoreStartsASecondHistory(t *testing.T) {
	renamed := strings.Replace(logtest.Demo, "demo:", "renamed:", 1)
	for _, lost := range strings.Fields("b s q r bs bq br sq sr qr bsq bsr bqr sqr") {
		for _, config := range []string{logtest.Demo, renamed} {
			r := newRig(t, "")
			r.add("a", "b", "c")
			r.settle()
			r.lose(lost)
			r.spy.Take()
			err := r.loadAs(config)
			if harmless := lost == "q" && config != renamed; logstore.IsHalt(err) == harmless {
				t.Errorf("with %s lost, the load gave %v", lost, err)
			}
			if calls := strings.Join(r.spy.Take(), "\n"); strings.Contains(calls, "Objects.Put public/") {
				t.Errorf("with %s lost, the log published:\n%s", lost, calls)
			}
			if strings.HasPrefix(lost, "bs") {
				must.Fail(t, err, "restore", "a new name and a new origin")
				must.OK(t, r.loadAs(strings.ReplaceAll(logtest.Demo, "demo", "new")))
			}
		}
	}
}

func TestEveryLoadWritesTheBornRecordsThatAreMissing(t *testing.T) {
	r := newRig(t, "")
	r.lose("bqr")
	must.OK(t, r.loadAs(logtest.Demo))
	r.lose("bsr")
	must.Fail(t, r.loadAs(logtest.Demo), "the queue table says")
}

func TestATileAloneHaltsCreation(t *testing.T) {
	r := newRig(t, "")
	r.lose("bsqr")
	r.Overwrite(store.PublicKey("demo", "tile/entries/000.p/3"), nil)
	must.Fail(t, r.loadAs(logtest.Demo), "tile/entries/000.p/3 exists")
}

func TestACrashAtAnyCallOfCreationHeals(t *testing.T) {
	for n := 0; ; n++ {
		r := newRig(t, "")
		r.lose("bsqr")
		q := r.Enqueue("early")
		r.failAt("", n)
		first := r.loadAs(logtest.Demo)
		r.spy.Before(nil)
		_, r.env = r.Spied(r.spy, logtest.Demo)
		r.load()
		r.round()
		if r.wantIndexes(r.Indexes(q), 0); first == nil {
			return
		}
	}
}

func TestAReadThatFailsForWantOfAFileIsNoMiss(t *testing.T) {
	r := newRig(t, "")
	r.add("a")
	r.settle()
	r.spy.Before(func(_ context.Context, call string) error {
		if strings.HasPrefix(call, "Objects.Get") && !strings.HasSuffix(call, "tile/0/000") {
			return fmt.Errorf("reading the credentials: %w", fs.ErrNotExist)
		}
		return nil
	})
	if err := r.loadAs(logtest.Demo); err == nil || logstore.IsHalt(err) {
		t.Errorf("the load gave %v", err)
	}
	r.spy.Take()
	stored := logstore.New(r.env.Store, r.log)
	_, err := tiles.Read(tiles.Tile{Width: 1}, stored.Fetch(t.Context()))
	if must.Fail(t, err, "credentials"); len(r.spy.Take()) != 1 {
		t.Error("a reader took the tile for a missing one, and went on to the full one")
	}
}
