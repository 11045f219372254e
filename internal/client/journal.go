package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/lines"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

const (
	journalFormat = 1
	// keyLife is a day short of the time for which a log knows an Idempotency-Key.
	keyLife = 29 * 24 * time.Hour
)

// ErrInDoubt means that the log can no longer be asked whether it has the batch that an
// earlier run left unanswered. Nothing is logged or saved until [Journal.InDoubt] says
// what to do.
var ErrInDoubt = errors.New("a batch of an earlier run is in doubt")

// The values of [Journal.InDoubt].
const (
	// SkipInDoubt takes the batch for logged.
	SkipInDoubt = "skip"
	// ResendInDoubt sends it as a new one, which is always safe in a log with dedup.
	ResendInDoubt = "resend"
)

// A Journal lets one run of [Writer.Add] resume where another stopped, however it
// stopped. A batch's bounds and key are saved before it is sent, so the next run sends
// the very same ticket, which the log takes once.
//
// A nil Journal keeps nothing.
type Journal struct {
	// InDoubt is the user's answer to [ErrInDoubt], or empty.
	InDoubt string

	file  *StateFile
	state journalState
	// format is the log's.
	format kind.Format
	// size is one that the log has reached.
	size int64
	// holder is whose token the run has.
	holder string
	// afterSkipping replaces the saved end of a pending batch that was sent without the lines
	// after NULs, once that batch is done. See [Journal.replay].
	afterSkipping position
}

type journalState struct {
	Format int `json:"kiln_add_state"`
	// Origin, Keys and Last tell the log from any other. Its URL may change.
	Origin string      `json:"origin"`
	Keys   []string    `json:"keys"`
	Last   *loggedLeaf `json:"last,omitempty"`

	Done    position      `json:"done"`
	Pending *pendingBatch `json:"pending,omitempty"`
}

type loggedLeaf struct {
	Index int64 `json:"index"`
	// Hash is zero where a receipt doesn't settle it.
	Hash tlog.Hash `json:"leaf_hash"`
}

// A position is a point in an input: a count of entries, skipped ones included,
// and a hash chain over them.
type position struct {
	Entries int64     `json:"entries"`
	Chain   tlog.Hash `json:"chain"`
}

func (p position) after(entries ...Entry) position {
	for _, e := range entries {
		var leaf tlog.Hash
		if e.Bad == nil {
			leaf = tiles.LeafHash(e.Data)
		}
		p = position{p.Entries + 1, tlog.NodeHash(p.Chain, leaf)}
	}
	return p
}

func (e Entry) skippedAfterHole() Entry {
	if e.afterHole {
		e.Bad = fmt.Errorf("%s %w", e.Location(), lines.ErrNUL)
	}
	return e
}

// A pendingBatch follows what is done, and may or may not be logged.
type pendingBatch struct {
	End   position `json:"end"`
	Key   string   `json:"idempotency_key"`
	Limit int      `json:"entry_limit"`
	// Proving says by which route it went, as a key counts only for one.
	Proving bool `json:"proving,omitempty"`
	// A key counts only for a time, and for one writer. LogSize tells a person from
	// where to look for the batch.
	Sent    time.Time `json:"sent"`
	Writer  tlog.Hash `json:"writer"`
	LogSize int64     `json:"log_size"`
}

// OpenJournal takes up what an earlier run saved in a file, or starts afresh if that is empty.
func OpenJournal(ctx context.Context, file *StateFile, log *Target, w *Writer) (*Journal, error) {
	j := &Journal{file: file, format: log.Kind.Format}
	s, fresh := &j.state, len(bytes.TrimSpace(file.Text)) == 0
	if !fresh {
		err := json.Unmarshal(file.Text, s)
		switch {
		case s.Format > journalFormat:
			return nil, fmt.Errorf("%s has format %d, and this kiln reads formats up to %d; run a newer kiln", file.Path, s.Format, journalFormat)
		case err != nil || !s.valid():
			return nil, fmt.Errorf("%s is not a state that `kiln add` wrote, or is damaged; name another file", file.Path)
		}
	}
	if s.Last != nil {
		j.size = s.Last.Index + 1
	}
	// A private log's writer may have nothing but log.json to go by.
	var c Checkpoint
	var err error
	if log.About.Private && log.pass == nil {
		c.Origin, c.Tree.N = log.About.Origin, j.size
	} else {
		c, err = log.Checkpoint(ctx, Unsigned, j.size)
	}
	if err == nil && !fresh {
		err = j.checkLog(ctx, log, c)
	}
	if err != nil {
		return nil, err
	}
	// Each batch is saved with whose it is. Only a log that wants a token is sent one,
	// but here it has to be known before the log can say so.
	j.holder = w.token.holder(ctx)
	s.Format, s.Origin, s.Keys, j.size = journalFormat, c.Origin, log.About.Keys, c.Tree.N
	return j, nil
}

func (s journalState) valid() bool {
	if p := s.Pending; p != nil {
		entries := p.End.Entries - s.Done.Entries
		most := int64(kind.MaxTicketEntries)
		if p.Proving {
			most = 1
		}
		if entries < 1 || entries > most || p.Key == "" || p.Limit < 1 || p.LogSize < 0 {
			return false
		}
	}
	return s.Format == journalFormat && s.Origin != "" && s.Done.Entries >= 0 && (s.Last == nil || s.Last.Index >= 0)
}

// checkLog refuses another log than the journal's, even one of the same origin.
func (j *Journal) checkLog(ctx context.Context, log *Target, c Checkpoint) error {
	other := func(format string, args ...any) error {
		return fmt.Errorf("%s is the state of another log: %s; give each log its own file", j.file.Path, fmt.Sprintf(format, args...))
	}
	s, keys := j.state, slices.Concat(log.About.Keys, log.About.RetiredKeys)
	sharesKey := slices.ContainsFunc(s.Keys, func(key string) bool { return slices.Contains(keys, key) })
	switch {
	case s.Origin != c.Origin:
		return other("that one's origin is %.255q, and this one's %.255q", s.Origin, c.Origin)
	case len(s.Keys) > 0 && len(keys) > 0 && !sharesKey:
		return other("this one has its origin, and none of its keys")
	case s.Last == nil, c.Note == nil:
		return nil
	case s.Last.Index >= c.Tree.N:
		return other("that one has an entry %d, and this one's size is %d", s.Last.Index, c.Tree.N)
	}
	leaf, _, err := log.HashReader().Prover(ctx, c)(s.Last.Index)
	switch {
	case errors.Is(err, fs.ErrNotExist) && sharesKey:
		return nil // The entry may have been pruned.
	case err == nil && leaf != s.Last.Hash && s.Last.Hash != (tlog.Hash{}):
		return other("the two differ at entry %d", s.Last.Index)
	}
	return err
}

// replay reads past what is done, and returns the pending batch, which is empty if there
// is none. It checks both against the input before anything is sent.
func (j *Journal) replay(ctx context.Context, input <-chan read) (b batch, _ error) {
	const fix = "give each input its own file, or remove this one to add everything again"
	done, end := j.state.Done, j.state.Done
	if p := j.state.Pending; p != nil {
		b, end = batch{limit: p.Limit, key: p.Key, proving: p.Proving}, p.End
	}
	// A saved position may count each line after NULs as an entry, or as a bad line that was
	// skipped. at and skipping hash the input in those two ways, and either may match.
	var at, skipping position
	for at.Entries < end.Entries {
		var next read
		select {
		case next = <-input:
		case <-ctx.Done():
			return b, ctx.Err()
		}
		switch {
		case errors.Is(next.err, io.EOF):
			return b, cmp.Or(ctx.Err(), fmt.Errorf("%s is the state of another input: that one had %d entries or more, and this one has %d; %s", j.file.Path, end.Entries, at.Entries, fix))
		case next.err != nil:
			return b, next.err
		case next.blank:
			continue
		case at.Entries >= done.Entries:
			b.entries = append(b.entries, next.Entry)
		}
		at, skipping = at.after(next.Entry), skipping.after(next.skippedAfterHole())
		differs := func(saved position) bool { return at.Entries == saved.Entries && at != saved && skipping != saved }
		if differs(done) || differs(end) {
			return b, fmt.Errorf("%s is the state of another input: this one differs at or before %s, and an input may only grow at its end; %s", j.file.Path, next.Location(), fix)
		} else if at.Entries == done.Entries {
			j.state.Done = at
		}
	}
	if at != end && j.state.Pending != nil {
		// The pending batch skipped those lines, so its resend must too, to make the same ticket.
		j.state.Done, j.afterSkipping = done, at
		for i, e := range b.entries {
			b.entries[i] = e.skippedAfterHole()
		}
	}
	return b, nil
}

// setPending saves the batch that is about to be sent, or with nil that there is none.
func (j *Journal) setPending(b *batch) error {
	if j == nil {
		return nil
	}
	if j.state.Pending = nil; b != nil {
		j.state.Pending = &pendingBatch{
			End: j.state.Done.after(b.entries...), Key: b.key, Limit: b.limit, Proving: b.proving,
			Sent: time.Now().UTC(), Writer: j.writerHash(b.key), LogSize: j.size,
		}
	}
	text, err := json.MarshalIndent(j.state, "", "  ")
	if err != nil {
		return err
	}
	return j.file.Save(append(text, '\n'))
}

// advance moves past the pending batch.
func (j *Journal) advance(added []Added) error {
	if j == nil {
		return nil
	}
	if len(added) > 0 {
		last := lastOf(added)
		j.state.Last, j.size = &loggedLeaf{last.Index, kind.LeafHash(j.format, last.Header, last.Data)}, max(j.size, last.Index+1)
	}
	if j.state.Done = j.state.Pending.End; j.state.Done.Entries == j.afterSkipping.Entries {
		j.state.Done = j.afterSkipping
	}
	return j.setPending(nil)
}

// writerHash tells tokens apart, and gives none away.
func (j *Journal) writerHash(key string) tlog.Hash {
	return sha256.Sum256([]byte(key + " " + j.holder))
}

// keyLapsed returns why the log may not know the pending batch by its key, or nil.
func (j *Journal) keyLapsed() error {
	switch p := j.state.Pending; {
	case time.Since(p.Sent) >= keyLife:
		return errors.New("that was over 29 days ago, so the log may have forgotten the request")
	case p.Writer != j.writerHash(p.Key):
		return errors.New("they were sent with another token, without which the log can't be asked about them")
	}
	return nil
}
