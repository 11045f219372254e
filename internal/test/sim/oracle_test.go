package sim

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	formats "github.com/transparency-dev/formats/note"
	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

// paths are the keys of a log's folder, its index's, and the statement.
type paths struct{ root, indexRoot, statementKey string }

func newPaths(private bool) paths {
	root := "public/logs/" + logName + "/"
	if private {
		root = "private/site/restricted/" + logName + "/"
	}
	return paths{root, root + "search/", root + "search/statement"}
}

// The oracle builds a tree of its own from the bundles as they land, with
// x/mod's tlog, and reads stored records with parsers of its own. The numbers in
// its messages are those of the invariants in docs/safety.md. Its methods run
// under the world's lock.
type oracle struct {
	leaves map[int64]leaf
	// hashes is the tree over the first size leaves, which have no gap.
	hashes []tlog.Hash
	size   int64
	// logged counts each entry's leaves, and sent the tickets that hold it.
	logged, sent map[string]int
	files        map[string][]byte
	// late holds partial tiles that a stalled sequencer wrote after the full one.
	late map[string]bool

	head      storedHead
	committer string
	committed map[tlog.Tree]bool
	recorded  map[string]bool

	published       tlog.Tree
	hasSigned       bool
	firstCheckpoint []byte
	isPublished     bool
	// publishedTime is what the checkpoint says, and publishedAt when it landed.
	publishedTime int64
	publishedAt   time.Time

	items    map[[16]byte]*itemFacts
	lost     map[string]bool
	copies   map[[32]byte]int
	receipts map[[32]byte][]byte

	index    indexOracle
	unsynced unsynced
}

type leaf struct {
	// entry is what the writer sent: for CT, the certificate.
	entry     string
	hash      tlog.Hash
	timestamp int64
	// signed is the certificate or TBSCertificate that a CT log's tree hashes.
	signed string
	// In a trail, record is the body as its file has it, and removes the line of an erasure or an expiry.
	record, removes string
}

type itemFacts struct {
	ticket                       [32]byte
	damaged, parked, bodyDeleted bool
	// lost means that it went with the whole queue, so deleting it does nothing.
	lost bool
}

type storedHead struct {
	Keys          []string
	RetiredKeys   []string `json:"retired_keys"`
	Shards        int
	Epoch         string
	Before, After struct {
		Size int64
		Root tlog.Hash
	}
	Timestamp, Signed int64
	Manifest, Parked  []byte
}

type storedStatus struct {
	Halt    *struct{ Reason string }
	Problem string
}

func newOracle() oracle {
	return oracle{
		unsynced: newUnsynced(),
		leaves:   map[int64]leaf{}, logged: map[string]int{}, sent: map[string]int{}, files: map[string][]byte{},
		committed: map[tlog.Tree]bool{}, recorded: map[string]bool{}, lost: map[string]bool{}, late: map[string]bool{},
		items: map[[16]byte]*itemFacts{}, copies: map[[32]byte]int{}, receipts: map[[32]byte][]byte{},
		index: indexOracle{segments: map[string]builtSegment{}},
	}
}

func (o *oracle) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		hashes[i] = o.hashes[index]
	}
	return hashes, nil
}

func (w *world) decode(stored []byte, v any) {
	if len(stored) > 0 {
		w.must(json.Unmarshal(stored[1:len(stored)-4], v))
	}
}

func (w *world) tilePath(t tlog.Tile) string {
	path := strings.Replace(t.Path(), "tile/8/", "tile/", 1)
	if !w.plan.ct {
		path = strings.Replace(path, "/data/", "/entries/", 1)
	}
	return w.root + path
}

func (w *world) sawPut(by, key string, before, data []byte, err error) {
	path, public := strings.CutPrefix(key, w.root)
	isTile := strings.HasPrefix(path, "tile/")
	// The oracle knows each byte of a tile or a page.
	if folder, _, _ := strings.Cut(path, "/"); !slices.Contains([]string{"tile", "search", "body"}, folder) && !strings.HasPrefix(key, "private/spills/") && len(data) < 10_000 {
		w.checkNoBodyIn(key, data)
	}
	switch {
	case strings.HasPrefix(key, w.indexRoot):
		w.sawIndexPut(key, data, err)
	case err != nil && isTile:
		w.counts["path: tile found already written"]++
	case err != nil && path == "checkpoint":
		w.counts["path: checkpoint write lost"]++
	case err != nil:
	case strings.HasPrefix(key, "private/spills/"):
		w.counts["case: spill"]++
	case strings.HasPrefix(path, "body/"):
		w.sawBodies(by, key, before, data)
	case public && path == "checkpoint":
		w.sawCheckpoint(data)
	case isTile:
		if old, ok := w.files[key]; ok && !bytes.Equal(old, data) {
			w.violate("3: %s changed %s", by, path)
		}
		full, _, _ := strings.Cut(key, ".p/")
		w.late[key], w.files[key] = w.files[full] != nil, slices.Clone(data)
		t, err := tlog.ParseTilePath("tile/8/" + strings.Replace(path[len("tile/"):], "entries", "data", 1))
		if w.must(err); t.L < 0 {
			w.sawBundle(t, data)
		}
	}
}

func (w *world) sawBundle(t tlog.Tile, data cryptobyte.String) {
	if t.W == 256 {
		w.counts["case: full tile"]++
	}
	for index := t.N * 256; index < t.N*256+int64(t.W); index++ {
		l, ok := w.readLeaf(&data)
		if !ok {
			w.violate("%s is cut short", t.Path())
			return
		}
		if old, ok := w.leaves[index]; ok {
			if old != l {
				w.violate("1: index %d holds two different entries", index)
			}
			continue
		}
		w.leaves[index] = l
		if w.logged[l.entry]++; w.plan.dedup && w.logged[l.entry] > 1 {
			w.violate("6: the entry at %d was logged before", index)
		}
		if w.logged[l.entry] > w.sent[l.entry] {
			w.violate("5: the entry at %d is logged %d times, for %d tickets", index, w.logged[l.entry], w.sent[l.entry])
		}
	}
	for l, ok := w.leaves[w.size]; ok; l, ok = w.leaves[w.size] {
		if w.size > 0 && l.timestamp < w.leaves[w.size-1].timestamp {
			w.violate("the timestamp goes back at index %d", w.size)
		}
		if l.removes != "" {
			w.sawRemoval(w.size, l)
		}
		added, err := tlog.StoredHashesForRecordHash(w.size, l.hash, w)
		w.must(err)
		w.hashes, w.size = append(w.hashes, added...), w.size+1
	}
}

func (w *world) readLeaf(s *cryptobyte.String) (leaf, bool) {
	var entry, skipped cryptobyte.String
	if !w.plan.ct {
		ok := s.ReadUint16LengthPrefixed(&entry)
		if ok && w.plan.trail {
			return w.readTrailLeaf(entry), true
		} else if ok && w.plan.events {
			return w.readEvent(entry), true
		}
		return leaf{entry: string(entry), hash: tlog.RecordHash(entry)}, ok
	}
	var timestamp uint64
	var precert uint16
	start := *s
	ok := s.ReadUint64(&timestamp) && s.ReadUint16(&precert) && s.Skip(32*int(precert)) &&
		s.ReadUint24LengthPrefixed(&entry) && s.ReadUint16LengthPrefixed(&skipped)
	hash, signed := tlog.RecordHash(append([]byte{0, 0}, start[:len(start)-len(*s)]...)), entry
	ok = ok && (precert == 0 || s.ReadUint24LengthPrefixed(&entry)) && s.ReadUint16LengthPrefixed(&skipped)
	return leaf{entry: string(entry), hash: hash, timestamp: int64(timestamp), signed: string(signed)}, ok
}

func (w *world) readEvent(data []byte) leaf {
	header, body, _ := strings.Cut(string(data), "\n\n")
	text, versioned := strings.CutPrefix(header, "kiln-event/v1\ntime ")
	text, named := strings.CutSuffix(text, "\nwriter app")
	at, err := time.Parse(time.RFC3339, text)
	if !versioned || !named || err != nil {
		w.violate("an event has the header %q", header)
	}
	return leaf{entry: body, hash: tlog.RecordHash(data), timestamp: at.UnixMilli()}
}

// checkTree holds a tree that is signed or shown to the oracle's one history.
func (w *world) checkTree(what string, tree tlog.Tree) {
	if !w.committed[tree] {
		w.violate("a tree of size %d was %s, and never committed", tree.N, what)
	}
	if tree.N > w.size {
		w.violate("1: a tree of size %d was %s when only %d entries were stored", tree.N, what, w.size)
	} else if root, err := tlog.TreeHash(tree.N, w); err != nil || root != tree.Hash {
		w.violate("1: the tree of size %d that was %s is a fork", tree.N, what)
	}
}

func (w *world) parseCheckpoint(text []byte) tlog.Tree {
	tree, err := tlog.ParseTree(append([]byte("go.sum database tree"), bytes.TrimPrefix(text, []byte(origin))...))
	w.must(err)
	return tree
}

func (w *world) sawSigning(key checkpoint.Key, m []byte) {
	if !w.recorded[string(key.Public())] {
		w.violate("a key signed before the head recorded it")
	}
	if !w.hasSigned {
		w.hasSigned = true
		w.checkBorn()
	}
	tail := func() tlog.Tree {
		return tlog.Tree{N: int64(binary.BigEndian.Uint64(m[len(m)-40:])), Hash: tlog.Hash(m[len(m)-32:])}
	}
	switch {
	case bytes.HasPrefix(m, []byte(statementLabel)):
		w.sawStatementSigned(string(m))
	case key.Algorithm() == checkpoint.Ed25519:
		if w.plan.events {
			m = bytes.TrimPrefix(m, fmt.Appendf(nil, "kiln-kind/v1 %s %x", w.plan.config(0).Logs[0].KindName, sha256.Sum256([]byte(origin))))
		}
		w.checkTree("signed", w.parseCheckpoint(m))
	case key.Algorithm() == checkpoint.MLDSA44 || m[1] == 1:
		w.checkTree("signed", tail())
	default:
		// What an SCT signs is the Merkle leaf, which ends with the index.
		index := int64(binary.BigEndian.Uint32(m[len(m)-4:]))
		if index >= w.published.N || w.leaves[index].hash != tlog.RecordHash(m) {
			w.violate("an SCT for index %d was signed that the published log doesn't back", index)
		}
	}
}

func (w *world) sawShown(request []byte) {
	_, signed, _ := bytes.Cut(request, []byte("\n\n"))
	w.checkTree("shown to a witness", w.parseCheckpoint(signed))
}

func (w *world) sawCheckpoint(signed []byte) {
	n, err := note.Open(signed, w.verifiers)
	if err != nil {
		w.violate("the checkpoint doesn't verify: %v", err)
		return
	}
	tree, own := w.parseCheckpoint(signed), 0
	w.checkTree("published", tree)
	if tree.N < w.published.N {
		w.violate("2: the checkpoint went back from size %d to %d", w.published.N, tree.N)
	}
	for _, s := range n.Sigs {
		if s.Name != origin {
			continue
		}
		own++
		// Only an RFC 6962 signature has a length between those of the others.
		if raw, _ := base64.StdEncoding.DecodeString(s.Base64); len(raw) > 68 && len(raw) < 100 {
			at := int64(binary.BigEndian.Uint64(raw[4:]))
			if at < w.publishedTime || tree.N > 0 && at < w.leaves[tree.N-1].timestamp {
				w.violate("2: the checkpoint's timestamp went back to %d", at)
			}
			w.publishedTime = at
		}
	}
	// To another verifier, each kind line is the signature of a key that it doesn't know.
	if kindLines := len(n.UnverifiedSigs); kindLines != own*count(w.plan.events) {
		w.violate("the checkpoint has %d signatures and %d kind lines", own, kindLines)
	}
	if cosigners := len(n.Sigs) - own; own == 0 || w.plan.witnessed && cosigners < 2 {
		w.violate("the checkpoint has %d signatures and %d cosignatures", own, cosigners)
	} else if cosigners > 0 {
		w.counts["case: cosigned checkpoint"]++
	}
	if !w.isPublished {
		w.firstCheckpoint = signed
	}
	from := w.published.N
	if from == 0 {
		w.trail.began = time.Now()
	}
	w.published, w.isPublished, w.publishedAt = tree, true, time.Now()
	w.checkBodies(from, tree.N)
	w.checkTiles()
}

// checkTiles checks that every tile of the published tree is in storage, and right.
func (w *world) checkTiles() {
	if w.violation != "" {
		return
	}
	for _, t := range tlog.NewTiles(8, 0, w.published.N) {
		want, err := tlog.ReadTileData(t, w)
		w.must(err)
		if got, _, err := w.raw.Objects.Get(context.Background(), w.tilePath(t)); err != nil || !bytes.Equal(got, want) {
			w.violate("2: %s of the published tree is missing or wrong", t.Path())
		}
		if t.L--; t.L < 0 && !w.exists(t) {
			w.violate("2: %s of the published tree is missing", t.Path())
		}
	}
}

func (w *world) exists(t tlog.Tile) bool {
	_, _, err := w.raw.Objects.Get(context.Background(), w.tilePath(t))
	return err == nil
}

// sawAnswer checks an index that a writer was given.
func (w *world) sawAnswer(entry string, index int64) {
	if index >= w.published.N || w.leaves[index].entry != entry {
		w.violate("4: a writer was told index %d, with %d published, and its entry isn't there", index, w.published.N)
	}
}

// verifierFor reads any of the keys that sign or cosign here.
func verifierFor(verifierKey string) (note.Verifier, error) {
	if v, err := formats.NewVerifierForCosignatureV1(verifierKey); err == nil && strings.Contains(verifierKey, fmt.Sprintf("+%08x+", v.KeyHash())) {
		return v, nil
	}
	return formats.NewVerifier(verifierKey)
}
