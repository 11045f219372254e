// Kiln is the command line of the Kiln transparency log: it runs logs on one
// machine, writes to them, and reads, proves and audits any tlog-tiles log.
//
// Each file has a command or a few. Results go to stdout, and progress and
// errors to stderr. The exit status is 0 on success, 1 when a check or a request
// fails, 2 for wrong usage, 3 for an answer that is verified and may be short, and 4
// for an entry that was erased or has expired.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/tiles"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kiln",
		Short: "Run a transparency log, add to it, and check what it says",
		Example: `  kiln serve
  echo hello | kiln add http://127.0.0.1:8080/logs/demo --lines
  kiln audit http://127.0.0.1:8080/logs/demo --key log.vkey`,
		Version:       currentVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, c := range commands {
			c.GroupID = title
			root.AddCommand(c)
		}
	}
	group("Use a log:", newAddCommand(), newGetCommand(), newProveCommand(), newVerifyCommand(), newAuditCommand(),
		newTailCommand(), newSearchCommand(), newExportCommand(), newEraseCommand(), newStatusCommand(), newSetupCommand())
	group("Run a log:", newInitCommand(), newCheckCommand(), newTokenCommand(), newServeCommand(), newKeysCommand(),
		newDoctorCommand(), newBenchCommand(), newRecoverCommand())
	group("Move a log:", newCopyCommand(), newSealCommand(), newImportCommand(), newAdoptCommand())
	root.AddCommand(newVersionCommand())
	root.SetVersionTemplate("kiln {{.Version}}\n")
	return root
}

// run carries out one command line, and returns its exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra would read os.Args.
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	refuseUnknownTopics(root)

	// Whatever cobra refuses before a command starts is wrong usage.
	started := false
	for _, c := range root.Commands() {
		if body := c.RunE; body != nil {
			c.RunE = func(c *cobra.Command, args []string) error {
				started = true
				return body(c, args)
			}
		}
	}

	cmd, err := refuseEmptyValues(root, args)
	if err == nil {
		cmd, err = root.ExecuteContextC(ctx)
	}
	// A database's URL may be in any argument by mistake, and errors quote arguments.
	stderr = withoutPasswords{stderr}
	switch {
	case err == nil:
		return 0
	case !started || errors.As(err, new(usageError)):
		fmt.Fprintf(stderr, "kiln: %s\nUsage: %s\nRun `%s --help` for more.\n", escapeLines(err.Error()), cmd.UseLine(), cmd.CommandPath())
		return 2
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		fmt.Fprintln(stderr, "kiln: interrupted")
	case errors.As(err, new(shortAnswer)):
		fmt.Fprintf(stderr, "kiln: %s\n", escapeLines(err.Error()))
		return 3
	case errors.As(err, new(*client.GoneError)):
		fmt.Fprintf(stderr, "kiln: %s\n", escape(err.Error()))
		return 4
	case errors.Is(err, client.ErrHiddenBodies):
		fmt.Fprintf(stderr, "kiln: %s\nGive that kind with --kind, or --kind bytes if you know that a writer made the entry up\n", escapeLines(err.Error()))
	case errors.Is(err, client.ErrNotReader):
		fmt.Fprintf(stderr, "kiln: %s\n%s\n", escapeLines(err.Error()), readerAdvice)
	default:
		fmt.Fprintf(stderr, "kiln: %s\n", escapeLines(err.Error()))
	}
	return 1
}

var passwordInURL = regexp.MustCompile(`((?i:postgres|postgresql|s3)://[^\s:/]*:)[^\s"]*@|((?i:password)=)[^\s&"]+`)

// withoutPasswords removes the passwords of database and bucket URLs from each write.
type withoutPasswords struct{ io.Writer }

func (w withoutPasswords) Write(text []byte) (int, error) {
	_, err := w.Writer.Write(passwordInURL.ReplaceAll(text, []byte("$1$2…")))
	return len(text), err
}

// refuseUnknownTopics makes cobra's own commands fail on a word that they don't
// know, where they would print some help and succeed.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, c := range root.Commands() {
		switch c.Name() {
		case "help":
			c.Args = func(_ *cobra.Command, topic []string) error {
				_, _, err := root.Find(topic)
				return err
			}
		case "completion":
			// Only a command that runs has its arguments checked.
			c.RunE = func(c *cobra.Command, _ []string) error { return c.Help() }
		}
	}
}

// A usageError is a command line that makes no sense. It gives exit status 2.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// beforeRun adds a step that runs once a command's flags are parsed. Cobra has room for
// only one, and skips PreRun if there is a PreRunE, so every step must be added here.
func beforeRun(cmd *cobra.Command, step func() error) {
	earlier := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if earlier != nil {
			if err := earlier(cmd, args); err != nil {
				return err
			}
		}
		return step()
	}
}

// configFlag adds --config to a command.
func configFlag(cmd *cobra.Command) *string {
	path := cmd.Flags().String("config", "logs.yaml", "the config `FILE`")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml") // It fails only for a flag that doesn't exist.
	return path
}

// version is set by the linker.
var version string

// currentVersion falls back on what the go command recorded.
func currentVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print Kiln's version", Example: "  kiln version", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]string{"version": currentVersion(), "go": runtime.Version(), "os": runtime.GOOS, "arch": runtime.GOARCH})
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "kiln %s (%s, %s/%s)\n", currentVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return err
	}
	return cmd
}

// takes returns a check that a command has its required arguments, and no more than most.
// Its error names the first that is missing.
func takes(most int, required ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(required):
			return fmt.Errorf("%s is missing", required[len(args)])
		case len(args) > most:
			return fmt.Errorf("%s takes at most %s, and got %d", cmd.Name(), count(int64(most), "argument", "arguments"), len(args))
		}
		return nil
	}
}

// refuseEmptyValues fails if a command line gives any flag a value that is empty or only
// white space. That is what an unset shell variable leaves, and it must not turn a check
// off. It sets no flag, and leaves every other mistake for cobra to report.
func refuseEmptyValues(root *cobra.Command, args []string) (cmd *cobra.Command, empty error) {
	cmd, rest, _ := root.Find(args)
	cmd.InitDefaultHelpFlag()
	_ = cmd.Flags().ParseAll(rest, func(flag *pflag.Flag, value string) error {
		if strings.TrimSpace(value) == "" {
			empty = usagef("--%s can't be empty; give it a value, or leave it out", flag.Name)
		}
		return empty
	})
	return cmd, empty
}

// parseIndex reads an index in decimal, whatever zeros it starts with.
func parseIndex(what, text string) (int64, error) {
	index, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || index < 0 || index >= tiles.MaxSize {
		return 0, usagef("%s must be a whole number, counted from 0, and not %.40q", what, text)
	}
	return index, nil
}
