// Package admin holds an operator's jobs on a log's storage. It rebuilds a
// log's head and index records from its tiles, after a table was lost or rolled
// back; seals a log, and imports one; and deals with parked tickets.
//
// [Examine] only reads, and gives a [Plan]; [Plan.Apply] carries it out. A round's
// bundles are stored before it is signed, so a tree that takes in every stored
// bundle extends every checkpoint that was ever signed. Recovery builds that
// tree or none: whatever would leave a stored tile out is refused.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/witness"
)

// A Log is the log to work on, and where it is kept.
type Log struct {
	Config *config.Log
	Store  store.Store
	Keys   sequencer.KeySource
	Now    func() time.Time
	// Quiet is the longest that a sequencer can run. One that committed to a head
	// since lost could still write tiles and sign, so the log must have been
	// halted for this long. It is 0 where no sequencer can run meanwhile.
	Quiet time.Duration
	// HTTP reaches the config's witnesses. Those named in Excused needn't answer.
	HTTP    *http.Client
	Excused []string
	// Progress is told how many entries have been read, and of how many.
	Progress func(done, total int64)

	// planned are files that are read as if they were stored already.
	planned []kind.File
}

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
	// IndexRecords is how many entries get their index record checked or written.
	IndexRecords int64
	// Park holds the queued tickets of which nobody can tell if they were logged.
	Park []store.QueueKey
	// Witnesses have all seen no further than Size, or were excused.
	Witnesses []witness.Sighting
	// Wait is how much longer the log must stay halted before Apply.
	Wait time.Duration

	log Log
	// head replaces the one that is stored under its Version.
	head logstore.Head
}

func refuse(format string, args ...any) error {
	return fmt.Errorf("recovery could fork the log, so nothing was changed: "+format, args...)
}

func (l Log) stored() logstore.Log { return logstore.Of(l.Store, l.Config) }

func (l Log) reader() client.Log {
	return client.Log{Format: l.Config.Kind, TryWider: true, Fetch: func(ctx context.Context, path string, buf []byte) ([]byte, error) {
		if i := slices.IndexFunc(l.planned, func(f kind.File) bool { return f.Path == path }); i >= 0 {
			return append(buf[:0], l.planned[i].Data...), nil
		}
		data, _, err := l.stored().File(ctx, path)
		// The auditor reuses what it is given, and the store's bytes aren't ours.
		return append(buf[:0], data...), err
	}}
}

// audit checks a whole tree, and shows its leaves in order.
func (l Log) audit(ctx context.Context, tree tlog.Tree, visit client.Visit) error {
	return l.reader().Audit(ctx, tree, 0, func(first int64, leaves []kind.Leaf) error {
		l.Progress(first+int64(len(leaves)), tree.N)
		return visit(first, leaves)
	})
}

// Examine checks the whole tree, and works out what recovery would do.
func Examine(ctx context.Context, l Log) (*Plan, error) {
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
	note, _, err := l.stored().File(ctx, logstore.Checkpoint)
	if errors.Is(err, store.ErrNotFound) {
		return nil, refuse("the log has no checkpoint to check its tiles against; put back any copy of one, such as the end of a saved proof")
	} else if err != nil {
		return nil, err
	}
	published, keys, err := l.checkCheckpoint(ctx, note, old == nil)
	if err != nil {
		return nil, err
	}
	stored, err := l.survey(ctx, published)
	if err != nil {
		return nil, err
	}
	p := &Plan{Published: published.N, log: l, head: logstore.Head{Version: version}}
	keep, err := p.planHead(ctx, old, stored, keys)
	if err != nil {
		return nil, err
	}
	if err := l.checkNothingBeyond(ctx, p.Size); err != nil {
		return nil, err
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
	if p.Witnesses, err = l.askWitnesses(ctx, l.HTTP, l.Excused, note, p.Size); err != nil {
		return nil, refuse("%w", err)
	}
	return p, nil
}

// checkNameAndPrivacy holds the config to what storage knows besides the head. With that
// lost, only the claim, the born records and the place of the files show a change.
func (l Log) checkNameAndPrivacy(ctx context.Context) error {
	if err := l.stored().CheckOrigin(ctx, l.Config.Origin); err != nil && !errors.Is(err, store.ErrNotFound) {
		return refuse("%s", reason(err))
	}
	_, err := l.stored().FindBorn(ctx, l.Config.Origin)
	if err = cmp.Or(err, l.stored().CheckNoOtherPrivacy(ctx)); logstore.IsHalt(err) {
		return refuse("%w", err)
	}
	return err
}

// planRecords decides whether recovery is needed, and if so, what it does about index
// records and queued tickets, and how long it waits. keep is that of [Plan.planHead].
func (p *Plan) planRecords(ctx context.Context, old *logstore.Head, status logstore.Status, keep bool) error {
	l := p.log
	halted, epoch := status.Halted(p.head.Version), cmp.Or(old, &logstore.Head{}).Epoch
	recorded, _, err := l.stored().Recorded(ctx, epoch, p.head.Before.Size)
	if err != nil {
		return err
	}
	p.Needed = halted || !keep || !recorded
	if !p.Needed {
		return nil
	}
	if p.head.Dedup {
		p.IndexRecords, l.planned = p.head.Before.Size, p.Tiles
		if err := l.checkIndex(ctx, p.head.Before.Merkle(), old == nil); err != nil {
			return err
		}
	}
	if err := p.planQueue(ctx, status.Shards, !p.head.Dedup && !recorded); err != nil {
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
func (l Log) readHead(ctx context.Context) (*logstore.Head, string, error) {
	h, err := l.stored().ReadHead(ctx)
	switch {
	case errors.Is(err, logstore.ErrDamaged):
		return nil, h.Version, nil
	case err != nil || h.Version == "":
		return nil, "", err
	}
	if halt, ok := errors.AsType[*logstore.Halt](h.CheckIdentity(l.Config)); ok {
		return nil, "", refuse("the config differs from the head: %s", halt.Reason)
	}
	return &h, h.Version, nil
}

// checkCheckpoint returns the published tree, which one of the config's own keys
// must have signed, and the keys that did.
func (l Log) checkCheckpoint(ctx context.Context, note []byte, headLost bool) (tlog.Tree, []string, error) {
	signers, err := sequencer.Signers(ctx, l.Config, l.Keys)
	if err != nil {
		return tlog.Tree{}, nil, err
	}
	var tree tlog.Tree
	var keys []string
	var signedKind string
	for _, signer := range signers {
		trust, err := policy.ForKeys(signer.VerifierKey())
		if err != nil {
			return tlog.Tree{}, nil, err
		}
		if verified, err := trust.Verify(note, policy.Options{}); err == nil {
			tree, keys = verified.Tree, append(keys, signer.VerifierKey())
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
func (l Log) checkKind(signed string) error {
	switch name := l.Config.KindName; {
	case signed == "" && l.Config.Kind.Traits().SignsKind:
		return refuse("the log hasn't signed that its kind is %s; put back the config's kind, or a copy of the checkpoint that has all its lines", name)
	case signed != "" && signed != name:
		return refuse("the log has signed that its kind is %s, and the config says %s; put that back", signed, name)
	}
	return nil
}

// reason returns an error's words, without a halt's prefix.
func reason(err error) string {
	if halt, ok := errors.AsType[*logstore.Halt](err); ok {
		return halt.Reason
	}
	return err.Error()
}
