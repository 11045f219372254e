package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// A Target is a source, and the kind that its log is read as.
//
// The kind settles what a field means and which checks an entry gets. A server writes
// log.json, and can drop a kind line or a statement, so its word only chooses how to read.
// It can't change the entries, and so [Target.OtherKind] shows where a lie could matter.
type Target struct {
	*Source
	// About is empty if the log has no log.json.
	About kind.About
	// KindName is empty until the kind is known. Kind is the default until then.
	KindName string
	Kind     kind.Client
	// KindAuthenticated means that the checkpoint's signers, the user's keys or the user
	// gave the kind. [Target.Reader] sets it.
	KindAuthenticated bool
	// RequiredKind, if set, is the kind that the user says the log is of.
	RequiredKind string
	// KindsByKey has the kinds that the user's keys settle, by the keys' names. They outrank
	// even the log's signature, as a log could otherwise sign its own checks away.
	KindsByKey map[string]string
	// Warn is told when the log may be read as the wrong kind.
	Warn func(string)

	kinds map[string]kind.Client
	// names are those of kinds. An audit goes through them for every entry, which a map makes slow.
	names []string
}

// CanonicalURL returns a log's URL as a [Source] has it, or "" if it isn't one.
func CanonicalURL(location string) string {
	url, _ := parseURL(location)
	return url
}

// Identify works out a log's kind, from the verifier keys that the user trusts
// and from its log.json.
func (s *Source) Identify(ctx context.Context, kinds map[string]kind.Client, keys []string) (*Target, error) {
	about, err := s.About(ctx)
	if err != nil {
		return nil, err
	}
	t := &Target{Source: s, About: about, Kind: kinds[kind.Default], Warn: func(string) {}, kinds: kinds, names: slices.Sorted(maps.Keys(kinds)), KindsByKey: map[string]string{}}
	t.AssumeKind(about.Kind)
	// A key of a type that only one kind has settles the kind of the log with its name.
	for name, k := range kinds {
		owned := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return k.Keys.Owns == nil || !k.Keys.Owns(key) })
		for _, key := range owned {
			t.KindsByKey[nameOf(key)] = name
			if len(owned) == len(keys) {
				t.AssumeKind(name)
			}
		}
	}
	return t, nil
}

func nameOf(verifierKey string) string {
	name, _, _ := strings.Cut(verifierKey, "+")
	return name
}

// AssumeKind takes a kind in place of log.json's, and reports whether it is a known one.
// [Target.Reader] still has the last word.
func (t *Target) AssumeKind(name string) bool {
	k, known := t.kinds[name]
	if known {
		t.KindName, t.Kind = name, k
	}
	return known
}

// Checkpoint is [Source.Checkpoint], and fails if the log can't be of the required kind.
func (t *Target) Checkpoint(ctx context.Context, trust Trust, expect int64) (Checkpoint, error) {
	c, err := t.Source.Checkpoint(ctx, trust, expect)
	if err == nil && t.RequiredKind != "" {
		if t.Reader(ctx, c); t.KindName != t.RequiredKind {
			err = fmt.Errorf("the log's checkpoint or key has it read as kind %s, and not %.64q", t.KindName, t.RequiredKind)
		}
	}
	return c, err
}

// HashReader returns a reader for work that opens no bundle, whatever the kind.
func (t *Target) HashReader() TileReader { return t.TileReader(t.Kind.Format) }

// Reader settles the kind for a checkpoint, and returns the log's reader. No leaf says who
// and when unless the signers name the kind. A caller that checks no signature goes by
// log.json, and must show no attribution.
func (t *Target) Reader(ctx context.Context, c Checkpoint) TileReader {
	settled := c.Kind
	for _, key := range c.Signers {
		settled = cmp.Or(t.KindsByKey[nameOf(key)], settled)
	}
	t.KindAuthenticated = t.AssumeKind(cmp.Or(settled, t.RequiredKind))
	if t.KindName == "" && c.Tree.N > 0 {
		t.findBundles(ctx, c)
	}
	// Where bodies are kept apart, the user's word will do: read as plain bytes, there are none.
	vouched := t.KindName == settled || t.KindName == t.RequiredKind && t.Kind.Format.Layout().Bodies
	if !vouched && t.HashReader().HasHeaders() && len(c.Signers) > 0 {
		t.Warn(fmt.Sprintf("the log's key hasn't signed that its kind is %s, so entries are read as plain bytes, and their times aren't checked", t.KindName))
		t.AssumeKind(kind.Default)
	}
	reader := t.HashReader()
	reader.growth = &growth{target: t, latest: c}
	return reader
}

// ProofReader is [Target.Reader] for proofs, which open a bundle only for a header.
func (t *Target) ProofReader(ctx context.Context, c Checkpoint) TileReader {
	if c.Kind == "" && t.KindName == "" {
		return t.HashReader()
	}
	return t.Reader(ctx, c)
}

// findBundles takes the kind in whose folder the checkpoint's last bundle is.
func (t *Target) findBundles(ctx context.Context, c Checkpoint) {
	last := tiles.At(tiles.Bundles, (c.Tree.N-1)/tiles.Width, c.Tree.N)
	// The default goes first, as other kinds may share its folder.
	for _, name := range slices.Compact(append([]string{kind.Default}, t.names...)) {
		if _, _, err := t.TileReader(t.kinds[name].Format).read(ctx, last, nil); err == nil {
			t.AssumeKind(name)
			return
		}
	}
}

// OtherKind names the kind whose form a leaf has, if the log is read as plain bytes and
// that is not authenticated. Otherwise it returns "". Such a leaf may have any term. Other
// kinds need no such test, as they can't read an entry that isn't their own.
func (t *Target) OtherKind(leaf kind.Leaf) string {
	if t.KindAuthenticated {
		return ""
	}
	return t.resembles(leaf)
}

// isPlain reports whether the log is read as plain bytes.
func (t *Target) isPlain() bool { return t.KindName == "" || t.KindName == kind.Default }

func (t *Target) resembles(leaf kind.Leaf) string {
	for _, name := range t.names {
		if recognizes := t.kinds[name].Recognizes; t.isPlain() && recognizes != nil && recognizes(leaf.Entry) {
			return name
		}
	}
	return ""
}

// WarnOfSkippedChecks returns a Visit that warns, once, if a log that is read as plain
// bytes has an entry that another kind would check further. That is no fault, as such a
// log may hold anything. Only the user's word silences it, and not the log's.
func (t *Target) WarnOfSkippedChecks(visit Visit) Visit {
	quiet := t.RequiredKind != ""
	return func(first int64, leaves []kind.Leaf) error {
		for i := 0; i < len(leaves) && !quiet; i++ {
			if name := t.resembles(leaves[i]); name != "" {
				t.Warn(fmt.Sprintf("entry %d looks like one of kind %s, and the log is read as plain bytes, so that kind's checks aren't made; if it is such a log, name its kind", first+int64(i), name))
				quiet = true
			}
		}
		return visit(first, leaves)
	}
}

// IndexStatement returns the file of the search index's statement, or nil if the log has no
// index. It checks the file's form, and no signature.
func (t *Target) IndexStatement(ctx context.Context) ([]byte, error) {
	file, err := t.Fetch(ctx, search.StatementPath, nil)
	if err == nil {
		_, err = search.Parse(file)
	}
	// Other software may answer anything at all for a path that it doesn't know.
	foreign := t.About.Origin == "" && !errors.Is(err, search.ErrNewer)
	switch {
	case err == nil:
		return file, nil
	case errors.Is(err, fs.ErrNotExist), foreign:
		return nil, nil
	}
	return nil, err
}
