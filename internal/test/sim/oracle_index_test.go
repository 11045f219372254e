package sim

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// This is the oracle's watch on the search index. It follows docs/reference/search-format.md,
// and shares no code with the product.

const (
	statementLabel = "kiln search statement v2\n"
	erasedKey      = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01"
)

type indexOracle struct {
	// segments holds those that the oracle has built, by their folders' keys.
	segments map[string]builtSegment
	// statement is the last that a builder wrote, unless it was since lost or spoiled.
	statement *seenStatement
	// harmed holds the keys of the files that were ever deleted or spoiled.
	harmed map[string]bool
}

type builtSegment struct {
	start int64
	line  string
	files map[string][]byte
}

type seenStatement struct {
	size, expired int64
	fields        []string
	signers       []uint32
	cover         []builtSegment
}

// termsOf knows only the entries that writers send here.
func (w *world) termsOf(l leaf, fields []string) (terms []string, unread bool) {
	entry := l.entry
	if w.plan.ct {
		cert, err := x509.ParseCertificate([]byte(entry))
		w.must(err)
		for _, name := range append(cert.DNSNames, cert.Subject.CommonName) {
			for labels := strings.Split(name, "."); len(labels) >= 2; labels = labels[1:] {
				terms = append(terms, "domain="+strings.Join(labels, "."))
			}
		}
		return append(terms, fmt.Sprintf("sha256=%x", sha256.Sum256([]byte(l.signed)))), false
	}
	if w.plan.rekor {
		return w.rekorTerms(entry), false
	}
	if w.plan.events && !strings.HasPrefix(l.removes, "expire") {
		terms = []string{"writer=app"}
	}
	if l.removes != "" {
		return terms, false
	}
	var object map[string]string
	if json.Unmarshal([]byte(entry), &object) != nil {
		return terms, slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(entry, field) || strings.ContainsAny(entry, "\\\x00") })
	}
	for _, field := range fields {
		terms = append(terms, field+"="+object[field])
	}
	return terms, false
}

func (w *world) rekorTerms(entry string) (terms []string) {
	var leaf struct {
		Spec struct {
			HashedRekordV002 struct {
				Data      struct{ Digest []byte }
				Signature struct {
					Verifier struct{ PublicKey, X509Certificate struct{ RawBytes []byte } }
				}
			}
		}
	}
	w.must(json.Unmarshal([]byte(entry), &leaf))
	signed := leaf.Spec.HashedRekordV002
	if terms = append(terms, fmt.Sprintf("sha%d=%x", 8*len(signed.Data.Digest), signed.Data.Digest)); len(signed.Data.Digest) != sha256.Size {
		terms = append(terms, "sha256=")
	}
	key := signed.Signature.Verifier.PublicKey.RawBytes
	if key == nil {
		cert, err := x509.ParseCertificate(signed.Signature.Verifier.X509Certificate.RawBytes)
		w.must(err)
		key, terms = cert.RawSubjectPublicKeyInfo, append(terms, "identity="+cert.EmailAddresses[0])
	}
	return append(terms, fmt.Sprintf("key=%x", sha256.Sum256(key)))
}

// gaps say what a trail's segment leaves out: its first entries, and those that any erasure
// below an index names. after is the last removal that it claims to reflect.
type gaps struct{ after, expired, erasuresBelow int64 }

func (w *world) buildSegment(fields []string, start, end int64, g gaps) builtSegment {
	erased := map[int64]bool{}
	for _, r := range w.trail.removals {
		for _, named := range r.ranges {
			for i := max(named[0], start+g.expired); !r.expires && r.index < g.erasuresBelow && i < min(named[1], end); i++ {
				erased[i] = true
			}
		}
	}
	forgotten := ""
	if g.expired > 0 || len(erased) > 0 {
		forgotten = fmt.Sprintf(" %d %d %d", g.after, g.expired, len(erased))
	}
	rules := sha256.Sum256([]byte(strings.Join(fields, "\n")))
	dir := fmt.Sprintf("%sv2-%x/%d-%d%s/", w.indexRoot, rules[:8], start, end, strings.ReplaceAll(forgotten, " ", "-"))
	if s, ok := w.index.segments[dir]; ok {
		return s
	}
	distinct := map[string]bool{}
	for i := start + g.expired; i < end; i++ {
		offset := string(binary.BigEndian.AppendUint32(nil, uint32(i-start)))
		if erased[i] {
			distinct[erasedKey+offset] = true
			continue
		}
		terms, unread := w.termsOf(w.leaves[i], fields)
		for _, term := range terms {
			sum := sha256.Sum256([]byte(term))
			distinct[string(sum[:12])+offset] = true
		}
		if unread {
			distinct[strings.Repeat("\x00", 12)+offset] = true
		}
	}
	s, root := builtSegment{start: start, files: map[string][]byte{}}, sha256.Sum256([]byte{0})
	row, width := slices.Sorted(maps.Keys(distinct)), 2048
	for level := 0; len(row) > 1 || level == 0; level, width = level+1, 256 {
		var above []string
		for items := range slices.Chunk(row, width) {
			file := []byte(strings.Join(items, ""))
			s.files[fmt.Sprintf("%s%d-%d", dir, level, len(above))], root = file, sha256.Sum256(append([]byte{byte(level)}, file...))
			above = append(above, string(file[:16])+string(root[:]))
		}
		row = above
	}
	s.line = fmt.Sprintf("segment %d %d %d %s%s\n", start, end, len(distinct), tlog.Hash(root), forgotten)
	w.index.segments[dir] = s
	return s
}

// sawStatementSigned checks all that a key is shown, which of the cover is only a hash.
func (w *world) sawStatementSigned(text string) (s seenStatement, coverHash string) {
	var named, root, kind string
	_, err := fmt.Sscanf(text, statementLabel+"origin %s\nsize %d\nroot %s\nkind %s\nrules 2\n", &named, &s.size, &root, &kind)
	w.must(err)
	for line := range strings.SplitSeq(text, "\n") {
		if field, ok := strings.CutPrefix(line, "field "); ok {
			s.fields = append(s.fields, field)
		}
		if hash, ok := strings.CutPrefix(line, "cover "); ok {
			coverHash = hash
		}
	}
	if named != origin || kind != w.plan.config(0).Logs[0].KindName || s.size > w.published.N {
		w.violate("with %d entries published, a key signed the statement\n%s", w.published.N, text)
	} else if want, err := tlog.TreeHash(s.size, w); err != nil || want.String() != root {
		w.violate("1: the statement of size %d names a fork", s.size)
	}
	return s, coverHash
}

// sawStatement checks one that has left its builder, whether or not it ever lands.
func (w *world) sawStatement(file []byte) *seenStatement {
	cover, rest, _ := strings.Cut(string(file), statementLabel)
	n, err := note.Open([]byte(statementLabel+rest), w.verifiers)
	if err != nil || len(n.UnverifiedSigs) > 0 {
		w.violate("a statement doesn't verify: %v", err)
		return nil
	}
	s, coverHash := w.sawStatementSigned(n.Text)
	for _, signature := range n.Sigs {
		s.signers = append(s.signers, signature.Hash)
	}
	var reached int64
	segments, encoded, _ := strings.Cut(cover, "checkpoint ")
	w.checkKeptCheckpoint(encoded, s.size)
	for line := range strings.Lines(segments) {
		var start, end int64
		_, err := fmt.Sscanf(line, "segment %d %d", &start, &end)
		w.must(err)
		length := end - start
		aligned := length > 0 && start%max(length, 4096) == 0 && (length < 4096 || length&(length-1) == 0)
		if start != reached || !aligned || end > s.size || w.violation != "" {
			w.violate("a statement of size %d has the cover\n%s", s.size, cover)
			return nil
		}
		g := gaps{erasuresBelow: s.size}
		if words := strings.Fields(line); len(words) > 5 {
			g = gaps{number(words[5]), number(words[6]), max(s.size, number(words[5])+1)}
			if w.counts["case: segment with gaps"]++; g.after >= w.published.N || w.trail.removalAt(g.after) == nil || g.expired > 0 && start+g.expired > w.keptFrom() {
				w.violate("nothing accounts for the gaps of %q", line)
			}
		}
		s.expired += g.expired
		built := w.buildSegment(s.fields, start, end, g)
		if built.line != line {
			w.violate("the log signed a false index for %q: %q, where the entries give %q", s.fields, line, built.line)
		}
		reached, s.cover = end, append(s.cover, built)
		w.counts["case: segment of several subtrees"] += count(length > 4096)
	}
	if reached != s.size || coverHash != tlog.Hash(sha256.Sum256([]byte(cover))).String() {
		w.violate("a statement of size %d doesn't sign for its cover\n%s", s.size, cover)
	}
	w.counts["case: statement checked"]++
	return &s
}

// checkKeptCheckpoint holds a statement to one of the log's own, which covers its tree.
func (w *world) checkKeptCheckpoint(encoded string, indexed int64) {
	kept, err := base64.StdEncoding.DecodeString(encoded)
	w.must(err)
	var named, root string
	var size int64
	_, err = fmt.Sscanf(string(kept), "%s\n%d\n%s\n", &named, &size, &root)
	w.must(err)
	if want, err := tlog.TreeHash(min(size, w.published.N), w); err != nil || named != origin || size < indexed || want.String() != root {
		w.violate("a statement of size %d keeps the checkpoint\n%s", indexed, kept)
	}
}

func (w *world) sawIndexPut(key string, data []byte, err error) {
	if err != nil {
		w.counts["path: statement write lost"] += count(key == w.statementKey)
		w.counts["path: page found already written"] += count(key != w.statementKey)
		return
	}
	if key != w.statementKey {
		w.checkPage(key, data)
		return
	}
	old, s := w.index.statement, w.sawStatement(data)
	if w.index.statement = s; old == nil || s == nil {
		return
	}
	sameKey := slices.ContainsFunc(old.signers, func(key uint32) bool { return slices.Contains(s.signers, key) })
	switch {
	case !slices.Equal(old.fields, s.fields):
		w.counts["case: fields changed"]++
	case s.size < old.size && sameKey && !w.mayRepair(old, s.size):
		w.violate("the statement went back from size %d to %d", old.size, s.size)
	case !slices.Equal(old.signers, s.signers):
		w.counts["case: statement signed by other keys"]++
	}
}

func (o *indexOracle) sawHarm(key string) {
	if o.harmed == nil {
		o.harmed = map[string]bool{}
	}
	o.harmed[key] = true
}

// mayRepair reports whether a size ends a first step of building a statement's segments
// again, from one that has had a file deleted or spoiled.
func (w *world) mayRepair(s *seenStatement, size int64) bool {
	for _, segment := range s.cover {
		for key := range segment.files {
			if w.index.harmed[key] && segment.start < size {
				return true
			}
		}
	}
	return false
}

// checkPage holds a file to the one content that its path can have.
func (w *world) checkPage(key string, data []byte) {
	if len(w.trail.removals) > 0 {
		return // A step may write a segment before it meets an erasure. Only signed ones are checked.
	}
	var start, end int64
	_, err := fmt.Sscanf(key[len(w.indexRoot+"v2-")+16:], "/%d-%d/", &start, &end)
	w.must(err)
	for deploys := range 3 {
		if fields, on := w.plan.fields(deploys); on && end <= w.published.N && bytes.Equal(w.buildSegment(fields, start, end, gaps{}).files[key], data) {
			return
		}
	}
	w.violate("%s was written with other bytes than the entries give", key)
}
