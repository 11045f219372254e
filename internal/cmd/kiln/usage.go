package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kiln-log/kiln/internal/format/tiles"
)

// takes returns a check of a command's arguments that names the missing one.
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
