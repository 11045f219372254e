package search

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
)

const (
	// MaxSegments bounds a statement's cover.
	MaxSegments = 1 << 14
	// MaxStatementBytes bounds its file.
	MaxStatementBytes = 2 << 20

	// The line after the label is no number, so the text is never a checkpoint's.
	label = "kiln search statement v"
)

var (
	// ErrNoKey means that none of the reader's keys is of the type that signs statements.
	ErrNoKey = errors.New("the index is signed with the log's Ed25519 key, and none was given; `kiln keys` prints it")
	// ErrUnsigned means that none of the reader's keys signed a statement.
	ErrUnsigned = errors.New("the index's statement isn't signed by the log's key")
	// ErrNewer means that a statement is of a later format, or of later rules.
	ErrNewer = fmt.Errorf("the index is of a newer format; upgrade Kiln: %w", errors.ErrUnsupported)

	errForm = errors.New("the index's statement is malformed")
)

// A Statement is a log's word that some segments hold all the terms of a tree.
type Statement struct {
	checkpoint.Checkpoint
	// Version, Kind and Listed give the rules. Listed is sorted.
	Version int
	Kind    string
	Listed  []string
	// Cover holds the segments in order, from entry 0 to the tree's end.
	Cover []Segment
	// Note is the signed checkpoint that the index was built on. Its tree is the statement's,
	// unless the index was catching up. Version 1 has none.
	Note []byte
}

// Expired returns how many of the first entries the index leaves out as expired.
func (s Statement) Expired() (n int64) {
	for _, segment := range s.Cover {
		n += segment.Expired
	}
	return n
}

// Reach returns the least size of a tree that has all the entries that the statement speaks of.
func (s Statement) Reach() int64 {
	size := s.Tree.N
	for _, segment := range s.Cover {
		size = max(size, segment.After+1)
	}
	return size
}

func (s Statement) coverText() (text []byte) {
	for _, segment := range s.Cover {
		text = fmt.Appendf(text, "segment %d %d %d %s", segment.Start, segment.End, segment.Pairs, segment.Root)
		if segment.After != 0 {
			text = fmt.Appendf(text, " %d %d %d", segment.After, segment.Expired, segment.Erased)
		}
		text = append(text, '\n')
	}
	if s.Version > 1 {
		text = fmt.Appendf(text, "checkpoint %s\n", base64.StdEncoding.EncodeToString(s.Note))
	}
	return text
}

// text returns what is signed. It holds only the hash of the cover, to stay short.
func (s Statement) text() []byte {
	text := fmt.Appendf(nil, "%s%d\norigin %s\nsize %d\nroot %s\nkind %s\nrules %d\n", label, s.Version, s.Origin, s.Tree.N, s.Tree.Hash, s.Kind, s.Version)
	for _, field := range s.Listed {
		text = fmt.Appendf(text, "field %s\n", field)
	}
	return fmt.Appendf(text, "cover %s\n", tlog.Hash(sha256.Sum256(s.coverText())))
}

// Sign returns the statement's file: its cover, and then a note with a line from
// each of some Ed25519 keys.
func (s Statement) Sign(ctx context.Context, keys ...checkpoint.Key) ([]byte, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	text := s.text()
	file := slices.Concat(s.coverText(), text, []byte("\n"))
	for _, key := range keys {
		signature, err := key.Sign(ctx, text)
		if err != nil {
			return nil, fmt.Errorf("signing the index's statement: %w", err)
		}
		id := checkpoint.KeyID(s.Origin, append([]byte{checkpoint.TypeEd25519}, key.Public()...))
		file = checkpoint.AppendLine(file, s.Origin, id, signature)
	}
	return file, nil
}

// Open returns the statement in a file, if one of some verifier keys signed it under
// the name of its origin. Keys of other types than Ed25519 are passed over. The caller
// must still check the origin, and that the tree is within one that it trusts.
func Open(file []byte, verifierKeys ...string) (Statement, error) {
	var verifiers []note.Verifier
	for _, key := range slices.Compact(slices.Sorted(slices.Values(verifierKeys))) {
		if v, err := note.NewVerifier(key); err == nil {
			verifiers = append(verifiers, v)
		}
	}
	if verifiers == nil {
		return Statement{}, ErrNoKey
	}
	s, err := Parse(file)
	if err != nil {
		return Statement{}, err
	}
	signed, err := note.Open(file[len(s.coverText()):], note.VerifierList(verifiers...))
	byOrigin := func(line note.Signature) bool { return line.Name == s.Origin }
	if err != nil || signed.Text != string(s.text()) || !slices.ContainsFunc(signed.Sigs, byOrigin) {
		return Statement{}, ErrUnsigned
	}
	return s, nil
}

// Parse reads a statement's file, in its one spelling. It checks no signature.
func Parse(file []byte) (s Statement, err error) {
	if len(file) > MaxStatementBytes {
		return s, fmt.Errorf("%w: it is over %d bytes", errForm, MaxStatementBytes)
	}
	text, _, _ := strings.Cut(string(file), "\n\n")
	// A value that doesn't parse is written back otherwise, which the comparison finds.
	for line := range strings.SplitSeq(text, "\n") {
		switch name, value, _ := strings.Cut(line, " "); name {
		case "segment":
			var segment Segment
			var root string
			_, _ = fmt.Sscan(value, &segment.Start, &segment.End, &segment.Pairs, &root, &segment.After, &segment.Expired, &segment.Erased)
			segment.Root, _ = tlog.ParseHash(root)
			s.Cover = append(s.Cover, segment)
		case "checkpoint":
			s.Note, _ = base64.StdEncoding.DecodeString(value)
		case "rules":
			s.Version, _ = strconv.Atoi(value)
		case "origin":
			s.Origin = value
		case "size":
			s.Tree.N, _ = strconv.ParseInt(value, 10, 64)
		case "root":
			s.Tree.Hash, _ = tlog.ParseHash(value)
		case "kind":
			s.Kind = value
		case "field":
			s.Listed = append(s.Listed, value)
		}
		if isNewer(line, label) || isNewer(line, "rules ") {
			return Statement{}, ErrNewer
		}
	}
	if !bytes.HasPrefix(file, slices.Concat(s.coverText(), s.text(), []byte("\n"))) {
		return Statement{}, errForm
	}
	for i, rules := 0, dir(s.Version, s.Listed); i < len(s.Cover); i++ {
		s.Cover[i].Rules = rules
	}
	return s, s.check()
}

func isNewer(line, prefix string) bool {
	text, found := strings.CutPrefix(line, prefix)
	version, err := strconv.Atoi(text)
	return found && err == nil && version > Version
}

// check refuses a cover that leaves an entry out, or isn't aligned.
func (s Statement) check() error {
	if s.Version < 1 {
		return fmt.Errorf("%w: it has no version", errForm)
	}
	if len(s.Cover) > MaxSegments || len(s.Listed) > MaxFields || s.Tree.N > tiles.MaxSize {
		return fmt.Errorf("%w: it is over the limit of %d segments or %d fields", errForm, MaxSegments, MaxFields)
	}
	for i, field := range s.Listed {
		if !isField(field) || i > 0 && s.Listed[i-1] >= field {
			return fmt.Errorf("%w: its fields aren't names in order", errForm)
		}
	}
	end, expired, rules := int64(0), int64(0), dir(s.Version, s.Listed)
	for _, segment := range s.Cover {
		fits := segment.Pairs > 0 && segment.Pairs <= MaxPairs || segment.Pairs == 0 && segment.Root == hashFile(0, nil)
		fits = fits && segment.forgottenIsValid() && (segment.Expired == 0 || expired == end) && (segment.After == 0 || s.Version > 1)
		if expired += segment.Expired; segment.Start != end || !segment.Valid() || !fits || segment.Rules != rules {
			return fmt.Errorf("%w: no segment from entry %d can be %s", errForm, end, segment.Range.Dir())
		}
		end = segment.End
	}
	if end != s.Tree.N {
		return fmt.Errorf("%w: its segments cover %d entries of %d", errForm, end, s.Tree.N)
	}
	return nil
}
