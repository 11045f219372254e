package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/client/load"
	"github.com/kiln-log/kiln/internal/kind/bytes"
)

func singleAdds(clients int) load.Load {
	return load.Load{Workload: bytes.Workload(entrySize, 1), Clients: clients, Warmup: warmup, Duration: duration}
}

// singles holds Kiln to the best of the peer's settings for each number of clients.
func (s *suite) singles(ctx context.Context) (rows []row, err error) {
	for _, target := range []struct {
		clients int
		times   float64
	}{{256, 1.15}, {1024, 1.4}, {4096, 1.5}} {
		name, plan := fmt.Sprintf("Single adds, %d clients", target.clients), singleAdds(target.clients)
		contestants := []turn{s.kilnTurn(ctx, s.kiln, "", plan)}
		for _, command := range s.peers {
			contestants = append(contestants, s.peerTurn(ctx, command, plan))
		}
		medians, err := alternate(contestants...)
		if err != nil {
			return nil, err
		}
		kiln, peers := medians[0], medians[1:]
		if len(peers) == 0 {
			rows = append(rows, row{name, kiln.String(), fmt.Sprintf("%g × the peer's best", target.times), "no peer"})
			continue
		}
		best := slices.MaxFunc(peers, func(a, b figures) int { return cmp.Compare(a.rate, b.rate) }).rate
		rows = append(rows, judge(name, fmt.Sprintf("%v (%.2f ×)", kiln, kiln.rate/best), fmt.Sprintf("%g × the peer's %.0f/s", target.times, best), kiln.rate >= target.times*best))
		for i, peer := range peers {
			rows = append(rows, row{name: fmt.Sprintf("The same, for the peer's setting %d", i+1), got: peer.String()})
		}
	}
	return rows, nil
}

// againstEarlier measures Kiln, and the earlier one if there is one. Its rows guard against
// a change for the worse, and allow a tenth for noise.
func (s *suite) againstEarlier(ctx context.Context, plan load.Load) ([]figures, error) {
	contestants := []turn{s.kilnTurn(ctx, s.kiln, "", plan)}
	if s.earlier != "" {
		contestants = append(contestants, s.kilnTurn(ctx, s.earlier, "", plan))
	}
	return alternate(contestants...)
}

func (s *suite) latency(ctx context.Context) ([]row, error) {
	const name = "One client, time to a 200"
	plan := singleAdds(1)
	plan.Warmup, plan.Duration = warmup/2, duration/2
	medians, err := s.againstEarlier(ctx, plan)
	switch {
	case err != nil:
		return nil, err
	case len(medians) == 1:
		return []row{{name, medians[0].String(), "at most 1.1 × the earlier kiln's", "no earlier kiln"}}, nil
	}
	now, before := medians[0], medians[1]
	return []row{judge(name, now.String(), "at most 1.1 × the earlier kiln's p50 of "+milliseconds(before.p50), 10*now.p50 <= 11*before.p50)}, nil
}

func (s *suite) batches(ctx context.Context) ([]row, error) {
	const name = "Batches of 1,000"
	medians, err := s.againstEarlier(ctx, load.Load{Workload: bytes.Workload(entrySize, batchSize), Clients: batchClients, Warmup: warmup, Duration: duration})
	switch {
	case err != nil:
		return nil, err
	case len(medians) == 1:
		return []row{{name, medians[0].String(), "0.9 × the earlier kiln's", "no earlier kiln"}}, nil
	}
	now, before := medians[0], medians[1]
	return []row{judge(name, fmt.Sprintf("%v (%.2f ×)", now, now.rate/before.rate), fmt.Sprintf("0.9 × the earlier kiln's %.0f/s", before.rate), now.rate >= 0.9*before.rate)}, nil
}
