package indexer

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// grace is how long readers have to finish with a segment that is superseded. A
	// file that no record names gets twice that, as its run may still be at work.
	grace = 5 * time.Minute
	// maxSuperseded keeps the record small. Those that drop off are found by listing.
	maxSuperseded = 1024
	// cleanUpTime bounds what one run spends on deleting and listing.
	cleanUpTime = 20 * time.Second
)

// supersede notes the segments of one cover that the next lacks, if there are any.
// They are then deleted by name: in a versioned bucket, a listing has to walk the
// markers of all that went in the last days.
func (r *run) supersede(old, next []search.Segment) (noted bool) {
	list := r.progress.Superseded
	for _, s := range old {
		if !has(next, s) {
			list = slices.DeleteFunc(list, func(earlier superseded) bool { return earlier.Range == s.Range && earlier.Forgotten == s.Forgotten })
			list, noted = append(list, superseded{s.Range, s.Forgotten, s.Pairs, r.now()}), true
		}
	}
	r.progress.Superseded = list[max(len(list)-maxSuperseded, 0):]
	return noted
}

// has reports whether a cover has a segment with the same folder.
func has(cover []search.Segment, s search.Segment) bool {
	i := before(cover, s.Start)
	return i < len(cover) && cover[i].Range == s.Range && cover[i].Forgotten == s.Forgotten
}

// abandonIndex forgets an index, and has its files swept once readers are done.
func (r *run) abandonIndex() {
	r.progress = progress{SweepSince: r.now(), Failed: r.progress.Failed}
}

// remove takes away the index of a log that no longer has search.
func (r *run) remove(ctx context.Context) (more bool, err error) {
	if _, err := r.checkMaySign(ctx); err != nil && !errors.Is(err, errSealed) {
		return false, err
	}
	if r.progress.Rules != "" {
		if err := r.stored.RemoveFiles(ctx, []string{search.StatementPath}); err != nil {
			return false, err
		}
		r.abandonIndex()
	}
	return r.cleanUp(ctx, false), nil
}

// finishSealed deletes what a sealed log's last statement superseded. Nothing more is
// signed, so that statement needn't be trusted, and no key is opened.
func (r *run) finishSealed(ctx context.Context) error {
	file, _, err := r.stored.File(ctx, search.StatementPath)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	s, unread := search.Parse(file)
	if unread == nil && (len(s.Cover) == 0 || s.Cover[0].Rules == r.progress.Rules) {
		r.statement = s
		r.cleanUp(ctx, false)
	} else {
		// Nothing tells which files are in use, and none would be built again.
		r.progress.Superseded, r.progress.SweepSince = nil, 0
	}
	return nil
}

func (r *run) sweepDue() bool {
	return r.progress.SweepSince != 0 && r.elapsed(r.progress.SweepSince, 2*grace)
}

func (r *run) cleanUpDue() bool {
	p := &r.progress
	due := r.sweepDue() || len(p.Superseded) > 0 && r.elapsed(p.Superseded[0].At, grace)
	return due && r.elapsed(p.CleanUpFailed, r.pace.check)
}

// cleanUp deletes what is due, and with check set lists a page of the folder. Its
// failure holds up nothing else. It reports whether it has left more.
func (r *run) cleanUp(ctx context.Context, check bool) (more bool) {
	if !check && !r.cleanUpDue() || ctx.Err() != nil {
		return false
	}
	limited, cancel := context.WithTimeout(ctx, cleanUpTime)
	defer cancel()
	began := time.Now()
	err := r.deleteSuperseded(limited, grace)
	if err == nil && check && r.progress.SweepSince == 0 {
		// A listing that is slow for delete markers gets through once they have expired.
		if err = r.sweep(limited, grace); errors.Is(err, context.DeadlineExceeded) {
			return false
		}
	}
	for err == nil && r.sweepDue() && time.Since(began) < cleanUpTime/2 {
		if err = r.sweep(limited, grace); err == nil && r.progress.SweptTo == "" {
			r.progress.SweepSince = 0
		}
	}
	if err != nil && ctx.Err() == nil {
		r.progress.CleanUpFailed = r.now()
		r.metrics.Record(failuresMetric, 1)
		r.logger.WarnContext(ctx, "removing the search index's old files failed, and will be tried again", "error", err)
	}
	return r.cleanUpDue()
}

func (r *run) deleteSuperseded(ctx context.Context, grace time.Duration) error {
	p := &r.progress
	for ; len(p.Superseded) > 0 && r.elapsed(p.Superseded[0].At, grace); p.Superseded = p.Superseded[1:] {
		// A repair may have brought the segment back into use.
		old := p.segment(p.Superseded[0])
		if has(r.statement.Cover, old) {
			continue
		}
		if err := r.stored.RemoveFiles(ctx, old.Paths()); err != nil {
			return err
		}
	}
	return nil
}

// sweep lists the next page of the index's folder, and deletes the files that nothing names.
func (r *run) sweep(ctx context.Context, grace time.Duration) error {
	p, root := &r.progress, r.stored.FileKey("")
	listed, err := r.env.Store.Objects.List(ctx, root+search.Root, root+max(p.SweptTo, search.Root), logstore.ListPage)
	if err != nil {
		return fmt.Errorf("listing %s: %w", search.Root, err)
	}
	spared := map[string]bool{}
	for _, s := range r.statement.Cover {
		spared[s.Dir()] = true
	}
	for _, s := range p.Superseded {
		spared[p.segment(s).Dir()] = true
	}
	var orphans []string
	last := ""
	for _, object := range listed {
		last = strings.TrimPrefix(object.Key, root)
		unnamed := search.IsSegmentFile(last) && !spared[path.Dir(last)+"/"]
		orphan := unnamed && r.elapsed(object.Modified.UnixMilli(), 2*grace)
		if r.rules == nil {
			// With search off no run is at work on a file, and the statement goes too.
			orphan = unnamed || last == search.StatementPath
		}
		if orphan {
			orphans = append(orphans, last)
		}
	}
	if len(listed) < logstore.ListPage {
		last = ""
	}
	if err := r.stored.RemoveFiles(ctx, orphans); err != nil {
		return err
	}
	p.SweptTo = last
	return nil
}
