package monitor

import (
	"context"
	"fmt"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// probesAtOnce is how many bundles are looked through at once, for bodies that should be gone.
const probesAtOnce = 4

// checkRemovals checks that each expiry among some leaves was as old as it says, and that no body
// outlives its removal for long. An expiry names too many to look for each, so its last ones
// stand for the rest.
func checkRemovals(ctx context.Context, r *bodies.Reader, now time.Time, first int64, leaves []kind.Leaf) error {
	for i, leaf := range leaves {
		index, removal := first+int64(i), leaf.Removes
		if removal == nil || removal.End() == 0 {
			continue
		}
		ranges, last := removal.Ranges, removal.End()-1
		if removal.IsExpiry() {
			earlier, err := r.Bundle(ctx, last)
			if err != nil {
				return err
			} else if age := time.Duration(leaf.Timestamp-earlier[last%tiles.Width].Timestamp) * time.Millisecond; age < removal.Retention {
				return fmt.Errorf("bad entry %d: it expires bodies after %s, and entry %d was only %v old", index, removal.Written, last, age)
			}
			ranges = []kind.Range{{Start: last, End: last + 1}}
		}
		if now.Sub(time.UnixMilli(leaf.Timestamp)) < kind.MaxUnfinished {
			continue
		}
		err := wait.Each(ctx, bodies.Bundles(ranges), probesAtOnce, func(ctx context.Context, _ int, n int64) error {
			path, served, err := r.StillServed(ctx, n, removal)
			if path != "" {
				return &client.Fault{Path: path, Entry: served, Problem: fmt.Sprintf("its body is still served, and entry %d removed it at %s", index, kind.FormatTime(time.UnixMilli(leaf.Timestamp)))}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
