package client

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln-log/kiln/internal/format/digest"
	"github.com/kiln-log/kiln/internal/format/pattern"
	"github.com/kiln-log/kiln/internal/kind"
)

// ErrOtherName means that a file's digest was, or may have been, logged under another
// name than the file has now.
var ErrOtherName = errors.New("a digest counts only under the name that it was logged with")

// Requirements are what [Keys.VerifyFile] asks of a proved entry. Each lists the values
// that will do. If it is empty any will, except that a name must be the file's own.
// Identities and names are patterns.
type Requirements struct{ Writers, Identities, Names []string }

// VerifyFile checks, offline, that a proof shows a file or its digest to be in the log.
// It returns the proof's checkpoint and the name in the digest, which is empty for a
// file that was logged whole. Any header in the proof's extra line is then proved too.
func (k *Keys) VerifyFile(file HashedFile, proof Proof, required Requirements) (c Checkpoint, loggedAs string, err error) {
	if c, err = k.TrustSaved(proof.Checkpoint); err != nil {
		return c, "", fmt.Errorf("bad checkpoint in the proof: %w", err)
	}
	// Only the kind that the log has signed can make a proof's text count as a header.
	format := k.options.Kinds[c.Kind].Format
	who, entry, hasHeader := CutHeader(format, proof.Extra)
	header := proof.Extra[:len(proof.Extra)-len(entry)]
	names := slices.Concat(required.namesFor(file), digest.Names(file.Path))

	// Nothing signs the extra line, so it counts only as part of the leaf that is proved.
	proves := func(entry []byte) bool { return proof.Includes(c.Tree, kind.LeafHash(format, header, entry)) }
	line, err := matchEntry(file, names, entry, proves)
	if err == nil {
		return c, line.Name, errorAt(fmt.Sprintf("the file is in the log, at index %d, but not as required", proof.Index), required.check(file, line, who, hasHeader))
	}

	// Look for an innocent cause before the error speaks of changes.
	for _, near := range file.nearMisses {
		if _, err := matchEntry(near, names, entry, proves); err == nil {
			return c, "", fmt.Errorf("only a final newline differs: the log has it %s; match that, and verify it again", near.difference)
		}
	}
	index := strconv.FormatInt(proof.Index, 10)
	if err := k.CheckVerifiable(c.Signers, index); err != nil {
		return c, "", err
	}
	for name, logKind := range k.options.Kinds {
		switch _, _, hasHeader := CutHeader(logKind.Format, proof.Extra); {
		case hasHeader && c.Kind != name:
			return c, "", fmt.Errorf("the proof has an entry's header, and the log's key hasn't signed that its kind is %s; a line of the checkpoint was removed, or the header is made up", name)
		case !hasHeader && c.Kind == name && logKind.Bytes.MaxHeader > 0:
			return c, "", fmt.Errorf("the proof lacks the entry's header, in its extra line; get a new proof of entry %s, with the log's key", index)
		case logKind.Files != nil && logKind.Files.Is(file.content):
			// Such a log may have a plain key too, for its witnesses.
			return c, "", fmt.Errorf("if %s is a %s log, %w\nIf it is not, %w", c.Origin, name, errNotVerbatim(logKind, index), err)
		}
	}
	return c, "", err
}

// CutHeader reads who sent an entry, and when, from the header at the start of some text.
// If the format has no headers, or the text has none, rest is all of the text.
func CutHeader(format kind.Format, text []byte) (who kind.Attribution, rest []byte, ok bool) {
	if attributor, ok := format.(kind.Attributor); ok {
		if who, rest, ok := attributor.CutHeader(text); ok {
			return who, rest, true
		}
	}
	return who, text, false
}

// matchEntry checks that the entry that is proved is the file, or the file's digest, whose
// line it returns. If the proof doesn't hold that line, it is looked for under some names.
func matchEntry(file HashedFile, names []string, inProof []byte, proves func(entry []byte) bool) (digest.Line, error) {
	const noPath = "the proof doesn't hold: its hashes don't lead from this file to the checkpoint's root; the file or the proof was changed, or the proof is another file's"
	if file.content != nil && proves(file.content) {
		return digest.Line{}, nil
	}
	if len(inProof) == 0 {
		spellings := digest.Spellings(file.Sum, names...)
		i := slices.IndexFunc(spellings, proves)
		if i < 0 {
			return digest.Line{}, fmt.Errorf("%s. Also, %w", noPath, ErrOtherName)
		}
		inProof = spellings[i]
	}
	line, isDigest := digest.Read(inProof)
	switch {
	case !isDigest || !proves(inProof):
		return line, errors.New(noPath)
	case line.Sum != file.Sum:
		return line, fmt.Errorf("the proof doesn't hold: the file's SHA-256 is %x, and the log has %x for %q; this is not the file that was logged", file.Sum, line.Sum, line.Name)
	}
	return line, nil
}

// CheckVerifiable fails if one of some verifier keys belongs to a kind of log whose leaves
// are more than what was submitted, so that no file matches one. index goes in the error.
func (k *Keys) CheckVerifiable(verifierKeys []string, index string) error {
	for _, logKind := range k.options.Kinds {
		if logKind.Files != nil && logKind.Keys.Owns != nil && slices.ContainsFunc(verifierKeys, logKind.Keys.Owns) {
			return errNotVerbatim(logKind, index)
		}
	}
	return nil
}

func errNotVerbatim(k kind.Client, index string) error {
	return fmt.Errorf("verify can't check a certificate or its %s, which says nothing against the file: the log's leaf also holds the SCT's timestamp. `kiln get LOG %s` prints the verified entry, to compare", k.Files.Noun, index)
}

// namesFor returns the names under which a file may have been logged.
func (r Requirements) namesFor(file HashedFile) (names []string) {
	for _, text := range r.Names {
		if name, exact := pattern.Parse(text).Exact(); exact {
			names = append(names, name, "./"+name)
		}
	}
	if r.Names == nil {
		return digest.Names(file.Path)
	}
	return names
}

// check takes an empty line for a file that was logged whole.
func (r Requirements) check(file HashedFile, line digest.Line, who kind.Attribution, hasHeader bool) error {
	switch {
	case who.Removes != nil:
		return errors.New("it is the reason for an erasure or an expiry, and no writer's entry")
	case len(r.Writers)+len(r.Identities) > 0 && !hasHeader:
		return errors.New("the proof doesn't show who put it there; that takes a log whose key has signed that it is an events log or a trail, and the entry's header in the proof")
	case len(r.Writers) > 0 && !slices.Contains(r.Writers, who.Name):
		return errNotRequired("writer", who.Name, r.Writers)
	case len(r.Identities) > 0 && !matchesAny(r.Identities, who.Identity()):
		return errNotRequired("identity", who.Identity(), r.Identities)
	case len(r.Names) > 0 && line.Name == "":
		return errors.New("it was logged whole, with no name; only a file's digest has one")
	case line.Name == "" || slices.Contains(r.namesFor(file), line.FileName), matchesAny(r.Names, line.FileName, strings.TrimPrefix(line.FileName, "./")):
		return nil
	case len(r.Names) > 0:
		return errNotRequired("name", line.Name, r.Names)
	}
	return fmt.Errorf("it was logged as %q, and not as %q; %w", line.Name, filepath.Base(file.Path), ErrOtherName)
}

// matchesAny reports whether one of some patterns matches a value that isn't empty.
func matchesAny(patterns []string, values ...string) bool {
	return slices.ContainsFunc(patterns, func(text string) bool {
		return values[0] != "" && slices.ContainsFunc(values, pattern.Parse(text).Match)
	})
}

func errNotRequired(what, got string, wanted []string) error {
	if got == "" {
		return fmt.Errorf("it has no %s, and you require one of %q", what, wanted)
	}
	return fmt.Errorf("its %s is %q, and you require one of %q", what, got, wanted)
}
