package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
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
var folderHooks = local.Hooks{Measure: logstore.MeasureItem, MakeRoom: sequencer.MakeRoom, Rebuildable: func(key string) bool {
	// The search index's statement doesn't count: old segments go only once it has changed.
	at := strings.LastIndex(key, "/"+search.Root)
	return at >= 0 && search.IsSegmentFile(key[at+1:])
}}

// OpenFolder opens a data folder for its operator's commands. It may be a copy.
func OpenFolder(ctx context.Context, data string, logger *slog.Logger) (*local.DB, *Home, error) {
	return openFolder(ctx, data, "", logger)
}

// CreateFolder opens a data folder that a log is to move into, with a seed if it is new.
func CreateFolder(ctx context.Context, data string, logger *slog.Logger) (*local.DB, error) {
	db, home, err := openFolder(ctx, data, aConfigFile, logger)
	if err == nil && home.LogsHalt() != "" {
		return nil, errors.Join(errors.New(home.LogsHalt()), db.Close())
	}
	return db, err
}

// openFolder makes a seed only for a folder that is to run a config's logs.
func openFolder(ctx context.Context, data string, config servedUnder, logger *slog.Logger) (*local.DB, *Home, error) {
	home, err := ReadHome(data)
	// A folder with databases and no marker is from before markers, and its seed is its own.
	// Opening makes the databases, so any other that holds something is marked first.
	unmarked := home.marker.Format == 0
	older := unmarked && !home.marker.Copy && has(data, local.QueuePath)
	if err == nil && unmarked && !older && (home.marker.Copy || has(data, local.SeedPath)) {
		err = home.renew("")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("data folder %q: %w", data, err)
	}
	db, err := local.Open(data, logger, folderHooks)
	if err != nil {
		return nil, nil, err
	}
	if err = home.renew(config); err == nil {
		err = settleSeed(ctx, db.Store().Objects, data, older, config != "", logger)
	}
	// A server must start on a full disk, to be read. It writes both again when they matter.
	if err != nil && (!local.IsFull(err) || !holdsLogs(data)) {
		return nil, nil, errors.Join(fmt.Errorf("data folder %q: %w", data, err), db.Close())
	}
	return db, home, nil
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

// keepRenewing replaces the marker now and then, and once more when it is stopped.
func (h *Home) keepRenewing(logger *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for stopped := false; !stopped; {
			stopped = wait.For(ctx, renewEvery) != nil
			// A copy's markers are left to kiln adopt, which may be writing them.
			if h.LogsHalt() != "" {
				continue
			}
			if err := h.renew(""); err != nil {
				logger.Warn("the data folder's marker can't be replaced", "error", err)
			}
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}
