package policy

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

// A Note is a signed checkpoint that is well formed. No signature of it is checked.
type Note struct {
	checkpoint.Checkpoint
	// Body is what was signed, with any extension lines.
	Body []byte
	// Lines are the signature lines.
	Lines []byte

	signatures []signature
}

// A signature is one line of a note.
type signature struct {
	keyName
	line []byte
	// bytes follow the key's ID.
	bytes []byte
}

// seconds returns the time of a cosignature that was verified.
func (s signature) seconds() int64 { return int64(binary.BigEndian.Uint64(s.bytes)) }

// ParseNote takes a signed checkpoint (c2sp.org/signed-note) apart. It is stricter than
// note.Open, which takes several spellings of one signature.
func ParseNote(note []byte) (Note, error) {
	end := bytes.LastIndex(note, []byte("\n\n"))
	switch {
	case len(note) > MaxNoteBytes:
		return Note{}, fmt.Errorf("the checkpoint is over the limit of %d bytes", MaxNoteBytes)
	case bytes.Contains(note, []byte("\r\n")):
		return Note{}, errors.New("the checkpoint has CRLF line ends, which its signatures don't cover; keep it as it was served")
	case !utf8.Valid(note) || bytes.ContainsFunc(note, func(r rune) bool { return r < ' ' && r != '\n' }):
		return Note{}, errors.New("this is not a checkpoint, which is UTF-8 text with no control characters")
	case end < 0 || end+2 == len(note):
		return Note{}, errors.New("this is not a signed checkpoint, which has a blank line, then signature lines, and nothing after them")
	case bytes.Contains(note[:end+1], []byte("\n\n")):
		return Note{}, errors.New("the checkpoint has more than one blank line")
	}
	body, lines := note[:end+1], note[end+2:]
	signatures, badLine := parseSignatures(lines)
	c, badBody := checkpoint.Parse(body)
	return Note{c, body, lines, signatures}, cmp.Or(badLine, badBody)
}

func parseSignatures(lines []byte) ([]signature, error) {
	if !bytes.HasSuffix(lines, []byte("\n")) {
		return nil, errors.New("the signature lines don't end with a newline; they may have been cut short")
	}
	var signatures []signature
	for line := range bytes.Lines(lines) {
		if len(signatures) == maxSignatures {
			return nil, fmt.Errorf("there are more than %d signature lines", maxSignatures)
		}
		rest, dashed := strings.CutPrefix(string(line[:len(line)-1]), "— ")
		name, encoded, _ := strings.Cut(rest, " ")
		raw, err := base64.StdEncoding.DecodeString(encoded)
		goodName := name != "" && !strings.ContainsFunc(name, unicode.IsSpace) && !strings.Contains(name, "+")
		goodBytes := err == nil && len(raw) >= 5 && base64.StdEncoding.EncodeToString(raw) == encoded
		if !dashed || !goodName || !goodBytes {
			return nil, fmt.Errorf("signature line %d is malformed; it must be `— NAME BASE64`", len(signatures)+1)
		}
		signatures = append(signatures, signature{keyName{name, binary.BigEndian.Uint32(raw)}, line, raw[4:]})
	}
	return signatures, nil
}

// signatureBy verifies all of a key's lines, and returns one, or the zero signature if
// there is none.
func (n Note) signatureBy(k *key) (newest signature, err error) {
	for _, s := range n.signatures {
		switch {
		case s.keyName != k.keyName:
		case !k.verify(n.Body, s.bytes):
			return signature{}, fmt.Errorf("the signature by %q is invalid: the checkpoint was altered or damaged", k)
		// A cosignature starts with its time, so this keeps the newest.
		case bytes.Compare(s.bytes, newest.bytes) > 0:
			newest = s
		}
	}
	return newest, nil
}

var errExtended = errors.New("the checkpoint has extension lines, which an ML-DSA-44 signature doesn't cover; list another of the log's keys")

// coveredBy reports whether a log's key signs all of the body.
func (n Note) coveredBy(k *key) bool {
	return k.typ != checkpoint.TypeMLDSA44 || len(n.Body) == len(n.Text())
}

// kindBy returns the kind of log that a key has signed, or "" if it has no kind line.
func (n Note) kindBy(k *key) (string, error) {
	const maxKindBytes = 64
	id := checkpoint.KindKeyID(k.name, append([]byte{k.typ}, k.material...))
	name := keyName{k.name, binary.BigEndian.Uint32(id[:])}
	i := slices.IndexFunc(n.signatures, func(s signature) bool { return s.keyName == name })
	if i < 0 {
		return "", nil
	}
	kind, signed, ok := checkpoint.CutKind(n.signatures[i].bytes)
	if !ok || len(kind) > maxKindBytes || !k.verify(n.OfKind(kind).Text(), signed) {
		return "", fmt.Errorf("the line in which %q signs the log's kind is invalid: the checkpoint was altered or damaged", k)
	}
	return kind, nil
}

var kindName = regexp.MustCompile(`^[a-z][a-z0-9-]+$`)

// keyNames returns the names and IDs in the signature lines, for an error. It leaves out
// what looks like a kind line, whose ID is that of no key.
func (n Note) keyNames() (names []string) {
	const shortestSignature = 64
	for _, s := range n.signatures {
		if kind, signed, _ := checkpoint.CutKind(s.bytes); !kindName.MatchString(kind) || len(signed) < shortestSignature {
			names = append(names, s.String())
		}
	}
	return names
}
