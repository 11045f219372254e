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
	asked, err := parseRequested(r.parameters)
	if err != nil {
		return err
	}
	file, err := readSamconfig()
	if err != nil {
		return err
	}
	account, err := openAccount(ctx, cmp.Or(r.region, file.region), file.profile)
	if err != nil {
		return err
	}
	name := cmp.Or(r.stack, file.stack, defaultStack)
	live, err := account.stack(ctx, name)
	if err != nil {
		return err
	}
	if unnamed := r.stack == "" && file.stack == ""; unnamed && live == nil {
		if err := account.checkNoOtherStack(ctx); err != nil {
			return err
		}
	}
	// What was saved for another stack may name that one's bucket and seed.
	if name != cmp.Or(file.stack, name) || account.region != cmp.Or(file.region, account.region) {
		file.parameters = nil
	}
	given := map[string]string{}
	maps.Copy(given, file.parameters)
	maps.Copy(given, asked)

	// Given even when it is empty, --parameter-overrides stands in for the file's.
	args := []string{
		"deploy", "--stack-name", name, "--region", account.region, "--capabilities", "CAPABILITY_IAM",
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
	if live == nil {
		fmt.Printf("There is no stack %q in %s, so this creates one.\n", name, account.region)
	} else {
		if err := cmp.Or(account.checkUpdatable(name, live), checkSaved(file, live.parameters, asked)); err != nil {
			return err
		}
		fmt.Printf("This updates the stack %q in %s. Parameters that aren't listed here keep their values.\n", name, account.region)
		maps.Copy(values, live.parameters)
		// SAM always sends a list of tags, and an empty one removes the stack's.
		if len(live.tags) > 0 && !file.hasTags {
			args = slices.Concat(args, []string{"--tags"}, formatPairs(live.tags))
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
	if err := cmp.Or(checkConfig(values), checkWitnessSeed(live, values)); err != nil {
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
	if live, err = account.stack(ctx, name); err != nil || live == nil {
		return err
	}
	return writeSamconfig(name, account.region)
}

// checkSaved refuses a saved value that isn't the live stack's. Nothing shows
// whether it is an edit, or is older than a deploy from another clone.
func checkSaved(file samconfig, live, asked map[string]string) error {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(file.parameters)) {
		value, isLive := live[key]
		if _, isAsked := asked[key]; isLive && !isAsked && value != file.parameters[key] {
			lines = append(lines, fmt.Sprintf("  %s is %q in the stack, and %q in the file", key, value, file.parameters[key]))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("%s would change the live stack:\n%s\nTo keep the stack's values, delete parameter_overrides from the file. To change one, run make deploy PARAMETERS=\"Name=value\"",
		file.path, strings.Join(lines, "\n"))
}

func sam(ctx context.Context, env []string, args ...string) error {
	cmd := exec.CommandContext(ctx, "sam", args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("sam %s: %w", args[0], err)
	}
	return nil
}
