package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/monitor"
	"github.com/kiln-log/kiln/internal/kind"
)

func newTailCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail LOG_URL_OR_DIR",
		Short: "Print verified entries as they arrive, or watch for some",
		Long: `Print the last 10 entries, and then each new one, until Ctrl-C. Every entry is
checked against a signed checkpoint, and each checkpoint against the one before.

An entry takes one line: its index, a tab, and its text, with line ends and other
control characters escaped. For the exact bytes, use --json or get. An event has
three more columns before its text: time, writer and identity. In a trail, the index
is marked (erased), (expired), (erasure) or (expiry) where that applies.

With --state, tail is a monitor: it resumes where it stopped, and keeps evidence of
a fork or a rollback beside FILE. --match reads every entry, so the log needs no
search index. An entry that can't be read for a term is taken too, marked undecided,
and --once then ends with status 3. If the command of --exec fails, tail stops with
status 1, and the next run starts at that entry.

Without --once, tail keeps trying through an outage of any length, and says so on
stderr. A failed check or a refusal ends it with status 1.`,
		Example: `  kiln tail https://example.com/logs/demo --key log.vkey
  kiln tail https://example.com/logs/demo --key log.vkey --from 0 --once --json
  kiln tail https://example.com/logs/ct --key log.vkey --state ct.state --match domain=example.com --exec ./alert`,
		Args: takes(1, "LOG_URL_OR_DIR"),
	}
	t := &monitor.Tail{From: monitor.Latest}
	settings, asJSON, flags := trustFlags(cmd), jsonFlag(cmd), cmd.Flags()
	printer := printerFlags(cmd, asJSON)
	fromText := flags.String("from", "", "start at index `N`, unless --state has a cursor")
	flags.BoolVar(&t.Once, "once", false, "stop at the log's present end")
	state := flags.String("state", "", "resume from the cursor in `FILE`, and update it")
	flags.StringArrayVar(&t.Terms, "match", nil, "take only entries with this `TERM`, as FIELD=VALUE, where * is any text; if repeated, with any of them")
	command := flags.String("exec", "", "run the shell `COMMAND` for each entry taken, with its JSON on stdin")
	readerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err = settings.require(); err == nil && flags.Changed("from") {
			t.From, err = parseIndex("--from", *fromText)
		}
		if err := cmp.Or(err, printer.open(newProgress(cmd.ErrOrStderr(), ""), t.Terms != nil)); err != nil {
			return err
		}
		if *state != "" {
			if t.State, err = openStateFile(*state); err != nil {
				return err
			}
			defer t.State.Close()
		}
		t.Open = func() (*client.Target, error) {
			return openLog(cmd, args[0], settings.keys, nil, nil)
		}
		var undecidedCount int64
		stderr := cmd.ErrOrStderr()
		t.Trust, t.Singly = settings.trust, *command != ""
		t.OnNotice = func(text string) { fmt.Fprintln(stderr, escape(text)) }
		t.OnStart = func(first, size int64) error { return announceStart(stderr, t, first, size) }
		t.Take = func(format kind.Format, first int64, leaves []kind.Leaf, undecided bool) error {
			if undecided {
				undecidedCount++
			}
			if err := printer.print(format, first, leaves, undecided); err != nil || *command == "" {
				return err
			}
			return execute(cmd, *command, first, reportEntry(format, first, leaves[0], undecided))
		}
		if err = t.Run(cmd.Context()); err == nil {
			err = printer.close(t.Format)
		}
		switch {
		case !t.Once && errors.Is(err, context.Canceled):
			return nil // Ctrl-C is how following is meant to end.
		case errors.Is(err, monitor.ErrBadTerm):
			return usagef("--match: %w", err)
		case err == nil && undecidedCount > 0:
			return shortf("%s may or may not match; each was taken, and marked undecided", count(undecidedCount, "entry", "entries"))
		case err == nil && t.Short != "":
			return shortf("a term may miss what you mean: %s", t.Short)
		default:
			return advisePruned(err)
		}
	}
	return cmd
}

// announceStart says where a first run starts, if silence would mislead.
func announceStart(stderr io.Writer, t *monitor.Tail, first, size int64) error {
	switch entries := count(size, "entry", "entries"); {
	case t.From == monitor.Latest:
		if first > 0 && (t.Terms != nil || t.State != nil) {
			fmt.Fprintf(stderr, "Starting at entry %d. For the earlier ones, use `kiln search`, or start with --from 0.\n", first)
		}
	case first > size && t.Once:
		return errPastEnd(first, size)
	case first == size && t.Once:
		fmt.Fprintf(stderr, "The log has %s, so there is none from %d on yet.\n", entries, first)
	case first >= size:
		fmt.Fprintf(stderr, "The log has %s. Waiting for entry %d.\n", entries, first)
	}
	return nil
}

// execute runs the command of --exec for an entry. Nothing of the entry goes into its
// arguments or its environment.
func execute(cmd *cobra.Command, line string, index int64, report joinedObjects) error {
	var input bytes.Buffer
	if err := printJSON(&input, report); err != nil {
		return err
	}
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	command := exec.CommandContext(ctx, "sh", "-c", line)
	if runtime.GOOS == "windows" {
		command = exec.CommandContext(ctx, "cmd", "/C", line)
	}
	// Stdout is for entries alone. A child that the command leaves running holds nothing up.
	command.Stdin, command.Stdout, command.Stderr, command.WaitDelay = &input, stderr, stderr, time.Second
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return cmp.Or(ctx.Err(), fmt.Errorf("the command of --exec failed on entry %d (%w); correct it, and resume from that entry, as --state does by itself", index, err))
	}
	return nil
}
