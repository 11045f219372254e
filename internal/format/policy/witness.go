package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

// These are the checks on either side of a request to a witness: the witness's of the
// log's lines, and the log's of the reply.

// NewWitness returns the witness that has a verifier key.
func NewWitness(verifierKey string) (Witness, error) {
	k, err := parseWitnessKey(verifierKey)
	if err != nil {
		return Witness{}, err
	}
	return Witness{Name: k.name, VerifierKey: k.text, key: k}, nil
}

// Signatures returns one line of a note for each of the log's keys that signed all
// of its body. It fails if there is none, or if a line by one of them is invalid.
func (l ListedLog) Signatures(n Note) (lines []byte, err error) {
	extended := len(n.Body) > len(n.Text())
	for _, k := range l.keys {
		var valid []byte
		for _, s := range n.signatures {
			if s.keyName != k.keyName {
				continue
			}
			if !k.verify(n.Body, s.bytes) {
				return nil, fmt.Errorf("the signature by %q is invalid: the checkpoint was altered or damaged", k)
			}
			valid = s.line
		}
		if valid != nil && extended && k.typ == checkpoint.TypeMLDSA44 {
			err = errors.New("the checkpoint has extension lines, which an ML-DSA-44 signature doesn't cover; list another of the log's keys")
		} else {
			lines = append(lines, valid...)
		}
	}
	switch {
	case lines != nil:
		return lines, nil
	case err != nil:
		return nil, err
	}
	var names []string
	for _, k := range l.keys {
		names = append(names, k.String())
	}
	return nil, fmt.Errorf("the checkpoint has no signature by %s; if the log has a new key, send it to the witness's operator", QuoteSome(names))
}

// HasKeyOf reports whether a key of the log is the witness's, under any name or type.
func (l ListedLog) HasKeyOf(w Witness) bool {
	return slices.ContainsFunc(l.keys, func(k *key) bool { return k.material == w.key.material })
}

// Cosignature picks w's line out of its reply to a checkpoint with that text,
// and verifies it.
func (w Witness) Cosignature(text, reply []byte) (line []byte, err error) {
	signatures, err := parseSignatures(reply)
	if err != nil {
		return nil, err
	}
	var others []string
	for _, s := range signatures {
		switch {
		case s.keyName != w.key.keyName:
			others = append(others, s.String())
		case !w.key.verify(text, s.bytes):
			return nil, errors.New("its cosignature is invalid")
		case s.seconds() == 0:
			return nil, errors.New("its cosignature has no time")
		default:
			line = s.line
		}
	}
	if line == nil {
		return nil, fmt.Errorf("it cosigned as %s, not as %q; check its key in the policy", QuoteSome(others), w.key)
	}
	return line, nil
}
