package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/server"
	"github.com/kiln-log/kiln/internal/host/stack"
	"github.com/kiln-log/kiln/internal/store"
)

// A backend is the storage of a data folder or a deployed stack, opened by its
// operator.
type backend struct {
	store store.Store
	close func() error
	// verify fails if the backend's own files are damaged.
	verify func(context.Context) error
	// halt is why a data folder that is a copy may not sign, and otherwise empty.
	halt string
	// stack is nil for a data folder.
	stack *stack.Stack
}

// A folderName is a flag that refuses what would make a folder by mistake.
type folderName string

func (f *folderName) String() string { return string(*f) }
func (f *folderName) Type() string   { return "string" }

func (f *folderName) Set(name string) error {
	switch {
	case strings.Contains(name, "://") || strings.HasPrefix(name, "arn:"):
		return errors.New("it takes a folder on this machine; logs are kept in a bucket only by a deployed stack")
	case name == "~" || strings.HasPrefix(name, "~/"):
		return errors.New("the shell didn't expand the ~; write $HOME in its place")
	}
	*f = folderName(name)
	return nil
}

// dataFlag adds --data to a command.
func dataFlag(cmd *cobra.Command, folder, usage string) *string {
	cmd.Flags().Var((*folderName)(&folder), "data", usage)
	return &folder
}

// backendFlags adds --data and --stack to a command.
func backendFlags(cmd *cobra.Command, defaultData string) (data, stack *string) {
	data = dataFlag(cmd, defaultData, "the data `FOLDER` of a kiln serve that is stopped")
	stack = cmd.Flags().String("stack", "", "the `NAME` of a deployed stack, in the account and region of your AWS settings")
	cmd.MarkFlagsMutuallyExclusive("data", "stack")
	return data, stack
}

// openBackend opens the stack if one is named, and otherwise the data folder.
func openBackend(ctx context.Context, data, stackName string, stderr io.Writer) (*backend, error) {
	if stackName != "" {
		s, err := stack.Find(ctx, stackName)
		if err != nil {
			return nil, err
		}
		return &backend{store: s.Store, close: func() error { return nil }, verify: func(context.Context) error { return nil }, stack: s}, nil
	}
	// Opening would create the folder, and hide a mistyped name.
	if !isDataFolder(data) {
		return nil, fmt.Errorf("%s is not a data folder; name one with --data, or a deployed stack with --stack", data)
	}
	db, home, err := server.OpenFolder(ctx, data, warningsTo(stderr))
	if err != nil {
		return nil, err
	}
	return &backend{store: db.Store(), close: db.Close, verify: db.Verify, halt: home.LogsHalt()}, nil
}

// openStoredLog opens a backend for work on one of a config's logs. It opens no key,
// and refuses a data folder that is a copy.
func openStoredLog(cmd *cobra.Command, c *config.Config, name, data, stackName string) (admin.Log, *backend, error) {
	log, b, err := openStoredLogOrCopy(cmd, c, name, data, stackName)
	if err == nil && b.halt != "" {
		return log, nil, errors.Join(errors.New(b.halt), b.close())
	}
	return log, b, err
}

func openStoredLogOrCopy(cmd *cobra.Command, c *config.Config, name, data, stackName string) (admin.Log, *backend, error) {
	settings, err := c.Log(name)
	if err != nil {
		return admin.Log{}, nil, err
	}
	b, err := openBackend(cmd.Context(), data, stackName, cmd.ErrOrStderr())
	if err != nil {
		return admin.Log{}, nil, err
	}
	log := admin.Log{Config: settings, Store: b.store, Now: time.Now}
	if b.stack != nil {
		log.Quiet = sequencerLife
	}
	return log, b, nil
}

// isDataFolder goes by any of a folder's parts: one may have only private logs, and
// another only the files that were left after a loss.
func isDataFolder(data string) bool {
	return slices.ContainsFunc([]string{"kiln-format", store.PublicPrefix, store.RestrictedPrefix}, func(part string) bool {
		_, err := os.Stat(filepath.Join(data, filepath.FromSlash(part)))
		return err == nil
	})
}

// warningsTo returns the logger for a data folder that a command opens.
func warningsTo(stderr io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}
