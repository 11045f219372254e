// Package ingest has the routes for log shippers, which the kinds that name their writers share:
// ingest, for lines and JSON arrays, and v1/logs, which is OTLP/HTTP.
//
// A shipper drops a batch that is refused, so nothing that one event holds is a reason to refuse
// it. An event that can't be logged gets a [kind.Placeholder].
package ingest

import (
	"errors"
	"fmt"
	"mime"
	"net/http"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/otlp"
	"github.com/kiln-log/kiln/internal/kind"
)

type log struct{ maxEntry, maxBatch int }

// Routes returns a log's other routes, and those for shippers. The others' refusals gain advice.
func Routes(settings *config.Log, others []kind.Route) []kind.Route {
	l := log{settings.MaxEntryBytes, settings.MaxIngestEntries}
	for i, route := range others {
		if route.Batch > 0 {
			others[i] = l.advising(route)
		}
	}
	return append(others,
		kind.Route{Path: "ingest", Submit: l.ingest, MaxBody: kind.MaxIngestBytes, Batch: l.maxBatch, ForShippers: true},
		kind.Route{Path: "v1/logs", Submit: l.export, MaxBody: kind.MaxIngestBytes, Batch: l.maxBatch, ForShippers: true},
	)
}

// queued is the ingest route's answer. Entries includes the placeholders.
type queued struct {
	Entries      int      `json:"entries"`
	Placeholders int      `json:"placeholders"`
	Tickets      []string `json:"tickets"`
}

// gather makes a batch of the events in a body.
func (l log) gather(r kind.Request) (*batch, error) {
	events, err := split(r.Body, r.Memory)
	if err != nil {
		return nil, err
	}
	b := &batch{log: l, memory: r.Memory}
	for event := range events {
		if err := b.add(event); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (l log) ingest(r kind.Request) (kind.Submission, error) {
	b, err := l.gather(r)
	if err != nil {
		return kind.Submission{}, err
	}
	count, replaced := len(b.entries), b.replaced
	return kind.Submission{Entries: b.entries, Status: http.StatusAccepted, Answer: answering(r.Metrics, replaced, func(o kind.Outcome) (kind.Response, error) {
		return kind.JSON(queued{count, replaced.total(), append([]string{}, o.Tickets...)})
	})}, nil
}

// export takes an ExportLogsServiceRequest.
func (l log) export(r kind.Request) (kind.Submission, error) {
	media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	encoding, ok := otlp.EncodingOf(media)
	if !ok {
		return kind.Submission{}, kind.Refuse(http.StatusUnsupportedMediaType, "v1/logs takes OTLP/HTTP, as application/x-protobuf or application/json; send any other events to ingest")
	}
	request, err := encoding.Split(r.Body, l.maxBatch+1, r.Memory.Reserve)
	if errors.As(err, new(*kind.Refusal)) {
		return kind.Submission{}, err
	} else if err != nil {
		return kind.Submission{}, kind.Refuse(http.StatusBadRequest, "the body is no OTLP request for logs in %s: %v; check the exporter's protocol, and send any other events to ingest", media, err)
	} else if request.Len() > l.maxBatch {
		return kind.Submission{}, l.tooMany()
	}
	b := &batch{log: l, memory: r.Memory}
	for record := range request.Records(l.maxEntry) {
		if err := b.addRecord(record); err != nil {
			return kind.Submission{}, err
		}
	}
	var warning string
	switch replaced := b.replaced; {
	case replaced.total() > 0:
		warning = fmt.Sprintf("placeholders stand for records that are over the limit of %d bytes (%d) or malformed (%d); the others were taken", l.maxEntry, replaced.tooLong, replaced.malformed)
	case len(b.entries) == 0 && request.HasUnknownFields:
		warning = "nothing was logged, as the body has no OTLP log record; send any other events to ingest"
	}
	response := kind.Response{ContentType: media, Body: encoding.Response(b.replaced.total(), warning)}
	return kind.Submission{Entries: b.entries, Answer: answering(r.Metrics, b.replaced, func(kind.Outcome) (kind.Response, error) { return response, nil })}, nil
}
