package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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
	var names []string
	for _, k := range l.keys {
		switch s, invalid := n.signatureBy(k); {
		case invalid != nil:
			return nil, invalid
		case s.line != nil && !n.coveredBy(k):
			err = errExtended
		default:
			lines, names = append(lines, s.line...), append(names, k.String())
		}
	}
	if lines != nil {
		return lines, nil
	}
	return nil, cmp.Or(err, fmt.Errorf("the checkpoint has no signature by %s; if the log has a new key, send it to the witness's operator", QuoteSome(names)))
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
	n := Note{Body: text, signatures: signatures}
	s, err := n.signatureBy(w.key)
	switch {
	case err != nil:
		return nil, errors.New("its cosignature is invalid")
	case s.line == nil:
		return nil, fmt.Errorf("it cosigned as %s, not as %q; check its key in the policy", QuoteSome(n.keyNames()), w.key)
	case s.seconds() == 0:
		return nil, errors.New("its cosignature has no time")
	}
	return s.line, nil
}
