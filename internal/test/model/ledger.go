package model

import (
	"context"
	"fmt"
	"hash/crc32"
	"io/fs"
	"sync"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// A ledger holds what one log's writers were told, and checks it against the
// bucket. Its reads are free, and take no time.
type ledger struct {
	log   *config.Log
	cloud *cloud

	mu sync.Mutex
	// told maps each index that was answered to the checksum of its entry.
	told map[int64]uint32
	// queued holds the checksums of the entries that got a 202.
	queued map[uint32]bool
}

func newLedger(log *config.Log, c *cloud) *ledger {
	return &ledger{log: log, cloud: c, told: map[int64]uint32{}, queued: map[uint32]bool{}}
}

// accept takes a 202.
func (l *ledger) accept(sums []uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, sum := range sums {
		l.queued[sum] = true
	}
}

func (l *ledger) fetch(_ context.Context, path string, buf []byte) ([]byte, error) {
	l.cloud.mu.Lock()
	defer l.cloud.mu.Unlock()
	o, ok := l.cloud.bucket.objects[store.PublicKey(l.log.Name, path)]
	if !ok {
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return append(buf[:0], o.data...), nil
}

// note takes a 200. The checkpoint that is published now must cover it.
func (l *ledger) note(ctx context.Context, indexes []int64, sums []uint32) error {
	text, err := l.fetch(ctx, logstore.CheckpointFile, nil)
	if err != nil {
		return err
	}
	c, err := checkpoint.Parse(text)
	if err != nil {
		return err
	}
	if len(indexes) != len(sums) {
		return fmt.Errorf("%d entries got %d indexes", len(sums), len(indexes))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, index := range indexes {
		if _, taken := l.told[index]; taken || index < 0 || index >= c.Tree.N {
			return fmt.Errorf("index %d was given out twice, or outside the checkpoint of size %d", index, c.Tree.N)
		}
		l.told[index] = sums[i]
	}
	return nil
}

// audit checks the checkpoint's signature, every tile, and that each entry is
// logged, where its writer was told. It returns the log's size.
func (l *ledger) audit(ctx context.Context) (int64, error) {
	verifierKeys, err := sequencer.VerifierKeys(ctx, l.log, keys.Source{Seed: seed})
	if err != nil {
		return 0, err
	}
	trusted, err := policy.ForKeys(verifierKeys[0])
	if err != nil {
		return 0, err
	}
	text, err := l.fetch(ctx, logstore.CheckpointFile, nil)
	if err != nil {
		return 0, err
	}
	c, err := trusted.Verify(text, policy.Options{})
	if err != nil {
		return 0, err
	}
	found := 0
	err = client.TileReader{Fetch: l.fetch, Format: l.log.Kind}.Audit(ctx, c.Tree, 0, func(first int64, leaves []kind.Leaf) error {
		for i, leaf := range leaves {
			sum := crc32.ChecksumIEEE(leaf.Entry)
			if told, ok := l.told[first+int64(i)]; ok && told == sum {
				found++
			}
			delete(l.queued, sum)
		}
		return nil
	})
	if err == nil && found != len(l.told) {
		err = fmt.Errorf("of %d entries, only %d are at the index that their writer was given", len(l.told), found)
	}
	if err == nil && len(l.queued) > 0 {
		err = fmt.Errorf("%d entries were accepted and never logged", len(l.queued))
	}
	return c.Tree.N, err
}
