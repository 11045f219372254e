// Package backends opens the real stores for tests. It is apart from logtest
// because the local store's own tests use that.
package backends

import (
	"log/slog"
	"testing"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// All holds what opens an empty store of each backend, by name.
var All = map[string]func(*testing.T) store.Store{
	"aws":   func(t *testing.T) store.Store { return awstest.Start(t).Store },
	"local": func(t *testing.T) store.Store { return Folder(t, t.TempDir()).Store() },
}

// Folder opens a data folder until the end of the test.
func Folder(t *testing.T, dir string) *local.DB {
	t.Helper()
	db, err := local.Open(dir, slog.New(slog.NewTextHandler(t.Output(), nil)), local.Hooks{})
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, db.Close()) })
	return db
}
