package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/store"
)

// errMalformed marks damage that is found here, and not by Pebble.
var errMalformed = errors.New("malformed")

// classify turns an error that shows damage to a database into [store.ErrCorrupt].
func (d *disk) classify(database string, err error) error {
	if pebble.IsCorruptionError(err) || errors.Is(err, errMalformed) {
		return d.damaged(database, err)
	}
	return err
}

// damaged remembers damage until the process ends: a read that succeeds later has
// only missed it.
func (d *disk) damaged(database string, cause error) error {
	lost := "receipts are lost"
	if database == QueuePath {
		lost = "entries that had only a 202 are lost"
	}
	detail, _, _ := strings.Cut(cause.Error(), "\n")
	err := fmt.Errorf("%w: %s: %s; stop kiln serve, move %s out of the data folder, and run `kiln recover LOG --yes` for each log (%s)",
		store.ErrCorrupt, database, detail, database, lost)
	if d.damage.CompareAndSwap(nil, &err) {
		d.logger.Error("a database is damaged", "folder", d.dir, "error", err)
	}
	return err
}

// checkedFS checks each journal as Pebble opens it to replay it. That leaves out
// the ones that are kept only to be written over.
type checkedFS struct{ *disk }

func (c checkedFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if number, ok := journalNumber(c.PathBase(name)); ok {
		data, err := readAll(c.disk, name)
		if err != nil {
			return nil, err
		}
		if err := (journal{data, number}).check(); err != nil {
			return nil, fmt.Errorf("the journal %s is %w, as %w", c.PathBase(name), errMalformed, err)
		}
	}
	return c.disk.Open(name, options...)
}

func readAll(fsys vfs.FS, name string) ([]byte, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

// prepare looks over a database's folder before Pebble opens it.
func prepare(d *disk, files *folders, database string) (isNew bool, err error) {
	names, err := files.fs.List(files.path(database))
	if err != nil {
		return false, err
	}
	// Pebble writes its options after its first journal, and is never without one again.
	isNew = !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "OPTIONS-") })
	journals := slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".log") })
	if !isNew && len(journals) == 0 {
		return false, fmt.Errorf("the folder is %w, as its journal, a file that ends in .log, is missing", errMalformed)
	}
	// Pebble needs room to open before it lets go of what its journals set aside.
	if v, ok := d.FS.(volume); ok && d.guard.low() {
		for _, name := range journals {
			err = errors.Join(err, v.shrink(files.path(database+"/"+name)))
		}
	}
	return isNew, err
}

// Verify reads every table of both databases, and returns [store.ErrCorrupt] if
// that or any read before it has met damage. Their journals were checked at start.
func (db *DB) Verify(ctx context.Context) error {
	for _, k := range []*kv{db.queue.kv, db.records.kv} {
		if err := k.verify(ctx); err != nil {
			return k.disk.classify(k.name, err)
		}
	}
	if err := db.disk.damage.Load(); err != nil {
		return *err
	}
	return nil
}

func (k *kv) verify(ctx context.Context) error {
	levels, err := k.db.SSTables()
	if err != nil {
		return err
	}
	for _, table := range slices.Concat(levels...) {
		name := table.BackingSSTNum.String() + ".sst"
		// A table that is gone was read whole by the compaction that replaced it.
		if err := k.verifyTable(ctx, k.disk.PathJoin(k.disk.dir, k.name, name)); err != nil && !absent(err) {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (k *kv) verifyTable(ctx context.Context, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	f, err := k.disk.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	options := k.options.Clone()
	options.EnsureDefaults()
	r, err := sstable.NewReader(ctx, readable, options.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	defer r.Close()
	return r.ValidateBlockChecksums()
}
