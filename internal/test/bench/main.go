// Bench measures kiln serve against its targets, and prints a Markdown table.
//
//	go run ./internal/test/bench [-peer COMMAND]... [-shared-peer COMMAND] [-peer-fsck PATH] [-earlier PATH] [-rows LIST]
//
// Kiln runs as a process of its own, with default settings, in a folder that is
// removed afterwards. A peer is another tlog-tiles log, which is started in the same
// way and gets the same load. Every answer is verified against the tiles.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/client/load"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/test/logtest"
)

// A suite is one run of the benchmarks.
type suite struct {
	kiln, dir     string
	peers         []string
	sharedPeer    string
	earlier, fsck string
	// These are the sizes of the largest logs of two sections.
	searchEntries, trailEntries int64
}

// A section measures some rows of the table.
type section struct {
	name    string
	measure func(context.Context) ([]row, error)
}

func (s *suite) sections() []section {
	return []section{
		{"singles", s.singles}, {"latency", s.latency}, {"replicas", s.replicas}, {"batches", s.batches}, {"events", s.events}, {"shippers", s.shippers},
		{"audit", s.auditMillion}, {"copy", s.copy}, {"scale", s.scale}, {"search", s.search}, {"export", s.export}, {"trail", s.trail},
	}
}

func main() {
	var s suite
	var names []string
	for _, section := range s.sections() {
		names = append(names, section.name)
	}
	flag.Func("peer", "the `COMMAND` that runs the peer in one of its settings, with {dir} and {address} to fill in; may repeat", func(command string) error {
		s.peers = append(s.peers, command)
		return checkPeer(command)
	})
	flag.Func("shared-peer", "the `COMMAND` that runs the peer and a new database for it, until SIGTERM; it also has {bucket} and {dedup}, and the AWS SDK's variables", func(command string) error {
		s.sharedPeer = command
		return checkPeer(command)
	})
	flag.StringVar(&s.fsck, "peer-fsck", "", "the `PATH` of Tessera's fsck")
	flag.StringVar(&s.kiln, "kiln", "bin/kiln", "the `PATH` of kiln")
	flag.StringVar(&s.earlier, "earlier", "", "the absolute `PATH` of an earlier kiln, to compare with")
	flag.StringVar(&s.dir, "dir", os.TempDir(), "a `FOLDER` on the disk to measure, with 6 GB free")
	flag.Int64Var(&s.searchEntries, "search-entries", 10*million, "how many entries the search rows end with, a multiple of 100,000")
	flag.Int64Var(&s.trailEntries, "trail-entries", 10*million, "how many entries the largest trail has, a multiple of 100,000; the other trail rows scale with it")
	rows := flag.String("rows", strings.Join(names, ","), "the rows to measure")
	flag.Parse()
	wanted := strings.Split(*rows, ",")
	unknown := slices.ContainsFunc(wanted, func(row string) bool { return !slices.Contains(names, row) })
	if flag.NArg() > 0 || unknown || min(s.searchEntries, s.trailEntries) < 100_000 || s.searchEntries%100_000 != 0 || s.trailEntries%100_000 != 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := s.run(ctx, wanted)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (s *suite) run(ctx context.Context, wanted []string) (err error) {
	if s.kiln, err = filepath.Abs(s.kiln); err != nil {
		return err
	}
	if _, err := os.Stat(s.kiln); err != nil {
		return fmt.Errorf("%w; run make build", err)
	}
	var table []row
	defer func() {
		fmt.Printf("\nLocal, on %d cores (%s/%s), which the load shares.\n\n| Row | Kiln | Target | |\n|---|---|---|---|\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
		for _, r := range table {
			fmt.Printf("| %s | %s | %s | %s |\n", r.name, r.got, r.target, r.verdict)
		}
	}()
	for _, section := range s.sections() {
		if !slices.Contains(wanted, section.name) {
			continue
		}
		rows, err := section.measure(ctx)
		if table = append(table, rows...); err != nil {
			return err
		}
	}
	return nil
}

// A log is a running log to measure. A peer has only a URL.
type log struct {
	*logtest.Process
	url, key, dir string
}

// withKiln runs f on a new, empty log.
func (s *suite) withKiln(f func(*log) error) error { return s.withConfig("", f) }

// withConfig is withKiln for the log "demo" of a config, unless that is empty.
func (s *suite) withConfig(config string, f func(*log) error) error {
	return s.withBinary(s.kiln, config, f)
}

func (s *suite) withBinary(kiln, config string, f func(*log) error) error {
	dir, err := os.MkdirTemp(s.dir, "kiln-bench-")
	if err != nil {
		return err
	}
	l := &log{dir: dir}
	if config != "" {
		err = os.WriteFile(filepath.Join(dir, "logs.yaml"), []byte(config), 0o644)
	}
	if err == nil {
		err = l.start(kiln)
	}
	if err == nil {
		err = f(l)
		l.Kill()
	}
	return errors.Join(err, os.RemoveAll(dir))
}

func (l *log) start(kiln string) error {
	p, err := logtest.Serve(kiln, l.dir)
	if err == nil {
		l.Process, l.url, l.key = p, p.URLs["demo"], p.Keys["demo"]
	}
	return err
}

// measure sends a load, and verifies the answers.
func (l *log) measure(ctx context.Context, plan load.Load) (*load.Result, error) {
	result, err := l.send(ctx, plan)
	if err != nil {
		return nil, err
	}
	return result, l.verify(ctx, result)
}

func (l *log) send(ctx context.Context, plan load.Load) (*load.Result, error) {
	if plan.URL = strings.TrimSuffix(l.url, "/"); plan.Connect == nil {
		plan.Connect = connect
	}
	r, err := load.Run(ctx, plan)
	if err == nil {
		fmt.Fprintf(os.Stderr, "%s, %d clients: %.0f entries/s, p50 %s, p99 %s, errors %v\n",
			l.url, plan.Clients, r.Rate(), milliseconds(r.Latency(0.5)), milliseconds(r.Latency(0.99)), r.Errors)
	}
	return r, err
}

func (l *log) verify(ctx context.Context, result *load.Result) error {
	trust := client.Trust(client.Unsigned)
	if l.key != "" {
		p, err := policy.ForKeys(l.key)
		if err != nil {
			return err
		}
		trust = client.TrustPolicy(p, policy.Options{})
	}
	source, err := client.Open(l.url, func(error) {})
	if err == nil {
		_, err = result.Verify(ctx, source, trust)
	}
	if err != nil {
		return fmt.Errorf("verifying %s: %w", l.url, err)
	}
	return nil
}
