package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// visitor returns what takes entries: it picks those that match or may match, shows
// them, runs the command, and only then moves the place on.
func (t *tailing) visitor(ctx context.Context, c client.Checkpoint, format kind.Format, announce bool) (client.Visit, error) {
	judge := func(int64, kind.Leaf) search.Verdict { return search.Match }
	if t.typed != nil {
		rules, terms, err := search.RulesFor(format, t.typed...)
		if err != nil {
			return nil, usagef("--match: %w", err)
		}
		rival := t.log.Rival(c, t.typed...)
		judge = func(index int64, leaf kind.Leaf) search.Verdict {
			verdict := rules.Judge(leaf, terms...)
			if verdict == search.Match {
				return verdict
			}
			// To stop here would let a writer stop the monitor, and to go on would let a server blind it.
			if rival != nil {
				if name := rival(leaf); name != "" {
					fmt.Fprintf(t.stderr, "kiln: entry %d is undecided: it matches if the log is of kind %s, and no signature says that it isn't\n", index, name)
					return search.Undecided
				}
			}
			if verdict == search.Undecided {
				fmt.Fprintf(t.stderr, "kiln: entry %d is undecided: it can't be read for its terms, so it may be a match\n", index)
			}
			return verdict
		}
		for _, term := range terms {
			// A log that is read as another kind than the user thinks would match nothing.
			if announce {
				fmt.Fprintf(t.stderr, "Watching for %s: %s.\n", escape(term.String()), rules.Means(term.Field))
			}
		}
	}
	show := func(first int64, leaves []kind.Leaf, undecided bool) error {
		for i, leaf := range leaves {
			tellRemarks(t.stderr, first+int64(i), leaf)
		}
		return t.printer.print(format, first, leaves, undecided)
	}
	return func(first int64, leaves []kind.Leaf) error {
		if t.typed == nil && t.command == "" {
			if err := show(first, leaves, false); err != nil {
				return err
			}
			return t.place.pass(first + int64(len(leaves)))
		}
		for i, leaf := range leaves {
			index := first + int64(i)
			if verdict := judge(index, leaf); verdict != search.NoMatch {
				undecided := verdict == search.Undecided
				if undecided {
					t.undecided++
				}
				err := show(index, leaves[i:i+1], undecided)
				if err == nil && t.command != "" {
					err = t.execute(ctx, index, reportTaken(format, index, leaf, undecided))
				}
				if err != nil {
					return err
				}
			}
			t.place.next = index + 1
		}
		return t.place.pass(t.place.next)
	}, nil
}

// execute runs the command for an entry, and saves the place at once, so that a crash
// repeats at most one. Nothing of the entry goes into its arguments or environment.
func (t *tailing) execute(ctx context.Context, index int64, report joinedObjects) error {
	var input bytes.Buffer
	if err := printJSON(&input, report); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, "sh", "-c", t.command)
	if runtime.GOOS == "windows" {
		command = exec.CommandContext(ctx, "cmd", "/C", t.command)
	}
	// Stdout is for entries alone. A child that the command leaves running holds nothing up.
	command.Stdin, command.Stdout, command.Stderr, command.WaitDelay = &input, t.stderr, t.stderr, time.Second
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return cmp.Or(ctx.Err(), fmt.Errorf("the command of --exec failed on entry %d (%w); put it right, and go on from that entry, as --state does by itself", index, err))
	}
	t.place.next = index + 1
	return t.place.save()
}
