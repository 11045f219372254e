package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/witness"
)

// A Plan is what recovery would do.
type Plan struct {
	// Needed is false for a log whose head and records are in order.
	Needed bool
	// Found describes the head as it is.
	Found string
	// Published is the checkpoint's size, and Size the size that the log will have.
	Published, Size int64
	// Tiles are hash tiles that a round didn't get to write.
	Tiles []kind.File
	// DedupRecords is how many entries get their dedup record checked or written.
	DedupRecords int64
	// Park holds the queued tickets of which nobody can tell if they were logged.
	Park []store.QueueKey
	// Witnesses have all seen no further than Size, or were excused.
	Witnesses []witness.SeenSize
	// Wait is how much longer the log must stay halted before Apply.
	Wait time.Duration

	log StoredLog
	// head replaces the one that is stored under its Version.
	head logstore.Head
}

func refuse(format string, args ...any) error {
	return fmt.Errorf("recovery could fork the log, so nothing was changed: "+format, args...)
}

// Examine checks the whole tree, and works out what recovery would do.
func Examine(ctx context.Context, l StoredLog) (*Plan, error) {
	if err := l.CheckUnsealed(ctx); err != nil {
		return nil, err
	}
	old, version, err := l.readHead(ctx)
	if err != nil {
		return nil, err
	}
	status, err := l.stored().ReadStatus(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.checkNameAndPrivacy(ctx); err != nil {
		return nil, err
	}
	note, _, err := l.stored().File(ctx, logstore.CheckpointFile)
	if errors.Is(err, store.ErrNotFound) {
		return nil, refuse("the log has no checkpoint to check its tiles against; put back any copy of one, such as the end of a saved proof")
	} else if err != nil {
		return nil, err
	}
	published, keys, err := l.checkCheckpoint(ctx, note, old == nil)
	if err != nil {
		return nil, err
	}
	p, keep := &Plan{Published: published.N, log: l, head: logstore.Head{Version: version}}, false
	stored, err := l.survey(ctx, published)
	if err == nil {
		keep, err = p.planHead(ctx, old, stored, keys)
	}
	if err == nil {
		err = l.checkNothingBeyond(ctx, p.Size)
	}
	if err != nil {
		return nil, l.nameObstacles(ctx, published.N, err)
	}
	if err := l.checkNoCopyUnfinished(ctx, p.Size); err != nil {
		return nil, err
	}
	if !keep {
		p.Tiles = stored.missing
	}
	if err := p.checkDedup(ctx, stored); err != nil {
		return nil, err
	}
	if err := p.planRecords(ctx, old, status, keep); err != nil || !p.Needed {
		return p, err
	}
	// All that is stored may be an old copy, which only a witness can tell.
	if p.Witnesses, err = l.askWitnesses(ctx, note, p.Size); err != nil {
		return nil, refuse("%w", err)
	}
	return p, nil
}

// checkNameAndPrivacy holds the config to what storage knows besides the head. With that
// lost, only the claim, the born records and the place of the files show a change.
func (l StoredLog) checkNameAndPrivacy(ctx context.Context) error {
	if err := l.stored().CheckUnfenced(ctx, l.Config.Origin); err != nil {
		return refuse("%s", reason(err))
	}
	_, err := l.stored().FindBorn(ctx, l.Config.Origin)
	if err = cmp.Or(err, l.stored().CheckNoOtherPrivacy(ctx)); logstore.IsHalt(err) {
		return refuse("%w", err)
	}
	return err
}

// planRecords decides whether recovery is needed, and if so, what it does about dedup
// records and queued tickets, and how long it waits. keep means that the new head keeps
// the old one's round.
func (p *Plan) planRecords(ctx context.Context, old *logstore.Head, status logstore.Status, keep bool) error {
	l := p.log
	halted, epoch := status.Halted(p.head.Version), cmp.Or(old, &logstore.Head{}).Epoch
	recorded, _, err := l.stored().HasMark(ctx, epoch, p.head.Before.Size)
	if err != nil {
		return err
	}
	p.Needed = halted || !keep || !recorded
	if !p.Needed {
		return nil
	}
	if p.head.Dedup {
		p.DedupRecords, l.planned = p.head.Before.Size, p.Tiles
		if err := l.checkDedupRecords(ctx, p.head.Before.Merkle(), old == nil); err != nil {
			return err
		}
	}
	// A replica that stalled can write its round's mark into a database that has lost earlier receipts.
	lostReceipts := !recorded || !keep && l.Store.FailsOver
	if err := p.planQueue(ctx, status.Shards, !p.head.Dedup && lostReceipts); err != nil {
		return err
	}
	// Where there is nothing to wait out, a clock that dated the halt far ahead
	// mustn't make one wait.
	p.Wait = l.Quiet
	if halted && l.Quiet > 0 {
		p.Wait = max(l.Quiet-l.Now().Sub(time.UnixMilli(status.Halt.Since)), 0)
	}
	return nil
}

// readHead returns no head, and still its version, for one that is damaged.
func (l StoredLog) readHead(ctx context.Context) (*logstore.Head, string, error) {
	h, err := l.stored().ReadHead(ctx)
	switch {
	case errors.Is(err, logstore.ErrDamaged):
		return nil, h.Version, nil
	case err != nil || h.Version == "":
		return nil, "", err
	}
	if err := h.CheckIdentity(l.Config); err != nil {
		return nil, "", refuse("the config differs from the head: %w", reason(err))
	}
	return &h, h.Version, nil
}

// checkCheckpoint returns the published tree, which one of the config's own keys
// must have signed, and the keys that did.
func (l StoredLog) checkCheckpoint(ctx context.Context, note []byte, headLost bool) (tlog.Tree, []string, error) {
	configured, err := sequencer.VerifierKeys(ctx, l.Config, l.Keys)
	if err != nil {
		return tlog.Tree{}, nil, err
	}
	var tree tlog.Tree
	var keys []string
	var signedKind string
	for _, key := range configured {
		if verified, err := policy.VerifyWith(note, key); err == nil {
			tree, keys = verified.Tree, append(keys, key)
			signedKind = cmp.Or(signedKind, verified.Kind)
		}
	}
	if keys == nil {
		return tlog.Tree{}, nil, refuse("none of the config's keys signed the checkpoint; put back the log's origin, keys and seed, or restore the checkpoint")
	}
	if headLost {
		return tree, keys, l.checkKind(signedKind)
	}
	return tree, keys, nil
}

// checkKind stands in for a lost head. The tiles of two kinds can be alike, and a
// log that signed the wrong kind would vouch for headers that its writers made up.
func (l StoredLog) checkKind(signed string) error {
	switch name := l.Config.KindName; {
	case signed == "" && l.Config.Kind.Traits().SignsKind:
		return refuse("the log hasn't signed that its kind is %s; put back the config's kind, or a copy of the checkpoint that has all its lines", name)
	case signed != "" && signed != name:
		return refuse("the log has signed that its kind is %s, and the config says %s; put that back", signed, name)
	}
	return nil
}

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
		if err := l.writeDedupRecords(ctx, l.passOver(ctx, p.head.Before.Merkle())); err != nil {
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
