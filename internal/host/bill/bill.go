// Package bill estimates what a log's writers can make it cost on AWS, at us-east-1
// list prices. docs/guides/deploy.md has the same figures, under "The worst day".
package bill

import (
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind"
)

// RequestsPerSecond is the template's default throttle. API Gateway may apply it to each
// route apart: the logs have one, and a witness has another.
const RequestsPerSecond = 5

const requestsPerDay = RequestsPerSecond * 24 * 60 * 60

// These are in dollars.
const (
	// perRequest is for the largest body, even if it is refused.
	perRequest = 11.5e-6
	// perTicket is for queueing one, waiting for it, and its share of a round, with the
	// tag of that round's checkpoint.
	perTicket = 35.02e-6
	perByte   = 0.099e-9
	// perEntry is for an entry's share of a tile and a bundle. perByte covers that, unless
	// the entries are small.
	perEntry = 0.041e-6
	// perBody is for its share of a file of bodies, and of the keeper's look at that.
	perBody = 0.03e-6
	// perDedupRecord is for looking up an entry and recording it, with dedup on.
	perDedupRecord = 0.76e-6
)

// These are in dollars a month.
const (
	// bucketByte is for a byte of an entry or of a hash.
	bucketByte = 0.023 / (1 << 30)
	// tableByte is for a byte of a record, and for its point-in-time backups.
	tableByte = (0.25 + 0.20) / (1 << 30)
)

const (
	// entryOverhead is an entry's length in its bundle, and its hashes.
	entryOverhead = 2 + 33
	// bodyOverhead is the leaf of a body that is kept apart, and its record's head and salt.
	bodyOverhead = 94 + 23
	// recordBytes is the billed size of a dedup record.
	recordBytes = 160
)

// WitnessDay is the most that callers can add to a day's bill through a witness's route,
// in dollars. The largest body costs more to refuse than a checkpoint does to cosign.
const WitnessDay = requestsPerDay * perRequest

// A Day is what one day costs, and how many bytes of entries it leaves to store.
type Day struct {
	Dollars, Bytes float64
	// Monthly is what it costs in each later month to keep the day's entries and records.
	Monthly float64
}

// WorstDay returns the most that writers can do to one log in a day, at the default
// throttle.
func WorstDay(log *config.Log) Day {
	batch, body := 1, 0
	for _, route := range log.Kind.Routes() {
		batch, body = max(batch, route.Batch), max(body, route.MaxBody)
	}
	entries := float64(requestsPerDay) * float64(batch)
	if log.DailyEntries > 0 {
		entries = min(entries, float64(log.DailyEntries))
	}
	requests := min(requestsPerDay, entries)
	bytes := min(requests*float64(body), entries*float64(log.MaxEntryBytes))
	// A shipper's batch is split. The price of its tickets' waits covers the time to decode it.
	tickets := max(requests, entries/kind.MaxTicketEntries, bytes/kind.MaxTicketBytes)
	dollars := requestsPerDay*perRequest + tickets*perTicket + max(bytes*perByte, entries*perEntry)
	monthly := (bytes + entries*entryOverhead) * bucketByte
	if log.Kind.Layout().Bodies {
		dollars += entries * perBody
		monthly += entries * bodyOverhead * bucketByte
	}
	if log.Dedup {
		dollars += entries * perDedupRecord
		monthly += entries * recordBytes * tableByte
	}
	return Day{dollars, bytes, monthly}
}
