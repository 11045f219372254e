//go:build e2e && long && unix

package replicas

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/test/clustertest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

// addStandby must come before the replicas start, as they are told of both servers.
func (s *site) addStandby() *clustertest.Postgres {
	standby := s.postgres.Standby()
	if s.bouncer == nil {
		s.addresses = append(s.addresses, standby.Address())
	}
	return standby
}

func (s *site) failOver(standby *clustertest.Postgres) {
	s.postgres.Crash()
	standby.Promote()
	if s.postgres = standby; s.bouncer != nil {
		s.bouncer.MoveTo(standby)
	}
}

func TestLongARestartAndASynchronousFailoverLoseNothing(t *testing.T) {
	bothWays(t, func(s *site) {
		standby := s.init(plainConfig).addStandby()
		s.postgres.Set("synchronous_standby_names", "*")
		l := s.balance(3).load()
		s.postgres.Crash()
		s.postgres.Start()
		l.goesOn()
		s.failOver(standby)
		l.verify()
	})
}

func TestLongNothingIsPublishedWhileASynchronousStandbyIsCutOff(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	standby := s.init(plainConfig).addStandby()
	s.postgres.Set("synchronous_standby_names", "*")
	r := s.serve()
	r.Post("demo/add", "a").Gives("0")
	// The next head waits for this lock, so that its item reaches the standby and it doesn't.
	var locking sync.WaitGroup
	locking.Go(func() {
		s.postgres.Query(s.database, "BEGIN; SELECT 1 FROM kiln_state WHERE log = 'demo' AND slot = 'head' FOR UPDATE; SELECT pg_sleep(3); ROLLBACK")
	})
	time.Sleep(time.Second)
	r.Post("demo/add", "b", logtest.Async).Is(http.StatusAccepted)
	standby.Set("primary_conninfo", "")
	locking.Wait()
	time.Sleep(50 * time.Second)
	if head := must.Get(logstore.LogStore{Store: s.open(), Name: "demo"}.ReadHead(t.Context())); head.After.Size != 2 {
		t.Fatal("the commit that was given up on can't be read, so this shows nothing")
	}
	r.Get("demo/checkpoint").Is(http.StatusOK, "\n1\n")
	s.failOver(standby)
	r.awaitGet("demo/checkpoint", http.StatusOK, "\n2\n")
}

// A witnessed site shows every checkpoint that is signed to a witness.
type witnessed struct {
	*load
	witness *witnesstest.Witness
}

func (s *site) initWitnessed() *witnesstest.Witness {
	witness := witnesstest.New("witness.example", checkpoint.Ed25519)
	must.Write(s, s.dir+"/policy", fmt.Sprintf("witness w %s %s\nquorum w\n", witness.VerifierKey(), must.Serve(s, witness.ServeHTTP)))
	s.init(plainConfig + "    witnesses: policy\n")
	witness.Trust(regexp.MustCompile(`(?m)^example.com/demo\+\S+`).FindString(s.kiln("keys demo", 0)))
	return witness
}

// goBack stops the lock's holder across something that takes the database back, and does as an operator would.
func (w witnessed) goBack(back func()) {
	holder, other := w.holder("demo")
	holder.signal(syscall.SIGSTOP)
	back()
	// With its rounds ahead of the head, the log must halt once the lock has run out.
	await(w, func() logtest.Answer {
		other.Post("demo/add", "while halted "+time.Now().String(), logtest.Async)
		return other.Get("demo/status")
	}, http.StatusOK, `"halted"`)
	holder.signal(syscall.SIGCONT)
	time.Sleep(3 * time.Second)
	w.stop()
	w.wantOneHistory(false)

	w.kiln("recover demo --yes", 1)
	w.ageHalt("demo")
	out, err := w.command("recover", "demo", "--yes").CombinedOutput()
	if named := regexp.MustCompile(`(?m)^  (public/.*)$`).FindAllStringSubmatch(string(out), -1); err != nil && named != nil {
		for _, file := range named {
			must.OK(w, os.Remove(w.file(file[1])))
		}
		out, err = w.command("recover", "demo", "--yes").CombinedOutput()
	}
	if err != nil {
		w.Fatalf("%v: %s", err, out)
	}
	for _, r := range w.replicas() {
		await(w, func() logtest.Answer { return r.Post("demo/add", "recovered "+time.Now().String()) }, http.StatusOK)
	}
	w.wantOneHistory(true)
}

// wantOneHistory holds all that the witness was shown, and every index in the ledger, to the log's entries. Until
// the log is recovered, the last round may have been shown and not published.
func (w witnessed) wantOneHistory(all bool) {
	ctx, url := context.Background(), w.url+"/logs/demo"
	shown := w.witness.Shown()
	must.OK(w, w.ledger.VerifyFiles(ctx, url, true))
	var tree outside.Tree
	for _, entry := range must.Get(w.ledger.Reader.Entries(ctx, false)) {
		tree.Append([]byte(entry))
	}
	for _, note := range shown {
		signed := must.Get(tlog.ParseTree([]byte(strings.Replace(string(note), "example.com/demo", "go.sum database tree", 1))))
		if signed.N > tree.Size && all || signed.N > 0 && signed.N <= tree.Size && tree.At(signed.N) != signed {
			w.Fatalf("the witness was shown a tree of size %d, which is no part of the log's %d entries", signed.N, tree.Size)
		}
	}
	if !slices.ContainsFunc(shown, func(note []byte) bool { return len(note) > 0 }) {
		w.Fatal("the witness was shown nothing")
	}
}

func TestLongAFailoverToAStandbyThatLagsLeavesOneHistory(t *testing.T) {
	bothWays(t, func(s *site) {
		witness := s.initWitnessed()
		standby := s.addStandby()
		w := witnessed{s.balance(3).load(), witness}
		standby.Set("primary_conninfo", "")
		w.goesOn()
		w.goBack(func() { s.failOver(standby) })
	})
}

func TestLongARestoreOfTheDatabaseAloneLeavesOneHistory(t *testing.T) {
	bothWays(t, func(s *site) {
		witness := s.initWitnessed()
		w := witnessed{s.balance(3).load(), witness}
		restore := s.postgres.Dump(s.database)
		w.goesOn()
		w.goBack(func() { restore(s.database) })
	})
}
