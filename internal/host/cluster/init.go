package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/kiln-log/kiln/internal/admin/doctor"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/keys"
)

// Init makes a cluster of an empty database, an empty bucket or prefix, and a new seed. test is shown the
// storage before the seed is made, and may refuse it.
func Init(ctx context.Context, at Location, logger *slog.Logger, test func(*Cluster) error) error {
	if _, err := os.Lstat(at.Seed); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, fmt.Errorf("%s exists, and a seed that may have signed elsewhere could fork its logs; name a new file", at.Seed))
	}
	c, err := connect(ctx, at, keys.NewSeed(), logger)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.checkEmpty(ctx); err != nil {
		return err
	}
	if err := c.DB.Create(ctx); err != nil {
		return err
	}
	if err := test(c); err != nil {
		return err
	}
	// The file goes first: storage whose seed is lost is of no use.
	if err := keys.WriteSeed(at.Seed, c.Seed); err != nil {
		return err
	}
	c.found.Store(new(records))
	if _, err = logstore.LogSeeds(c.Bucket).Owns(ctx, c.Seed, true); err == nil {
		err = c.writeRecords(ctx, false)
	}
	if err != nil {
		return fmt.Errorf("%w; nothing has been signed, so delete %s, empty the database and the bucket's prefix, and run this again", err, at.Seed)
	}
	return nil
}

func (c *Cluster) checkEmpty(ctx context.Context) error {
	const fix = "if it is a cluster's already, serve it with its own seed"
	if empty, err := c.DB.IsEmpty(ctx, doctor.ScratchLog); err != nil {
		return err
	} else if !empty {
		return errors.New("the database holds Kiln's data; name another, or " + fix)
	}
	listed, err := c.Bucket.List(ctx, "", "", 1)
	if len(listed) > 0 {
		return fmt.Errorf("the bucket isn't empty, as it has %.200q; give it a prefix of its own, or %s", c.here.Prefix+listed[0].Key, fix)
	}
	return err
}
