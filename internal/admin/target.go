package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
)

// A target is what the new home holds of the log. Each write is on condition that
// this is still so, or an import that stalled could take a running log back.
type target struct {
	claim                       logstore.Claim
	checkpointETag, headVersion string
}

// readTarget refuses a home that has had the log, unless only as an import that was
// cut short.
func (p *Import) readTarget(ctx context.Context) (t target, err error) {
	c, stored := p.log.Config, p.log.stored()
	published, err := stored.ReadCheckpoint(ctx)
	if err != nil {
		return t, err
	}
	head, err := stored.ReadHead(ctx)
	if err != nil && !errors.Is(err, logstore.ErrDamaged) {
		return t, err
	}
	if t.claim, err = stored.ReadClaim(ctx, c.Origin); err != nil {
		return t, err
	}
	t.checkpointETag, t.headVersion = published.ETag, head.Version
	const hasIt = "the target already has the log (%s); a log is imported once, into a home that never had its name or origin"
	begun := t.claim.Importing
	// A head that is behind the claim is from an earlier try, and no sequencer takes it.
	if overtaken := begun != nil && head.Origin == c.Origin && head.After.Size < begun.Tree.Size; head.Version != "" && !overtaken {
		return t, cannotImport(hasIt, fmt.Sprintf("its head is at size %d", head.After.Size))
	}
	if begun != nil {
		if err = p.checkResumable(ctx, *begun); err == nil && published.Tree.N > p.last.Tree.N {
			// The claim has outlived its import, and the log has run here.
			err = cannotImport("the target has gone past the source, as its checkpoint has size %d; put its head back, or import from a copy of its own files", published.Tree.N)
		}
		return t, err
	}
	if t.claim.ETag != "" {
		return t, cannotImport(hasIt, "its origin is claimed")
	}
	place, err := stored.FindBorn(ctx, c.Origin)
	if place != "" {
		return t, cannotImport(hasIt, place+" has its born record")
	}
	files, listErr := p.log.Store.Objects.List(ctx, store.FileKey(c.Name, c.Private(), ""), "", 1)
	if len(files) > 0 {
		return t, cannotImport(hasIt, files[0].Key+" exists")
	}
	return t, cmp.Or(err, listErr, stored.CheckNoOtherPrivacy(ctx))
}

// checkResumable refuses unless what an earlier import wrote is part of this one.
func (p *Import) checkResumable(ctx context.Context, begun logstore.Import) error {
	c := p.log.Config
	earlier := logstore.Head{Origin: c.Origin, Kind: begun.Kind, Dedup: begun.Dedup, Private: begun.Private}
	if err := earlier.CheckIdentity(c); err != nil {
		return cannotImport("the config differs from that of the import that was begun here: %s", reason(err))
	}
	was := p.last
	was.Tree = begun.Tree.Merkle()
	err := p.reader().CheckGrowth(ctx, was, p.last)
	if errors.As(err, new(*client.Conflict)) {
		return cannotImport("an import of size %d was begun here, and this source doesn't go on from it (%w)", was.Tree.N, err)
	}
	return err
}
