// Package cluster opens the storage that replicas of kiln serve share: a PostgreSQL database, an
// S3-compatible bucket, and a file with the seed. It knows whether the three belong together.
package cluster

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"

	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/aws"
	"github.com/kiln-log/kiln/internal/store/postgres"
)

// A Location names a cluster's parts: two URLs, and a path. Database may hold a password.
type Location struct{ Database, Bucket, Seed string }

// A Cluster is open storage. It is safe for concurrent use.
type Cluster struct {
	Store  store.Store
	DB     *postgres.DB
	Bucket *aws.Bucket
	Seed   []byte

	logger *slog.Logger
	// here is what a record says of these parts, apart from its ID.
	here record
	// found holds the records as last read. The probes of [Cluster.Serve] set the three flags.
	found                                atomic.Pointer[records]
	databaseDown, bucketDown, clockIsOff atomic.Bool
}

// The characters of a prefix need no escaping in any store.
var bucketURL = regexp.MustCompile(`^(?i:s3)://([A-Za-z0-9][A-Za-z0-9._-]{1,254})((?:/[A-Za-z0-9_][A-Za-z0-9._=-]{0,62}){0,8})/?$`)

// connect reaches the database. It reads nothing.
func connect(ctx context.Context, at Location, seed []byte, logger *slog.Logger) (*Cluster, error) {
	parts := bucketURL.FindStringSubmatch(at.Bucket)
	if parts == nil {
		return nil, errors.New("the bucket must be s3://NAME or s3://NAME/PREFIX, in letters, digits and . _ -; its endpoint goes in AWS_ENDPOINT_URL_S3, and its credentials in the AWS SDK's other settings")
	}
	name, prefix := parts[1], strings.TrimPrefix(parts[2]+"/", "/")
	cfg, err := awsconfig.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the AWS SDK's settings for the bucket: %w", err)
	}
	c := &Cluster{Seed: seed, logger: logger}
	if c.Bucket, err = aws.NewBucket(cfg, name, prefix); err != nil {
		return nil, err
	}
	if c.DB, err = postgres.Open(ctx, at.Database, logger); err != nil {
		return nil, err
	}
	c.here = record{Format: recordFormat, Seed: seedHash(seed), Endpoint: c.Bucket.Endpoint(), Bucket: name, Prefix: prefix}
	c.Store = c.DB.Store(c.Bucket)
	c.Store.Trouble = c.trouble
	return c, nil
}

// Open opens a cluster that [Init] has made. Its parts may not belong together: see [Cluster.LogsHalt].
func Open(ctx context.Context, at Location, logger *slog.Logger) (*Cluster, error) {
	seed, err := keys.ReadSeed(at.Seed)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; name the file that `kiln init` made for this storage, or if the storage is new, run that first", err)
	} else if err != nil {
		return nil, err
	}
	c, err := connect(ctx, at, seed, logger)
	if err != nil {
		return nil, err
	}
	if err = c.DB.Check(ctx); err == nil || errors.Is(err, postgres.ErrNoTables) {
		err = errors.Join(c.readRecords(ctx))
	}
	if found := c.found.Load(); err == nil && found.version == "" && found.etag == "" {
		err = errors.New("neither the database nor the bucket has been prepared for Kiln; check both names, or if they are new, run `kiln init` with them")
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the cluster's connections.
func (c *Cluster) Close() { c.DB.Close() }

// PassKey returns a key that every replica has. A clone has the seed too, and may have other
// readers, so the key also depends on where the bucket is.
func (c *Cluster) PassKey() []byte {
	info := fmt.Sprintf("kiln pass key v1 %q %q %q", c.here.Endpoint, c.here.Bucket, c.here.Prefix)
	key, _ := hkdf.Key(sha256.New, c.Seed, nil, info, sha256.Size) // It fails only for a longer key.
	return key
}
