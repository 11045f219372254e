package ct

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"golang.org/x/crypto/cryptobyte"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/textfile"
	"github.com/kiln-log/kiln/internal/kind"
)

// A Chain is a submitter's certificate or precertificate, with its issuers.
type Chain struct {
	// Route is where to POST it, below the log's URL.
	Route string
	// Body is the JSON to POST.
	Body []byte

	certs []*certificate
}

// ReadChain reads a file of PEM certificates, the leaf first, or of one in DER.
// A private key in the file is passed over, and never sent.
func ReadChain(file []byte) (*Chain, error) {
	ders, err := readCertificates(file)
	if err != nil {
		return nil, err
	}
	c := &Chain{Route: addChain}
	if c.certs, err = parseChain(ders); err != nil {
		return nil, err
	}
	if c.certs[0].has(oidPoison) {
		c.Route = addPreChain
	}
	c.Body, err = json.Marshal(chainRequest{ders})
	return c, err
}

func readCertificates(file []byte) ([][]byte, error) {
	if _, err := parseCertificate(file); err == nil {
		return [][]byte{file}, nil
	}
	blocks, err := readPEM(textfile.Clean(file))
	if err != nil {
		return nil, err
	}
	var ders [][]byte
	for _, b := range blocks {
		if isCertificate(b) {
			ders = append(ders, b.Bytes)
		} else if strings.Contains(b.Type, "CERTIFICATE") || b.Type == "PKCS7" {
			return nil, fmt.Errorf("line %d: this block is a %.40q; a chain is made of CERTIFICATE blocks, so remove or convert it", b.Line, b.Type)
		}
	}
	if len(ders) == 0 {
		return nil, errors.New("it has no -----BEGIN CERTIFICATE----- line; a ct log takes a PEM chain, the leaf first")
	}
	return ders, nil
}

// VerifySCT checks a log's answer to the chain against the log's verifier key.
// fetch takes a path below the log's submission URL. It is called only for a
// precertificate that came alone, to find its issuer among the log's roots.
func (c *Chain) VerifySCT(answer []byte, verifierKey string, fetch func(path string) ([]byte, error)) (kind.SCT, error) {
	key, id, err := parseVerifierKey(verifierKey)
	if err != nil {
		return kind.SCT{}, err
	}
	var r sctResponse
	if err := json.Unmarshal(answer, &r); err != nil || r.Version != v1 || len(r.ID) != sha256.Size || r.Timestamp > math.MaxInt64 {
		return kind.SCT{}, fmt.Errorf("the log's answer, %.80q, is not a v1 SCT", answer)
	}
	if !bytes.Equal(r.ID, id) {
		return kind.SCT{}, fmt.Errorf("the SCT is from the log with ID %s, not from %s; check the URL and the key", base64.StdEncoding.EncodeToString(r.ID), checkpoint.ShortKey(verifierKey))
	}
	signed := signedCertificate(c.certs[0].der)
	if c.Route == addPreChain {
		p, err := c.precertificate(fetch)
		if err != nil {
			return kind.SCT{}, err
		}
		signed = p.signed()
	}
	if !r.signs(key, signed) {
		return kind.SCT{}, errors.New("the SCT's signature doesn't verify for this certificate; don't use it")
	}
	index, err := readIndex(r.Extensions)
	if err != nil {
		return kind.SCT{}, fmt.Errorf("the SCT names no index: %w", err)
	}
	hash := leafHash(signed.appendTimestamped(nil, r.Timestamp, r.Extensions))
	return kind.SCT{Assignment: kind.Assignment{Index: index, LeafHash: hash}, Answer: answer}, nil
}

func (r sctResponse) signs(key *ecdsa.PublicKey, e signedEntry) bool {
	digest := sha256.Sum256(sctMessage(e, r.Timestamp, r.Extensions))
	s := cryptobyte.String(r.Signature)
	var algorithm uint16
	var signature cryptobyte.String
	return s.ReadUint16(&algorithm) && algorithm == hashSHA256<<8|signatureECDSA && s.ReadUint16LengthPrefixed(&signature) && s.Empty() &&
		len(r.Extensions) <= math.MaxUint16 && ecdsa.VerifyASN1(key, digest[:], signature)
}

func (c *Chain) precertificate(fetch func(string) ([]byte, error)) (precertificate, error) {
	if len(c.certs) > 1 {
		return precertificateOf(c.certs)
	}
	var roots rootsResponse
	body, err := fetch(getRoots)
	if err == nil {
		err = json.Unmarshal(body, &roots)
	}
	if err != nil {
		return precertificate{}, fmt.Errorf("looking for the precertificate's issuer in %s: %w", getRoots, err)
	}
	leaf := c.certs[0]
	issuer := nameKey(leaf.issuer)
	for _, der := range roots.Certificates {
		if root, err := parseCertificate(der); err == nil && nameKey(root.subject) == issuer && checkSignature(leaf, root) == nil {
			return precertificateOf([]*certificate{leaf, root})
		}
	}
	return precertificate{}, fmt.Errorf("the SCT can't be checked without the precertificate's issuer, %s; add it to the file", label(leaf.issuer))
}

// IsVerifierKey reports whether a verifier key is of the type that signs SCTs.
// A log that is witnessed has others too.
func IsVerifierKey(verifierKey string) bool {
	_, _, err := parseVerifierKey(verifierKey)
	return err == nil
}

// parseVerifierKey returns the public key and the log ID in a verifier key.
func parseVerifierKey(verifierKey string) (*ecdsa.PublicKey, []byte, error) {
	name, rest, _ := strings.Cut(strings.TrimSpace(verifierKey), "+")
	id, encoded, _ := strings.Cut(rest, "+")
	typed, err := base64.StdEncoding.DecodeString(encoded)
	if der, ok := bytes.CutPrefix(typed, []byte{checkpoint.TypeRFC6962}); err == nil && ok && strings.EqualFold(id, fmt.Sprintf("%x", noteKeyID(name, der))) {
		public, _ := x509.ParsePKIXPublicKey(der)
		if key, ok := public.(*ecdsa.PublicKey); ok {
			return key, logID(der), nil
		}
	}
	// The value isn't quoted back: it may be a private key, pasted by mistake.
	return nil, nil, errors.New("the key is not a CT log's verifier key; use the ECDSA key among the keys in the log's log.json")
}
