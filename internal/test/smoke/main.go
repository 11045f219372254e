//go:build unix

// Smoke deploys a throwaway stack to a real account, runs the end-to-end suite and
// kiln doctor against it, and removes it. `make smoke` builds the three programs,
// and runs this one at the top of the source tree. It costs money.
//
//  1. It asks first. Then it deploys a stack with a random name, kiln-smoke-…, and a config
//     of its own, and ignores samconfig.toml. Anyone who learns the URL can write to it.
//  2. The TestAWS tests check what the stand-ins only assume: CloudFront's caching, passes
//     and CORS, API Gateway's handling of binary bodies, HEAD and encoded paths, and the
//     bucket's policy.
//  3. The API tests add about 45,000 entries. Their load test needs a Lambda concurrency of
//     over 64, which it takes from the region's other functions.
//  4. It removes the stack with its storage, secrets and log groups, after a failure or
//     Ctrl-C too, and names whatever is left. AWS keeps the metrics, and a free backup of
//     each table for 35 days.
//
// `make smoke` takes REGION, CONFIRM=no, RUN=PATTERN for only some tests and the doctor,
// and REMOVE=kiln-smoke-… to finish a removal in the same region.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/kiln-log/kiln/internal/test/smoke/throwaway"
)

// removalTimeout leaves time for CloudFront, which is slow to delete a distribution.
const removalTimeout = time.Hour

// A request is what the operator asked for.
type request struct {
	region, remove, run string
	kiln, suite         string
	confirm             bool
}

func main() {
	var r request
	flag.StringVar(&r.region, "region", "", "the `region` (default that of your AWS settings)")
	flag.StringVar(&r.remove, "remove", "", "deploy nothing, and remove what is left of the throwaway stack of this `name`")
	flag.StringVar(&r.run, "run", "", "run only the tests whose names match this `pattern`")
	flag.StringVar(&r.kiln, "kiln", "", "the `path` of kiln")
	flag.StringVar(&r.suite, "suite", "", "the `path` of the test binary of "+suiteDir)
	flag.BoolVar(&r.confirm, "confirm", true, "ask before anything is created")
	if flag.Parse(); flag.NArg() > 0 || r.kiln == "" || r.suite == "" {
		fmt.Fprintln(os.Stderr, "smoke: run this with make smoke")
		os.Exit(2)
	}
	if err := smoke(r); err != nil {
		fmt.Fprintln(os.Stderr, "smoke:", err)
		os.Exit(1)
	}
}

func smoke(r request) error {
	if _, err := regexp.Compile(r.run); err != nil {
		return fmt.Errorf("RUN: %w", err)
	}
	cfg, err := config.LoadDefaultConfig(context.Background(), config.WithRegion(r.region))
	if err != nil {
		return fmt.Errorf("reading your AWS settings: %w", err)
	}
	if cfg.Region == "" {
		return errors.New("your AWS settings name no region; give one, as in make smoke REGION=us-east-1")
	}
	if r.remove != "" {
		s, err := throwaway.Named(cfg, r.remove)
		if err != nil {
			return err
		}
		return remove(s)
	}

	s := throwaway.New(cfg)
	tests, err := r.tests()
	if err != nil {
		return err
	}
	fmt.Printf("This deploys the stack %s to %s, in the account of your AWS settings, tests it, and removes it.\n", s.Name, cfg.Region)
	fmt.Println("It costs money, and anyone who learns the stack's URL can write to it until then.")
	fmt.Println("Its load shares the region's Lambda concurrency, so use an account that has no log in production.")
	if r.confirm && !agreed() {
		return errors.New("nothing was created; answer yes, or run make smoke CONFIRM=no")
	}

	// These stay caught until the end, so none cuts the removal short. SIGPIPE comes
	// when the same Ctrl-C ends a tee that has the output.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	if err := s.CheckUnused(ctx); err != nil {
		return err
	}
	fmt.Printf("If this is killed, remove what is left with: %s\n", removeCommand(s))
	err = r.deployAndCheck(ctx, s, tests)
	if ctx.Err() != nil {
		err = errors.New("interrupted before the checks were done")
	}
	if err = errors.Join(err, remove(s)); err == nil {
		fmt.Println("The smoke test passed.")
	}
	return err
}

func agreed() bool {
	fmt.Print("Type yes to go on: ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	return strings.TrimSpace(answer) == "yes"
}

func removeCommand(s throwaway.Stack) string {
	return fmt.Sprintf("make smoke REGION=%s REMOVE=%s", s.AWS.Region, s.Name)
}

func remove(s throwaway.Stack) error {
	fmt.Printf("== Removing %s. This takes some minutes.\n", s.Name)
	ctx, cancel := context.WithTimeout(context.Background(), removalTimeout)
	defer cancel()
	if err := s.Remove(ctx); err != nil {
		return fmt.Errorf("these may be left, and cost money:\n%w\nPut right what stopped them, and run: %s", err, removeCommand(s))
	}
	fmt.Printf("Nothing of %s is left in %s.\n", s.Name, s.AWS.Region)
	return nil
}
