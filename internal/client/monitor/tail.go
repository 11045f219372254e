package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

const (
	// Latest is the From that starts a [Tail] at the last few entries.
	Latest        = -1
	latestEntries = 10
	pollEvery     = 500 * time.Millisecond
	// saveEvery is the most reading that a crash makes a tail do again.
	saveEvery = time.Second
	// The cap on the pause in an outage keeps a server's Retry-After from putting a
	// monitor to sleep.
	minOutagePause = time.Second
	maxOutagePause = time.Minute
)

// ErrBadTerm means that no entry of the log's kind could have one of a [Tail]'s terms.
var ErrBadTerm = errors.New("bad term")

// A Tail takes a log's entries in order. It checks each against a signed checkpoint, and
// each checkpoint against the one before.
type Tail struct {
	// Open opens the log. It is called again after an outage, until it succeeds.
	Open  func() (*client.Target, error)
	Trust client.Trust
	// State, if set, keeps the cursor. From is the first entry, unless State has a cursor.
	State *client.StateFile
	From  int64
	// Once ends the run at the log's present end, and at an outage.
	Once bool
	// Terms, each FIELD=VALUE, limit the run to the entries that have or may have one. A value
	// may be a pattern. The run sets Short if one may not find what it was meant to.
	Terms []string
	Short string
	// Format is set by the run, to the one that it reads entries by.
	Format kind.Format
	// Take is given the entries, and the cursor passes them only once it has succeeded.
	// They are undecided if they only may match.
	Take func(format kind.Format, first int64, leaves []kind.Leaf, undecided bool) error
	// Singly gives Take one entry at a time, and saves the cursor after each, so that a
	// crash repeats at most one.
	Singly bool
	// OnStart is told where a run with no saved cursor starts. An error ends the run.
	OnStart func(first, size int64) error
	// OnNotice is told what the terms mean, why an entry is undecided, and of outages.
	OnNotice func(text string)

	log        *client.Target
	state      state
	savedAt    time.Time
	rules      search.Rules
	conditions []kind.Condition
}

// Run takes entries until the context ends, or as Once says. The evidence of a fork or a
// rollback is saved beside the state, or else quoted in the error.
func (t *Tail) Run(ctx context.Context) error {
	t.state = state{file: t.State, owner: "tail", cursor: client.RereadCursor{Next: t.From}}
	if err := t.state.load(t.Trust); err != nil {
		return err
	}
	err := t.follow(ctx)
	if t.State != nil && errors.As(err, new(*client.PrunedError)) {
		return fmt.Errorf("%w. So %w from the cursor in %s", err, ErrCannotResume, t.State.Path)
	}
	return KeepEvidence(t.state.path(), err)
}

func (t *Tail) follow(ctx context.Context) error {
	var downSince time.Time
	for {
		start, pause := time.Now(), pollEvery
		err := t.poll(ctx)
		// A cursor that can't be saved ends the run, even in an outage.
		if saveErr := t.state.save(); saveErr != nil {
			return saveErr
		}
		// A log that has never answered, in this run or an earlier one, may have a wrong URL.
		unknown := t.log == nil && t.state.checkpoint.Note == nil
		switch {
		case t.Once, unknown, err != nil && !errors.Is(err, client.ErrUnavailable):
			return err
		case err != nil:
			downSince, pause = cmp.Or(downSince, start), min(max(client.RetryAfter(err), minOutagePause), maxOutagePause)
			t.OnNotice(fmt.Sprintf("kiln: the log is unavailable, and tail keeps trying, again in %v: %v", pause.Round(time.Second), err))
		case !downSince.IsZero():
			t.OnNotice(fmt.Sprintf("The log answers again, and tail has caught up after %v.", time.Since(downSince).Round(time.Second)))
			downSince = time.Time{}
		}
		if err := wait.For(ctx, pause); err != nil {
			return err
		}
	}
}

// poll takes the entries up to the log's checkpoint. After a failure, it can be called
// again, and resumes at the first entry that wasn't taken.
func (t *Tail) poll(ctx context.Context) (err error) {
	if t.log == nil {
		if t.log, err = t.Open(); err != nil {
			return err
		}
	}
	seen, next := t.state.checkpoint, &t.state.cursor.Next
	expect := seen.Tree.N
	if t.Once {
		expect = max(expect, *next)
	}
	c, err := t.log.Checkpoint(ctx, t.Trust, expect)
	if err != nil {
		return err
	}
	reader, first, latest := t.log.Reader(ctx, c), seen.Note == nil, *next == Latest
	if t.Format = reader.Format; !first {
		if err := reader.CheckGrowth(ctx, seen, c); err != nil {
			return err
		}
	}
	// An empty log may not show its kind yet, so this is done for each checkpoint.
	if t.Terms != nil {
		if err := t.parseTerms(reader.Format, first); err != nil {
			return err
		}
	}
	if latest {
		*next = max(c.Tree.N-latestEntries, 0)
	}
	if first {
		if err := t.OnStart(*next, c.Tree.N); err != nil {
			return err
		}
	}
	// A first run that crashed with no cursor saved would start again further on.
	t.state.checkpoint = c
	if err := t.state.save(); err != nil || *next >= c.Tree.N {
		return err
	}
	visit := func(_ int64, leaves []kind.Leaf) error { return t.take(reader.Format, leaves) }
	err = reader.Audit(ctx, c.Tree, *next, visit)
	if pruned, ok := errors.AsType[*client.PrunedError](err); ok && latest {
		*next = pruned.First
		err = reader.Audit(ctx, c.Tree, *next, visit)
	}
	t.state.checkpoint = reader.Latest()
	return err
}

// take moves the cursor over the leaves that follow it.
func (t *Tail) take(format kind.Format, leaves []kind.Leaf) error {
	step, next := len(leaves), &t.state.cursor.Next
	if t.Singly || t.Terms != nil {
		step = 1
	}
	for some := range slices.Chunk(leaves, step) {
		verdict := t.judge(*next, some[0])
		if verdict != search.NoMatch {
			if err := t.Take(format, *next, some, verdict == search.Undecided); err != nil {
				return err
			}
		}
		*next += int64(len(some))
		if t.Singly && verdict != search.NoMatch || time.Since(t.savedAt) > saveEvery {
			t.savedAt = time.Now()
			if err := t.state.save(); err != nil {
				return err
			}
		}
	}
	return nil
}

// parseTerms reads the terms as the log's kind has them.
func (t *Tail) parseTerms(format kind.Format, announce bool) error {
	own, err := search.NewRules(format, nil)
	t.rules, t.conditions = own, make([]kind.Condition, len(t.Terms))
	for i := 0; err == nil && i < len(t.Terms); i++ {
		t.conditions[i], err = own.Parse(t.Terms[i])
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadTerm, err)
	}
	for _, c := range t.conditions {
		t.rules, t.Short = t.rules.With(c.Field), cmp.Or(t.Short, c.Short)
		// A log that is read as another kind than the user thinks would match nothing.
		if field := own.Field(c.Field); announce {
			t.OnNotice(fmt.Sprintf("Watching for %s: %s.", c, field.Means))
			if caveat := cmp.Or(c.Short, field.Caveat); caveat != "" {
				t.OnNotice("Note that " + caveat + ".")
			}
		}
	}
	return nil
}

// judge says whether an entry has one of the terms. One that can't be judged is undecided:
// failing on it would let a writer stop the monitor, and skipping it would let a writer or a
// server hide a match.
func (t *Tail) judge(index int64, leaf kind.Leaf) search.Verdict {
	if t.Terms == nil {
		return search.Match
	}
	reading, verdict, why := t.rules.Read(leaf), search.NoMatch, "it can't be read for its terms, so it may be a match"
	for _, c := range t.conditions {
		verdict = max(verdict, reading.Judge(c))
	}
	if other := t.log.OtherKind(leaf); other != "" && verdict != search.Match {
		verdict, why = search.Undecided, fmt.Sprintf("it looks like an entry of kind %s, and the log's kind is not authenticated; name its kind", other)
	}
	if verdict == search.Undecided {
		t.OnNotice(fmt.Sprintf("kiln: entry %d is undecided: %s", index, why))
	}
	return verdict
}
