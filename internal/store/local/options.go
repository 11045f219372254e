package local

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
)

// queueOptions suit values that are mostly deleted before they leave the
// memtable, and are read back only after a restart or from a long backlog.
func queueOptions() *pebble.Options {
	return &pebble.Options{MemTableSize: 16 << 20, MemTableStopWritesThreshold: 2, CacheSize: 1 << 20}
}

// recordsOptions suit random keys that are written once and seldom read, as the
// [filter] answers most look-ups. Each flush overlaps everything below it, so a
// deep level 0 and a large base level save most of the rewriting.
func recordsOptions() *pebble.Options {
	o := &pebble.Options{
		MemTableSize: 32 << 20,
		// Pebble takes its two memtables out of this.
		CacheSize:             96 << 20,
		L0CompactionThreshold: 16,
		L0StopWritesThreshold: 40,
		LBaseMaxBytes:         1 << 30,
	}
	o.TargetFileSizes[0] = 8 << 20
	o.Experimental.ReadSamplingMultiplier = -1
	for i := range o.Levels {
		o.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	return o
}

func setCommonOptions(o *pebble.Options, d *disk, name string) {
	o.FS = checkedFS{d}
	// Pinned, so that a newer Pebble doesn't upgrade a folder and bar the way back.
	o.FormatMajorVersion = pebble.FormatTableFormatV6
	// Hashes don't compress.
	for i := range o.Levels {
		o.Levels[i].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	}
	logger := pebbleLogger{d.logger.With("database", name)}
	o.Logger = logger
	// By default damage ends the process. As an error from the read that met it,
	// it stops only the log that it belongs to.
	o.EventListener = &pebble.EventListener{DataCorruption: func(info pebble.DataCorruptionInfo) {
		_ = d.damaged(name, fmt.Errorf("%s: %w", d.PathBase(info.Path), info.Details))
	}}
}

type pebbleLogger struct{ *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any)  { l.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLogger) Errorf(format string, args ...any) { l.Error(fmt.Sprintf(format, args...)) }

// Fatalf must not return. Pebble calls it when a sync of its journal fails,
// after which only a restart can tell what is on the disk.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.Error("stopping, because the database can't go on; check the disk, then restart", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}

// compactions lets Pebble run one compaction at a time, and none until it is
// open. With its own scheduler, Open flushes the journal and then waits for the
// compaction that this sets off, which in a large database takes many seconds.
type compactions struct {
	opened, running atomic.Bool

	stop func()
}

// Register starts the loop that grants the compactions which were turned away.
func (c *compactions) Register(_ int, db pebble.DBForCompaction) {
	c.stop = every(100*time.Millisecond, func(context.Context) {
		if ok, grant := c.TrySchedule(); ok {
			if waiting, _ := db.GetWaitingCompaction(); !waiting || !db.Schedule(grant) {
				grant.Done()
			}
		}
	})
}

func (c *compactions) Unregister() {
	if c.opened.Store(false); c.stop != nil {
		c.stop()
	}
}

func (c *compactions) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	return c.opened.Load() && c.running.CompareAndSwap(false, true), c
}

func (c *compactions) Done() { c.running.Store(false) }

func (*compactions) UpdateGetAllowedWithoutPermission()                {}
func (*compactions) Started()                                          {}
func (*compactions) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*compactions) CumulativeStats(pebble.CompactionGrantHandleStats) {}
