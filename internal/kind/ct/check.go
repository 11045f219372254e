package ct

import (
	"bytes"
	"crypto/sha256"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/cryptobyte"

	"github.com/kiln-log/kiln/internal/kind"
)

// Check implements [kind.Format]. It checks that the leaf names its own index,
// that a precertificate is the one that the tree hashes, and that each issuer
// is published and signed the certificate before it. Which roots and chains a
// log accepts is its own policy, and isn't checked.
//
// A log can never take a leaf back, so what can't be read or checked draws only a
// remark. What contradicts the tree, or a signature, is an error. These get a remark:
//   - a certificate or an issuer that isn't X.509, unless it is a precertificate or that
//     one's CA, and the tree's TBSCertificate can be read;
//   - a signature that can't be checked, though the names must still match;
//   - unsigned bytes in a precertificate, outside its TBSCertificate;
//   - an SCT over a TBSCertificate that its log encoded again to other bytes.
//
// With no root to end at, it can't tell if issuers were dropped from the end of a chain.
func (f Format) Check(leaf kind.Leaf, index int64, fetch func(string) ([]byte, error)) (remarks []string, err error) {
	raw := cryptobyte.String(leaf.Raw)
	l, ok := readLeaf(&raw)
	if !ok {
		return nil, errors.New("it isn't a TileLeaf")
	}
	if err := f.checkIndex(l, index); err != nil {
		return nil, err
	}
	// The chain holds nil for a certificate that can't be read.
	first, err := parseCertificate(l.der())
	if err != nil {
		remarks = append(remarks, fmt.Sprintf("its certificate can't be read (%v), so nothing ties it to its issuers", err))
	}
	chain := []*certificate{first}
	for fingerprint := range slices.Chunk(l.fingerprints, sha256.Size) {
		path := issuerPath([sha256.Size]byte(fingerprint))
		der, err := fetch(path)
		if err != nil {
			return nil, fmt.Errorf("fetching %s: %w", path, err)
		}
		if sha256.Sum256(der) != [sha256.Size]byte(fingerprint) {
			return nil, fmt.Errorf("%s doesn't hash to its name", path)
		}
		issuer, err := readCertificate(der)
		if err != nil {
			remarks = append(remarks, fmt.Sprintf("%s can't be read (%v), so its place in the chain isn't checked", path, err))
		}
		chain = append(chain, issuer)
	}
	if l.signed.isPrecert() {
		more, err := checkPrecertificate(l.signed, chain)
		if err != nil {
			return nil, err
		}
		remarks = append(remarks, more...)
	}
	more, err := f.checkLinks(chain)
	if err != nil {
		return nil, fmt.Errorf("its issuers aren't its chain: %w", err)
	}
	return append(remarks, more...), nil
}

func (f Format) checkIndex(l tileLeaf, index int64) error {
	named, err := readIndex(l.extensions)
	switch {
	case errors.Is(err, errNoIndex) && f.archive:
		return nil
	case errors.Is(err, errNoIndex):
		return fmt.Errorf("%w; if this is an archive of an RFC 6962 log, add --archive", err)
	case err == nil && named != index:
		return fmt.Errorf("its leaf_index extension says %d", named)
	}
	return err
}

// checkPrecertificate compares a precertificate and its CA, which the tree doesn't
// hash, with what it does.
func checkPrecertificate(logged signedEntry, chain []*certificate) (remarks []string, err error) {
	errAnother := errors.New("its precertificate isn't the one whose TBSCertificate the tree hashes")
	c := chain[0]
	if c == nil {
		// Damage must not pass for an odd certificate, whose hashed part would be unreadable too.
		if _, err := parseTBS(logged.body()); err == nil {
			return nil, errAnother
		}
		return []string{"nor can the TBSCertificate that the tree hashes, so the two aren't compared"}, nil
	}
	if unreadable := slices.Index(chain, nil); unreadable >= 0 {
		chain = chain[:unreadable]
	}
	p, err := precertificateOf(chain)
	if err != nil {
		return nil, fmt.Errorf("its precertificate is wrong: %w", err)
	}
	if !p.accepts(logged.body()) {
		if !p.isReencoded(logged.body()) {
			return nil, errAnother
		}
		remarks = append(remarks, "its SCT is invalid: the log encoded the TBSCertificate again, and signed other bytes than the CA did")
	}
	if !bytes.Equal(signedPrecertificate(p.caKeyInfo, logged.body()), logged) {
		return nil, errors.New("its issuer's key isn't the one that the tree hashes")
	}
	if !sameAlgorithm(c.algorithm, c.outerAlgorithm) {
		return nil, errors.New("its precertificate's signature algorithm isn't the one that the tree hashes")
	}
	if err := checkEnvelope(c); err != nil {
		remarks = append(remarks, fmt.Sprintf("its precertificate has bytes that nobody signed: %v", err))
	}
	return remarks, nil
}

// sameAlgorithm overlooks only a NULL in place of no parameters.
func sameAlgorithm(a, b []byte) bool {
	first, second := readAlgorithm(a), readAlgorithm(b)
	return first.id == second.id && bytes.Equal(bytes.TrimPrefix(first.parameters, asn1.NullBytes), bytes.TrimPrefix(second.parameters, asn1.NullBytes))
}

func (f Format) checkLinks(chain []*certificate) (remarks []string, err error) {
	for i := len(chain) - 2; i >= 0; i-- {
		child, parent := chain[i], chain[i+1]
		if child == nil || parent == nil {
			continue
		}
		switch err := f.links.verify(chain, i); {
		case err == nil:
		case !isUnverifiable(err):
			return nil, err
		case nameKey(child.issuer) != nameKey(parent.subject):
			return nil, fmt.Errorf("certificate %d was issued by %s, but the next is %s", i+1, label(child.issuer), label(parent.subject))
		default:
			remarks = append(remarks, err.Error())
		}
	}
	return remarks, nil
}
