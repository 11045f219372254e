package main

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

// openSource opens a URL or a folder, with the reader's token if one was given. writer is
// a writer's token or nil, and is enough to read a private log's log.json.
func openSource(cmd *cobra.Command, location string, writer *client.Token, warn func(error)) (*client.Source, error) {
	source, err := client.Open(location, warn)
	if err != nil || source.URL == "" {
		return source, err
	}
	path, _ := cmd.Flags().GetString(readTokenFile)
	token, err := readSecret(readTokenFile, path, readTokenVariable)
	source.UseTokens(client.RereadToken(token, path, readTokenVariable), writer)
	return source, err
}

// openLog is [openSource], and works out the log's kind. keys are those that the user
// trusts, if any, and bar, which prints the warnings, may be nil.
func openLog(cmd *cobra.Command, location string, keys client.Keys, bar *progress, writer *client.Token) (*client.Target, error) {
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
	bar = cmp.Or(bar, newProgress(cmd.ErrOrStderr(), ""))
	source, err := openSource(cmd, location, writer, bar.stillTrying)
	if err != nil {
		return nil, err
	}
	log, err := source.Identify(cmd.Context(), kinds, keys.Current)
	if err == nil {
		maps.Copy(log.KindsByKey, keys.KindOf)
		log.RequiredKind, log.Warn = required, func(text string) { bar.tell("kiln: warning: %s", text) }
	}
	return log, err
}

// readerFlags adds the flags that say how to read a log's entries, for [openLog].
func readerFlags(cmd *cobra.Command) {
	readTokenFlag(cmd)
	cmd.Flags().String("kind", "", "read the log as this `KIND`, whatever its log.json says, or fail")
	cmd.Flags().Bool("archive", false, "read an archive of an RFC 6962 log, whose leaves have no leaf_index")
}
