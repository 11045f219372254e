//go:build e2e && unix

package replicas

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/test/must"
)

// A balancer sends each request to the next replica whose /readyz last passed, and never retries.
type balancer struct {
	*site
	url string

	mu    sync.Mutex
	all   []*replica
	ready map[*replica]bool
	turn  int
}

// balance starts some replicas behind one.
func (s *site) balance(replicas int, flags ...string) *balancer {
	b := &balancer{site: s, ready: map[*replica]bool{}}
	for range replicas {
		b.add(flags...)
	}
	b.url = must.Serve(s, (&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", b.next() },
		Transport: &http.Transport{MaxIdleConnsPerHost: 64},
		ErrorLog:  log.New(io.Discard, "", 0),
	}).ServeHTTP)
	return b
}

func (b *balancer) next() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	for range b.all {
		if b.turn++; b.ready[b.all[b.turn%len(b.all)]] {
			break
		}
	}
	return strings.TrimPrefix(b.all[b.turn%len(b.all)].URL, "http://")
}

func (b *balancer) add(flags ...string) {
	r := b.serve(flags...)
	probe := func() {
		ctx, cancel := context.WithTimeout(b.Context(), time.Second)
		defer cancel()
		ready := r.Do(r.Request(http.MethodGet, "/readyz", nil).WithContext(ctx)).Status == http.StatusOK
		b.mu.Lock()
		defer b.mu.Unlock()
		b.ready[r] = ready
	}
	probe()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.all = append(b.all, r)
	go func() {
		for ; b.Context().Err() == nil; time.Sleep(500 * time.Millisecond) {
			probe()
		}
	}()
}

// replicas returns those that are ready, once any is.
func (b *balancer) replicas() (ready []*replica) {
	must.Eventually(b, "a replica is ready", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		ready = slices.DeleteFunc(slices.Clone(b.all), func(r *replica) bool { return !b.ready[r] })
		return len(ready) > 0
	})
	return ready
}

// holder returns the replica that is running a busy log's rounds, and another.
func (b *balancer) holder(log string) (holder, other *replica) {
	series := `kiln_rounds_total{log="` + log + `"}`
	must.Eventually(b, "one replica runs the rounds", func() bool {
		replicas, before := b.replicas(), map[*replica]float64{}
		for _, r := range replicas {
			before[r] = r.metric(series)
		}
		time.Sleep(300 * time.Millisecond)
		busy := slices.DeleteFunc(slices.Clone(replicas), func(r *replica) bool { return r.metric(series) == before[r] })
		if len(busy) == 1 && len(replicas) > 1 {
			holder, other = busy[0], replicas[(slices.Index(replicas, busy[0])+1)%len(replicas)]
		}
		return holder != nil
	})
	return holder, other
}
