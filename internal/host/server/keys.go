package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/keys/awskeys"
	"github.com/kiln-log/kiln/internal/store/local"
)

// keys is [Keys] for the server's own folder, which knows whether the seed is its own.
func (s *server) keys(ctx context.Context, c *config.Config) (keys.Source, error) {
	source, err := Keys(ctx, c, s.Data)
	return source.KeptIn(logstore.LogSeeds(s.env.Store.Objects), false), err
}

// FolderKeys returns the source of a data folder's keys, without those in AWS. It
// makes no seed: one made in a mistyped folder would give keys that no log has.
func FolderKeys(data string) keys.Source {
	seed := sync.OnceValues(func() ([]byte, error) { return keys.ReadSeed(filepath.Join(data, local.SeedPath)) })
	return keys.Source{Seed: func(context.Context) ([]byte, error) { return seed() }}
}

// Keys returns the source of the keys that a config names, for the logs of a data
// folder. It reads the seed only if a key is derived, and AWS's configuration
// only if a key is kept there.
func Keys(ctx context.Context, c *config.Config, data string) (source keys.Source, err error) {
	source = FolderKeys(data)
	uses := func(f func(config.Key) bool) bool {
		return slices.ContainsFunc(c.Logs, func(log *config.Log) bool { return slices.ContainsFunc(log.Keys, f) })
	}
	if uses(func(k config.Key) bool { return k.KMS != "" || k.Secret != "" }) {
		cfg, err := awsconfig.LoadDefaultConfig(ctx)
		if err != nil {
			return keys.Source{}, fmt.Errorf("a log's key is kept in AWS, whose configuration can't be read: %w", err)
		}
		remote := awskeys.Source(cfg, "")
		source.Secret, source.KMS = remote.Secret, remote.KMS
	}
	if c.Witness != nil || uses(func(k config.Key) bool { return k.Derived > 0 && !k.Retired }) {
		_, err = source.Seed(ctx)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is missing, and the keys of this folder's logs are derived from it; restore it from a backup, or start new logs in another folder with --data", filepath.Join(data, local.SeedPath))
	}
	return source, err
}

// ImportKeys is [Keys] for a log that is to be imported into a folder that holds no
// log yet. If that has no seed either, a random one stands in for the one that it
// will get: the keys of neither have signed anything.
func ImportKeys(ctx context.Context, log *config.Log, data string) (keys.Source, error) {
	others := *log
	others.Keys = slices.DeleteFunc(slices.Clone(log.Keys), func(k config.Key) bool { return k.Derived > 0 })
	source, err := Keys(ctx, &config.Config{Logs: []*config.Log{&others}}, data)
	if _, missing := os.Stat(filepath.Join(data, local.SeedPath)); errors.Is(missing, fs.ErrNotExist) {
		seed := keys.NewSeed()
		source.Seed = func(context.Context) ([]byte, error) { return seed, nil }
	}
	return source, err
}
