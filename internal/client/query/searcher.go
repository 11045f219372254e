// Package query answers questions about a log, and shows that nothing was left out.
//
// A [Searcher] holds a trusted checkpoint, and the index that the log has signed for, if any.
// [Searcher.Search] asks the index which entries to read, reads those and all that lie past
// the index, and judges each one itself. So a false index can hide an entry, and can't
// make one up. [Searcher.Export] writes the files that an answer rests on, a [Verifier] checks
// them offline, and an [Audit] builds the index again to see that it hides nothing.
package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
)

// ErrNoIndex means that a log serves no statement.
var ErrNoIndex = errors.New("the log has no index")

// An Index is a statement that a trusted key has signed, and its file.
type Index struct {
	search.Statement
	File []byte
}

// OpenIndex checks a statement's signature.
func OpenIndex(file []byte, keys []string) (*Index, error) {
	s, err := search.Open(file, keys...)
	if err != nil {
		return nil, err
	}
	return &Index{s, file}, nil
}

// Shortfall says what the statement's rules could miss that the latest don't, or returns "".
func (x *Index) Shortfall() string {
	if x.Version == search.Version {
		return ""
	}
	return "its rules are of version 1, which miss values nested below a field, the JSON keys name and sha256, other forms of checksum line, wildcard certificates, oddly written names, and signatures under other hashes"
}

func (x *Index) checkOrigin(c client.Checkpoint) error {
	if x.Origin != c.Origin {
		return fmt.Errorf("the index's statement is another log's: its origin is %.255q, and the checkpoint's is %q", x.Origin, c.Origin)
	}
	return nil
}

// A FalseIndex is the error for a statement that the log signed, and that its own tree refutes.
type FalseIndex struct {
	Index      *Index
	Checkpoint client.Checkpoint
	Problem    string
}

func (f *FalseIndex) Error() string {
	return fmt.Sprintf("false index: the log signed a statement of size %d, and %s", f.Index.Tree.N, f.Problem)
}

// Options say whom to believe, and how to read.
type Options struct {
	Trust client.Trust
	// Keys are the user's verifier keys, of which one must have signed the statement.
	Keys []string
	// SkipIndex leaves the published index unread.
	SkipIndex bool
	// Expect is a size that the checkpoint is known to have reached.
	Expect int64
	// Progress follows the entries that a search or an export reads.
	Progress func(done, total int64)
	// Notice is told why one will take long.
	Notice func(text string)
}

// A Searcher answers questions from one checkpoint of a log, and its search index.
type Searcher struct {
	Checkpoint client.Checkpoint
	Reader     client.TileReader
	// Index is the published one. If it is nil and wasn't skipped, NoIndex says why.
	Index   *Index
	NoIndex error

	target   *client.Target
	options  Options
	snapshot *client.Snapshot
	// removedLately means that an erasure or an expiry lies past the index.
	removedLately bool
}

// Open fetches a log's statement and then its checkpoint, which is thus the later of
// the two unless a cache holds it back.
func Open(ctx context.Context, target *client.Target, o Options) (l *Searcher, err error) {
	l = &Searcher{target: target, options: o}
	if !o.SkipIndex {
		if l.Index, l.NoIndex = l.fetchIndex(ctx); l.Index != nil {
			o.Expect = max(o.Expect, l.Index.Reach())
		}
	}
	if l.Checkpoint, err = target.Checkpoint(ctx, o.Trust, o.Expect); err != nil {
		return nil, err
	}
	if l.Index != nil {
		if l.NoIndex = l.Index.checkOrigin(l.Checkpoint); l.NoIndex != nil {
			l.Index = nil
		} else {
			target.AssumeKind(l.Index.Kind)
		}
	}
	l.Reader = target.Reader(ctx, l.Checkpoint)
	l.snapshot = l.Reader.Snapshot(ctx, l.Checkpoint.Tree)
	return l, nil
}

// Bodies returns nil unless the log keeps them apart.
func (l *Searcher) Bodies() *bodies.Reader { return l.snapshot.Bodies }

// Kind returns the name of the kind that the log is read as.
func (l *Searcher) Kind() string { return cmp.Or(l.target.KindName, kind.Default) }

// KindAuthenticated reports whether a signature, the user's keys or the user gave that kind.
func (l *Searcher) KindAuthenticated() bool {
	return l.target.KindAuthenticated || l.Index != nil && l.Index.Kind == l.Kind()
}

func (l *Searcher) fetchIndex(ctx context.Context) (*Index, error) {
	file, err := l.target.IndexStatement(ctx)
	if file == nil {
		return nil, cmp.Or(err, ErrNoIndex)
	}
	return OpenIndex(file, l.options.Keys)
}

// admit checks that a statement is of this log: its origin, its kind, and a tree that
// starts as the checkpoint's does. It returns the statement's rules.
func (l *Searcher) admit(ctx context.Context, x *Index) (search.Rules, error) {
	if err := x.checkOrigin(l.Checkpoint); err != nil {
		return search.Rules{}, err
	}
	smaller, larger := x.Tree, l.snapshot
	if x.Tree.N > l.Checkpoint.Tree.N {
		smaller, larger = l.Checkpoint.Tree, l.Reader.Snapshot(ctx, x.Tree)
	}
	root, _, err := larger.ProvePrefix(smaller.N)
	if err != nil {
		return search.Rules{}, fmt.Errorf("comparing the index's tree, of size %d, with the checkpoint's, of size %d: %w", x.Tree.N, l.Checkpoint.Tree.N, err)
	}
	if root != smaller.Hash {
		return search.Rules{}, l.refute(x, "its tree and the checkpoint's differ within their first %d entries, which is a fork", smaller.N)
	}
	return x.rules(l.Kind(), l.Reader.Format)
}

// rules returns the statement's rules, for a log that is read as a kind.
func (x *Index) rules(name string, format kind.Format) (search.Rules, error) {
	if x.Kind != name {
		return search.Rules{}, fmt.Errorf("the index is of kind %.64q, and the log is read as kind %s; a line of its checkpoint was removed, the key is for another kind, or this Kiln is too old for it", x.Kind, name)
	}
	return x.Rules(format)
}

func (l *Searcher) refute(x *Index, format string, args ...any) error {
	return &FalseIndex{x, l.Checkpoint, fmt.Sprintf(format, args...)}
}
