// Package otlp turns an OTLP/HTTP request for logs into one JSON object for each record.
//
// The collector's pdata decodes the records, but one at a time. A whole request could take it
// twenty times its size, and one malformed record would fail all the others. So this package
// first finds where each record, scope and resource lies, and decodes nothing to do so.
package otlp

import (
	"cmp"
	"errors"
	"iter"

	"go.opentelemetry.io/collector/pdata/plog"
	"google.golang.org/protobuf/encoding/protowire"
)

// A record, a scope or a resource is too long if it is sent in over maxSent bytes, or has over
// maxValues fields and elements. These bound the memory that decoding one takes.
const (
	maxSent   = 2 << 20
	maxValues = 50_000
)

// ErrTooLong means that a record, with its scope and resource, is over a limit.
var ErrTooLong = errors.New("the record is too long")

// An Encoding is protobuf or JSON.
type Encoding struct{ format }

type format interface {
	// split finds the records of a request.
	split(body []byte, into *Request) error
	// decode returns a request that holds nothing but one message, which lies at a path of fields.
	decode(message []byte, path []field) (plog.Logs, error)
	// Response returns an ExportLogsServiceResponse. With a warning, it is a partial success.
	Response(rejected int, warning string) []byte
}

// EncodingOf returns the encoding that a media type names.
func EncodingOf(media string) (_ Encoding, ok bool) {
	switch media {
	case "application/x-protobuf":
		return Encoding{&protobuf{}}, true
	case "application/json":
		return Encoding{&jsonText{}}, true
	}
	return Encoding{}, false
}

// A field has a number in protobuf, and in JSON either of two names.
type field struct {
	number      protowire.Number
	name, snake string
	repeated    bool
}

var (
	resourceLogs = field{1, "resourceLogs", "resource_logs", true}
	resource     = field{1, "resource", "resource", false}
	scopeLogs    = field{2, "scopeLogs", "scope_logs", true}
	scope        = field{1, "scope", "scope", false}
	logRecords   = field{2, "logRecords", "log_records", true}

	resourcePath = []field{resourceLogs, resource}
	scopePath    = []field{resourceLogs, scopeLogs, scope}
	recordPath   = []field{resourceLogs, scopeLogs, logRecords}
)

// A level is one of the three messages around a record: the request, a ResourceLogs or a ScopeLogs.
// It has a list, and the resource or scope that all of that list shares.
type level struct{ list, shared field }

var levels = [...]level{{list: resourceLogs}, {scopeLogs, resource}, {logRecords, scope}}

// A group is one message of a level.
type group struct {
	outer *group
	depth int
	// shared is its resource or scope, as it was sent. That may follow the list.
	shared []byte
}

func (g *group) share(message []byte) error {
	if g.shared != nil {
		return errors.New("one list has two of " + levels[g.depth].shared.name)
	}
	g.shared = message
	return nil
}

func (g *group) inner() *group { return &group{outer: g, depth: g.depth + 1} }

// holdsRecords reports whether the group's list is of records, and not of groups.
func (g *group) holdsRecords() bool { return g.depth == len(levels)-1 }

// A Request is a body whose records have been found.
type Request struct {
	// HasUnknownFields means that the request itself has one, as a body of another kind would.
	HasUnknownFields bool

	format  format
	records []found
	most    int
	reserve func(bytes int) error
}

type found struct {
	sent  []byte
	scope *group
}

var errEnough = errors.New("no more records are wanted")

func (r *Request) add(record []byte, scope *group) error {
	if r.records = append(r.records, found{record, scope}); len(r.records) == r.most {
		return errEnough
	}
	// recordBytes allows for a record that has a scope and a resource to itself.
	const reserveEvery, recordBytes = 256, 128
	if len(r.records)%reserveEvery == 0 {
		return r.reserve(reserveEvery * recordBytes)
	}
	return nil
}

// Split finds a body's records, and stops when it has the most that are wanted. It tells reserve of the
// memory that the request takes, besides its body and the JSON that is kept, and stops at its error.
func (e Encoding) Split(body []byte, most int, reserve func(bytes int) error) (*Request, error) {
	r := &Request{format: e.format, most: most, reserve: reserve}
	if err := e.split(body, r); err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	return r, reserve(r.workspace())
}

// Len returns the number of records.
func (r *Request) Len() int { return len(r.records) }

// workspace returns about the most memory that decoding one of the records takes.
func (r *Request) workspace() int {
	largest := 0
	for _, f := range r.records {
		largest = max(largest, len(f.sent)+len(f.scope.shared)+len(f.scope.outer.shared))
	}
	return min(20*largest, 10<<20)
}

// A Record is one log record.
type Record struct {
	// Sent is its bytes in the request, without its scope and resource.
	Sent []byte
	// JSON is valid until the next record is read. It is nil if there is an Err.
	JSON []byte
	Err  error
}

// Records converts the records in order. No JSON is longer than limit.
func (r *Request) Records(limit int) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		var resource, scope sharedMembers
		w := writer{limit: limit}
		for _, f := range r.records {
			resource.use(f.scope.outer, r.format, resourcePath, limit, (*writer).resource)
			scope.use(f.scope, r.format, scopePath, limit, (*writer).scope)
			record := Record{Sent: f.sent, Err: cmp.Or(resource.err, scope.err)}
			if record.Err == nil {
				record.JSON, record.Err = r.convert(&w, f.sent, scope.text, resource.text)
			}
			if !yield(record) {
				return
			}
		}
	}
}

func (r *Request) convert(w *writer, sent []byte, shared ...[]byte) ([]byte, error) {
	logs, err := r.format.decode(sent, recordPath)
	if err != nil {
		return nil, err
	}
	w.reset()
	w.record(logs.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().At(0), shared)
	return w.result()
}

// sharedMembers holds the JSON members that a group gives each of its records.
type sharedMembers struct {
	of   *group
	text []byte
	err  error
}

// use moves on to a group, if that is another.
func (s *sharedMembers) use(g *group, f format, path []field, limit int, write func(*writer, plog.ResourceLogs)) {
	if s.of == g {
		return
	}
	if *s = (sharedMembers{of: g}); g.shared == nil {
		return
	}
	var logs plog.Logs
	if logs, s.err = f.decode(g.shared, path); s.err == nil {
		w := writer{limit: limit}
		write(&w, logs.ResourceLogs().At(0))
		s.text, s.err = w.result()
	}
}
