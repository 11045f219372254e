package sequencer

import (
	"crypto/sha256"
	"hash"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// A frontier is all that is needed to append to a tree. No method changes one.
type frontier struct {
	logstore.Tree
	edge tiles.Edge
	// bundle is the partial bundle, if the tree has one and it is held.
	bundle     []byte
	bundleSize int
	// hashed, unless it is nil, is a SHA-256 that the bundle has been written to.
	hashed hash.Hash
}

// grown returns the frontier of a larger tree. If that still has the same bundle open,
// only what was added to it is hashed, which matters to small rounds.
func (f frontier) grown(edge tiles.Edge, bundle []byte) frontier {
	hashed, added := sha256.New(), bundle
	if earlier, ok := f.hashed.(hash.Cloner); ok && edge.Size()/tiles.Width == f.Size/tiles.Width {
		if clone, err := earlier.Clone(); err == nil {
			hashed, added = clone, bundle[f.bundleSize:]
		}
	}
	hashed.Write(added)
	tree := logstore.Tree{Size: edge.Size(), Root: edge.Tree().Hash, Bundle: tlog.Hash(hashed.Sum(nil))}
	return frontier{tree, edge, bundle, len(bundle), hashed}
}

// kept returns what a log holds of the frontier between rounds.
func (f frontier) kept() frontier {
	if f.bundleSize > maxKeptBundle {
		f.bundle = nil
	}
	return f
}

// A ticket is a queue item, opened.
type ticket struct {
	key  store.QueueKey
	item logstore.Item
	// dedupKeys has one key for each of the entries.
	entries     [][]byte
	dedupKeys   []tlog.Hash
	attachments []kind.File
	// fault says why the entries can't be read, if they can't.
	fault error
}

// A batch is the input of a round.
type batch struct {
	// tickets are in manifest order.
	tickets []*ticket
	// logged holds the dedup records that were found for their entries.
	logged map[tlog.Hash]logstore.Position
	// parked are the items that can't be logged.
	parked []store.QueueKey
	// more means that the scan left items behind for want of room, held that it left some for
	// later to keep their writer's order, and foundStale that it met stale ones for the first time.
	more, held, foundStale bool
	// release gives back the memory of a batch that came from [Operation.reserve].
	release func()
}

func (b *batch) dedupKeys() []tlog.Hash {
	keys := make([][]tlog.Hash, len(b.tickets))
	for i, t := range b.tickets {
		keys[i] = t.dedupKeys
	}
	return slices.Concat(keys...)
}

// A plan is everything that a round writes.
type plan struct {
	tree        frontier
	tiles       []tiles.Content
	attachments []kind.File
	// files are those of a [kind.Attacher].
	files    []kind.File
	dedup    []store.Record
	outcomes []outcome
}

// An outcome is a ticket's receipt, before it is attested and encoded.
type outcome struct {
	ticket *ticket
	// results and timestamps have one element for each of the ticket's entries.
	results    []kind.Result
	timestamps []int64
}

// planRound is a pure function, which is what makes a round safe to replay. For
// a batch with tickets, the tree must hold its bundle.
func planRound(k kind.Kind, dedup bool, tree frontier, b *batch, timestamp int64) plan {
	p := plan{tree: tree}
	if len(b.tickets) == 0 {
		return p
	}
	start := tree.edge.Size()
	entries, size := 0, 0
	for _, t := range b.tickets {
		entries, size = entries+t.item.Count, size+t.item.Size
	}
	var (
		hashes = make([]tlog.Hash, 0, entries)
		seen   = make(map[logstore.TicketID]bool, len(b.tickets))
		added  map[tlog.Hash]int64
		// All the round's bundles share one buffer. The open one starts at open.
		bundles = append(make([]byte, 0, len(tree.bundle)+size+2*entries), tree.bundle...)
		open    = 0
		// For a [kind.Attacher], unattached are the entries that this round has added to the open bundle.
		unattached [][]byte
	)
	attacher, attaches := k.(kind.Attacher)
	attach := func() {
		if len(unattached) > 0 {
			p.files = append(p.files, attacher.Attach(unattached, start+int64(len(hashes)-len(unattached)), timestamp))
			unattached = unattached[:0]
		}
	}
	if dedup {
		added, p.dedup = make(map[tlog.Hash]int64, entries), make([]store.Record, 0, entries)
	}
	for _, t := range b.tickets {
		if seen[t.item.Ticket] {
			continue
		}
		seen[t.item.Ticket] = true
		o := outcome{t, make([]kind.Result, len(t.entries)), make([]int64, len(t.entries))}
		for i, entry := range t.entries {
			key := t.dedupKeys[i]
			// A record at or past the start is this round's own, met again in a
			// replay. Trusting it would turn the round's entries into repeats.
			if first, ok := b.logged[key]; ok && first.Index < start {
				o.results[i], o.timestamps[i] = kind.Result{Index: first.Index, Duplicate: true}, first.Timestamp
				continue
			}
			o.timestamps[i] = timestamp
			if index, ok := added[key]; ok {
				o.results[i] = kind.Result{Index: index, Duplicate: true}
				continue
			}
			index := start + int64(len(hashes))
			o.results[i].Index = index
			var leaf tlog.Hash
			bundles, leaf = k.AppendLeaf(bundles, entry, key, index, timestamp)
			if hashes = append(hashes, leaf); attaches {
				unattached = append(unattached, entry)
			}
			if dedup {
				added[key] = index
				p.dedup = append(p.dedup, logstore.NewDedupRecord(key, logstore.Position{Index: index, Timestamp: timestamp}))
			}
			if (index+1)%tiles.Width == 0 {
				p.tiles = append(p.tiles, tiles.Content{Tile: tiles.At(tiles.Bundles, index/tiles.Width, index+1), Data: bundles[open:]})
				open = len(bundles)
				attach()
			}
		}
		if stamper, ok := k.(kind.Stamper); ok {
			// A receipt keeps one header for all its entries.
			o.results[0].Header = stamper.Header(t.entries[0], o.timestamps[0])
		}
		p.outcomes = append(p.outcomes, o)
		p.attachments = append(p.attachments, t.attachments...)
	}
	attach()

	edge, hashTiles := tree.edge.Append(hashes)
	// The tree outlives the round, and shouldn't keep the round's buffer alive.
	p.tree = tree.grown(edge, slices.Clone(bundles[open:]))
	if last := tiles.Last(tiles.Bundles, edge.Size()); len(hashes) > 0 && last.Width > 0 {
		p.tiles = append(p.tiles, tiles.Content{Tile: last, Data: p.tree.bundle})
	}
	p.tiles = append(p.tiles, hashTiles...)
	return p
}
