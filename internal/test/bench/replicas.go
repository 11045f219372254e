package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/kiln-log/kiln/internal/client/load"
	"github.com/kiln-log/kiln/internal/test/clustertest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// cleanups is a [must.Cleaner].
type cleanups []func()

func (c *cleanups) Cleanup(f func()) { *c = append(*c, f) }

func (c *cleanups) run() {
	for _, f := range slices.Backward(*c) {
		f()
	}
}

// replicas measures one replica against the peer on shared storage, and three against one.
func (s *suite) replicas(ctx context.Context) (rows []row, err error) {
	for _, target := range []struct {
		clients int
		dedup   bool
		times   float64
	}{{256, true, 5}, {4096, true, 5}, {4096, false, 1.25}, {1, true, 10}} {
		plan, name := singleAdds(target.clients), fmt.Sprintf("One replica, %d clients, dedup %v", target.clients, target.dedup)
		contestants := []turn{s.replicasTurn(ctx, 1, target.dedup, plan)}
		withThree := target.dedup && target.clients > 1
		if withThree {
			contestants = append(contestants, s.replicasTurn(ctx, 3, target.dedup, plan))
		}
		if s.sharedPeer != "" {
			contestants = append(contestants, s.sharedPeerTurn(ctx, target.dedup, plan))
		}
		medians, err := alternate(contestants...)
		if err != nil {
			return rows, err
		}
		one, peer := medians[0], medians[len(medians)-1]
		times := one.rate / peer.rate
		if target.clients == 1 {
			times = float64(peer.p50) / float64(one.p50)
		}
		if s.sharedPeer == "" {
			rows = append(rows, row{name, one.String(), fmt.Sprintf("%g × as fast as the peer", target.times), "no peer"})
		} else {
			rows = append(rows, judge(name, fmt.Sprintf("%v (%.2f ×)", one, times), fmt.Sprintf("%g × as fast as the peer's %v", target.times, peer), times >= target.times))
		}
		if withThree {
			share := medians[1].rate / one.rate
			rows = append(rows, judge("The same, with three replicas", fmt.Sprintf("%v (%.0f%%)", medians[1], 100*share), "80% of one's rate", share >= 0.8))
		}
	}
	return rows, nil
}

// replicasTurn spreads the clients evenly over some replicas, on new servers.
func (s *suite) replicasTurn(ctx context.Context, replicas int, dedup bool, plan load.Load) turn {
	return func() (figures, error) {
		var servers cleanups
		defer servers.run()
		postgres, s3, dir := clustertest.StartPostgres(&servers), clustertest.StartS3(&servers, false), must.Get(os.MkdirTemp(s.dir, "kiln-bench-"))
		servers.Cleanup(func() { _ = os.RemoveAll(dir) })
		bucket, database := s3.NewBucket(), clustertest.URL(postgres.NewDatabase(), postgres.Address())
		kiln := func(args ...string) *exec.Cmd {
			cmd := exec.Command(s.kiln, append(args, "--bucket", "s3://"+bucket, "--seed", "seed")...)
			cmd.Dir, cmd.Env = dir, slices.Concat(os.Environ(), s3.Env(), []string{"KILN_DATABASE=" + database})
			return cmd
		}
		config := fmt.Appendf(nil, "logs: {demo: {origin: example.com/demo, writers: anyone, dedup: %v}}", dedup)
		if err := os.WriteFile(filepath.Join(dir, "logs.yaml"), config, 0o644); err != nil {
			return figures{}, err
		}
		if out, err := kiln("init").CombinedOutput(); err != nil {
			return figures{}, fmt.Errorf("kiln init: %w: %s", err, out)
		}
		l := &log{}
		var addresses []string
		for range replicas {
			address := must.FreeAddress(&servers)
			p, err := logtest.ServeWith(kiln("serve", "--listen", address, "--url", "http://logs.example"))
			if err != nil {
				return figures{}, err
			}
			servers.Cleanup(func() { p.Kill() })
			addresses, l.url, l.key = append(addresses, address), "http://"+address+"/logs/demo", p.Keys["demo"]
		}
		var clients atomic.Int64
		plan.Connect = func(ctx context.Context, target *url.URL, header http.Header) load.Post {
			replica := *target
			replica.Host = addresses[int(clients.Add(1))%replicas]
			return connect(ctx, &replica, header)
		}
		return figuresOf(l.measure(ctx, plan))
	}
}

// sharedPeerTurn reads the peer's log from its bucket's folder. Its answers may come before its tree has them.
func (s *suite) sharedPeerTurn(ctx context.Context, dedup bool, plan load.Load) turn {
	return func() (f figures, err error) {
		var servers cleanups
		defer servers.run()
		s3 := clustertest.StartS3(&servers, false)
		bucket := s3.NewBucket()
		command := strings.NewReplacer("{bucket}", bucket, "{dedup}", strconv.FormatBool(dedup)).Replace(s.sharedPeer)
		err = s.withPeer(ctx, command, s3.Env(), func(l *log) error {
			result, err := l.send(ctx, plan)
			if f, err = figuresOf(result, err); err != nil {
				return err
			}
			l.url = filepath.Join(s3.Dir, bucket)
			return eventually(ctx, func(ctx context.Context) error { return l.verify(ctx, result) })
		})
		return f, err
	}
}
