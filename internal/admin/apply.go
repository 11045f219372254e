package admin

import (
	"context"
	"errors"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
)

// Apply carries out the plan. It writes the head last, so the log stays halted
// until all else is in place, and it is safe to run again if it was cut short.
func (p *Plan) Apply(ctx context.Context) error {
	l, stored := p.log, p.log.stored()
	if !p.Needed {
		return nil
	}
	if p.Wait > 0 {
		return refuse("a sequencer may still be at work on the lost head; run this again once the log's status has said halted for %v, at least %v from now", l.Quiet, p.Wait.Round(time.Second))
	}
	if err := stored.ClaimOrigin(ctx, l.Config.Origin); err != nil {
		return err
	}
	for _, file := range p.Tiles {
		if err := stored.WriteOnce(ctx, file); err != nil {
			return err
		}
	}
	if p.head.Dedup {
		if err := l.indexWriter().over(ctx, l, p.head.Before.Merkle()); err != nil {
			return err
		}
	}
	if err := stored.Park(ctx, p.Park); err != nil {
		return err
	}
	return p.writeHead(ctx)
}

// writeHead is the last step of a recovery or an import.
func (p *Plan) writeHead(ctx context.Context) error {
	stored := p.log.stored()
	// The mark is under the new head's epoch, so it counts for no other head.
	if err := stored.PutRecords(ctx, []store.Record{logstore.NewMark(p.head.Epoch, p.head.Before.Size)}); err != nil {
		return err
	}
	// Whatever the new head holds, the next scheduled run must load it.
	if _, err := stored.UpdateStatus(ctx, func(s *logstore.Status) { s.Checked = 0 }); err != nil {
		return err
	}
	_, err := stored.WriteHead(ctx, p.head)
	if errors.Is(err, logstore.ErrMoved) {
		return errors.New("the head changed meanwhile, and was left alone; run this again")
	}
	return err
}
