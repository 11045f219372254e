package policy

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

var kindName = regexp.MustCompile(`^[a-z][a-z0-9-]+$`)

// isKindLine reports whether a line has the form of a kind line, whose ID is that of no
// key. It serves only to word an error.
func (s signature) isKindLine() bool {
	const shortestSignature = 64
	kind, signed, _ := checkpoint.CutKind(s.bytes)
	return kindName.MatchString(kind) && len(signed) >= shortestSignature
}

// signedKind returns the kind that every one of a checkpoint's signers gives it, or
// "" if there is none.
func (p *Policy) signedKind(v Verified, signatures []signature) (string, error) {
	var kinds []string
	for _, l := range p.Logs {
		if !slices.Contains(v.Signers, l.VerifierKey) {
			continue
		}
		kind, err := l.key.signedKind(v.Checkpoint, signatures)
		if err != nil {
			return "", err
		}
		kinds = append(kinds, kind)
	}
	if kinds = slices.Compact(kinds); len(kinds) != 1 {
		return "", nil
	}
	return kinds[0], nil
}

func (k *key) signedKind(c checkpoint.Checkpoint, signatures []signature) (string, error) {
	const maxKindBytes = 64
	id := checkpoint.KindKeyID(k.name, append([]byte{k.typ}, k.material...))
	name := keyName{k.name, binary.BigEndian.Uint32(id[:])}
	i := slices.IndexFunc(signatures, func(s signature) bool { return s.keyName == name })
	if i < 0 {
		return "", nil
	}
	kind, signed, ok := checkpoint.CutKind(signatures[i].bytes)
	if !ok || len(kind) > maxKindBytes || !k.verify(c.OfKind(kind).Text(), signed) {
		return "", fmt.Errorf("the line in which %q signs the log's kind is invalid: the checkpoint was altered or damaged", k)
	}
	return kind, nil
}
