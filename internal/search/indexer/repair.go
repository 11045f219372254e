package indexer

import (
	"context"
	"errors"

	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
)

// scrubPages is about how many files one check reads.
const scrubPages = 64

// damageIn returns the read that failed, if an error shows that a segment's file is
// lost or has changed.
func damageIn(err error) (search.FileError, bool) {
	failed, ok := errors.AsType[search.FileError](err)
	return failed, ok && (errors.Is(err, store.ErrNotFound) || errors.Is(err, search.ErrDamaged))
}

// repair drops a damaged segment and all that follow it, and indexes their entries as if
// they were new. So it needs no record of its own: the statement says how far it has come.
// If the run dies before it publishes one, the damage is found again.
func (r *run) repair(ctx context.Context, damage search.FileError) error {
	r.logger.WarnContext(ctx, "a file of the search index is lost or damaged, so the index is built again from its segment on", "from", damage.Segment.Start, "error", damage)
	// Where one file is damaged others may be, so the next run checks too.
	r.progress.Checked = 0
	intact := r.statement
	// The tree's hash is now wrong, but extend adds at least one segment, and sets it.
	intact.Cover, intact.Tree.N = intact.Cover[:before(intact.Cover, damage.Segment.Start)], damage.Segment.Start
	dropped := len(r.statement.Cover) - len(intact.Cover)
	err := r.extend(ctx, intact)
	if err == nil {
		r.metrics.Record(repairsMetric, float64(dropped))
	}
	return err
}

// scrub reads the next few of the index's files, and so in time all of them. It goes
// round the cover from where the last check stopped.
func (r *run) scrub(ctx context.Context) error {
	p, cover := &r.progress, r.statement.Cover
	p.Checked = r.now()
	for seen, left := 0, scrubPages; seen < len(cover) && left > 0; seen++ {
		s := cover[before(cover, p.ScrubFrom)%len(cover)]
		if s.Start != p.ScrubFrom {
			p.ScrubFrom, p.ScrubPage = s.Start, 0
		}
		pages, err := s.Pages(r.fetch(ctx))
		if err != nil {
			return err
		}
		unread := pages[min(p.ScrubPage, len(pages)):]
		if _, err := r.readPairs(ctx, unread[:min(left, len(unread))]); err != nil {
			return err
		}
		if len(unread) > left {
			p.ScrubPage += left
			break
		}
		p.ScrubFrom, p.ScrubPage = s.End, 0
		left -= len(unread) + 1
	}
	return nil
}
