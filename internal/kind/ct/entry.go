package ct

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/kind"
)

// entryVersion starts every queued entry. In the notation of RFC 6962, version 1 is:
//
//	uint8 version;
//	LogEntryType entry_type;
//	select (entry_type) {
//		case x509_entry:    ASN.1Cert certificate;
//		case precert_entry: PreCert signed_entry; ASN.1Cert pre_certificate;
//	};
//	ASN.1Cert issuers[];  // to the end, the root last
const entryVersion = 1

// The values of LogEntryType.
const (
	x509Entry    = 0
	precertEntry = 1
)

const issuerDir = "issuer"

// A signedEntry is an entry_type and its signed_entry: all that an SCT says
// about a certificate. Chains that agree on it get one SCT, so its hash is the
// dedup key. A precertificate's covers its issuer's key, and no more of the chain.
type signedEntry []byte

func signedCertificate(der []byte) signedEntry {
	return appendVector([]byte{0, x509Entry}, der)
}

func signedPrecertificate(issuerKey, tbs []byte) signedEntry {
	hash := sha256.Sum256(issuerKey)
	return appendVector(append([]byte{0, precertEntry}, hash[:]...), tbs)
}

func readSignedEntry(s *cryptobyte.String) (e signedEntry, ok bool) {
	start := *s
	var entryType uint16
	var body cryptobyte.String
	ok = s.ReadUint16(&entryType) &&
		(entryType == x509Entry || entryType == precertEntry && s.Skip(sha256.Size)) &&
		readVector(s, &body)
	return signedEntry(start[:len(start)-len(*s)]), ok
}

func (e signedEntry) isPrecert() bool { return e[1] == precertEntry }

func (e signedEntry) key() tlog.Hash { return sha256.Sum256(e) }

// body returns the certificate, or a precertificate's TBSCertificate.
func (e signedEntry) body() []byte {
	if e.isPrecert() {
		return e[2+sha256.Size+3:]
	}
	return e[2+3:]
}

// appendTimestamped adds the TimestampedEntry to b.
func (e signedEntry) appendTimestamped(b []byte, timestamp uint64, extensions []byte) []byte {
	b = append(binary.BigEndian.AppendUint64(b, timestamp), e...)
	return append(binary.BigEndian.AppendUint16(b, uint16(len(extensions))), extensions...)
}

// leafHash returns the hash of the MerkleTreeLeaf around a TimestampedEntry.
func leafHash(timestamped []byte) (hash tlog.Hash) {
	h := sha256.New()
	h.Write(hash[:3]) // the leaf prefix, v1 and timestamped_entry are all 0
	h.Write(timestamped)
	h.Sum(hash[:0])
	return hash
}

// An entry is a validated chain, as it waits in the queue.
type entry struct {
	signed signedEntry
	// precert is nil for a certificate.
	precert []byte
	issuers [][]byte
}

func (e entry) marshal() []byte {
	b := append([]byte{entryVersion}, e.signed...)
	if e.signed.isPrecert() {
		b = appendVector(b, e.precert)
	}
	for _, issuer := range e.issuers {
		b = appendVector(b, issuer)
	}
	return b
}

func parseEntry(data []byte) (e entry, err error) {
	s := cryptobyte.String(data)
	var version uint8
	ok := s.ReadUint8(&version)
	if version > entryVersion {
		return entry{}, fmt.Errorf("%w: the entry has format %d, and this release reads %d; deploy the newer release", errors.ErrUnsupported, version, entryVersion)
	}
	ok = ok && version == entryVersion
	if ok {
		e.signed, ok = readSignedEntry(&s)
	}
	if ok && e.signed.isPrecert() {
		ok = readVector(&s, (*cryptobyte.String)(&e.precert))
	}
	for ok && !s.Empty() {
		var issuer cryptobyte.String
		ok = len(e.issuers) < maxIssuers && readVector(&s, &issuer)
		e.issuers = append(e.issuers, issuer)
	}
	if !ok {
		return entry{}, errors.New("the entry is not a certificate chain as a ct log queues it")
	}
	return e, nil
}

// maxIssuers is the most fingerprints that a leaf can frame.
const maxIssuers = (1<<16 - 1) / sha256.Size

func (*log) Inspect(data []byte) (tlog.Hash, []kind.File, error) {
	e, err := parseEntry(data)
	if err != nil {
		return tlog.Hash{}, nil, err
	}
	files := make([]kind.File, len(e.issuers))
	for i, issuer := range e.issuers {
		files[i] = kind.File{Path: issuerPath(sha256.Sum256(issuer)), Data: issuer}
	}
	return e.signed.key(), files, nil
}

func (*log) AppendLeaf(bundle, data []byte, _ tlog.Hash, index, timestamp int64) ([]byte, tlog.Hash) {
	e, _ := parseEntry(data) // it passed Inspect
	fingerprints := make([]byte, 0, len(e.issuers)*sha256.Size)
	for _, issuer := range e.issuers {
		sum := sha256.Sum256(issuer)
		fingerprints = append(fingerprints, sum[:]...)
	}
	return tileLeaf{
		timestamp: uint64(timestamp), signed: e.signed, extensions: indexExtension(index),
		precert: e.precert, fingerprints: fingerprints,
	}.append(bundle)
}

func issuerPath(fingerprint [sha256.Size]byte) string {
	return issuerDir + "/" + hex.EncodeToString(fingerprint[:])
}

// appendVector and readVector frame an opaque<1..2^24-1>.
func appendVector(b, v []byte) []byte {
	return append(append(b, byte(len(v)>>16), byte(len(v)>>8), byte(len(v))), v...)
}

func readVector(s, v *cryptobyte.String) bool {
	return s.ReadUint24LengthPrefixed(v) && !v.Empty()
}
