package home

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
)

// renewEvery is how often a server replaces its folder's marker. After a crash, only a
// copy that is younger than this can be restored in place and pass for the original.
const renewEvery = time.Minute

// folderHooks are what a data folder must be told of the bytes that it holds.
var folderHooks = local.Hooks{Measure: logstore.MeasureItem, MakeRoom: sequencer.RemoveSupersededTiles, Rebuildable: func(key string) bool {
	// The search index's statement doesn't count: old segments go only once it has changed.
	at := strings.LastIndex(key, "/"+search.Root)
	return at >= 0 && search.IsSegmentFile(key[at+1:])
}}

// A Use is what a data folder is opened for.
type Use struct {
	// Config is empty unless the folder is to run a config's logs.
	Config ServedUnder
	// MakeSeed creates a seed if the folder is empty.
	MakeSeed bool
}

// ForLogs is the use that runs a config file's logs, which may be new.
var ForLogs = Use{AConfigFile, true}

// OpenFolder opens a data folder, which may be a copy.
func OpenFolder(ctx context.Context, data string, use Use, logger *slog.Logger) (*local.DB, *FolderGuard, error) {
	guard, err := ReadFolderGuard(data)
	// A folder with databases and no marker is from before markers, and its seed is its own.
	// Opening makes the databases, so any other that holds something is marked first.
	unmarked := guard.marker.Format == 0
	older := unmarked && !guard.marker.Copy && local.Has(data, local.QueuePath)
	if err == nil && unmarked && !older && (guard.marker.Copy || local.Has(data, local.SeedPath)) {
		err = guard.Renew("")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("data folder %q: %w", data, err)
	}
	db, err := local.Open(data, logger, folderHooks)
	if err != nil {
		return nil, nil, err
	}
	if err = guard.Renew(use.Config); err == nil {
		err = settleSeed(ctx, db.Store().Objects, data, older, use.MakeSeed, logger)
	}
	// A server must start on a full disk, to be read. It writes both again when they matter.
	if err != nil && (!local.IsFull(err) || !holdsLogs(data)) {
		return nil, nil, errors.Join(fmt.Errorf("data folder %q: %w", data, err), db.Close())
	}
	return db, guard, nil
}

// settleSeed records whose the folder's seed is, before anything is signed with it. With
// create, it makes one for an empty folder. Beside a log, a new seed would only hide the
// loss of the one that its keys come from.
func settleSeed(ctx context.Context, objects store.Objects, data string, own, create bool, logger *slog.Logger) error {
	path, seeds := filepath.Join(data, local.SeedPath), logstore.LogSeeds(objects)
	seed, err := keys.ReadSeed(path)
	if err == nil {
		_, err = seeds.Owns(ctx, seed, own)
		return err
	} else if !create || !errors.Is(err, fs.ErrNotExist) {
		return nil // Whatever needs the seed says what is wrong with it.
	}
	found, err := objects.List(ctx, "", "", 1000)
	if err != nil || slices.ContainsFunc(found, func(l store.Listed) bool { return !strings.HasPrefix(l.Key, store.SeedsPrefix) }) {
		return err
	}
	seed = keys.NewSeed()
	if _, err := seeds.Owns(ctx, seed, true); err != nil {
		return err
	}
	if err := keys.WriteSeed(path, seed); err != nil {
		return err
	}
	logger.Warn("the data folder was empty, so a new seed was made, and all keys derived from it are new; back it up", "seed", path)
	return nil
}

// InitFolder makes a new data folder, with its seed.
func InitFolder(ctx context.Context, data string) error {
	if IsFolder(data) || local.Has(data, local.SeedPath) {
		return fmt.Errorf("%s is a data folder already; serve it as it is, or name an empty folder", data)
	}
	db, _, err := OpenFolder(ctx, data, ForLogs, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return db.Close()
}

// KeepRenewing replaces the marker now and then, and once more when it is stopped.
func (g *FolderGuard) KeepRenewing(logger *slog.Logger) (stop func()) {
	return wait.Every(renewEvery, func() {
		// A copy's markers are left to kiln adopt, which may be writing them.
		if g.LogsHalt() != "" {
			return
		}
		if err := g.Renew(""); err != nil {
			logger.Warn("the data folder's marker can't be replaced", "error", err)
		}
	})
}

// ReserveForCopy refuses a copy of a log into a data folder's own files, where it would
// write behind the back of a sequencer or a witness. The exception is a restore: the
// place of a log that the folder has run, while no server has the folder open. No server
// can open it until the lock is closed. The lock is nil if dir is in no data folder.
func ReserveForCopy(dir string, private bool) (lock io.Closer, err error) {
	data, key, err := local.Locate(dir)
	// A link or a mount can hide the data folder. Only a log's own files have its explorer.
	if data == "" && local.Has(dir, logstore.ExplorerFile) && local.Has(dir, logstore.AboutFile) && !local.Has(dir, ".kiln-copy") {
		return nil, fmt.Errorf("%s has a log's explorer, so it may be a running server's own folder; name another, or if it is only a copy, delete its %s", dir, logstore.ExplorerFile)
	} else if data == "" {
		return nil, err
	}
	refuse := func(why string) error {
		return fmt.Errorf("%s is in the data folder %s, %s; name a folder outside it", dir, data, why)
	}
	name := path.Base(key)
	own, other := store.FileKey(name, private, ""), store.FileKey(name, !private, "")
	switch key += "/"; {
	case key == other && private:
		return nil, refuse("where anyone may read it, and the source is private or has lost its log.json")
	case key != own && key != other:
		return nil, refuse("and isn't the folder of one of its logs")
	case key == other, local.Has(data, other+logstore.CheckpointFile):
		return nil, refuse("where a log of that name would differ from the source in privacy")
	case !local.Has(data, store.BornKey(name), own+logstore.CheckpointFile):
		return nil, refuse("which has never run a log of that name (`kiln import` brings one in)")
	}
	if lock, err = local.Lock(data); err != nil {
		return nil, fmt.Errorf("%s is in the data folder %s: %w; name a folder outside it, or stop its server if you are restoring the log", dir, data, err)
	}
	return lock, nil
}
