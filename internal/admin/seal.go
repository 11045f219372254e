package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/store"
)

// writeLife is longer than a frontend takes from admitting a ticket to accepting it.
const writeLife = time.Minute

// A Seal is what sealing a log would do.
type Seal struct {
	// Tree is the log's last.
	Tree logstore.Tree
	// Begun means that the log is sealed already, perhaps not in every store.
	Begun bool
	// Wait is how long Apply lets writes that are under way reach the queue.
	Wait time.Duration

	log  StoredLog
	head logstore.Head
}

func cannotSeal(format string, args ...any) error {
	return fmt.Errorf("the log can't be sealed, so nothing was changed: "+format, args...)
}

// letItRun is the advice when a sequencer still has work to do.
const letItRun = "let the log run until `kiln status` shows it frozen and idle, and try again"

// ExamineSeal checks that a log has published all that it has accepted. It only
// reads, and needs no key.
func ExamineSeal(ctx context.Context, l StoredLog) (*Seal, error) {
	stored := l.stored()
	head, headErr := stored.ReadHead(ctx)
	if headErr != nil && !errors.Is(headErr, logstore.ErrDamaged) {
		return nil, headErr
	}
	claim, err := stored.ReadClaim(ctx, l.Config.Origin)
	switch {
	case logstore.IsHalt(err):
		return nil, cannotSeal("%s", reason(err))
	case err != nil:
		return nil, err
	case claim.Sealed != nil && !head.Sealed:
		// The state table was restored or lost.
		s := &Seal{Tree: claim.Sealed.After, Begun: true, log: l, head: *claim.Sealed}
		s.head.Version, s.head.Sealed = head.Version, false
		return s, nil
	case headErr != nil:
		return nil, cannotSeal("%w; run `kiln recover` first", headErr)
	case head.Version == "":
		return nil, cannotSeal("it has no head here; check --data or --stack, and if the head was lost, run `kiln recover` first")
	}
	if err := head.CheckIdentity(l.Config); err != nil {
		return nil, cannotSeal("the config differs from the head: %s", reason(err))
	}
	s := &Seal{Tree: head.After, Begun: head.Sealed, log: l, head: head}
	switch {
	case head.Sealed:
		return s, nil
	case claim.Importing != nil:
		return nil, cannotSeal("it hasn't run since its import; %s", letItRun)
	case !l.Config.FrozenAt(l.Now()):
		return nil, cannotSeal("it isn't frozen; set `frozen: true` in its config first")
	}
	if s.Wait, err = l.untilWritesEnd(ctx, head); err != nil {
		return nil, err
	}
	if err := s.checkQueue(ctx); err != nil {
		return nil, err
	}
	return s, cmp.Or(s.checkFiles(ctx), s.checkRemovals(ctx))
}

// checkRemovals refuses while an erasure or an expiry isn't carried out. A sealed log signs no new
// index, so the terms of those bodies would stay.
func (s *Seal) checkRemovals(ctx context.Context) error {
	if !s.log.Config.Kind.Layout().Bodies {
		return nil
	}
	index := bodies.NoIndex
	kept, _, err := logstore.ReadProgress[bodies.Progress](ctx, s.log.stored(), bodies.Slot)
	if err == nil && s.log.Config.Followers[bodies.IndexSlot].Settings != nil {
		index, _, err = logstore.ReadProgress[bodies.IndexProgress](ctx, s.log.stored(), bodies.IndexSlot)
	}
	if below, _ := kept.Finished(index); err == nil && (below < s.head.After.Size || kept.Epoch != s.head.Epoch) {
		return cannotSeal("an erasure or an expiry may not be carried out yet; let the log run for a minute or two, and try again")
	}
	return err
}

// untilWritesEnd returns how much longer a frontend may accept a ticket. The config
// at hand needn't be the one that is deployed, so it goes by the log's status.
func (l StoredLog) untilWritesEnd(ctx context.Context, head logstore.Head) (time.Duration, error) {
	if l.Quiet == 0 {
		return 0, nil
	}
	status, err := l.stored().ReadStatus(ctx)
	if err != nil {
		return 0, err
	}
	var since time.Time
	switch ends := l.Config.Kind.Traits().FreezeAt; {
	case status.FrozenSince != 0:
		since = time.UnixMilli(status.FrozenSince)
	case status.Halted(head.Version):
		since = time.UnixMilli(status.Halt.Since)
	case !ends.IsZero() && ends.Before(l.Now()):
		since = ends
	default:
		return 0, cannotSeal("it still takes entries; deploy this version of Kiln with `frozen: true`, and wait a minute for the sequencer to take that up")
	}
	return min(max(writeLife-l.Now().Sub(since), 0), writeLife), nil
}

// checkQueue refuses while any ticket that was accepted isn't logged.
func (s *Seal) checkQueue(ctx context.Context) error {
	stored := s.log.stored()
	err := ScanQueue(ctx, stored, func(item store.Item, logged bool) error {
		s.head.Shards = max(s.head.Shards, int(item.Key.Shard)+1)
		if !logged {
			return cannotSeal("its queue holds tickets that aren't logged yet; %s", letItRun)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// This comes second, as parking moves an item this way.
	parked, _, err := stored.ReadQueue(ctx, store.QueueKey{Shard: store.Parked}, 1)
	if len(parked) > 0 {
		return cannotSeal("it has parked tickets, which it could never log afterwards; see `kiln recover --parked`, and queue or drop each")
	}
	return err
}

// checkFiles refuses unless the log's files show all that its head knows. A sealed
// log repairs none of them, and its next home sees nothing else.
func (s *Seal) checkFiles(ctx context.Context) error {
	stored, head := s.log.stored(), s.head
	published, err := stored.ReadCheckpoint(ctx)
	if err != nil {
		return err
	}
	beyond, err := s.log.findBeyond(ctx, head.After.Size)
	switch {
	case err != nil:
		return err
	case len(beyond) > 0 || published.Tree.N > head.After.Size:
		return cannotSeal("its files go further than its head of size %d; if it has just logged more, try again, and otherwise run `kiln recover` first", head.After.Size)
	case published.Tree != head.After.Merkle() || !slices.ContainsFunc(head.Keys, policy.SignedBy(published.Note)):
		return cannotSeal("its tree of size %d has no signed checkpoint yet; %s", head.After.Size, letItRun)
	}
	about, _, err := stored.ReadAbout(ctx)
	if err != nil {
		return err
	}
	if about.Origin != head.Origin || about.Private != head.Private || !slices.Equal(about.RetiredKeys, head.RetiredKeys) {
		return cannotSeal("its log.json is out of date; %s", letItRun)
	}
	return nil
}

// Apply seals the log. It returns its last tree, and how many tickets came too late
// and are parked. It is safe to run again if it was cut short.
func (s *Seal) Apply(ctx context.Context) (last logstore.Tree, parked int, err error) {
	if s.Wait > 0 {
		if err := wait.For(ctx, s.Wait); err != nil {
			return last, 0, err
		}
		if s, err = ExamineSeal(ctx, s.log); err != nil {
			return last, 0, err
		}
	}
	// The head goes first. This one write decides the seal as it would a round: no
	// sequencer can commit after it, however long it has stalled. A size that was
	// put in the bucket before could still be passed.
	for try := 1; !s.head.Sealed; try++ {
		head := s.head
		head.Sealed, head.Before, head.Manifest, head.Parked = true, head.After, nil, nil
		head, err = s.log.stored().WriteHead(ctx, head)
		switch {
		case err == nil:
			s = &Seal{log: s.log, head: head}
		case errors.Is(err, logstore.ErrMoved) && try < 3:
			// A sequencer has settled the last round, or the write lost to itself.
			if s, err = ExamineSeal(ctx, s.log); err != nil {
				return last, 0, err
			}
		default:
			return last, 0, fmt.Errorf("%w; the log may be sealed or not, so run this again", err)
		}
	}
	if _, parked, err = s.log.stored().FinishSeal(ctx, s.head); err != nil {
		return last, parked, fmt.Errorf("%w; the log signs no more, and its seal isn't finished, so run this again", err)
	}
	return s.head.After, parked, nil
}

// ErrSealed means that a log is sealed, so that nothing may give it a head or a ticket.
var ErrSealed = errors.New("the log is sealed, and nothing unseals it")

// CheckUnsealed returns [ErrSealed] if the log's head, its claim or its log.json holds a
// seal. The last shows one in an old snapshot that was given the log's newest files.
func (l StoredLog) CheckUnsealed(ctx context.Context) error {
	head, headErr := l.stored().ReadHead(ctx)
	claim, err := l.stored().ReadClaim(ctx, l.Config.Origin)
	switch {
	case head.Sealed || claim.Sealed != nil:
		return fmt.Errorf("%w; to carry it on, import it into another home", ErrSealed)
	case headErr != nil && !errors.Is(headErr, logstore.ErrDamaged):
		return headErr
	case logstore.IsHalt(err):
		return refuse("%s", reason(err))
	case err != nil:
		return err
	}
	about, _, err := l.stored().ReadAbout(ctx)
	if about.SealedSize != nil && *about.SealedSize >= head.After.Size {
		return fmt.Errorf("%w: its log.json says so, at size %d; to carry it on, import it into another home", ErrSealed, *about.SealedSize)
	}
	return err
}
