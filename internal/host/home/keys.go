package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/keys/awskeys"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

// ErrNotRun means that a data folder has no keys to show, as a log hasn't run there.
var ErrNotRun = errors.New("run `kiln serve` once")

// Keys returns the source of a log's keys.
func (h *Home) Keys(ctx context.Context, log *config.Log) (keys.Source, error) {
	if h.Stack != nil {
		return h.Stack.Keys(), nil
	}
	source, err := FileKeys(ctx, &config.Config{Logs: []*config.Log{log}}, h.seed)
	if h.Cluster != nil {
		source = source.KeptIn(logstore.LogSeeds(h.Store.Objects), false)
	}
	return source, err
}

// ImportKeys is [Home.Keys] for a log that is to be imported. It opens a data folder that
// exists, and makes none, as the import may yet be refused. If that has no seed, a random
// one stands in for the one that it will get: the keys of neither have signed anything.
func (h *Home) ImportKeys(ctx context.Context, log *config.Log) (keys.Source, error) {
	if h.data == "" || IsFolder(h.data) {
		if err := h.Create(ctx); err != nil {
			return keys.Source{}, err
		}
		return h.Keys(ctx, log)
	}
	others := *log
	others.Keys = slices.DeleteFunc(slices.Clone(log.Keys), func(k config.Key) bool { return k.Derived > 0 })
	source, err := h.Keys(ctx, &others)
	if _, missing := os.Stat(h.seed); errors.Is(missing, fs.ErrNotExist) {
		seed := keys.NewSeed()
		source.Seed = func(context.Context) ([]byte, error) { return seed, nil }
	}
	return source, err
}

// LogNames lists a config's logs, or if that is nil, those that have files in a data folder.
func (h *Home) LogNames(c *config.Config) (names []string, err error) {
	if c != nil {
		if names = c.Names(); names == nil {
			return nil, errors.New("the config has no logs; `kiln keys --witness` prints its witness's keys")
		}
		return names, nil
	} else if h.Cluster != nil {
		return nil, errors.New("there is no config file here; name the cluster's with --config, or give a log's name")
	}
	for _, private := range []bool{false, true} {
		folders, err := os.ReadDir(filepath.Join(h.data, store.FileKey("", private, "")))
		// Whoever may read only the public logs still gets their keys.
		notOurs := private && errors.Is(err, fs.ErrPermission)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !notOurs {
			return nil, err
		}
		for _, folder := range folders {
			if folder.IsDir() {
				names = append(names, folder.Name())
			}
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s holds no log; %w", h.data, ErrNotRun)
	}
	return names, nil
}

// about returns a log's log.json. If that lists no keys, the error is [ErrNotRun].
func (h *Home) about(ctx context.Context, name string) (about kind.About, err error) {
	for _, private := range []bool{false, true} {
		if h.data == "" {
			about, _, err = logstore.LogStore{Store: h.Store, Name: name, Private: private}.ReadAbout(ctx)
		} else if folder, unopened := client.Open(filepath.Join(h.data, store.FileKey(name, private, "")), nil); unopened == nil {
			about, err = folder.About(ctx)
		}
		if err != nil || len(about.Keys) > 0 {
			return about, err
		}
	}
	return kind.About{}, fmt.Errorf("%s holds no log named %.64q that has published its keys; %w", h.name(), name, ErrNotRun)
}

func (h *Home) name() string { return cmp.Or(h.data, "the bucket") }

// published returns the keys that a log's log.json lists.
func (h *Home) published(ctx context.Context, log *config.Log) ([]string, error) {
	if h.Stack == nil {
		about, err := h.about(ctx, log.Name)
		return about.Keys, err
	}
	about, _, err := logstore.New(h.Store, log).ReadAbout(ctx)
	if err == nil && len(about.Keys) == 0 {
		err = fmt.Errorf("log %q has published no keys in that stack; check both names", log.Name)
	}
	return about.Keys, err
}

// VerifierKeys returns a log's origin and keys. It prefers those that the log has
// published, as a config may name one that it would halt on. A log that is yet to start
// in a data folder gets those of the config, which may otherwise be nil.
func (h *Home) VerifierKeys(ctx context.Context, c *config.Config, name string) (about kind.About, err error) {
	if c == nil {
		return h.about(ctx, name)
	}
	log, err := c.Log(name)
	if err != nil {
		return about, err
	}
	if about, err = h.about(ctx, name); !errors.Is(err, ErrNotRun) {
		return about, err
	}
	verifierKeys, err := sequencer.VerifierKeys(ctx, log, SeedKeys(h.seed))
	if err != nil {
		return about, fmt.Errorf("log %q hasn't run in %s (%w); %w", name, h.name(), err, ErrNotRun)
	}
	return kind.About{Origin: log.Origin, Keys: verifierKeys}, nil
}

// Witness returns the name and verifier keys of the witness of a data folder or a cluster.
func (h *Home) Witness(ctx context.Context, c *config.Config) (cosigner.About, error) {
	if c.Witness == nil {
		return cosigner.About{}, errors.New("the config has no `witness:`; add one as docs/guides/run-a-witness.md shows, or give a deployed witness's URL")
	}
	w, err := cosigner.New(ctx, cosigner.Options{Config: c.Witness, Keys: SeedKeys(h.seed)})
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s has no seed; %w", h.data, ErrNotRun)
	}
	if err != nil {
		return cosigner.About{}, err
	}
	return w.About(), nil
}

// An ExportedKey is one of a log's keys, for its next home.
type ExportedKey struct {
	config.Key
	// Private is the key as a file holds it, or nil if the key stays in KMS.
	Private []byte
}

// ExportKeys returns each key that a log signs with, starting with the one that identifies it.
func (h *Home) ExportKeys(ctx context.Context, log *config.Log) ([]ExportedKey, error) {
	var exported []ExportedKey
	for _, spec := range log.Keys {
		if !spec.Retired {
			exported = append(exported, ExportedKey{Key: spec})
		}
	}
	own := slices.IndexFunc(exported, func(k ExportedKey) bool { return k.Algorithm == log.Kind.Traits().Algorithm })
	exported[0], exported[own] = exported[own], exported[0]
	published, err := h.published(ctx, log)
	if err != nil {
		return nil, err
	}
	source, err := h.Keys(ctx, log)
	for i := 0; i < len(exported) && err == nil; i++ {
		if exported[i].KMS == "" {
			exported[i].Private, err = exportKey(ctx, *log, exported[i].Key, source, published)
		}
	}
	if err == nil && !slices.ContainsFunc(exported, func(k ExportedKey) bool { return k.KMS == "" }) {
		err = errors.New("the log's key is in KMS, which never gives it out; it needs no moving, so name the same ARN in the new home's config")
	}
	return exported, err
}

func exportKey(ctx context.Context, log config.Log, spec config.Key, source keys.Source, published []string) ([]byte, error) {
	log.Keys = []config.Key{spec}
	given, err := sequencer.VerifierKeys(ctx, &log, source)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(published, given[0]) {
		return nil, fmt.Errorf("the config gives the key %s, which the log doesn't sign with; use the config and the seed that it runs with", checkpoint.ShortKey(given[0]))
	}
	key, err := source.Open(ctx, log.Origin, spec)
	if err != nil {
		return nil, err
	}
	return keys.Export(key, log.Origin)
}

// SeedKeys returns the source of the keys of the seed in a file, without those in AWS. It
// makes no seed: one made in a mistyped folder would give keys that no log has.
func SeedKeys(path string) keys.Source {
	seed := sync.OnceValues(func() ([]byte, error) { return keys.ReadSeed(path) })
	return keys.Source{Seed: func(context.Context) ([]byte, error) { return seed() }}
}

// FileKeys returns the source of the keys that a config names, given the seed's
// file. It reads the seed only if a key is derived, and AWS's configuration
// only if a key is kept there.
func FileKeys(ctx context.Context, c *config.Config, seed string) (source keys.Source, err error) {
	source = SeedKeys(seed)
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
		err = fmt.Errorf("%s is missing, and the keys of this folder's logs are derived from it; restore it from a backup, or start new logs in another folder with --data", seed)
	}
	return source, err
}
