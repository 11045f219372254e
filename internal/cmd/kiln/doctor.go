package main

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin/doctor"
	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [LOG_URL]",
		Short: "Check a running log or its storage, and say what to fix",
		Long: `Check a log as its users would: its signature, tiles, state and freshness, and its
cache and CORS headers. Each check says what it saw, and what to fix. At the URL
of a witness, or of a site with no public log, check that the witness answers.

With --stack, --data or --bucket, also check that storage honours conditional writes,
on scratch names that no log uses. With --bucket, check its listings, its privacy and,
for the config's trails, its old versions. With --stack, check the account's Lambda
concurrency too, and every public log of the stack unless LOG_URL names one.

Nothing is added to a log without --round-trip. The exit status is 1 if a check
fails. A warning doesn't change it.`,
		Example: `  kiln doctor http://127.0.0.1:8080/logs/demo --round-trip
  kiln doctor https://example.com/logs/demo --key log.vkey
  kiln doctor --stack kiln
  kiln doctor --data .kiln`,
		Args: takes(1),
	}
	trust, token, asJSON := trustFlags(cmd), tokenFlag(cmd), jsonFlag(cmd)
	at, configPath := homeFlags(cmd, ""), configFlag(cmd)
	roundTrip := cmd.Flags().Bool("round-trip", false, "add one entry, for good, and read it back")
	readTokenFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, urls []string) (err error) {
		storage := cmp.Or(at.Stack, at.Data, at.Cluster.Bucket)
		switch {
		case len(urls) == 0 && storage == "":
			return usagef("name what to check: a LOG_URL, --stack, --data or --bucket")
		case len(urls) == 0 && (*roundTrip || trust.given()):
			return usagef("--round-trip, --key and --policy are for one log; give its LOG_URL")
		}
		if err := trust.load(); err != nil {
			return err
		}
		log := doctor.Options{Kinds: clients.All(), Policy: trust.keys.Policy, PolicyOptions: trust.from.Options, RoundTrip: *roundTrip, Now: time.Now}
		if *roundTrip {
			if log.Token, err = token(); err != nil {
				return err
			}
		}

		ctx, report := cmd.Context(), &doctor.Report{}
		if !*asJSON {
			report.Show = printFindings(cmd.OutOrStdout())
		}
		if storage != "" {
			err := withHome(cmd, at, func(h *home.Home) error {
				report.CheckStorage(ctx, storage, h.Store)
				if h.Cluster != nil {
					c, err := loadConfigIfAny(cmd, *configPath)
					if err != nil {
						return err
					}
					report.CheckBucket(ctx, storage, h.Cluster.Bucket, c)
					report.CheckHome(ctx, storage, h.Halt())
				}
				if h.Stack != nil {
					report.CheckConcurrency(ctx, storage, h.Stack.Concurrency)
				}
				if h.Stack != nil && len(urls) == 0 {
					urls = report.ListLogs(ctx, h.Stack.WriteURL, h.Store.Objects)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		for _, url := range urls {
			// A request that keeps failing ends as a finding, so it needs no warning.
			if client.CanonicalURL(url) == "" {
				return usagef("the doctor checks a log through its URL, such as https://example.com/logs/demo, with no user, password or query; for a folder, use --data or `kiln audit`")
			} else if log.Source, err = openSource(cmd, url, nil, nil); err != nil {
				return err
			}
			report.CheckLog(ctx, log)
		}

		if ctx.Err() != nil {
			return ctx.Err()
		}
		if *asJSON {
			if err := printJSON(cmd.OutOrStdout(), report); err != nil {
				return err
			}
		}
		if report.Failed > 0 {
			return fmt.Errorf("%s failed", count(report.Failed, "check", "checks"))
		}
		return nil
	}
	return cmd
}

// printFindings returns a function that prints each finding, under its subject.
func printFindings(w io.Writer) func(doctor.Finding) {
	var subject string
	return func(f doctor.Finding) {
		if f.Subject != subject {
			subject = f.Subject
			fmt.Fprintln(w, escape(subject))
		}
		if f.Result == doctor.Failed {
			f.Result = "FAILED"
		}
		fmt.Fprintf(w, "  %-8s %-14s %s\n", f.Result, f.Check, escape(f.Detail))
		if f.Fix != "" {
			fmt.Fprintf(w, "  %-8s %-14s fix: %s\n", "", "", f.Fix)
		}
	}
}
