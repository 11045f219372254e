package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// MaxParallel is the most batches that [Writer.Add] keeps in flight.
const MaxParallel = 64

const (
	// lengthBytes come before each entry of a bundle.
	lengthBytes = 2
	// linger is how long a batch that isn't full waits for more input.
	linger = 50 * time.Millisecond
)

// An Added is an entry that the log has.
type Added struct {
	Entry
	Index int64
	// Duplicate means that the log had it already. It is nil with [AddOptions.Proofs],
	// as a proof doesn't say.
	Duplicate *bool
	// Header is what the log says that it put before the entry, if anything.
	Header []byte
	// proof is the write side's, and is unchecked.
	proof *Proof
}

// AddOptions say how [Writer.Add] sends entries, and who hears of them.
type AddOptions struct {
	// Parallel is how many batches are in flight. With more than 1, they may
	// overtake one another.
	Parallel int
	// SkipBad goes on past entries that the log can't take.
	SkipBad bool
	// MaxHeader is the most that the log puts before each entry.
	MaxHeader int
	// Layout is the log's, which settles how large an entry may be.
	Layout kind.Layout
	// Proofs sends each entry alone, and has the write side prove it. [Target.ProveAdded]
	// then needs no tiles, which a private log's writer can't read.
	Proofs bool
	// Journal, if set, makes the run resume an earlier one. It needs a Parallel of 1.
	Journal *Journal
	// Report is given each batch's results, in the input's order.
	Report func(added []Added, skipped []Entry) error
}

// A Tally says what became of an input.
type Tally struct {
	// New and Duplicates got an index in this run, whether it was reported or not.
	New, Duplicates int64
	// Earlier entries were dealt with by earlier runs. Bad and Blank lines were skipped.
	Earlier, Bad, Blank int64
	// Unanswered entries were sent and got no index, so each may or may not be logged.
	Unanswered      int64
	FirstUnanswered string
	// Unended is where a growing file has a last line with no line end, which was left
	// for the next run.
	Unended string
}

// An adder is one call of [Writer.Add].
type adder struct {
	*Writer
	AddOptions
	// input is being read ahead. Only Add's own goroutine takes from it, and sets end:
	// io.EOF, or the error at which the input stopped.
	input <-chan read
	end   error
	// maxBatch is the most entries that the log is known to take at once.
	maxBatch atomic.Int64
	// header is the room that each entry needs for the log's header: the most there
	// can be, until an answer shows it.
	header atomic.Int64

	// These belong to the batch whose turn it is to report. err is the first failure.
	// The tally's Blank and Unended are the exception: gather sets them.
	tally Tally
	err   error
}

// Add logs entries in batches, and stops at the first error. If that is the
// input's, or a [BadEntry], everything before it is logged first.
//
// The input is read on a goroutine of its own, which Add doesn't wait for: a
// read from a terminal or a pipe can't be interrupted.
func (w *Writer) Add(ctx context.Context, input iter.Seq2[Entry, error], o AddOptions) (Tally, error) {
	if o.Journal != nil && o.Parallel != 1 {
		return Tally{}, errors.New("a journal follows one batch at a time")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := &adder{Writer: w, AddOptions: o, input: readAhead(ctx, input, o.Layout.MaxEntry())}
	a.header.Store(int64(o.MaxHeader))
	a.maxBatch.Store(int64(cmp.Or(max(w.about.MaxBatchEntries, 0), kind.MaxTicketEntries)))
	if o.Proofs {
		a.maxBatch.Store(1)
	}
	if o.Journal != nil {
		if err := a.resume(ctx); err != nil {
			return a.tally, err
		}
	}

	// A batch holds a slot until it has reported, and reports only after the one before it.
	slots, awaitTurn := make(chan struct{}, o.Parallel), func() {}
	for entries := a.gather(ctx, slots); entries != nil; entries = a.gather(ctx, slots) {
		var running sync.WaitGroup
		awaitPrevious := awaitTurn
		running.Go(func() {
			err := a.add(ctx, entries, awaitPrevious)
			awaitPrevious()
			if a.err = cmp.Or(a.err, err); a.err != nil {
				cancel()
			}
			<-slots
		})
		awaitTurn = running.Wait
	}
	awaitTurn()
	if errors.Is(a.end, io.EOF) {
		a.end = nil
	}
	return a.tally, cmp.Or(a.err, ctx.Err(), a.end)
}

// A read is an input's next entry, or why there is none.
type read struct {
	Entry
	err error
}

func readAhead(ctx context.Context, input iter.Seq2[Entry, error], limit int) <-chan read {
	reads := make(chan read, tiles.Width*tiles.MaxEntry/limit)
	put := func(e Entry, err error) bool {
		if e.Bad == nil && len(e.Data) > limit {
			e.Bad = e.tooLong(limit)
		}
		select {
		case reads <- read{e, err}:
			return err == nil
		case <-ctx.Done():
			return false
		}
	}
	go func() {
		input(put)
		put(Entry{}, io.EOF)
	}()
	return reads
}

// gather returns the next batch's entries once it has taken a slot for them, or nil at
// the end. The batch goes on filling while every slot is taken.
func (a *adder) gather(ctx context.Context, slots chan<- struct{}) (entries []Entry) {
	// A batch that travels alone has a whole round to itself, so it is as large as a
	// ticket can be. Parallel batches are smaller, to bound their memory.
	maxEntries, room := kind.MaxTicketEntries, kind.MaxTicketBytes-a.cost(a.Layout.MaxEntry())
	if a.Parallel > 1 {
		maxEntries, room = 1000, 1<<20
	}
	maxEntries = min(maxEntries, int(a.maxBatch.Load()))
	var lingered <-chan time.Time
	for due := false; a.end == nil || entries != nil; {
		// A nil channel is never ready, which turns its case off.
		more, slot := a.input, slots
		if a.end != nil || len(entries) == maxEntries || room < 0 {
			more = nil
		} else if !due || len(more) > 0 {
			slot = nil
		}
		select {
		case next := <-more:
			switch {
			case next.err != nil:
				a.end = next.err
			case next.blank:
				a.tally.Blank++
			case next.unended:
				a.tally.Unended = next.Location()
			case next.Bad != nil && !a.SkipBad:
				a.end = BadEntry{next.Bad}
			default:
				if entries == nil {
					lingered = time.After(linger)
				}
				entries = append(entries, next.Entry)
				room -= a.cost(len(next.Data))
			}
		case <-lingered:
			due = true
		case slot <- struct{}{}:
			if ctx.Err() != nil {
				return nil
			}
			return entries
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// cost returns the most that an entry of some size takes of a ticket.
func (a *adder) cost(size int) int {
	if a.Layout.Bodies {
		// The batch may go as JSON, and no answer shows all that the log puts before a body.
		return a.MaxHeader + base64.StdEncoding.EncodedLen(size)
	}
	return lengthBytes + int(a.header.Load()) + size
}

// A batch is a stretch of the input that goes to the log as one ticket.
type batch struct {
	entries []Entry
	// limit is the size of the largest entry that is sent.
	limit int
	// key is the Idempotency-Key.
	key string
	// proving means that its one entry goes by the route that answers with a proof.
	proving bool
}

// split returns the entries that are sent, and the others with their reasons.
func (b batch) split() (sent, skipped []Entry) {
	sent = make([]Entry, 0, len(b.entries))
	for _, e := range b.entries {
		if e.Bad == nil && len(e.Data) > b.limit {
			e.Bad = e.tooLong(b.limit)
		}
		if e.Bad == nil {
			sent = append(sent, e)
		} else {
			skipped = append(skipped, e)
		}
	}
	return sent, skipped
}

// add logs some entries, as one batch unless the log refuses that and names a limit.
func (a *adder) add(ctx context.Context, entries []Entry, awaitTurn func()) (stop error) {
	for limit := a.Layout.MaxEntry(); len(entries) > 0; {
		b := batch{entries[:min(len(entries), int(a.maxBatch.Load()))], limit, rand.Text(), a.Proofs}
		// The journal has a batch before the log does.
		if err := a.Journal.setPending(&b); err != nil {
			return err
		}
		added, err := a.send(ctx, b)
		if !errors.As(err, new(notLogged)) {
			awaitTurn()
			if err := a.finish(b, added, err); err != nil {
				return err
			}
			entries = entries[len(b.entries):]
			continue
		}
		// The batch is certainly not logged, so its lines may change before the next run.
		if saveErr := a.Journal.setPending(nil); saveErr != nil {
			return errors.Join(err, saveErr)
		}
		maxBatch, maxEntry := limitsIn(err)
		long := slices.IndexFunc(b.entries, func(e Entry) bool { return e.Bad == nil && len(e.Data) > maxEntry })
		switch {
		case 0 < maxBatch && maxBatch < len(b.entries):
			a.maxBatch.Store(int64(maxBatch))
		case maxEntry < 1 || maxEntry >= limit || long < 0:
			return err
		case a.SkipBad:
			limit = maxEntry
		default:
			entries, stop = entries[:long], fmt.Errorf("%s was refused: %w", entries[long].Location(), err)
		}
	}
	return stop
}

// limitsIn returns the limit that a refusal names, on a batch's entries or on an entry's
// bytes, and 0 for the other. A log.json may be stale, and has only the first of them.
func limitsIn(err error) (maxBatch, maxEntry int) {
	if refused, ok := errors.AsType[*statusError](err); ok {
		_, _ = fmt.Sscanf(refused.detail, "the batch has more than %d entries", &maxBatch)
		_, _ = fmt.Sscanf(refused.detail, "a ticket holds 1 to %d entries", &maxBatch)
		_, _ = fmt.Sscanf(refused.detail, "entry %d: %d bytes is over the limit of %d", new(int), new(int), &maxEntry)
	}
	return maxBatch, maxEntry
}

// finish counts a batch that was sent, reports it, and only then moves the journal past
// it: results that couldn't be reported come again in the next run.
func (a *adder) finish(b batch, added []Added, err error) error {
	sent, skipped := b.split()
	if err != nil {
		a.tally.Unanswered += int64(len(sent))
		a.tally.FirstUnanswered = cmp.Or(a.tally.FirstUnanswered, sent[0].Location())
	}
	for _, e := range added {
		a.header.Store(int64(len(e.Header)))
		if e.Duplicate != nil && *e.Duplicate {
			a.tally.Duplicates++
		} else {
			a.tally.New++
		}
	}
	if err := cmp.Or(a.err, err); err != nil {
		return err
	}
	a.tally.Bad += int64(len(skipped))
	if err := a.Report(added, skipped); err != nil {
		return err
	}
	return a.Journal.advance(added)
}

// resume reads past what earlier runs did, and settles the batch that the last one left
// unanswered by sending the very same ticket again.
func (a *adder) resume(ctx context.Context) error {
	j := a.Journal
	b, err := j.replay(ctx, a.input)
	if err != nil {
		return err
	}
	a.tally.Earlier = j.state.Done.Entries
	if j.state.Pending == nil {
		return nil
	}
	doubt := j.keyLapsed()
	if doubt == nil {
		added, err := a.send(ctx, b)
		// A refusal speaks for this attempt alone, and not for the earlier run's.
		if !hasStatus(err, http.StatusRequestEntityTooLarge) {
			return a.finish(b, added, err)
		}
		doubt = fmt.Errorf("the log now refuses it as too large (%w)", err)
	}
	switch j.InDoubt {
	case SkipInDoubt:
		a.tally.Earlier += int64(len(b.entries))
		return j.advance(nil)
	case ResendInDoubt:
		return a.add(ctx, b.entries, func() {})
	}
	return fmt.Errorf("%w: the entries from %s to %s got no answer, and %w. If the log has them, they are together, at index %d or later",
		ErrInDoubt, b.entries[0].Location(), b.entries[len(b.entries)-1].Location(), doubt, j.state.Pending.LogSize)
}
