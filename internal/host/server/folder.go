package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
)

// renewEvery is how often a server replaces its folder's marker. After a crash, only a
// copy that is younger than this can be restored in place and pass for the original.
const renewEvery = time.Minute

// A Demo says whether a server's config is the demo's, which is open to anyone.
type Demo int

const (
	// NoDemo is for a config that came from a file.
	NoDemo Demo = iota
	// DemoInDefaultFolder is for the folder that the demo itself would have made.
	DemoInDefaultFolder
	// DemoInNamedFolder is for any other, which may be anybody's.
	DemoInNamedFolder
)

// An opening says what a data folder is opened for.
type opening struct {
	open func(string, *slog.Logger) (*local.DB, error)
	demo Demo
	// runsLogs means that a new folder gets a seed, and that a config's logs will be here.
	runsLogs bool
}

// OpenFolder opens a data folder for its operator's commands. It may be a copy.
func OpenFolder(ctx context.Context, data string, logger *slog.Logger) (*local.DB, *Home, error) {
	return opening{open: local.OpenAsFound}.folder(ctx, data, logger)
}

// CreateFolder opens a data folder that a log is to move into, with a seed if it is new.
func CreateFolder(ctx context.Context, data string, logger *slog.Logger) (*local.DB, error) {
	db, home, err := opening{open: local.OpenAsFound, runsLogs: true}.folder(ctx, data, logger)
	if err == nil && home.LogsHalt() != "" {
		return nil, errors.Join(errors.New(home.LogsHalt()), db.Close())
	}
	return db, err
}

func (o opening) folder(ctx context.Context, data string, logger *slog.Logger) (_ *local.DB, _ *Home, err error) {
	_, noFormat := os.Stat(filepath.Join(data, local.FormatFile))
	db, err := o.open(data, logger)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, db.Close())
		}
	}()
	objects := db.Store().Objects
	found, err := objects.List(ctx, "", "", 1000)
	if err != nil {
		return nil, nil, err
	}
	empty := !slices.ContainsFunc(found, func(l store.Listed) bool { return !strings.HasPrefix(l.Key, store.SeedsPrefix) })
	home, err := ReadHome(data)
	if err != nil {
		return nil, nil, err
	}
	unmarked := home.marker.Format == 0
	if unmarked {
		// A marker is written before a seed's record, and the format before any log's
		// file. A folder that has the later without the earlier was put together by hand.
		recorded, err := logstore.LogSeeds(objects).Recorded(ctx)
		if err != nil {
			return nil, nil, err
		}
		home.marker.Copy = recorded || !empty && errors.Is(noFormat, fs.ErrNotExist)
		home.marker.Demo = o.demo == DemoInDefaultFolder && !recorded
	}
	if home.marker.Demo = home.marker.Demo || empty && o.demo != NoDemo; o.demo != NoDemo && !home.marker.Demo {
		return nil, nil, fmt.Errorf("there is no logs.yaml here, and %s holds logs that a config file may protect; the demo would open them to anyone, so name their config with --config, or write one with `kiln init`", data)
	}
	if unmarked || empty && !home.marker.Copy {
		err = home.marker.write(data)
	}
	if err == nil {
		err = home.renew(o.runsLogs && o.demo == NoDemo)
	}
	if err == nil {
		err = settleSeed(ctx, objects, data, empty && o.runsLogs, logger)
	}
	// A server must start on a full disk, to be read. It writes both again when they matter.
	if err != nil && (empty || !local.IsFull(err)) {
		return nil, nil, fmt.Errorf("data folder %q: %w", data, err)
	}
	return db, home, nil
}

// settleSeed records whose the folder's seed is, before anything is signed with it. With
// create, it makes one if there is none. Beside a log, a new seed would only hide the
// loss of the one that its keys come from.
func settleSeed(ctx context.Context, objects store.Objects, data string, create bool, logger *slog.Logger) error {
	path, seeds := filepath.Join(data, local.SeedPath), logstore.LogSeeds(objects)
	seed, err := keys.ReadSeed(path)
	if err == nil {
		_, err = seeds.Owns(ctx, seed, false)
		return err
	} else if !create || !errors.Is(err, fs.ErrNotExist) {
		return nil // Whatever needs the seed says what is wrong with it.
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
			if err := h.renew(false); err != nil {
				logger.Warn("the data folder's marker can't be replaced", "error", err)
			}
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}
