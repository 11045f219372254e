package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"net/url"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/load"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

const (
	benchMaxClients = 10_000
	// benchMinSize keeps random entries from repeating by chance.
	benchMinSize = 8
	// benchMaxHeld bounds the requests in flight, which are held twice.
	benchMaxHeld = 1 << 30
)

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench LOG_URL",
		Short: "Measure a log under load, and verify its answers",
		Long: `Write random entries to a log, report how fast it took them, and then check every
answer against its tiles. The entries stay for ever, so use a log made for this.

Without --rate each client sends again as soon as it has its answer. With it,
requests fall due at that rate, and their latency runs from when they were due.
A ct log is sent certificates; its roots must hold the one from --print-root.
Single adds work on any tlog-tiles log that answers POST add with an index.`,
		Example: `  kiln bench http://127.0.0.1:8080/logs/demo --clients 256
  kiln bench http://127.0.0.1:8080/logs/demo --batch 1000 --clients 8
  kiln bench http://127.0.0.1:8080/logs/demo --rate 500 --repeats 0.1`,
		Args: takes(1),
	}
	plan := load.Load{Connect: load.ConnectHTTP}
	flags := cmd.Flags()
	flags.IntVar(&plan.Clients, "clients", 64, "connections, each with one request at a time")
	flags.Float64Var(&plan.Rate, "rate", 0, "requests a second (default: as many as are answered)")
	flags.Float64Var(&plan.Repeats, "repeats", 0, "the `SHARE` of requests, from 0 to 1, that repeat an earlier one")
	flags.DurationVar(&plan.Duration, "duration", 10*time.Second, "how long to measure")
	flags.DurationVar(&plan.Warmup, "warmup", time.Second, "how long to send before measuring")
	size := flags.Int("size", 1024, "`BYTES` in each entry")
	batch := flags.Int("batch", 1, "entries in each request")
	printRoot := flags.Bool("print-root", false, "print the test root for a ct log, whose private key is public, and exit")
	settings, token, asJSON := trustFlags(cmd), tokenFlag(cmd), jsonFlag(cmd)
	readTokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ctx := cmd.Context()
		if *printRoot {
			return printTestRoots(cmd.OutOrStdout())
		}
		if err := takes(1, "LOG_URL")(cmd, args); err != nil {
			return usageError{err}
		}
		plan.Token, err = token()
		if err := cmp.Or(checkBenchFlags(plan, *size, *batch), settings.load(), err); err != nil {
			return err
		}
		log, err := openLog(cmd, args[0], settings.keys, nil, nil)
		if err != nil {
			return err
		}
		plan.URL = log.URL
		if plan.URL == "" {
			return usagef("a folder can only be read; give the log's URL")
		}
		if target, _ := url.Parse(plan.URL); plan.Token != "" {
			if err := client.CheckTokenURL(ctx, target); err != nil {
				return err
			}
		}
		// A wrong URL or key should show before the load, not after it.
		if _, err := log.Checkpoint(ctx, settings.trust, 0); err != nil {
			return err
		}
		shaped := flags.Changed("size") || flags.Changed("batch")
		if log.Kind.Workload == nil {
			return fmt.Errorf("a %s log takes no made-up entries, so it can't be measured this way", log.KindName)
		} else if shaped && log.Kind.Files != nil {
			return usagef("a %s log takes one %s a request, so --size and --batch don't apply", log.KindName, log.Kind.Files.Noun)
		}
		if plan.Workload, err = log.Kind.Workload(*size, *batch, append(settings.keys.Current, log.About.Keys...)); err != nil {
			return err
		}

		fmt.Fprintf(cmd.ErrOrStderr(), "Writing for %v from %s.\n", plan.Warmup+plan.Duration, count(int64(plan.Clients), "client", "clients"))
		result, err := load.Run(ctx, plan)
		if err != nil {
			return err
		}
		verified, err := result.Verify(ctx, log.Source, settings.trust)
		if err != nil {
			printBenchErrors(cmd.ErrOrStderr(), result.Errors)
			return fmt.Errorf("verifying the answers: %w", err)
		}
		return printBench(cmd.OutOrStdout(), result, verified, settings.given(), *asJSON)
	}
	return cmd
}

func printTestRoots(w io.Writer) (err error) {
	for _, k := range clients.All() {
		if k.Files != nil && err == nil {
			_, err = w.Write(k.Files.TestRoot())
		}
	}
	return err
}

func checkBenchFlags(plan load.Load, size, batch int) error {
	switch {
	case plan.Clients < 1 || plan.Clients > benchMaxClients:
		return usagef("--clients must be from 1 to %s", humanize.Comma(benchMaxClients))
	case plan.Rate != 0 && !(plan.Rate >= 0.001 && plan.Rate <= 1e9):
		return usagef("--rate must be a number of requests a second, from 0.001 to a billion")
	case !(plan.Repeats >= 0 && plan.Repeats <= 1):
		return usagef("--repeats must be a share from 0 to 1, such as 0.1")
	case plan.Duration <= 0 || plan.Warmup < 0 || max(plan.Duration, plan.Warmup) > 24*time.Hour:
		return usagef("--duration must be positive and --warmup not negative, and each at most 24h")
	case size < benchMinSize || size > tiles.MaxEntry:
		return usagef("--size must be from %d to %s", benchMinSize, humanize.Comma(tiles.MaxEntry))
	case batch < 1 || batch > kind.MaxTicketEntries:
		return usagef("--batch must be from 1 to %s", humanize.Comma(kind.MaxTicketEntries))
	case int64(plan.Clients)*int64(batch)*int64(size) > benchMaxHeld:
		return usagef("that would keep over 1 GiB in flight; lower --clients, --batch or --size")
	}
	return nil
}

func printBench(w io.Writer, r *load.Result, v load.Verified, signed, asJSON bool) error {
	milliseconds := func(quantile float64) float64 { return math.Round(r.Latency(quantile).Seconds()*1e5) / 100 }
	if asJSON {
		return printJSON(w, map[string]any{
			"entries_per_second": math.Round(r.Rate()*10) / 10, "p50_ms": milliseconds(0.5), "p99_ms": milliseconds(0.99),
			"errors": r.Errors, "verified_entries": v.Entries, "distinct_indexes": v.Indexes, "signature_checked": signed,
		})
	}
	printField(w, "entries/s", humanize.Comma(int64(math.Round(r.Rate()))))
	printField(w, "p50", fmt.Sprintf("%.1f ms", milliseconds(0.5)))
	printField(w, "p99", fmt.Sprintf("%.1f ms", milliseconds(0.99)))
	printBenchErrors(w, r.Errors)
	verified := fmt.Sprintf("%s, at %s", count(v.Entries, "entry", "entries"), count(v.Indexes, "index", "indexes"))
	if !signed {
		verified += "; give --key to check the signature too"
	}
	printField(w, "verified", verified)
	return nil
}

func printBenchErrors(w io.Writer, causes map[string]int64) {
	if len(causes) == 0 {
		printField(w, "errors", 0)
	}
	for _, cause := range slices.Sorted(maps.Keys(causes)) {
		printField(w, "errors", humanize.Comma(causes[cause])+" × "+cause)
	}
}
