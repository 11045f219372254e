package admin

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// An Import is what importing a log would do.
type Import struct {
	Tree logstore.Tree
	sequencer.Inherited
	Assurances
	// Resumed means that an earlier import was cut short.
	Resumed bool

	log    Log
	source Source
	about  kind.About
	last   client.Checkpoint
	// timestamp is the latest that the old home is known to have signed.
	timestamp int64
}

// A refusal is a reason not to import, as opposed to a failure to find out.
type refusal struct{ error }

func cannotImport(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// ExamineImport checks a source's whole tree, and all that could stand in the way of
// running it here. It only reads. l has no store if its data folder is yet to be made.
func ExamineImport(ctx context.Context, l Log, source Source) (*Import, error) {
	p := &Import{log: l, source: source}
	err := p.examine(ctx)
	if _, fault := errors.AsType[*client.Fault](err); fault || logstore.IsHalt(err) || errors.As(err, new(refusal)) {
		return nil, fmt.Errorf("the log can't be imported, so nothing was changed: %s", reason(err))
	} else if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Import) examine(ctx context.Context) (err error) {
	l := p.log
	if !l.Config.Imported {
		return cannotImport("its config lacks `imported: true`, which keeps a sequencer from starting an empty log under the same key; add that in place of `inception`")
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
			return cannotImport("%s is here from an earlier import, with other content than the source's; if it is damaged, delete it", file.Path)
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
	if err != nil {
		return err
	}
	return reader.Files(ctx, tree, 0, keep, func(first int64, leaves []kind.Leaf) error {
		p.log.Progress(first+int64(len(leaves)), tree.N)
		return visit(first, leaves)
	})
}

// Apply carries out the import, in the store of the log or of its new data folder.
// It writes the head last, and is safe to run again if it was cut short.
func (p *Import) Apply(ctx context.Context, backend store.Store) error {
	p.log.Store = backend
	t, err := p.readTarget(ctx)
	if err == nil {
		err = p.write(ctx, t)
	}
	if err != nil {
		return fmt.Errorf("the import didn't finish, and can be run again: %s", reason(err))
	}
	return nil
}

func (p *Import) write(ctx context.Context, t target) error {
	l, c, stored := p.log, p.log.Config, p.log.stored()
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
	index := l.indexWriter()
	err := p.readFiles(ctx, stored.WriteOnce, func(first int64, leaves []kind.Leaf) error {
		if !c.Dedup {
			return nil
		}
		return index.see(ctx, first, leaves)
	})
	if err != nil {
		return err
	}
	if err := index.flush(ctx); err != nil {
		return err
	}
	// Copying may have taken hours.
	if err := p.checkStillStopped(ctx); err != nil {
		return err
	}
	if _, err := stored.PutFile(ctx, kind.File{Path: logstore.Checkpoint, Data: p.last.Note}, t.checkpointETag); err != nil {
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
	if _, err = p.log.stored().PutFile(ctx, kind.File{Path: logstore.About, Data: text}, ""); errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}
