//go:build e2e && unix

package replicas

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
)

// With no dedup, nothing hides an entry that is logged twice.
const plainConfig = logtest.Demo + "    dedup: false\n"

// A load writes to the log "demo" through a balancer, and keeps a ledger of every answer.
type load struct {
	*balancer
	ledger  *logtest.Ledger
	answers atomic.Int64
	// stop waits for the requests that are under way.
	stop func()
}

func (b *balancer) load() *load {
	l := &load{balancer: b, ledger: &logtest.Ledger{Reader: outside.Reader{Key: b.replicas()[0].Keys["demo"]}}}
	l.start()
	b.Cleanup(func() { l.stop() })
	return l
}

// start keeps up to three sets of clients going, as those of one may all have failed or be stuck.
func (l *load) start() {
	ctx, cancel := context.WithCancel(l.Context())
	var clients sync.WaitGroup
	var seed atomic.Uint64
	for i := range 3 {
		clients.Go(func() {
			for time.Sleep(time.Duration(i) * 100 * time.Millisecond); ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
				l.ledger.Write(ctx, l.url+"/logs/demo", seed.Add(1), func() {
					l.answers.Add(1)
					time.Sleep(20 * time.Millisecond)
				})
			}
		})
	}
	l.stop = func() { cancel(); clients.Wait() }
	l.goesOn()
}

func (l *load) goesOn() {
	l.Helper()
	before := l.answers.Load()
	must.Eventually(l, "writes are answered", func() bool { return l.answers.Load() > before+200 })
}

// verify ends the load, and holds the log to the ledger, and the bucket's own files to Tessera's fsck.
func (l *load) verify() {
	l.Helper()
	l.goesOn()
	l.stop()
	must.OK(l, l.ledger.Verify(l.Context(), l.url+"/logs/demo", true))
	l.Logf("%d answers with an index, and %d with a ticket", l.ledger.Indexed, l.ledger.Queued)
	outside.Fsck(l, must.Serve(l, http.FileServer(http.Dir(l.file("public/logs/demo"))).ServeHTTP), l.ledger.Reader.Key)
}

// killHolder returns how long the next 200 took.
func (l *load) killHolder() time.Duration {
	holder, other := l.holder("demo")
	holder.Kill()
	killed := time.Now()
	other.Post("demo/add", "after a kill at "+killed.String()).Want(http.StatusOK)
	return time.Since(killed)
}

func TestKillingTheLocksHolderLosesAndDoublesNothing(t *testing.T) {
	bothWays(t, func(s *site) {
		l := s.init(plainConfig).balance(3).load()
		// A write that waits 20 s fails by itself. The long suite holds this to 15 s.
		s.Log("the next 200 took", l.killHolder())
		l.verify()
	})
}
