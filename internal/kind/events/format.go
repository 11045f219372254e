package events

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
)

// Format reads an events log. Anyone can put an event's text in a log of another kind, so
// use it only for a log whose key has signed its kind.
type Format struct{ bytes.Format }

// Split implements [kind.Format]. A leaf that is no event is left whole, for Check.
func (f Format) Split(bundle []byte) ([]kind.Leaf, error) {
	leaves, err := f.Format.Split(bundle)
	for i, leaf := range leaves {
		if a, body, ok := cutHeader(leaf.Entry); ok {
			leaves[i].Header, leaves[i].Entry, leaves[i].Timestamp = leaf.Entry[:len(leaf.Entry)-len(body)], body, a.Time.UnixMilli()
		}
	}
	return leaves, err
}

// Check implements [kind.Format].
func (Format) Check(leaf kind.Leaf, _ int64, _ func(string) ([]byte, error)) ([]string, error) {
	if leaf.Header == nil {
		return nil, errors.New("it doesn't start with the header of an event")
	}
	return nil, nil
}

// CutHeader implements [kind.Attributor].
func (Format) CutHeader(leaf []byte) (kind.Attribution, []byte, bool) { return cutHeader(leaf) }

// LeafHash implements [kind.Attributor].
func (Format) LeafHash(header, entry []byte) tlog.Hash {
	return tiles.LeafHash(slices.Concat(header, entry))
}

// Client returns what the command line knows of the kind.
func Client() kind.Client {
	c := bytes.Client()
	c.Format, c.Bytes.MaxHeader, c.Recognizes = Format{}, maxHeader, looksLikeEvent
	c.Workload = func(size, batch int, _ []string) (kind.Workload, error) {
		w := bytes.Workload(size, batch)
		w.Format = Format{}
		return w, nil
	}
	return c
}

// SearchFields implements [kind.Searchable].
func (f Format) SearchFields() ([]kind.SearchField, bool) {
	own, listable := f.Format.SearchFields()
	return append(own,
		kind.SearchField{Name: "writer", Means: "the name that the log gave an event's writer"},
		kind.SearchField{Name: "identity", Means: "the issuer and subject of a writer's OIDC token", Interpret: checkIdentity},
	), listable
}

// checkIdentity refuses a bare subject, which would match nothing.
func checkIdentity(c *kind.Condition) error {
	_, exact := c.Value.Exact()
	mayStartIssuer := !exact && (c.Value[0] == "" || strings.HasPrefix(c.Value[0], "http"))
	if !mayStartIssuer && !strings.Contains(c.Value[0], " ") {
		return errors.New("an identity is the issuer, a space and the subject; put the whole term in quotes, or start it with * for any issuer")
	}
	return nil
}

var headerFields = []string{"writer", "identity"}

// Terms implements [kind.Searchable].
func (Format) Terms(leaf kind.Leaf, listed []string, version int) ([]kind.Term, []kind.Unread) {
	a, _, ok := cutHeader(leaf.Header)
	return Terms(a.Sender, ok, leaf.Entry, listed, version)
}

// Terms returns the terms of a body and of its sender. If the header couldn't be read, the
// sender's fields are unread.
func Terms(sender kind.Sender, headerRead bool, body []byte, listed []string, version int) ([]kind.Term, []kind.Unread) {
	terms, unread := bytes.BodyTerms(body, listed, version, headerFields)
	if !headerRead {
		return terms, append(kind.UnreadIn(headerFields...), unread...)
	}
	if sender.Name != "" {
		terms = append(terms, kind.Term{Field: "writer", Value: sender.Name})
	}
	if sender.Issuer != "" {
		terms = append(terms, kind.Term{Field: "identity", Value: sender.Identity()})
	}
	return terms, unread
}
