package admin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// An Import is what importing a log would do.
type Import struct {
	Tree logstore.Tree
	sequencer.ImportedKeys
	Assurances
	// Resumed means that an earlier import was cut short.
	Resumed bool

	log    StoredLog
	source Source
	about  kind.About
	last   client.Checkpoint
	// timestamp is the latest that the old home is known to have signed.
	timestamp int64
	// removals are the tree's erasures and expiries. What they name isn't imported, even if the
	// source still has it.
	removals []*kind.Gone
}

// ExamineImport checks a source's whole tree, and all that could stand in the way of
// running it here. It only reads. l has no store if its data folder is yet to be made.
func ExamineImport(ctx context.Context, l StoredLog, source Source) (*Import, error) {
	p := &Import{log: l, source: source}
	if err := p.examine(ctx); err != nil {
		return nil, fmt.Errorf("the log can't be imported, so nothing was changed: %w", reason(err))
	}
	return p, nil
}

func (p *Import) examine(ctx context.Context) (err error) {
	l := p.log
	if !l.Config.Imported {
		return errors.New("its config lacks `imported: true`, which keeps a sequencer from starting an empty log under the same key; add that in place of `inception`")
	}
	if err := p.readSource(ctx); err != nil {
		return err
	}
	if l.Store.Objects != nil {
		t, err := p.readTarget(ctx)
		if err != nil {
			return err
		}
		p.Resumed = t.claim.Importing != nil
	}
	if p.Assurances, err = p.checkStopped(ctx); err != nil {
		return err
	}
	if p.removals, err = p.reader().Removals(ctx, p.last.Tree, 0); err != nil {
		return err
	}
	var bundle []byte
	last := tiles.Last(tiles.Bundles, p.last.Tree.N)
	err = p.readFiles(ctx, func(ctx context.Context, file kind.File) error {
		if last.Width > 0 && file.Path == l.stored().Path(last) {
			bundle = file.Data
		}
		if !p.Resumed {
			return nil
		}
		stored, _, err := l.stored().File(ctx, file.Path)
		if err == nil && !bytes.Equal(stored, file.Data) {
			return fmt.Errorf("%s is here from an earlier import, with other content than the source's; if it is damaged, delete it", file.Path)
		} else if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		return err
	}, func(_ int64, leaves []kind.Leaf) error {
		for _, leaf := range leaves {
			p.timestamp = max(p.timestamp, leaf.Timestamp)
		}
		return nil
	})
	p.Tree = logstore.NewTree(p.last.Tree, bundle)
	return err
}

// readFiles checks the source's whole tree.
func (p *Import) readFiles(ctx context.Context, keep client.Keep, visit client.Visit) error {
	reader, tree := p.reader(), p.last.Tree
	visit, err := reader.InOrderOfTime(ctx, tree, 0, visit)
	if expiry := bodies.LatestExpiry(p.removals...); err == nil && expiry != nil {
		err = keep(ctx, bodies.ExpiredFile(expiry))
	}
	if err != nil {
		return err
	}
	return reader.Files(ctx, tree, 0, keep, func(first int64, leaves []kind.Leaf) error {
		p.log.report(first+int64(len(leaves)), tree.N)
		return visit(first, leaves)
	})
}

// Apply carries out the import, in the store of the log or of its new data folder.
// It writes the head last, and is safe to run again if it was cut short.
func (p *Import) Apply(ctx context.Context, backend store.Store) error {
	p.log.Store = backend
	if err := p.write(ctx); err != nil {
		return fmt.Errorf("the import didn't finish, and can be run again: %w", reason(err))
	}
	return nil
}

func (p *Import) write(ctx context.Context) error {
	l, c, stored := p.log, p.log.Config, p.log.stored()
	t, err := p.readTarget(ctx)
	if err != nil {
		return err
	}
	// Once the target holds a log, a seed that it has no record of would pass for its own.
	if _, err := l.Keys.ForeignSeed(ctx); err != nil {
		return err
	}
	// The claim goes first. Whatever the config says later, no sequencer creates the
	// log over it, and no recovery makes a head of the files that follow.
	t.claim.Importing = &logstore.Import{Tree: p.Tree, Kind: c.KindName, Dedup: c.Dedup, Private: c.Private()}
	if err := stored.WriteClaim(ctx, c.Origin, t.claim); err != nil {
		return err
	}
	if err := stored.RecordBorn(ctx, c.Origin); err != nil {
		return err
	}
	if err := p.writeAbout(ctx); err != nil {
		return err
	}
	copyFiles := func(visit client.Visit) error { return p.readFiles(ctx, stored.WriteOnce, visit) }
	if c.Dedup {
		err = l.writeDedupRecords(ctx, copyFiles)
	} else {
		err = copyFiles(func(int64, []kind.Leaf) error { return nil })
	}
	if err != nil {
		return err
	}
	// Copying may have taken hours.
	if err := p.checkStillStopped(ctx); err != nil {
		return err
	}
	if _, err := stored.PutFile(ctx, kind.File{Path: logstore.CheckpointFile, Data: p.last.Note}, t.checkpointETag); err != nil {
		return err
	}
	status, err := stored.ReadStatus(ctx)
	if err != nil {
		return err
	}
	plan := &Plan{log: l, head: logstore.Head{
		Version: t.headVersion, Epoch: rand.Text(), Origin: c.Origin, Kind: c.KindName, Dedup: c.Dedup, Private: c.Private(),
		Keys: p.Keys, RetiredKeys: p.RetiredKeys, Shards: c.Shards, Before: p.Tree, After: p.Tree, Timestamp: l.timestampAfter(p.timestamp),
	}}
	if err := plan.planQueue(ctx, status.Shards, false); err != nil {
		return err
	}
	return plan.writeHead(ctx)
}

// writeAbout gives the files a log.json until the log's first load writes its own, so
// that a copy of them is never without its privacy and retired keys.
func (p *Import) writeAbout(ctx context.Context) error {
	c := p.log.Config
	text, err := json.Marshal(kind.About{Origin: c.Origin, Kind: c.KindName, Keys: p.Keys, RetiredKeys: p.RetiredKeys, Private: c.Private()})
	if err != nil {
		return err
	}
	if _, err = p.log.stored().PutFile(ctx, kind.File{Path: logstore.AboutFile, Data: text}, ""); errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}

// A target has the versions of what the new home holds of the log. Each write is conditional
// on them, or an import that stalled could roll a running log back.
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
		return t, fmt.Errorf(hasIt, fmt.Sprintf("its head is at size %d", head.After.Size))
	}
	if begun != nil {
		if err = p.checkResumable(ctx, *begun); err == nil && published.Tree.N > p.last.Tree.N {
			// The claim has outlived its import, and the log has run here.
			err = fmt.Errorf("the target has gone past the source, as its checkpoint has size %d; put its head back, or import from a copy of its own files", published.Tree.N)
		}
		return t, err
	}
	if t.claim.ETag != "" {
		return t, fmt.Errorf(hasIt, "its origin is claimed")
	}
	place, err := stored.FindBorn(ctx, c.Origin)
	if place != "" {
		return t, fmt.Errorf(hasIt, place+" has its born record")
	}
	files, listErr := p.log.Store.Objects.List(ctx, store.FileKey(c.Name, c.Private(), ""), "", 1)
	if len(files) > 0 {
		return t, fmt.Errorf(hasIt, files[0].Key+" exists")
	}
	return t, cmp.Or(err, listErr, stored.CheckNoOtherPrivacy(ctx))
}

// checkResumable refuses unless what an earlier import wrote is part of this one.
func (p *Import) checkResumable(ctx context.Context, begun logstore.Import) error {
	c := p.log.Config
	earlier := logstore.Head{Origin: c.Origin, Kind: begun.Kind, Dedup: begun.Dedup, Private: begun.Private}
	if err := earlier.CheckIdentity(c); err != nil {
		return fmt.Errorf("the config differs from that of the import that was begun here: %w", reason(err))
	}
	was := p.last
	was.Tree = begun.Tree.Merkle()
	err := p.reader().CheckGrowth(ctx, was, p.last)
	if errors.As(err, new(*client.Conflict)) {
		return fmt.Errorf("an import of size %d was begun here, and this source doesn't go on from it (%w)", was.Tree.N, err)
	}
	return err
}
