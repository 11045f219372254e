package bodies

import (
	"cmp"
	"slices"

	"github.com/kiln-log/kiln/internal/format/tiles"
)

// These name the records of the two followers that carry out a removal: the one that keeps the
// bodies, and the one that keeps the search index.
const (
	Slot      = "bodies"
	IndexSlot = "search"
)

// Progress is the record of the follower that keeps a log's bodies. Times are milliseconds since
// 1970. Nothing is deleted on its word: an index in it is proved before each use.
type Progress struct {
	// Epoch is that of the head, which a recovery or an import changes.
	Epoch string `json:"epoch,omitempty"`
	// Seen is the time of the last run that saved the record.
	Seen int64 `json:"seen"`
	// FailingSince is set while runs fail.
	FailingSince int64 `json:"failing_since,omitempty"`

	// Each removal below the index Scanned is finished, or in Pending. Redo is set when the
	// record was lost or the epoch changed: that then holds only from Walked on.
	Scanned int64     `json:"scanned"`
	Pending []Pending `json:"pending,omitempty"`
	Redo    bool      `json:"redo,omitempty"`
	// These are cursors. Walked is an index, from which old removals are applied again, towards
	// the start. The others are bundles: the next to merge, to delete as expired, and to sweep.
	Walked  int64 `json:"walked,omitempty"`
	Merged  int64 `json:"merged,omitempty"`
	Deleted int64 `json:"deleted,omitempty"`
	Swept   int64 `json:"swept,omitempty"`
	// Checked is when the sweep and the walk last went on.
	Checked int64 `json:"checked,omitempty"`

	// Held is when a program last said that its config has a hold, or 0 if there is none.
	Held int64 `json:"held,omitempty"`
	// Retention is that of the last config that was seen, or 0 for none.
	Retention int64 `json:"retention,omitempty"`
	// Nothing expires before WaitUntil, for the reason in WaitReason.
	WaitUntil  int64  `json:"wait_until,omitempty"`
	WaitReason string `json:"wait_reason,omitempty"`
	KeptFrom   int64  `json:"kept_from,omitempty"`
	// Asked is the last expiry that was queued, and Next the one that is planned.
	Asked Expiry `json:"asked,omitzero"`
	Next  Expiry `json:"next,omitzero"`
	// Sized is the log's size when Next was worked out.
	Sized int64 `json:"sized,omitempty"`
}

// A Pending is a removal that was logged at Time, and applied to the bodies at Applied, unless
// that is 0. It is applied a second time, once no stalled writer can have undone it.
type Pending struct {
	Index     int64 `json:"index"`
	Time      int64 `json:"time"`
	Applied   int64 `json:"applied,omitempty"`
	Rechecked bool  `json:"rechecked,omitempty"`
}

// An Expiry says that the bodies below an index go at a time.
type Expiry struct {
	Below int64 `json:"below"`
	At    int64 `json:"at"`
}

// IndexProgress is the part of the search index's record that concerns removals.
type IndexProgress struct {
	// Forgotten is an index below which every removal has taken its terms out of all the files.
	Forgotten int64 `json:"forgotten,omitempty"`
}

// NoIndex stands for the progress of a log that has no search index.
var NoIndex = IndexProgress{Forgotten: tiles.MaxSize}

// Deleting reports whether files that have expired whole are yet to be deleted. An erasure leaves
// those alone, so it isn't finished either.
func (p Progress) Deleting() bool { return p.Deleted < p.KeptFrom/tiles.Width }

// Finished returns the index below which every removal is carried out, and the time of the
// oldest that is known not to be, or 0.
func (p Progress) Finished(index IndexProgress) (below, oldest int64) {
	below = p.Scanned
	for _, removal := range slices.Backward(p.Pending) {
		if removal.Applied == 0 || p.Deleting() || removal.Index >= index.Forgotten {
			below, oldest = removal.Index, removal.Time
		}
	}
	if p.Redo || p.Deleting() {
		below = 0
	}
	return below, cmp.Or(oldest, p.FailingSince)
}
