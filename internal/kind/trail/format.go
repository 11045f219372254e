package trail

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	plain "github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/kind/events"
)

// Format reads a trail's leaves, whose bodies package format/bodies then reads. Anyone can put
// such text in a log of another kind, so use it only for a log whose kind is authenticated.
type Format struct{ events.Format }

var _ interface {
	kind.Attributor
	kind.Searchable
} = Format{}

// Layout implements [kind.Format].
func (f Format) Layout() kind.Layout {
	layout := f.Format.Layout()
	layout.Bodies = true
	return layout
}

// Split implements [kind.Format]. A leaf that is not a trail's has no header, for Check.
func (Format) Split(bundle []byte) ([]kind.Leaf, error) {
	leaves, err := plain.Format{}.Split(bundle)
	for i := range leaves {
		leaf := &leaves[i]
		if t, rest, ok := cutLeaf(leaf.Entry); ok && len(rest) == 0 {
			leaf.Header, leaf.Timestamp, leaf.Key, leaf.Removes = leaf.Entry, t.time.UnixMilli(), t.commitment, t.removes
		}
		leaf.Entry = nil
	}
	return leaves, err
}

// Check implements [kind.Format].
func (f Format) Check(leaf kind.Leaf, index int64, _ func(string) ([]byte, error)) ([]string, error) {
	switch {
	case leaf.Header == nil:
		return nil, errors.New("it is not a trail's leaf")
	case leaf.Removes != nil && leaf.Removes.End() > index:
		return nil, errors.New("it removes entries that don't come before it")
	case len(leaf.Header) > len(bodies.Text(leaf))+bodies.SaltSize+2:
		// The body has been read, and its opening has an identity after the salt and the length.
		if _, _, ok := f.CutHeader(leaf.Header); !ok {
			return nil, errors.New("its identity is not an issuer and a subject on one line")
		}
	}
	return nil, nil
}

// CutHeader implements [kind.Attributor]. A header is a leaf and its body's opening: the salt and
// the identity. It may also be a leaf alone, or only the time and the writer, as in a receipt.
func (Format) CutHeader(header []byte) (a kind.Attribution, rest []byte, ok bool) {
	t, rest, ok := cutLeaf(header)
	if !ok {
		t, rest, ok = cutStamp(header)
		ok = ok && len(rest) == 0
	}
	a.Time, a.Name, a.Removes = t.time, t.writer, t.removes
	if ok && len(rest) > 0 {
		var identity []byte
		_, identity, rest, ok = bodies.CutOpening(rest)
		a.Issuer, a.Subject, _ = strings.Cut(string(identity), " ")
		ok = ok && a.Identity() == string(identity) && events.CheckSender(a.Sender) == nil
	}
	if !ok {
		return kind.Attribution{}, header, false
	}
	return a, rest, true
}

// LeafHash implements [kind.Attributor].
func (Format) LeafHash(header, entry []byte) tlog.Hash {
	t, rest, ok := cutLeaf(header)
	if opening, _, _, whole := bodies.CutOpening(rest); !ok || !whole || len(opening) != len(rest) || bodies.Commit(rest, entry) != t.commitment {
		return tlog.Hash{}
	}
	return tiles.LeafHash(header[:len(header)-len(rest)])
}

// Terms implements [kind.Searchable]. An entry whose body is gone has none. An erasure's reason
// gives none either, as it is prose, and would leave searches undecided.
func (f Format) Terms(leaf kind.Leaf, listed []string, version int) ([]kind.Term, []kind.Unread) {
	if leaf.Gone != nil {
		return nil, nil
	} else if leaf.Removes != nil {
		leaf.Entry = nil
	}
	a, _, ok := f.CutHeader(leaf.Header)
	return events.Terms(a.Sender, ok, leaf.Entry, listed, version)
}

// Client returns what the command line knows of the kind.
func Client() kind.Client {
	c := plain.Client()
	c.Format, c.Bytes.MaxHeader = Format{}, maxQueuedHeader
	c.Checks = "each body against its leaf, and that an erasure or an expiry accounts for each one that is gone"
	c.Recognizes = func(leaf []byte) bool { return bytes.HasPrefix(leaf, []byte(label)) }
	c.Workload = func(size, batch int, _ []string) (kind.Workload, error) {
		w := plain.Workload(size, batch)
		w.Format = Format{}
		return w, nil
	}
	return c
}
