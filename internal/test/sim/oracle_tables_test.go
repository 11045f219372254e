package sim

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/store"
)

// This is the oracle's watch on deletions, the queue, the records and the head.

func (w *world) sawDelete(keys []string) {
	for _, key := range keys {
		if key == w.statementKey {
			w.index.statement = nil
		}
		if strings.HasPrefix(key, w.indexRoot) {
			w.index.sawHarm(key)
			w.counts["path: index file removed"]++
			continue
		}
		if strings.HasPrefix(key, w.root+"body/") {
			w.sawBodiesDeleted(key)
			continue
		}
		if strings.Contains(key, ".p/") {
			w.counts["path: partial tile removed"]++
			continue
		}
		item, err := store.ParseQueueKey(strings.TrimPrefix(key, store.SpillPrefix(logName)))
		if err != nil {
			w.violate("%s was deleted", key)
		}
		if facts := w.items[item.ID]; facts == nil {
			w.counts["path: orphaned spill removed"]++
		} else if w.receipts[facts.ticket] == nil {
			w.violate("5: the body of item %s was deleted, and its ticket has no receipt", item)
		} else {
			facts.bodyDeleted = true
		}
	}
	// Tiles that went with a lost bucket are no fault of one who deletes something else.
	if slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(key, "/tile/") }) {
		w.checkTiles()
	}
}

func (w *world) sawEnqueue(key store.QueueKey, value []byte, damaged bool) {
	facts := w.items[key.ID]
	switch {
	case key.Shard == store.BornShard:
	case key.Shard == store.Parked:
		w.counts["path: item parked"]++
		uncertain := !w.plan.dedup && (w.restored || key.Time().Year() < 2000 || time.Since(key.Time()) > 29*day)
		// A late write can bring back a logged item without its body, and then only
		// the receipt tells it from a damaged one.
		bodyGone := w.restored && facts.bodyDeleted
		if facts.parked = true; !facts.damaged && !uncertain && !bodyGone {
			w.violate("5: item %s was parked for no reason", key)
		}
	case facts == nil:
		facts = &itemFacts{ticket: [32]byte(value[1:]), damaged: damaged || w.lost[store.SpillKey(logName, key)]}
		w.items[key.ID] = facts
		if w.copies[facts.ticket]++; w.copies[facts.ticket] > 1 {
			w.counts["path: ticket stored twice"]++
		}
		if int(key.Shard) >= max(w.head.Shards, 1) && !w.restored {
			w.violate("an item went to shard %d before the head recorded it", key.Shard)
		}
	default:
		facts.lost = false
	}
}

func (w *world) sawDequeue(keys []store.QueueKey) {
	for _, key := range keys {
		if facts := w.items[key.ID]; !facts.parked && !facts.lost && !w.receiptIsDurable(facts.ticket) {
			w.violate("5: item %s was deleted, and its ticket has no receipt", key)
		}
		if bytes.Contains(w.head.Manifest, key.Append(nil)) {
			w.violate("item %s was deleted while the head's manifest lists it", key)
		}
	}
}

func (w *world) sawRecords(by string, records []store.Record) {
	for _, r := range records {
		w.checkNoBodyIn("a record", r.Value)
		switch r.Key.Type {
		case store.Receipt:
			if old := w.receipts[r.Key.ID]; old != nil && !bytes.Equal(old, r.Value) && !w.restored {
				w.violate("5: a ticket got two different receipts")
			}
			w.receipts[r.Key.ID] = r.Value
		case store.DedupRecord:
			if index, _ := binary.Uvarint(r.Value[1:]); int64(index) >= w.published.N {
				w.violate("4: index %d was recorded before a checkpoint covered it", index)
			}
		case store.Mark:
			if by != w.committer {
				w.counts["path: round finished by another"]++
			}
		}
	}
}

func (w *world) sawSwap(by string, slot store.Slot, creating bool, before, after []byte, err error) {
	if slot != store.Lock {
		w.checkNoBodyIn("the state", after)
	}
	switch {
	case slot == store.Head && err != nil && creating:
		w.counts["case: creation race"]++
	case slot == store.Head && err != nil:
		w.counts["path: commit lost"]++
	case err != nil, w.sawMove(by, slot, after):
	case slot == store.Head:
		if creating && w.hasSigned {
			w.violate("1: a log that had signed was created again")
		}
		w.sawCommit()
		w.sawHead(by, after)
	case slot == store.Lock:
		var was, is struct{ Owner string }
		w.decode(before, &was)
		if w.decode(after, &is); was.Owner != "" && is.Owner != "" && is != was {
			w.counts["path: lock taken over"]++
		}
	case slot == store.Status:
		var status storedStatus
		if w.decode(after, &status); status.Halt != nil && !w.restored {
			w.violate("%s halted a healthy log: %s", by, status.Halt.Reason)
		}
		w.counts["case: problem shown"] += count(status.Problem != "")
	}
}

func (w *world) sawHead(by string, stored []byte) {
	old := w.head
	w.head, w.committer = storedHead{}, by
	w.decode(stored, &w.head)
	h := w.head
	w.committed[tlog.Tree{N: h.After.Size, Hash: h.After.Root}] = true
	for _, key := range h.Keys {
		public, err := base64.StdEncoding.DecodeString(strings.SplitN(key, "+", 3)[2])
		w.must(err)
		w.recorded[string(public[1:])] = true
	}
	if old.Shards == 0 || by == "operator" {
		return
	}
	if h.Timestamp <= old.Timestamp || h.Before != old.After {
		w.violate("the head at size %d doesn't follow the one before it", h.After.Size)
	}
	if h.Before.Size > w.published.N {
		w.violate("a round was committed before the last was published")
	}
	for name, happened := range map[string]bool{
		"heartbeat":    h.Before == h.After && h.Signed > old.Signed && len(h.Keys) == len(old.Keys),
		"shards added": h.Shards > old.Shards,
		"key added":    len(h.Keys) > len(old.Keys),
		"key retired":  len(h.RetiredKeys) > len(old.RetiredKeys),
	} {
		if happened {
			w.counts["case: "+name]++
		}
	}
}
