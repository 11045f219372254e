package ct

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/kiln-log/kiln/internal/format/textfile"
	"github.com/kiln-log/kiln/internal/kind"
)

// roots are one file's trust anchors, shared by the logs that name it. A function
// may start cold with many files of hundreds each, so one is indexed when it is first used.
type roots struct {
	file string
	load func() (rootSet, error)
	// response answers get-roots.
	response func() (kind.Response, error)
}

type rootSet struct {
	// all is in the file's order, without repeats.
	all           []*certificate
	byFingerprint map[[sha256.Size]byte]bool
	// bySubject is keyed by nameKey. Roots can share a name.
	bySubject map[string][]*certificate
}

// rootsResponse is the answer to get-roots (RFC 6962, section 4.7).
type rootsResponse struct {
	Certificates [][]byte `json:"certificates"`
}

func newRoots(file string, text []byte) *roots {
	r := &roots{file: file, load: sync.OnceValues(func() (rootSet, error) { return indexRoots(text) })}
	r.response = sync.OnceValues(func() (kind.Response, error) {
		set, err := r.load()
		if err != nil {
			return kind.Response{}, err
		}
		var response rootsResponse
		for _, root := range set.all {
			response.Certificates = append(response.Certificates, root.der)
		}
		return jsonResponse(response)
	})
	return r
}

// verify reads every root.
func (r *roots) verify() error {
	if _, err := r.load(); err != nil {
		return fmt.Errorf("%s: %w", r.file, err)
	}
	return nil
}

func indexRoots(text []byte) (rootSet, error) {
	blocks, err := readPEM(text)
	if err != nil {
		return rootSet{}, err
	}
	if len(blocks) == 0 {
		return rootSet{}, errors.New("it has no -----BEGIN CERTIFICATE----- line; list the roots as PEM (`openssl x509 -inform der` converts DER)")
	}
	set := rootSet{byFingerprint: map[[sha256.Size]byte]bool{}, bySubject: map[string][]*certificate{}}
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
		set.all, set.bySubject[subject] = append(set.all, r), append(set.bySubject[subject], r)
		set.byFingerprint[fingerprint] = true
	}
	return set, nil
}

// readPEM returns the blocks of a clean text, but for those that are commented out.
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

func jsonResponse(v any) (kind.Response, error) {
	body, err := json.Marshal(v)
	return kind.Response{ContentType: "application/json", Body: append(body, '\n')}, err
}
