package main

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/kiln-log/kiln/internal/client/load"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/kind/events"
)

const (
	eventEntries = 200_000
	eventToken   = "the benchmark's token"
)

// batchTurn has a named writer send batches to a log of some kind.
func (s *suite) batchTurn(ctx context.Context, settings string, c kind.Client, entries int64) turn {
	config := fmt.Sprintf("logs:\n  demo: {%s, origin: localhost/demo, dedup: false, writers: [{name: bench, token_sha256: %x}]}\n", settings, sha256.Sum256([]byte(eventToken)))
	workload, _ := c.Workload(entrySize, batchSize, nil) // For these kinds it never fails.
	return s.kilnTurn(ctx, s.kiln, config, load.Load{Workload: workload, Token: eventToken, Clients: batchClients, Entries: entries})
}

// events holds an events log to the fastest bytes log, which has no dedup either.
func (s *suite) events(ctx context.Context) ([]row, error) {
	medians, err := alternate(s.batchTurn(ctx, "kind: events", events.Client(), eventEntries), s.batchTurn(ctx, "kind: bytes", bytes.Client(), eventEntries))
	if err != nil {
		return nil, err
	}
	got, plain := medians[0].rate, medians[1].rate
	return []row{judge("Batches of 1,000 events", fmt.Sprintf("%.0f/s (%.0f%%)", got, 100*got/plain), fmt.Sprintf("80%% of a `bytes` log's %.0f/s", plain), got >= 0.8*plain)}, nil
}
