package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

// openLog opens a URL or a folder. keys are the verifier keys that the user
// trusts, and bar is the command's progress bar, for warnings to get past.
func openLog(cmd *cobra.Command, location string, keys []string, bar *progress) (*client.Target, error) {
	return openLogAs(cmd, location, keys, bar, nil)
}

// openTrusted is openLog for a command that relies on what the entries are read as.
func openTrusted(cmd *cobra.Command, location string, settings *trustSettings, bar *progress) (*client.Target, error) {
	log, err := openLog(cmd, location, settings.verifierKeys(), bar)
	if err == nil {
		maps.Copy(log.KindsByKey, settings.kinds)
	}
	return log, err
}

// openLogAs is openLog for a writer, whose token opens a private log's log.json.
func openLogAs(cmd *cobra.Command, location string, keys []string, bar *progress, writer *client.Token) (*client.Target, error) {
	kinds := clients.All()
	required, _ := cmd.Flags().GetString("kind") // Not every command has these flags.
	if _, known := kinds[required]; !known && cmd.Flags().Changed("kind") {
		return nil, usagef("--kind takes one of %s", strings.Join(slices.Sorted(maps.Keys(kinds)), ", "))
	}
	if archive, _ := cmd.Flags().GetBool("archive"); archive {
		for name, k := range kinds {
			k.Format = cmp.Or(k.Archive, k.Format)
			kinds[name] = k
		}
	}
	source, err := client.Open(location, stillTrying(cmd, bar))
	if err != nil {
		return nil, err
	}
	reader, err := readerToken(cmd, source)
	if err != nil {
		return nil, err
	}
	source.UseTokens(reader, writer)
	log, err := source.Identify(cmd.Context(), kinds, keys)
	if err == nil {
		log.RequiredKind, log.Warn = required, func(text string) { tellPast(cmd, bar, "warning", text) }
	}
	return log, err
}

func stillTrying(cmd *cobra.Command, bar *progress) func(error) {
	return func(err error) { tellPast(cmd, bar, "still trying", err.Error()) }
}

func tellPast(cmd *cobra.Command, bar *progress, label, text string) {
	bar.clear()
	fmt.Fprintf(cmd.ErrOrStderr(), "kiln: %s: %s\n", label, escape(text))
}

// archiveFlag adds the flags that say how to read a log's entries, for [openLog].
func archiveFlag(cmd *cobra.Command) {
	cmd.Flags().String("kind", "", "read the log as this `KIND`, whatever its log.json says, or fail")
	cmd.Flags().Bool("archive", false, "read an archive of an RFC 6962 log, whose leaves have no leaf_index")
}
