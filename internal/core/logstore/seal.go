package logstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// SealedReason is the message that tells writers and readers that a log is sealed.
func SealedReason(size int64) string {
	return fmt.Sprintf("the log is sealed at size %d, and signs nothing more here; if it has moved, write to its new home", size)
}

// FinishSeal does all that follows from a sealed head, which has been written. Each
// step may already have been done, by anyone. It returns the status, and how many
// tickets it had to park.
func (l LogStore) FinishSeal(ctx context.Context, head Head) (status Status, parked int, err error) {
	// The bucket goes first, so that a status which says sealed is one that no
	// restored table can take back.
	if err := retryConflicts(func() error { return l.recordSeal(ctx, head) }); err != nil {
		return Status{}, 0, err
	}
	// The same goes for log.json. It comes before the status, as nothing loads a log
	// whose status shows its seal.
	if err := retryConflicts(func() error { return l.publishSeal(ctx, head) }); err != nil {
		return Status{}, 0, err
	}
	status, err = l.UpdateStatus(ctx, func(s *Status) {
		// The halt is for frontends that don't know of seals.
		s.Sealed, s.Halt = true, &Halt{Version: head.Version, Reason: SealedReason(head.After.Size)}
		s.Problem, s.MissingWitnesses = "", nil
	})
	if err != nil {
		return Status{}, 0, err
	}
	parked, err = l.ClearSealedQueue(ctx, head)
	return status, parked, err
}

// recordSeal puts the sealed head in the origin's claim.
func (l LogStore) recordSeal(ctx context.Context, head Head) error {
	claim, err := l.ReadClaim(ctx, head.Origin)
	if err != nil || claim.Sealed != nil {
		return err
	}
	return l.WriteClaim(ctx, head.Origin, Claim{ETag: claim.ETag, Sealed: &head})
}

// publishSeal puts the final size in log.json, where the log's next home looks for it.
// If that file is lost, damaged or out of date, it is written again from what the head knows.
func (l LogStore) publishSeal(ctx context.Context, head Head) error {
	l.Private = head.Private // A sealed log's config is not checked against its head.
	about, etag, err := l.ReadAbout(ctx)
	if err != nil {
		return err
	}
	if about.Origin != head.Origin || about.Private != head.Private || !slices.Equal(about.RetiredKeys, head.RetiredKeys) {
		about = kind.About{Origin: head.Origin, Kind: head.Kind, Keys: head.Keys, RetiredKeys: head.RetiredKeys, Private: head.Private}
	} else if about.SealedAt(head.After.Size) {
		return nil
	}
	about.SealedSize = &head.After.Size
	_, err = l.PutFile(ctx, aboutFile(about), etag)
	return err
}

// ClearSealedQueue deletes the queue items that have receipts, and parks the rest:
// a frontend accepted those before it knew of the seal. No round follows a sealed
// head, so none can need them.
func (l LogStore) ClearSealedQueue(ctx context.Context, head Head) (parked int, err error) {
	for shard := 0; shard < head.Shards && err == nil; shard++ {
		err = l.ScanShard(ctx, uint8(shard), func(items []store.Item, logged []bool) error {
			var late []store.QueueKey
			stale := StaleItems{}
			for i, stored := range items {
				if item, _ := DecodeItem(stored.Value); logged[i] {
					stale[stored.Key] = item.Spilled
				} else {
					late = append(late, stored.Key)
				}
			}
			if err := errors.Join(l.Park(ctx, late), l.RemoveStale(ctx, stale)); err != nil {
				return err
			}
			parked += len(late)
			return nil
		})
	}
	return parked, err
}
