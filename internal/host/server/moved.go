package server

import (
	"context"
	"log/slog"

	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/store/local"
)

// Keys is [home.FolderKeys], and FolderKeys is [home.SeedKeys].
var Keys, FolderKeys = home.FolderKeys, home.SeedKeys

// CreateFolder is [home.OpenFolder] for a log that is to move in.
func CreateFolder(ctx context.Context, data string, logger *slog.Logger) (*local.DB, error) {
	db, _, err := home.OpenFolder(ctx, data, home.AConfigFile, logger)
	return db, err
}
