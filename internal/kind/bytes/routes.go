package bytes

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/kiln-log/kiln/internal/format/lines"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

func (l log) Routes() []kind.Route {
	return []kind.Route{
		{Path: "add", Submit: l.add, MaxBody: l.maxEntry, Shareable: true},
		{Path: "add-batch", Submit: l.addBatch, MaxBody: kind.MaxTicketBytes, Batch: l.maxBatch},
	}
}

// added is the add route's answer to a writer that accepts JSON.
type added struct {
	Index     int64  `json:"index"`
	LeafHash  string `json:"leaf_hash,omitempty"`
	Duplicate bool   `json:"duplicate"`
	Header    string `json:"header,omitempty"`
}

func (l log) add(r kind.Request) (kind.Submission, error) {
	proof, err := kind.QueryFlag(r.Query, "proof")
	if err != nil {
		return kind.Submission{}, err
	}
	if err := checkText(r); err != nil {
		return kind.Submission{}, err
	}
	answer := func(o kind.Outcome) (kind.Response, error) {
		result := o.Results[0]
		switch {
		case proof:
			return o.Prove(result.Index, kind.ProofExtra(result.Header, r.Body))
		case strings.Contains(strings.ToLower(strings.Join(r.Header["Accept"], ",")), "application/json"):
			answer := added{result.Index, "", result.Duplicate, string(result.Header)}
			if !l.salted {
				hash := tiles.LeafHash(slices.Concat(result.Header, r.Body))
				answer.LeafHash = hex.EncodeToString(hash[:])
			}
			return kind.JSON(answer)
		}
		return kind.Response{ContentType: "text/plain; charset=utf-8", Body: strconv.AppendInt(nil, result.Index, 10)}, nil
	}
	return kind.Submission{Entries: [][]byte{r.Body}, Answer: answer}, nil
}

// checkText refuses a body that may not be what its writer sent. API Gateway
// passes text types on as strings, with U+FFFD for each byte that isn't UTF-8.
// Both backends apply the rule, so that a program tried on one works on the other.
func checkText(r kind.Request) error {
	const fix = "send it with Content-Type: application/octet-stream"
	switch {
	case !mayBeText(r.Header.Get("Content-Type")):
	case !utf8.Valid(r.Body):
		return kind.Refuse(http.StatusUnsupportedMediaType, "the body is labelled as text but isn't UTF-8; %s", fix)
	case bytes.Contains(r.Body, []byte("\ufffd")) && r.Header.Get("Content-Digest") == "":
		return kind.Refuse(http.StatusUnsupportedMediaType, "the body holds U+FFFD, so it may have been altered on its way; %s, or add a Content-Digest", fix)
	}
	return nil
}

func mayBeText(contentType string) bool {
	media, _, _ := mime.ParseMediaType(contentType)
	if media == "" {
		// There is no telling what a gateway makes of a malformed type.
		return contentType != ""
	}
	return strings.HasPrefix(media, "text/") || strings.HasSuffix(media, "json") ||
		strings.HasSuffix(media, "xml") || media == "application/javascript"
}

func (l log) addBatch(r kind.Request) (kind.Submission, error) {
	if proof, err := kind.QueryFlag(r.Query, "proof"); err != nil || proof {
		return kind.Submission{}, kind.Refuse(http.StatusBadRequest, "add-batch gives no proofs; leave out ?proof, and get them from lookup or `kiln prove`")
	}
	answer, err := kind.IndexesFor(r.Query)
	if err != nil {
		return kind.Submission{}, err
	}
	var entries [][]byte
	switch media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media {
	case "application/json":
		entries, err = decodeBatch(r.Body)
	case "application/octet-stream":
		entries, err = tiles.SplitBundle(r.Body, kind.MaxTicketEntries+1)
	case "application/x-ndjson":
		if entries, err = splitLines(r.Body, l.maxEntry, l.maxBatch); err != nil {
			return kind.Submission{}, err
		}
	default:
		return kind.Submission{}, kind.Refuse(http.StatusUnsupportedMediaType,
			`add-batch takes Content-Type: application/json, as {"entries": [base64, …]}, application/x-ndjson, as an entry a line, or application/octet-stream, as an entry bundle`)
	}
	switch {
	case len(entries) > l.maxBatch:
		// `kiln add` reads the limit from these words.
		return kind.Submission{}, kind.Refuse(http.StatusRequestEntityTooLarge, "the batch has more than %d entries, which is this log's max_batch_entries; split it", l.maxBatch)
	case err != nil:
		return kind.Submission{}, kind.Refuse(http.StatusBadRequest, "%v", err)
	case len(entries) == 0:
		return kind.Submission{}, kind.Refuse(http.StatusBadRequest, "the batch has no entries; send at least one")
	}
	for i, entry := range entries {
		if err := checkSize(entry, l.maxEntry); err != nil {
			return kind.Submission{}, kind.Refuse(http.StatusRequestEntityTooLarge, "entry %d: %v", i, err)
		}
	}
	return kind.Submission{Entries: entries, Answer: answer}, nil
}

// checkSize's words are read by `kiln add`, to learn the log's limit.
func checkSize(entry []byte, limit int) error {
	if len(entry) > limit {
		return fmt.Errorf("%d bytes is over the limit of %d; log a hash of it instead", len(entry), limit)
	}
	return nil
}

// decodeBatch reads {"entries": [base64, …]} token by token, so that it stops at
// the first thing out of place, and at the first entry past the limit.
func decodeBatch(body []byte) ([][]byte, error) {
	d := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
	expect := func(tokens ...json.Token) error {
		for _, want := range tokens {
			if got, err := d.Token(); err != nil || got != want {
				return fmt.Errorf(`the body must be {"entries": [base64, …]}, and departs from that near byte %d; to log JSON events as they are, send one a line, as application/x-ndjson`, d.InputOffset())
			}
		}
		return nil
	}
	if err := expect(json.Delim('{'), "entries", json.Delim('[')); err != nil {
		return nil, err
	}
	var entries [][]byte
	for d.More() {
		token, _ := d.Token() // An error leaves it nil, which is no string.
		text, isString := token.(string)
		entry, err := base64.StdEncoding.DecodeString(text)
		if !isString || err != nil {
			return nil, fmt.Errorf("entry %d is not a string of standard base64, with its = padding", len(entries))
		}
		if entries = append(entries, entry); len(entries) > kind.MaxTicketEntries {
			return entries, nil
		}
	}
	if err := expect(json.Delim(']'), json.Delim('}')); err != nil {
		return nil, err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more follows the JSON object; send one object")
	}
	return entries, nil
}

// splitLines returns an entry for each line that isn't blank, and stops at the
// first one past the limit of a batch.
//
// checkText doesn't apply: a shipper can't change its type or add a digest, so one
// odd character would cost it the whole batch.
func splitLines(body []byte, maxEntry, maxBatch int) (entries [][]byte, err error) {
	number := 0
	for line := range bytes.Lines(body) {
		number++
		entry, err := lines.Entry(line, number == 1)
		if err != nil {
			return nil, kind.Refuse(http.StatusBadRequest, "line %d: the body %v; send UTF-8, with LF or CRLF between lines", number, err)
		}
		if err := checkSize(entry, maxEntry); err != nil {
			return nil, kind.Refuse(http.StatusRequestEntityTooLarge, "line %d: %v", number, err)
		}
		if entry == nil {
			continue
		}
		if entries = append(entries, entry); len(entries) > maxBatch {
			break
		}
	}
	return entries, nil
}
