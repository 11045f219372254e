package ct

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/kiln-log/kiln/internal/format/textfile"
	"github.com/kiln-log/kiln/internal/kind"
)

// A rootSet holds one file's trust anchors, and is shared by the logs that name it.
type rootSet struct {
	// response answers get-roots, in the order of the file and without repeats.
	response      kind.Response
	byFingerprint map[[sha256.Size]byte]bool
	// bySubject is keyed by nameKey. Roots can share a name.
	bySubject map[string][]*certificate
}

// rootsResponse is the answer to get-roots (RFC 6962, section 4.7).
type rootsResponse struct {
	Certificates [][]byte `json:"certificates"`
}

func readRoots(text []byte) (rootSet, error) {
	blocks, err := readPEM(text)
	if err != nil {
		return rootSet{}, err
	}
	if len(blocks) == 0 {
		return rootSet{}, errors.New("it has no -----BEGIN CERTIFICATE----- line; list the roots as PEM (`openssl x509 -inform der` converts DER)")
	}
	set := rootSet{byFingerprint: map[[sha256.Size]byte]bool{}, bySubject: map[string][]*certificate{}}
	var listed rootsResponse
	for _, b := range blocks {
		if !isCertificate(b) {
			return rootSet{}, fmt.Errorf("line %d: this block is a %.40q; a roots file holds only CERTIFICATE blocks, so remove or convert it", b.Line, b.Type)
		}
		fingerprint := sha256.Sum256(b.Bytes)
		if set.byFingerprint[fingerprint] {
			continue
		}
		r, err := parseCertificate(b.Bytes)
		if err != nil {
			return rootSet{}, fmt.Errorf("line %d: the certificate that starts here can't be read (%w); replace or remove it", b.Line, err)
		}
		subject := nameKey(r.subject)
		listed.Certificates, set.bySubject[subject] = append(listed.Certificates, r.der), append(set.bySubject[subject], r)
		set.byFingerprint[fingerprint] = true
	}
	set.response, err = kind.JSON(listed)
	return set, err
}

// readPEM returns the blocks of a clean text, but for those that are commented out.
// All else is passed over, so a CSV with a column of PEM, such as CCADB's, will do.
func readPEM(text []byte) ([]textfile.Block, error) {
	kept := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			line = []byte("\n")
		}
		kept = append(kept, line...)
	}
	return textfile.Blocks(kept)
}

func isCertificate(b textfile.Block) bool {
	return b.Type == "CERTIFICATE" || b.Type == "X509 CERTIFICATE"
}
