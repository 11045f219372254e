package ingest

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/kiln-log/kiln/internal/format/otlp"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/metrics"
)

// Why an event has a placeholder.
const tooLong, malformed = "too-long", "malformed"

var placeholdersMetric = metrics.Metric{Name: "placeholders", Label: "why", Help: "Events from shippers for which only a placeholder was logged."}

const (
	// entryOverhead is the memory of an entry's slice header, doubled since the list of them grows.
	entryOverhead = 48
	// reserveStep is how much memory a batch may take between two calls of Reserve.
	reserveStep = 16 << 10
)

// A batch gathers the entries of one request, within the limits of its log and of memory.
type batch struct {
	log
	memory   kind.Memory
	entries  [][]byte
	replaced replaced
	// size is that of the entries, and unreserved the memory that is still to be charged.
	size, unreserved int
}

// replaced counts placeholders.
type replaced struct{ tooLong, malformed int }

func (r replaced) total() int { return r.tooLong + r.malformed }

// add takes an event that is a slice of the request's body, and so needs no copy.
func (b *batch) add(event []byte) error {
	if len(event) > b.maxEntry {
		b.replaced.tooLong++
		return b.keepCopy(kind.Placeholder(tooLong, event, b.maxEntry))
	}
	return b.keep(event)
}

func (b *batch) addRecord(r otlp.Record) error {
	switch {
	case errors.Is(r.Err, otlp.ErrTooLong):
		b.replaced.tooLong++
		return b.keepCopy(kind.Placeholder(tooLong, r.Sent, b.maxEntry))
	case r.Err != nil:
		b.replaced.malformed++
		return b.keepCopy(kind.Placeholder(malformed, r.Sent, b.maxEntry))
	}
	return b.keepCopy(r.JSON)
}

func (b *batch) keepCopy(entry []byte) error {
	b.unreserved += len(entry)
	return b.keep(bytes.Clone(entry))
}

func (b *batch) keep(entry []byte) error {
	if len(b.entries) == b.maxBatch {
		return b.tooMany()
	} else if b.size += len(entry); b.size > kind.MaxIngestBytes {
		return kind.Refuse(http.StatusRequestEntityTooLarge, "as it would be logged, the batch is over %d bytes; lower the shipper's batch size", kind.MaxIngestBytes)
	}
	b.entries = append(b.entries, entry)
	if b.unreserved += entryOverhead; b.unreserved < reserveStep {
		return nil
	}
	taken := b.unreserved
	b.unreserved = 0
	return b.memory.Reserve(taken)
}

func (l log) tooMany() error {
	why := ""
	if l.maxBatch < kind.MaxIngestEntries {
		why = ", which is this log's max_batch_entries or its daily cap"
	}
	return kind.Refuse(http.StatusRequestEntityTooLarge, "the batch has more than %d events%s; lower the shipper's batch size", l.maxBatch, why)
}

// answering counts a batch's placeholders once it is queued, and then answers.
func answering(m metrics.Recorder, r replaced, answer func(kind.Outcome) (kind.Response, error)) func(kind.Outcome) (kind.Response, error) {
	return func(o kind.Outcome) (kind.Response, error) {
		if r.tooLong > 0 {
			m.RecordFor(placeholdersMetric, tooLong, float64(r.tooLong))
		}
		if r.malformed > 0 {
			m.RecordFor(placeholdersMetric, malformed, float64(r.malformed))
		}
		return answer(o)
	}
}
