package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/kiln-log/kiln/internal/kind"
)

// ownBatch matches the start of the JSON that add-batch takes. ingest would log that undecoded.
var ownBatch = regexp.MustCompile(`^\x{feff}?\s*\{\s*"entries"\s*:`)

// advising makes a batch route name ingest, whenever that would have taken what it refuses.
func (l log) advising(route kind.Route) kind.Route {
	submit := route.Submit
	route.TooLarge = fmt.Sprintf("; lines or a JSON array of up to %d bytes can go to ingest", kind.MaxIngestBytes)
	route.Submit = func(r kind.Request) (kind.Submission, error) {
		submission, err := submit(r)
		if refusal, ok := errors.AsType[*kind.Refusal](err); ok && l.wouldIngest(r) {
			err = kind.Refuse(refusal.Status, "%s. Or send this body to ingest, the route for log shippers, which takes it as it is", refusal.Detail)
		}
		return submission, err
	}
	return route
}

func (l log) wouldIngest(r kind.Request) bool {
	// A bundle's lengths are seldom text.
	isBundle := r.Header.Get("Content-Type") == "application/octet-stream" && (bytes.IndexByte(r.Body, 0) >= 0 || !utf8.Valid(r.Body))
	if isBundle || len(r.Query) > 0 || ownBatch.Match(r.Body) {
		return false
	}
	_, err := l.ingest(r)
	return err == nil
}
