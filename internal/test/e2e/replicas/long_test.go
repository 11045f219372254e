//go:build e2e && long && unix

package replicas

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
	"github.com/kiln-log/kiln/internal/test/shiptest"
)

func TestLongAHolderThatIsKilledOrStoppedLosesAndDoublesNothing(t *testing.T) {
	bothWays(t, func(s *site) {
		l := s.init(plainConfig).balance(3).load()
		for range 2 {
			if took := l.killHolder(); took > 15*time.Second {
				s.Errorf("after a kill, the next 200 took %v", took)
			} else {
				s.Log("the next 200 took", took)
			}
			l.add()
			l.goesOn()
		}
		holder, other := l.holder("demo")
		holder.signal(syscall.SIGSTOP)
		thaw := time.After(30 * time.Second)
		for i := 0; len(thaw) == 0 && i < 100; i++ {
			other.Post("demo/add", fmt.Sprint("beside a stopped replica ", i)).Want(http.StatusOK)
			time.Sleep(100 * time.Millisecond)
		}
		<-thaw
		holder.signal(syscall.SIGCONT)
		l.verify()
	})
}

func TestLongARollingRestartFailsNoRequestAndKeepsAHoldAndAShippersOrder(t *testing.T) {
	bothWays(t, func(s *site) {
		config := func(settings string) string {
			return shiptest.Config + "    erasers: " + privatetest.Members("eraser") + "\n" + settings + strings.TrimPrefix(plainConfig, "logs:\n")
		}
		b := s.init(config("    shards: 1\n")).balance(3)
		c := logtest.Client{T: s, URL: b.url, Below: "/logs/"}
		l, lines := b.load(), shiptest.Lines(0, 1_000_000)
		var stop atomic.Bool
		var writers sync.WaitGroup
		sent := 0
		writers.Go(func() {
			for ; !stop.Load(); sent += 10 {
				c.Post("audit/ingest", strings.Join(lines[sent:sent+10], "\n"), privatetest.Writer).Is(http.StatusAccepted)
				time.Sleep(10 * time.Millisecond)
			}
		})
		writers.Go(func() {
			for i := 0; !stop.Load(); i++ {
				c.Post("demo/add", fmt.Sprint("rolling ", i)).Is(http.StatusOK)
				c.Get("demo/checkpoint").Is(http.StatusOK)
			}
		})
		digest := func(r *replica) string {
			_, rest, _ := strings.Cut(string(r.metrics.Get("metrics").Body), "\nkiln_config_info")
			return rest[:30]
		}
		old := b.replicas()
		s.configure(config("    shards: 8\n    hold: true\n"))
		for i, r := range old {
			b.add()
			// Replicas with the old config run on, and must neither lift the hold nor erase.
			r.awaitHold(c)
			if all := b.replicas(); digest(r) != digest(old[2]) || digest(r) == digest(all[len(all)-1]) {
				s.Errorf("at step %d the digests are %s, %s and %s", i, digest(r), digest(old[2]), digest(all[len(all)-1]))
			}
			must.OK(s, r.Stop(syscall.SIGTERM))
		}
		stop.Store(true)
		writers.Wait()
		if slices.ContainsFunc(b.replicas(), func(r *replica) bool { return slices.Contains(old, r) }) || l.ledger.Failed > 0 {
			s.Errorf("%d of the ledger's requests failed", l.ledger.Failed)
		}
		l.verify()
		trail := shiptest.Trail{T: s.T, Kiln: binary, URL: b.url + "/logs/audit"}
		trail.Await(sent)
		trail.Want(trail.Read("tail", "--from", "0", "--once"), lines[:sent])
		if status := c.Get("audit/status", privatetest.Reader).Want(http.StatusOK, `"hold":true`); strings.Contains(string(status), "lifted") {
			s.Errorf("the hold was lifted on the way: %s", status)
		}
	})
}

func (r *replica) awaitHold(c logtest.Client) {
	await(r.T, func() logtest.Answer { return c.Get("audit/status", privatetest.Reader) }, http.StatusOK, `"hold":true`)
	r.Post("audit/erase", `{"indexes":[0],"reason":"too late"}`, logtest.JSON, "Authorization: Bearer eraser").Is(http.StatusConflict)
}
