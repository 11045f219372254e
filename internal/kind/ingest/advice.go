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

// advising adds to a batch route's refusals the advice to use ingest, if ingest would take the body.
func (l log) advising(route kind.Route) kind.Route {
	submit := route.Submit
	route.TooLarge = fmt.Sprintf("; lines or a JSON array of up to %d bytes can go to ingest", kind.MaxIngestBytes)
	route.Submit = func(r kind.Request) (kind.Submission, error) {
		submission, err := submit(r)
		if refusal, ok := errors.AsType[*kind.Refusal](err); ok {
			err = kind.Refuse(refusal.Status, "%s%s", refusal.Detail, l.advice(r))
		}
		return submission, err
	}
	return route
}

func (l log) advice(r kind.Request) string {
	// An entry bundle nearly always has a NUL or invalid UTF-8 in its length prefixes.
	isBundle := r.Header.Get("Content-Type") == "application/octet-stream" && (bytes.IndexByte(r.Body, 0) >= 0 || !utf8.Valid(r.Body))
	if isBundle || len(r.Query) > 0 || ownBatch.Match(r.Body) {
		return ""
	}
	const send = ". Or send this body to ingest, the route for log shippers, which "
	switch b, err := l.gather(r); {
	case err != nil:
		return ""
	case b.replaced.total() > 0:
		return send + "takes the other events, and logs only a placeholder for one that is too long"
	}
	return send + "takes it as it is"
}
