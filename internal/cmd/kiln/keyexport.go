package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/host/server"
	"github.com/kiln-log/kiln/internal/host/stack"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// withKeyExport gives kiln keys its --export.
func withKeyExport(cmd *cobra.Command) *cobra.Command {
	flags, printKeys := cmd.Flags(), cmd.RunE
	file := flags.String("export", "", "write the log's private key to a new `FILE`, with mode 0600, to move the log")
	stackName := flags.String("stack", "", "with --export, the `NAME` of the deployed stack that has the log")
	cmd.MarkFlagsMutuallyExclusive("data", "stack")
	cmd.MarkFlagsMutuallyExclusive("export", "json")
	cmd.MarkFlagsMutuallyExclusive("export", "witness")
	cmd.Example += "\n  kiln keys demo --export demo.key"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case !flags.Changed("export") && *stackName != "":
			return usagef("--stack goes with --export; for a deployed log's verifier keys, give its URL")
		case !flags.Changed("export"):
			return printKeys(cmd, args)
		case *file == stdinName:
			return usagef("--export needs a file's name: a private key is never printed")
		case len(args) == 0 || strings.Contains(args[0], "://"):
			return usagef("--export needs the log's name in the config file; for a deployed log, add --stack")
		}
		c, err := loadConfigOrDemo(cmd, flags.Lookup("config").Value.String())
		if err != nil {
			return err
		}
		log, err := c.Log(args[0])
		if err != nil {
			return err
		}
		source, about, err := keysAndAbout(cmd.Context(), log, flags.Lookup("data").Value.String(), *stackName)
		if err != nil {
			return err
		}
		return exportKeys(cmd.Context(), cmd.OutOrStdout(), log, source, about, *file)
	}
	return cmd
}

// keysAndAbout returns where a log's keys are, and its log.json. It takes no lock on a
// data folder, whose server may be running.
func keysAndAbout(ctx context.Context, log *config.Log, data, stackName string) (source keys.Source, about kind.About, err error) {
	if stackName == "" {
		if about, err = keysInFolder(ctx, nil, data, log.Name); err == nil {
			source, err = server.Keys(ctx, &config.Config{Logs: []*config.Log{log}}, data)
		}
		return source, about, err
	}
	s, err := stack.Find(ctx, stackName)
	if err != nil {
		return source, about, err
	}
	text, _, err := logstore.Of(s.Store, log).File(ctx, logstore.About)
	if errors.Is(err, store.ErrNotFound) {
		return source, about, fmt.Errorf("log %q has published no keys in the stack %q; check both names", log.Name, stackName)
	} else if err == nil {
		err = json.Unmarshal(text, &about)
	}
	return s.Keys(), about, err
}

// exportKeys writes each key that signs to a file of its own, or writes none.
func exportKeys(ctx context.Context, out io.Writer, log *config.Log, source keys.Source, about kind.About, first string) error {
	specs := slices.DeleteFunc(slices.Clone(log.Keys), func(k config.Key) bool { return k.Retired })
	// The key that identifies the log gets the name that was asked for.
	own := slices.IndexFunc(specs, func(k config.Key) bool { return k.Algorithm == log.Kind.Traits().Algorithm })
	specs[0], specs[own] = specs[own], specs[0]
	var files []kind.File
	var lines []string
	for _, spec := range specs {
		if spec.KMS != "" {
			lines = append(lines, fmt.Sprintf("{algorithm: %s, kms: %q}", spec.Algorithm, spec.KMS))
			continue
		}
		one := *log
		one.Keys = []config.Key{spec}
		signers, err := sequencer.Signers(ctx, &one, source)
		if err != nil {
			return err
		}
		if verifierKey := signers[0].VerifierKey(); !slices.Contains(about.Keys, verifierKey) {
			return fmt.Errorf("the config gives the key %s, which the log doesn't sign with; use the config and the seed that it runs with", checkpoint.ShortKey(verifierKey))
		}
		key, err := source.Open(ctx, log.Origin, spec)
		if err != nil {
			return err
		}
		file := kind.File{Path: first}
		if file.Data, err = keys.Export(key, log.Origin); err != nil {
			return err
		}
		if len(files) > 0 {
			file.Path = fmt.Sprintf("%s.%d", first, len(files)+1)
		}
		files, lines = append(files, file), append(lines, fmt.Sprintf("{algorithm: %s, file: %q}", spec.Algorithm, file.Path))
	}
	if len(files) == 0 {
		return errors.New("the log's key is in KMS, which never gives it out; it needs no moving, so name the same ARN in the new home's config")
	}
	for i, file := range files {
		if err := createFile(file.Path, file.Data, 0o600); err != nil {
			for _, written := range files[:i] {
				err = errors.Join(err, os.Remove(written.Path))
			}
			return err
		}
	}
	fmt.Fprintf(out, "# Wrote %s. Whoever reads one can sign as the log.\n", count(int64(len(files)), "private key", "private keys"))
	fmt.Fprintln(out, "# For the log in its new home. A stack takes each file's content as a `secret`.\n    imported: true\n    keys:")
	for _, line := range lines {
		fmt.Fprintln(out, "      -", escape(line))
	}
	return nil
}
