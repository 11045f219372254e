package main

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/test/folderlog"
)

func TestAnEmptyValueIsWrongUsageForEveryFlag(t *testing.T) {
	// Should a command run after all, it finds nothing to work on.
	t.Chdir(t.TempDir())
	tried := 0
	var walk func(cmd *cobra.Command, path ...string)
	walk = func(cmd *cobra.Command, path ...string) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			flag := "--" + f.Name
			lines := [][]string{{flag + "="}}
			if f.NoOptDefVal == "" {
				lines = append(lines, []string{flag, ""}, []string{flag, " "}, []string{flag, "1", flag, ""}, []string{flag, "", flag, "1"})
			}
			for _, line := range lines {
				// The unknown flag stops a command that has taken the value.
				kiln(t, append(append(path, line...), "--unknown")...).says(2, flag+" can't be empty", "Usage: "+cmd.CommandPath())
				tried++
			}
		})
		for _, sub := range cmd.Commands() {
			walk(sub, append(path, sub.Name())...)
		}
	}
	walk(newRootCommand())
	if tried < 100 {
		t.Errorf("only %d command lines were tried", tried)
	}
}

func TestAnUnsetVariableTurnsNoCheckOff(t *testing.T) {
	l := folderlog.New(t)
	l.Grow(1, folderlog.Numbered)
	kiln(t, "audit", l.Dir, "--key", l.Key).prints("OK")
	kiln(t, "audit", l.Dir, "--key", l.Key, "--policy", "").says(2, "--policy can't be empty")
	kiln(t, "--state", "", "audit", l.Dir, "--key", l.Key).says(2, "--state can't be empty")
}

func TestEveryCommandThatHasAllowHTTPObeysIt(t *testing.T) {
	// ask runs a command that only asks whether a token may go, and so sends nothing.
	ask := func(name string, flags ...string) error {
		root := newRootCommand()
		cmd, _, _ := root.Find([]string{name})
		cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
			return client.CheckTokenURL(cmd.Context(), &url.URL{Scheme: "http", Host: "log.invalid"})
		}
		root.SetArgs(append([]string{name}, flags...))
		return root.ExecuteContext(t.Context())
	}
	for _, cmd := range newRootCommand().Commands() {
		if cmd.Flag("allow-http") == nil {
			continue
		}
		if err := ask(cmd.Name()); !strings.Contains(fmt.Sprint(err), "--allow-http") {
			t.Errorf("kiln %s must refuse, and name the flag; got %v", cmd.Name(), err)
		}
		if err := ask(cmd.Name(), "--allow-http"); err != nil {
			t.Errorf("kiln %s --allow-http: %v", cmd.Name(), err)
		}
	}
}

func TestAnAgeInCapitalMIsRefusedAsAmbiguous(t *testing.T) {
	for _, flag := range []string{"--since", "--until", "--max-age"} {
		for _, value := range []string{"6M", "1d6M", " 1.5M "} {
			kiln(t, "search", ".", flag, value).says(2, "minutes or months", "6m", "180d")
		}
		for _, value := range []string{"6m", "6H", "2W"} {
			kiln(t, "search", ".", "user=ann", flag, value).says(2, "give the log's verifier key")
		}
	}
	kiln(t, "search", ".", "--since", "3 March").says(2, "write a time with its zone")
}
