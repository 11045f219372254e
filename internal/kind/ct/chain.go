package ct

import (
	"bytes"
	"crypto/sha256"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	tags "golang.org/x/crypto/cryptobyte/asn1"
)

// parseChain parses the certificates as they were submitted. Messages count
// them from 1.
func parseChain(ders [][]byte) ([]*certificate, error) {
	if len(ders) == 0 {
		return nil, refuse("malformed", `the chain is empty; send {"chain": [base64, …]}, the leaf first`)
	}
	if len(ders) > maxChain {
		return nil, refuse("too_large", "the chain has over %d certificates; send only the leaf and its issuers", maxChain)
	}
	var chain []*certificate
	for i, der := range ders {
		c, err := parseCertificate(der)
		if err != nil {
			return nil, refuse("bad_certificate", "certificate %d can't be read (%v); send the base64 of its DER, exactly as it was issued", i+1, err)
		}
		if first := slices.IndexFunc(ders[:i], func(earlier []byte) bool { return bytes.Equal(earlier, der) }); first >= 0 {
			return nil, refuse("bad_chain", "certificates %d and %d are the same, %s; send it once", first+1, i+1, label(c.subject))
		}
		chain = append(chain, c)
	}
	return chain, nil
}

// checkLeaf applies the rules that need no signature checked.
func (l *log) checkLeaf(leaf *certificate, wantPrecert bool, now time.Time) error {
	precert, err := hasPoison(leaf)
	_, notAfter := leaf.dates()
	needsDate := !l.start.IsZero() || !l.limit.IsZero() || l.rejectExpired
	switch {
	case err != nil:
		return refuse("bad_poison", "the leaf is not a valid precertificate: %v", err)
	case precert && !wantPrecert:
		return refuse("wrong_route", "the leaf is a precertificate; send it to %s", addPreChain)
	case !precert && wantPrecert:
		return refuse("wrong_route", "the leaf has no poison extension, so it isn't a precertificate; send it to %s", addChain)
	case needsDate && notAfter == nil:
		return refuseUnsupported("this log's settings depend on the leaf's notAfter, which is in a form that Kiln can't read")
	case !l.start.IsZero() && notAfter.Before(l.start):
		return refuse("outside_window", "the leaf's notAfter, %s, is before this log's window starts at %s; send it to an earlier shard", stamp(*notAfter), stamp(l.start))
	case !l.limit.IsZero() && !notAfter.Before(l.limit):
		return refuse("outside_window", "the leaf's notAfter, %s, is not before this log's window ends at %s; send it to a later shard", stamp(*notAfter), stamp(l.limit))
	case l.rejectExpired && notAfter.Before(now):
		return refuse("expired", "the leaf expired at %s, and this log takes no expired certificates; send it to one that does", stamp(*notAfter))
	case l.requireServerAuth && !leaf.hasUsage(oidServerAuth):
		return refuse("no_server_auth", "the leaf lacks the serverAuth extended key usage, which this log requires; send it to one that doesn't")
	}
	return nil
}

// checkChain validates a chain in the order given, and returns it with its root.
//
// It asks only whether the leaf chains to an accepted root. Validity periods,
// path lengths, and name and policy constraints decide whether a browser should
// trust a certificate, and one that breaks them is all the more worth logging.
func (l *log) checkChain(chain []*certificate) ([]*certificate, error) {
	set, err := l.roots()
	if err != nil {
		return nil, err
	}
	whole, err := l.checkPath(set, chain)
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		return whole, err
	}
	// Servers often send a cross-signature by an older root, which a log may lack.
	for keep := len(chain) - 1; keep > 0; keep-- {
		if shorter, err := l.checkPath(set, chain[:keep]); err == nil {
			return nil, refuse(refused.reason, "the chain runs past %s, which this log accepts as a root; drop its end, from certificate %d, %s, on",
				label(shorter[len(shorter)-1].subject), keep+1, label(chain[keep].subject))
		}
	}
	return nil, err
}

// checkPath is checkChain for a chain that must end at a root, or just below one.
func (l *log) checkPath(set rootSet, chain []*certificate) ([]*certificate, error) {
	last := chain[len(chain)-1]
	rooted := set.byFingerprint[sha256.Sum256(last.der)]
	for i, c := range chain {
		isRoot := rooted && c == last
		if err := checkEnvelope(c); err != nil && !isRoot {
			return nil, refuse("bad_certificate", "certificate %d, %s, isn't DER: %v; send it exactly as it was issued", i+1, label(c.subject), err)
		}
		if i == 0 {
			continue
		}
		if child := chain[i-1]; nameKey(child.issuer) != nameKey(c.subject) {
			return nil, refuse("bad_chain", "certificate %d, %s, was issued by %s, but the next is %s; send the leaf first, and after each certificate its issuer",
				i, label(child.subject), label(child.issuer), label(c.subject))
		}
		if err := checkIssuer(c, isRoot); err != nil {
			return nil, err
		}
	}
	if rooted {
		return chain, l.checkSignatures(chain)
	}

	err := refuse("unknown_root", "the chain ends at %s, issued by %s, and this log accepts neither as a root; add any missing intermediate, and see %s",
		label(last.subject), label(last.issuer), getRoots)
	for _, root := range set.bySubject[nameKey(last.issuer)] {
		whole := append(slices.Clip(chain), root)
		cause := checkIssuer(root, true)
		if cause == nil {
			cause = l.checkSignatures(whole)
		}
		if cause == nil {
			return whole, nil
		}
		// Roots can share a name, and one that can't be ruled out may be the issuer.
		if earlier, _ := errors.AsType[*refusal](err); earlier.reason != "unsupported" {
			err = cause
		}
	}
	return nil, err
}

// checkSignatures starts from the root, so no work is done with a key that
// hasn't been verified.
func (l *log) checkSignatures(chain []*certificate) error {
	for i := len(chain) - 2; i >= 0; i-- {
		if err := l.links.verify(chain, i); isUnverifiable(err) {
			return refuseUnsupported("%v", err)
		} else if err != nil {
			return refuse("bad_signature", "%v; send the chain that it was issued under", err)
		}
	}
	return nil
}

// checkIssuer refuses an issuer that may not issue. Old roots predate the
// extensions that say so, and being accepted stands in for them.
func checkIssuer(c *certificate, isRoot bool) error {
	const keyCertSign = 5
	constraints, constrained := c.extension(oidBasicConstraints)
	constraintsRead := constraints.Enter(tags.SEQUENCE)
	isCA := constraintsRead && readFlag(&constraints)
	var usages asn1.BitString
	keyUsage, restricted := c.extension(oidKeyUsage)
	usagesRead := keyUsage.ReadBits(&usages)
	namesNoUsage := len(bytes.Trim(usages.Bytes, "\x00")) == 0
	switch {
	case isRoot && (isCA || !constraintsRead):
		return nil
	case !isRoot && (constrained && !constraintsRead || restricted && !usagesRead):
		return refuseUnsupported("the issuer %s has basic constraints or a key usage in a form that Kiln can't read", label(c.subject))
	case isCA && (namesNoUsage || usages.At(keyCertSign) == 1):
		return nil
	}
	return refuse("not_ca", "the issuer %s isn't a CA that may sign certificates; send a chain whose issuers all are", label(c.subject))
}

// newEntry returns the entry for a chain that passed checkChain.
func newEntry(chain []*certificate, precert bool) (e entry, err error) {
	if len(chain) > 1 && isPrecertSigner(chain[1]) {
		return e, refuse("precert_signer", "the leaf's issuer, %s, is a Precertificate Signing Certificate, which this log doesn't take; sign with the CA itself", label(chain[1].subject))
	}
	for _, issuer := range chain[1:] {
		e.issuers = append(e.issuers, issuer.der)
	}
	if !precert {
		e.signed = signedCertificate(chain[0].der)
		return e, nil
	}
	e.precert = chain[0].der
	p, err := precertificateOf(chain)
	if err != nil {
		return e, refuse("bad_certificate", "the precertificate can't be logged: %v", err)
	}
	e.signed = p.signed()
	return e, nil
}

// links checks the signatures along chains. It remembers good ones between
// issuers, since a few hundred of those recur in millions of chains.
type links struct {
	good *lru.Cache[[2][sha256.Size]byte, struct{}]
}

func newLinks() links {
	good, _ := lru.New[[2][sha256.Size]byte, struct{}](4096) // only a size below 1 fails
	return links{good}
}

// verify checks that certificate i of a chain is signed by the next.
func (l links) verify(chain []*certificate, i int) error {
	child, parent := chain[i], chain[i+1]
	var link [2][sha256.Size]byte
	if i > 0 {
		link = [2][sha256.Size]byte{sha256.Sum256(child.der), sha256.Sum256(parent.der)}
		if _, ok := l.good.Get(link); ok {
			return nil
		}
	}
	switch err := checkSignature(child, parent); {
	case isUnverifiable(err):
		return fmt.Errorf("the signature on certificate %d, %s, can't be checked: %w", i+1, label(child.subject), err)
	case err != nil:
		return fmt.Errorf("the signature on certificate %d, %s, doesn't verify with the key of %s (%w)", i+1, label(child.subject), label(parent.subject), err)
	}
	if i > 0 {
		l.good.Add(link, struct{}{})
	}
	return nil
}
