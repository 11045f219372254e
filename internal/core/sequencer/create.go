package sequencer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

// create writes a log's first head. A crash before that leaves at most a claim,
// a lock and queued tickets, and none of those stands in the next one's way.
func (op *Operation) create(ctx context.Context) error {
	// Storage records whose the seed is before it holds any log, whatever keys that has.
	foreign, err := op.env.Keys.ForeignSeed(ctx)
	if err != nil {
		return err
	}
	if err := op.checkNeverBorn(ctx); err != nil {
		return err
	}
	if op.log.Imported {
		return logstore.Haltf("the log comes from another home, and isn't here yet; run `kiln import`")
	}
	derived := slices.ContainsFunc(op.log.Keys, func(k config.Key) bool { return k.Derived > 0 && !k.Retired })
	if foreign && derived && op.log.Inception == "" {
		return logstore.Haltf("the log doesn't exist here, and the seed comes from other storage, where it may; to move the log, run `kiln import`, and if it has never run anywhere, set its inception to today")
	}
	now := op.env.Now()
	if today := now.UTC().Format(time.DateOnly); op.log.Inception != "" && op.log.Inception != today {
		return logstore.Haltf("the log doesn't exist here, and may be created only on its inception date, %s (UTC); if it has never run anywhere, set inception to today", op.log.Inception)
	}
	if err := op.stored.ClaimOrigin(ctx, op.log.Origin); err != nil {
		return err
	}
	empty := logstore.NewTree(op.tree.edge.Tree(), nil)
	err = op.writeHead(ctx, op.keys.rotate(logstore.Head{
		Origin: op.log.Origin, Kind: op.log.KindName, Dedup: op.log.Dedup, Private: op.log.Private(), Shards: op.log.Shards,
		Before: empty, After: empty, Timestamp: now.UnixMilli(), Signed: now.UnixMilli(),
	}))
	if err == nil {
		op.logger.InfoContext(ctx, "the log didn't exist here, so it was created, with no entries", "origin", op.log.Origin, "key", checkpoint.ShortKey(op.head.Keys[0]))
	}
	return err
}

// endImport removes a finished import from the origin's claim, before the log signs
// anything. From then on no import can write a head here.
func (op *Operation) endImport(ctx context.Context, claim logstore.Claim) error {
	switch {
	case claim.Importing == nil:
		return nil
	case op.head.After.Size < claim.Importing.Tree.Size:
		// The head is from an earlier try, whose source turned out to be stale.
		return claim.Fence()
	}
	return op.stored.WriteClaim(ctx, op.head.Origin, logstore.Claim{ETag: claim.ETag})
}

// checkNeverBorn halts a log with no head if anything shows that it once had one.
// It would otherwise sign a second history with the first one's key.
func (op *Operation) checkNeverBorn(ctx context.Context) error {
	const fix = "restore what was lost, or give a new log a new name and a new origin"
	signs := wait.All(
		func() error {
			if op.published.ETag != "" {
				return logstore.Haltf("the log has a checkpoint and no head; %s", runRecover)
			}
			return nil
		},
		func() error {
			place, err := op.stored.FindBorn(ctx, op.log.Origin)
			if place != "" && !logstore.IsHalt(err) {
				return logstore.Haltf("the log has no head and no checkpoint, and %s says that its name or origin has been used; %s", place, fix)
			}
			return err
		},
		func() error {
			found, _, err := op.stored.ListTiles(ctx, "tile/", "")
			if len(found) > 0 {
				return logstore.Haltf("the log has no head and no checkpoint, and %s exists; %s", op.stored.Path(found[0]), fix)
			}
			return err
		},
		func() error { return op.stored.CheckNoOtherPrivacy(ctx) },
	)
	// For a log that was renamed or is on the move, the claim gives the better advice. An
	// import writes it first, so it is read last.
	return cmp.Or(op.stored.CheckUnfenced(ctx, op.log.Origin), signs)
}
