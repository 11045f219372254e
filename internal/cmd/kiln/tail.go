package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/wait"
)

const (
	tailEntries = 10
	tailPoll    = 500 * time.Millisecond
)

func newTailCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail LOG_URL_OR_DIR",
		Short: "Print verified entries as they arrive, or watch for some",
		Long: `Print the last 10 entries, and then each new one, until Ctrl-C. Every entry is
checked against a signed checkpoint, and each checkpoint against the one before.

An entry takes one line: its index, a tab, and its text, with line ends and other
control characters escaped. For the exact bytes, use --json or get. An event has
three more columns before its text: time, writer and identity.

With --state, tail is a monitor: it goes on where it stopped, and keeps evidence of
a fork or a rollback beside FILE. --match reads every entry, so the log needs no
index. An entry that can't be read for a term is taken too, marked undecided, and
--once then ends with status 3. If the command of --exec fails, tail stops with
status 1, and the next run starts at that entry.

Without --once, tail keeps trying through an outage of any length, and says so on
stderr. A failed check or a refusal ends it with status 1.`,
		Example: `  kiln tail https://example.com/logs/demo --key log.vkey
  kiln tail https://example.com/logs/demo --key log.vkey --from 0 --once --json
  kiln tail https://example.com/logs/ct --key log.vkey --state ct.state --match domain=example.com --exec ./alert`,
		Args: takes(1, "LOG_URL_OR_DIR"),
	}
	settings, asJSON, flags := trustFlags(cmd), jsonFlag(cmd), cmd.Flags()
	t := tailing{place: place{next: -1}}
	fromText := flags.String("from", "", "start at index `N`, unless --state has a place")
	flags.BoolVar(&t.once, "once", false, "stop at the log's present end")
	flags.StringVar(&t.place.path, "state", "", "go on from the place in `FILE`, and keep the new one there")
	flags.StringArrayVar(&t.typed, "match", nil, "take only entries with this `TERM`, as FIELD=VALUE; if repeated, with any of them")
	flags.StringVar(&t.command, "exec", "", "run the shell `COMMAND` for each entry taken, with its JSON on stdin")
	archiveFlag(cmd)
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if t.trust, err = settings.require(); err == nil && flags.Changed("from") {
			t.place.next, err = parseIndex("--from", *fromText)
		}
		if err != nil {
			return err
		}
		unlock, err := t.place.open(t.trust)
		if err != nil {
			return err
		}
		defer unlock()
		if t.log, err = openTrusted(cmd, args[0], settings, new(progress)); err != nil {
			return err
		}
		t.stderr, t.printer = cmd.ErrOrStderr(), newPrinter(cmd.OutOrStdout(), *asJSON)
		err = t.follow(cmd.Context())
		// Ctrl-C is how following is meant to end.
		if !t.once && errors.Is(err, context.Canceled) {
			err = nil
		}
		if t.place.path == "" {
			err = quoteEvidence(advisePruned(err))
		} else {
			err = errors.Join(t.place.explain(err), t.place.save())
		}
		if err == nil && t.once && t.undecided > 0 {
			return shortf("%s may or may not match; each was taken, and marked undecided", count(t.undecided, "entry", "entries"))
		}
		return err
	}
	return cmd
}

// A tailing is one run of tail.
type tailing struct {
	log     *client.Target
	trust   client.Trust
	stderr  io.Writer
	printer printer
	once    bool
	// typed holds the terms of --match, and command is that of --exec.
	typed   []string
	command string
	place   place
	// undecided counts the entries that were taken as they may match.
	undecided int64
}

// follow takes checked entries from the place on, or the last few if it has no index.
func (t *tailing) follow(ctx context.Context) error {
	if t.once {
		return t.poll(ctx)
	}
	for {
		start, failed := time.Now(), false
		err := client.RetryOutages(ctx, func() error {
			err := t.poll(ctx)
			if err != nil && !errors.Is(err, client.ErrUnavailable) {
				return err
			}
			// A place that can't be saved ends the run, even in an outage.
			return cmp.Or(t.place.save(), err)
		}, func(err error, pause time.Duration) {
			failed = true
			fmt.Fprintf(t.stderr, "kiln: the log is unavailable, and tail keeps trying, again in %v: %s\n", pause.Round(time.Second), escape(err.Error()))
		})
		if err != nil {
			return err
		}
		if failed {
			fmt.Fprintf(t.stderr, "The log answers again, and tail has caught up after %v.\n", time.Since(start).Round(time.Second))
		}
		if err := wait.For(ctx, tailPoll); err != nil {
			return err
		}
	}
}

// poll takes the entries up to the log's checkpoint. After a failure, it can be called
// again, and resumes at the first entry that wasn't taken.
func (t *tailing) poll(ctx context.Context) error {
	expect := t.place.seen.Tree.N
	if t.once {
		expect = max(expect, t.place.next)
	}
	c, err := t.log.Checkpoint(ctx, t.trust, expect)
	if err != nil {
		return err
	}
	reader, latest := t.log.Reader(ctx, c), t.place.next < 0
	if t.place.seen.Note != nil {
		if err := reader.CheckGrowth(ctx, t.place.seen, c); err != nil {
			return err
		}
	}
	// An empty log may not show its kind yet, so this is made for each checkpoint.
	first := t.place.seen.Note == nil
	visit, err := t.visitor(ctx, c, reader.Format, first)
	if err == nil && first {
		err = t.begin(c.Tree.N)
	}
	if err != nil {
		return err
	}
	// A first run that crashed with no place kept would start again further on.
	t.place.seen = c
	if first {
		err = t.place.save()
	}
	if err == nil && t.place.next < c.Tree.N {
		err = reader.Audit(ctx, c.Tree, t.place.next, visit)
	}
	if pruned, ok := errors.AsType[*client.Pruned](err); ok && latest {
		t.place.next = pruned.First
		err = reader.Audit(ctx, c.Tree, t.place.next, visit)
	}
	return err
}

// begin settles where a run starts, and says so where silence would mislead.
func (t *tailing) begin(size int64) error {
	entries, next := count(size, "entry", "entries"), t.place.next
	switch {
	case next < 0:
		t.place.next = max(size-tailEntries, 0)
		if monitors := t.typed != nil || t.place.path != ""; monitors && t.place.next > 0 {
			fmt.Fprintf(t.stderr, "Starting at entry %d. For the earlier ones, use `kiln search`, or start with --from 0.\n", t.place.next)
		}
	case next > size && t.once:
		return errPastEnd(next, size)
	case next == size && t.once:
		fmt.Fprintf(t.stderr, "The log has %s, so there is none from %d on yet.\n", entries, next)
	case next >= size:
		fmt.Fprintf(t.stderr, "The log has %s. Waiting for entry %d.\n", entries, next)
	}
	return nil
}
