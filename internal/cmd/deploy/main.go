// Deploy builds and deploys the stack with the SAM CLI. `make deploy` runs it, at
// the top of the source tree.
//
// The live stack, and no file of one clone's, holds the parameters. SAM keeps each
// one that it isn't given, but not with --guided, which sends the template's
// defaults: a restored stack would get a new bucket and a new seed.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"

	"github.com/kiln-log/kiln/internal/host/stack"
)

const defaultStack = "kiln"

// A request is what the operator asked for. Empty fields leave the choice to SAM's
// config file.
type request struct {
	stack, region, parameters string
	confirm                   bool
}

func main() {
	var r request
	flag.StringVar(&r.stack, "stack", "", "the stack's `name` (default samconfig.toml's, or else "+defaultStack+")")
	flag.StringVar(&r.region, "region", "", "its `region` (default samconfig.toml's, or else that of your AWS settings)")
	flag.StringVar(&r.parameters, "parameters", "", "the parameters to change, as a `list` of Name=value with spaces between")
	flag.BoolVar(&r.confirm, "confirm", true, "ask before the change set is carried out")
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := deploy(context.Background(), r); err != nil {
		fmt.Fprintln(os.Stderr, "deploy:", err)
		os.Exit(1)
	}
}

func deploy(ctx context.Context, r request) error {
	given, err := parseRequested(r.parameters)
	if err != nil {
		return err
	}
	file, err := readSamconfig()
	if err != nil {
		return err
	}
	askForMFA := func(o *stscreds.AssumeRoleOptions) { o.TokenProvider = stscreds.StdinTokenProvider }
	cfg, err := stack.Settings(ctx, awsconfig.WithRegion(cmp.Or(r.region, file.region)),
		awsconfig.WithSharedConfigProfile(file.profile), awsconfig.WithAssumeRoleCredentialOptions(askForMFA))
	if err != nil {
		return err
	}
	name := cmp.Or(r.stack, file.stack, defaultStack)
	live, err := describe(ctx, cfg, name)
	if err != nil {
		return err
	}
	if unnamed := r.stack == "" && file.stack == ""; unnamed && live.Status == "" {
		if err := checkNoOtherStack(ctx, cfg); err != nil {
			return err
		}
	}

	args := []string{
		"deploy", "--stack-name", name, "--region", cfg.Region, "--capabilities", "CAPABILITY_IAM",
		"--no-fail-on-empty-changeset", "--parameter-overrides", strings.Join(formatPairs(given), " "),
	}
	if r.confirm {
		args = append(args, "--confirm-changeset")
	} else {
		args = append(args, "--no-confirm-changeset")
	}
	if !file.hasBucket {
		args = append(args, "--resolve-s3")
	}
	values := map[string]string{}
	if live.Status == "" {
		fmt.Printf("There is no stack %q in %s, so this creates one.\n", name, cfg.Region)
	} else {
		if err := checkUpdatable(name, cfg.Region, live); err != nil {
			return err
		}
		fmt.Printf("This updates the stack %q in %s. Parameters that aren't listed here keep their values.\n", name, cfg.Region)
		maps.Copy(values, live.Parameters)
		// SAM always sends a list of tags, and an empty one removes the stack's.
		if len(live.Tags) > 0 && !file.hasTags {
			args = slices.Concat(args, []string{"--tags"}, formatPairs(live.Tags))
		}
	}
	// A change set shows resources, and no parameters.
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if old, had := values[key]; !had {
			fmt.Printf("  %s: %q\n", key, given[key])
		} else if old != given[key] {
			fmt.Printf("  %s: %q becomes %q\n", key, old, given[key])
		}
	}
	maps.Copy(values, given)
	if err := checkConfig(values); err != nil {
		return err
	}
	if err := checkWitnessSeed(live, values); err != nil {
		return err
	}

	// Building in place spares a copy of the tree.
	if err := sam(ctx, []string{"KILN_DOMAIN=" + values["DomainName"]}, "build", "--build-in-source"); err != nil {
		return err
	}
	if err := sam(ctx, nil, args...); err != nil || file.path != "" {
		return err
	}
	// SAM succeeds when the change set is declined, too. A mistyped name isn't kept.
	if live, err = describe(ctx, cfg, name); err != nil || live.Status == "" {
		return err
	}
	return writeSamconfig(name, cfg.Region)
}

func sam(ctx context.Context, env []string, args ...string) error {
	cmd := exec.CommandContext(ctx, "sam", args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("sam %s: %w", args[0], err)
	}
	return nil
}
