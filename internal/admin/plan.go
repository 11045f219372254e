package admin

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// planHead works out the new head. It reports whether that keeps the old one's
// round, which the next load will then replay.
func (p *Plan) planHead(ctx context.Context, old *logstore.Head, stored *storedTree, keys []string) (keep bool, err error) {
	l, c := p.log, p.log.Config
	tree := logstore.NewTree(stored.edge.Tree(), stored.bundle)
	p.head = logstore.Head{Version: p.head.Version, Origin: c.Origin, Kind: c.KindName, Dedup: c.Dedup, Private: c.Private(), Keys: keys, Shards: c.Shards}
	switch {
	case old != nil:
		p.Found = fmt.Sprintf("at size %d", old.After.Size)
		if keep, err = l.checkHead(ctx, *old, stored, tree); err != nil {
			return false, err
		}
		p.head = *old
		// A head that was rolled back may be from before a rotation.
		for _, key := range keys {
			if !slices.Contains(old.Keys, key) && !slices.Contains(old.RetiredKeys, key) {
				p.head.Keys = append(slices.Clone(p.head.Keys), key)
			}
		}
	case p.head.Version != "":
		p.Found = "damaged"
	default:
		p.Found = "missing"
	}
	p.head.Epoch = rand.Text()
	if !keep {
		p.head.Before, p.head.After, p.head.Manifest, p.head.Parked = tree, tree, nil, nil
		p.head.Timestamp = l.timestampAfter(max(p.head.Timestamp, stored.timestamp))
	}
	p.Size = p.head.After.Size
	return keep, nil
}

// timestampAfter returns the timestamp of a head that no round made.
func (l StoredLog) timestampAfter(latest int64) int64 {
	// This machine's clock alone must not date a log's later entries.
	if l.Config.Kind.Traits().Dated {
		return latest + 1
	}
	return max(latest+1, l.Now().UnixMilli())
}

// checkHead refuses a head that the stored tree contradicts, and reports whether its
// round is the newest and can be replayed.
func (l StoredLog) checkHead(ctx context.Context, h logstore.Head, stored *storedTree, tree logstore.Tree) (keep bool, err error) {
	if h.Before.Size > tree.Size {
		return false, refuse("the head has published %d entries, and the bundles hold only %d; restore the tiles, as it is they that were rolled back", h.Before.Size, tree.Size)
	}
	for _, t := range []logstore.Tree{h.Before, h.After} {
		if t.Size > tree.Size {
			continue
		}
		root, err := l.rootAt(ctx, stored, t.Size)
		if err != nil {
			return false, err
		}
		if otherBundle := t.Size == tree.Size && t != tree; root != t.Root || otherBundle {
			return false, obstructed("the head and the tiles hold different histories at size %d; find which of the two doesn't belong to this log, and restore it", t.Size)
		}
	}
	if h.After.Size < tree.Size {
		return false, nil
	}
	keep, err = sequencer.Replayable(ctx, l.Config, l.Store, h, l.lookUpIn(h.Before.Merkle()))
	if logstore.IsHalt(err) {
		return false, refuse("%w", reason(err))
	}
	if err == nil && !keep && h.After.Size > tree.Size {
		err = refuse("the head's round reaches size %d and may have been signed, but neither its bundles nor its queue items are all there as they were; restore either", h.After.Size)
	}
	return keep, err
}

// lookUpIn finds entries in a tree's bundles, as the dedup records may be lost.
func (l StoredLog) lookUpIn(tree tlog.Tree) sequencer.LookUp {
	return func(ctx context.Context, keys []tlog.Hash) (map[tlog.Hash]logstore.Position, error) {
		wanted, found := map[tlog.Hash]bool{}, map[tlog.Hash]logstore.Position{}
		for _, key := range keys {
			wanted[key] = true
		}
		return found, l.audit(ctx, tree, func(first int64, leaves []kind.Leaf) error {
			for i, leaf := range leaves {
				if wanted[leaf.Key] {
					wanted[leaf.Key], found[leaf.Key] = false, logstore.Position{Index: first + int64(i), Timestamp: leaf.Timestamp}
				}
			}
			return nil
		})
	}
}

// checkDedup catches a config with dedup off for a log that had it on, even if the
// head that recorded that is lost. checkDedupRecords catches the reverse, where it does harm.
func (p *Plan) checkDedup(ctx context.Context, stored *storedTree) error {
	if p.head.Dedup || stored.edge.Size() == 0 {
		return nil
	}
	have, err := p.log.stored().HasRecords(ctx, []store.RecordKey{logstore.DedupRecordKey(stored.firstKey)})
	if err == nil && have[0] {
		err = refuse("the log has dedup records, so it had dedup on; put that back in the config")
	}
	return err
}

// planQueue makes the head cover every shard that is or was in use. With park
// set, it also lists each queued ticket that has no receipt.
func (p *Plan) planQueue(ctx context.Context, announced int, park bool) error {
	p.head.Shards = min(max(p.head.Shards, announced), store.MaxShards)
	inRound := map[store.QueueKey]bool{}
	for _, key := range p.head.Manifest {
		inRound[key] = true
	}
	return ScanQueue(ctx, p.log.stored(), func(item store.Item, logged bool) error {
		p.head.Shards = max(p.head.Shards, int(item.Key.Shard)+1)
		if park && !logged && !inRound[item.Key] {
			p.Park = append(p.Park, item.Key)
		}
		return nil
	})
}
