package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin/doctor"
	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/host/stack"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [LOG_URL]",
		Short: "Check a running log or its storage, and say what to fix",
		Long: `Check a log as its users would: its signature, tiles, state and freshness, and its
cache and CORS headers. Each check says what it saw, and what to fix. At the URL
of a witness, or of a site with no public log, check that the witness answers.

With --stack or --data, also check that storage honours conditional writes, on
scratch names that no log uses. With --stack, check the account's Lambda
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
	data, stackName := backendFlags(cmd, "")
	roundTrip := cmd.Flags().Bool("round-trip", false, "add one entry, for good, and read it back")
	readTokenFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, urls []string) (err error) {
		switch {
		case len(urls) == 0 && *data == "" && *stackName == "":
			return usagef("name what to check: a LOG_URL, --stack or --data")
		case len(urls) == 0 && (*roundTrip || trust.given()):
			return usagef("--round-trip, --key and --policy are for one log; give its LOG_URL")
		}
		if _, err := trust.load(); err != nil {
			return err
		}
		log := doctor.Log{Kinds: clients.All(), Policy: trust.policy, PolicyOptions: trust.options, RoundTrip: *roundTrip, Now: time.Now}
		if *roundTrip {
			if log.Token, err = token(); err != nil {
				return err
			}
		}

		ctx, report := cmd.Context(), &doctorReport{progress: cmd.OutOrStdout()}
		if *asJSON {
			report.progress = io.Discard
		}
		if *data != "" || *stackName != "" {
			b, err := report.examineBackend(cmd, *data, *stackName)
			if err != nil {
				return err
			}
			if b.stack != nil && len(urls) == 0 {
				urls = report.listLogs(ctx, b.stack)
			}
		}
		for _, url := range urls {
			if err := report.examineURL(cmd, log, url); err != nil {
				return err
			}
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

// A doctorReport gathers findings, and prints each as it arrives.
type doctorReport struct {
	Failed   int64           `json:"failed"`
	Findings []doctorFinding `json:"findings"`

	progress io.Writer
}

type doctorFinding struct {
	// Subject is a log's URL, a stack's name or a data folder.
	Subject string `json:"subject"`
	doctor.Finding
}

// examineBackend checks a data folder or a stack, and returns it closed.
func (r *doctorReport) examineBackend(cmd *cobra.Command, data, stackName string) (*backend, error) {
	ctx := cmd.Context()
	b, err := openBackend(ctx, data, stackName, cmd.ErrOrStderr())
	if err != nil {
		return nil, err
	}
	examined := doctor.Backend{Store: b.store}
	if b.stack != nil {
		examined.Concurrency = doctorConcurrency(b.stack.AWS)
	}
	r.add(ctx, cmp.Or(stackName, data), doctor.ExamineBackend(ctx, examined))
	return b, b.close()
}

// listLogs returns the URLs of a stack's public logs, and reports its private ones as skipped.
func (r *doctorReport) listLogs(ctx context.Context, s *stack.Stack) []string {
	urls, err := doctor.LogURLs(ctx, s.WriteURL)
	if err != nil {
		r.add(ctx, s.WriteURL, slices.Values([]doctor.Finding{{
			Check: "logs", Result: doctor.Failed, Detail: err.Error(),
			Fix: "read the add-entry function's log lines; with a custom domain, check its DNS record",
		}}))
	}
	if private := doctor.PrivateLogs(ctx, s.Store.Objects, s.WriteURL); len(private) > 0 {
		r.add(ctx, s.WriteURL, slices.Values(private))
	}
	return urls
}

func (r *doctorReport) examineURL(cmd *cobra.Command, log doctor.Log, url string) (err error) {
	// A request that keeps failing ends as a finding, so it needs no warning.
	if log.Source, err = client.Open(url, func(error) {}); err != nil {
		return usageError{err}
	} else if log.Source.URL == "" {
		return usagef("the doctor checks a log through its URL; for a folder, use --data or `kiln audit`")
	}
	reader, err := readerToken(cmd, log.Source)
	if err != nil {
		return err
	}
	log.Source.UseTokens(reader, nil)
	r.add(cmd.Context(), log.Source.URL, examineLogOrWitness(cmd.Context(), log))
	return nil
}

func (r *doctorReport) add(ctx context.Context, subject string, findings iter.Seq[doctor.Finding]) {
	fmt.Fprintln(r.progress, escape(subject))
	for f := range findings {
		// An interrupted check says nothing about the log.
		if ctx.Err() != nil {
			return
		}
		r.Findings = append(r.Findings, doctorFinding{subject, f})
		result := string(f.Result)
		if f.Result == doctor.Failed {
			r.Failed++
			result = "FAILED"
		}
		fmt.Fprintf(r.progress, "  %-8s %-14s %s\n", result, f.Check, escape(f.Detail))
		if f.Fix != "" {
			fmt.Fprintf(r.progress, "  %-8s %-14s fix: %s\n", "", "", f.Fix)
		}
	}
}

func doctorConcurrency(cfg aws.Config) func(context.Context) (int, int, error) {
	return func(ctx context.Context) (int, int, error) {
		settings, err := lambda.NewFromConfig(cfg).GetAccountSettings(ctx, &lambda.GetAccountSettingsInput{})
		if err != nil {
			return 0, 0, err
		}
		limit := settings.AccountLimit
		if limit == nil {
			return 0, 0, errors.New("the account's settings name no Lambda limit")
		}
		return int(limit.ConcurrentExecutions), int(aws.ToInt32(limit.UnreservedConcurrentExecutions)), nil
	}
}
