package server

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"

	"github.com/kiln-log/kiln/internal/core/access"
	"github.com/kiln-log/kiln/internal/host/cluster"
	"github.com/kiln-log/kiln/internal/host/home"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
)

// storage is where a server keeps its logs. It has a folder or a cluster, and not both.
type storage struct {
	store.Store
	home.Guard
	folder  *home.FolderGuard
	cluster *cluster.Cluster
	// seed is the seed file's path.
	seed    string
	passKey access.PassKey
	close   func() error
}

func openStorage(ctx context.Context, o Options) (storage, error) {
	if o.Cluster != (cluster.Location{}) {
		return openCluster(ctx, o)
	}
	if o.NoNewSeed && !local.Has(o.Data, local.SeedPath) && !home.IsFolder(o.Data) {
		return storage{}, fmt.Errorf("%s is not a data folder; mount its volume there, or for new logs, run `kiln init --data %[1]s` once", o.Data)
	}
	type result struct {
		storage
		err error
	}
	opened := make(chan result, 1)
	go func() {
		s, err := openFolder(context.WithoutCancel(ctx), o)
		opened <- result{s, err}
	}()
	// Opening waits for room on a full disk, and exiting during that wait is no worse than a crash.
	select {
	case r := <-opened:
		return r.storage, r.err
	case <-ctx.Done():
		go func() {
			if r := <-opened; r.err == nil {
				_ = r.close() // Nobody is left to tell.
			}
		}()
		return storage{}, ctx.Err()
	}
}

func openFolder(ctx context.Context, o Options) (storage, error) {
	use := home.Use{Config: home.AConfigFile, MakeSeed: !o.NoNewSeed}
	if o.Demo {
		use.Config = home.OnlyTheDemo
	}
	db, guard, err := home.OpenFolder(ctx, o.Data, use, o.Logger)
	if err != nil {
		return storage{}, err
	}
	stop := guard.KeepRenewing(o.Logger)
	return storage{
		Store: db.Store(), Guard: guard, folder: guard, seed: filepath.Join(o.Data, local.SeedPath),
		// This lasts as long as the process, so a restart ends every pass.
		passKey: access.PassKey(rand.Text()),
		close:   func() error { stop(); return db.Close() },
	}, nil
}

func openCluster(ctx context.Context, o Options) (storage, error) {
	c, err := cluster.Open(ctx, o.Cluster, o.Logger)
	if err != nil {
		return storage{}, err
	}
	return storage{Store: c.Store, Guard: c, cluster: c, seed: o.Cluster.Seed, passKey: c.PassKey(), close: func() error { c.Close(); return nil }}, nil
}
