// Package kind is the seam between Kiln's core and what entries mean.
//
// The core moves opaque entries from a request to a bundle. A [Kind] says how a
// request becomes entries, how an entry becomes a leaf, and what gets signed.
// A [Client] says how the command line writes to such a log. Nothing outside this
// folder names a kind: package kinds lists them for the programs.
package kind

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/digest"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/metrics"
)

// Default names the kind of a log that names none. It reads any tlog-tiles log.
const Default = "bytes"

// A Kind reads, builds and receives the entries of one log, with that log's settings.
// It is safe for concurrent use.
type Kind interface {
	Format
	Builder
	// Routes returns the kind's part of the HTTP API, which the frontend serves.
	Routes() []Route
	Traits() Traits
}

// A Format is the part of a kind that a reader needs. It has no settings.
type Format interface {
	Layout() Layout
	// Split parses a bundle of at most 256 leaves, which share its memory.
	Split(bundle []byte) ([]Leaf, error)
	// Check examines what a leaf's hash doesn't prove: bytes that the tree
	// doesn't cover, and the attachments that the leaf names. fetch takes a
	// path below the log's URL. An error stops a reader for good, so it is for
	// damage. What is only odd, or beyond checking, goes in remarks.
	Check(leaf Leaf, index int64, fetch func(path string) ([]byte, error)) (remarks []string, err error)
	// Describe returns a leaf as a person would read it. It is untrusted text.
	Describe(leaf Leaf) string
}

// A Detailer is a Format whose leaves have fields that programs may want.
type Detailer interface {
	// Fields returns values for JSON, to stand beside those that every entry has.
	// Their names must differ from those, and their text is untrusted.
	Fields(leaf Leaf) map[string]any
}

// Layout says where and how a kind's files are published.
type Layout struct {
	// BundleDir is the folder of bundles under tile/.
	BundleDir string
	// Gzip makes bundles be served compressed.
	Gzip bool
	// AttachmentDir is the folder of attachments, if the kind has any, and
	// AttachmentType their media type.
	AttachmentDir, AttachmentType string
	// Bodies means that a leaf holds only a commitment to its entry's body, which is kept
	// in the files of package format/bodies, and may be erased.
	Bodies bool
}

// MaxBody is the size of the largest body that is kept apart from its leaf.
const MaxBody = 1 << 20

// MaxEntry returns the size of the largest entry that such a log can hold.
func (l Layout) MaxEntry() int {
	if l.Bodies {
		return MaxBody
	}
	return tiles.MaxEntry
}

// A Leaf is one entry as a bundle holds it.
type Leaf struct {
	// Raw is the leaf's share of the bundle, framing and all.
	Raw []byte
	// Entry is what a reader is handed. A body that is kept apart is nil until it is read.
	Entry []byte
	// Header is what a [Stamper] put before it.
	Header []byte
	// Hash is the Merkle leaf hash, and Key the dedup key.
	Hash, Key tlog.Hash
	// Timestamp is the leaf's own, or 0 if the kind records none.
	Timestamp int64
	// Remarks are those of Check, once a reader has called it. They are untrusted text.
	Remarks []string
	// Removes is set if the entry is an erasure or an expiry. Gone is set, in place of
	// Entry, once a reader has found that such an entry has removed this one's body.
	Removes *Removal
	Gone    *Gone
}

// A Builder is the part of a kind that makes leaves and signs the tree, in the
// sequencer. Timestamps are milliseconds since 1970.
//
// Inspect and AppendLeaf must be pure, and must not depend on the settings: a
// round is replayed through them, perhaps after the settings have changed.
type Builder interface {
	// Inspect returns a queued entry's dedup key, and its attachments: files
	// that never change, and that are published before the entry is.
	Inspect(entry []byte) (key tlog.Hash, attachments []File, err error)
	// AppendLeaf adds an entry to a bundle, and returns the longer bundle and the
	// leaf's hash. The entry passed Inspect, which gave key.
	AppendLeaf(bundle, entry []byte, key tlog.Hash, index, timestamp int64) ([]byte, tlog.Hash)
	// Signer returns what signs checkpoints with a key of Traits.Algorithm.
	Signer(origin string, key checkpoint.Key) (checkpoint.Signer, error)
}

// Traits are the choices that the core makes differently for each kind.
type Traits struct {
	// Algorithm is the type of the key that identifies the log.
	Algorithm checkpoint.Algorithm
	// FixedKey forbids rotating that key.
	FixedKey bool
	// Timestamped means that timestamps are public. The log then signs a fresh
	// checkpoint within each minute, and never runs far ahead of the clock.
	Timestamped bool
	// Dated means that timestamps are public only in leaves. The log never waits for
	// a clock and needs no heartbeat, and no one clock can set it far ahead.
	Dated bool
	// SignsKind gives checkpoints a line from each key that names the log's kind.
	SignsKind bool
	// Lookup means that dedup keys are leaf hashes, so the lookup route works.
	Lookup bool
	// Salt is how many bytes at the start of each entry the frontend fills at random, once
	// the ticket has its ID. No two entries then have the same dedup key.
	Salt int
	// AttestationSize is the most bytes that an [Attester] signs for one entry, if
	// not [DefaultAttestationSize]. It bounds the entries of a ticket.
	AttestationSize int
	// FreezeAt is when the log freezes by itself, or zero for never.
	FreezeAt time.Time
}

// DefaultAttestationSize has room for any classical signature and its context.
const DefaultAttestationSize = 512

// An Attester is a Kind that signs each published entry, as a CT log does with an
// SCT. The result goes into the receipt. A duplicate gets its first index and timestamp.
type Attester interface {
	Attest(ctx context.Context, key checkpoint.Key, entry []byte, index, timestamp int64) ([]byte, error)
}

// An Attacher is a Kind that publishes a file for each bundle that a round adds to, as a trail does
// with its bodies. The file is written before the bundle is. It is no attachment in the sense of
// [Builder.Inspect], as it may be changed or deleted later.
type Attacher interface {
	// Attach returns the file for some queued entries, of which the first has that index.
	// It is pure, as [Builder.AppendLeaf] is.
	Attach(entries [][]byte, first, timestamp int64) File
}

// A Publisher is a Kind that publishes JSON files of its own beside log.json.
// They are written again whenever the config changes.
type Publisher interface {
	Files(about About, key checkpoint.Key) ([]File, error)
}

// A Reporter is a Kind with gauges. Report is called when its log is loaded.
type Reporter interface {
	Report(m metrics.Recorder)
}

// A Placer is a Kind that ties a log's origin to where the log is served. An
// origin is permanent, so a log is not created where it doesn't belong.
type Placer interface {
	// CheckPlace takes the log's submission URL, without its scheme.
	CheckPlace(origin, url string) error
}

// A File is a public file, by its path below the log's URL.
type File struct {
	Path string
	Data []byte
}

// About is the content of a log's log.json.
type About struct {
	Origin        string   `json:"origin"`
	Kind          string   `json:"kind"`
	Keys          []string `json:"keys"`
	SubmissionURL string   `json:"submission_url"`
	MonitoringURL string   `json:"monitoring_url"`
	// Private means that only the log's readers may have its files, or a copy.
	Private bool `json:"private,omitempty"`
	// SealedSize is the log's final size, once it is sealed in the home that wrote this.
	SealedSize *int64 `json:"sealed_size,omitempty"`
	// MaxBatchEntries is set if the log takes fewer than [MaxTicketEntries] at once.
	MaxBatchEntries int `json:"max_batch_entries,omitempty"`
	// RetiredKeys signed earlier checkpoints, and sign no more.
	RetiredKeys []string `json:"retired_keys,omitempty"`
	// Witnesses are the verifier keys of the witnesses that the log asks.
	Witnesses []string `json:"witnesses,omitempty"`
	// WitnessNames are the policy's names for them, which the status route uses.
	// Only the explorer is given these.
	WitnessNames []string `json:"-"`
}

// SealedAt reports whether the log is sealed, and at that size.
func (a About) SealedAt(size int64) bool { return a.SealedSize != nil && *a.SealedSize == size }

// Status is the answer of a log's status route.
type Status struct {
	State            string   `json:"state"`
	Size             int64    `json:"size"`
	Reason           string   `json:"reason"`
	BehindSeconds    float64  `json:"behind_seconds"`
	MissingWitnesses []string `json:"missing_witnesses"`
	Parked           int64    `json:"parked"`
	Problem          string   `json:"problem"`
	Sealed           bool     `json:"sealed,omitempty"`
	// Bodies is set by a [StatusReporter] whose bodies may be erased.
	Bodies *BodiesStatus `json:"bodies,omitempty"`
}

// A StatusReporter is a Kind that adds to its log's status.
type StatusReporter interface {
	AddStatus(s *Status, stored Stored, now time.Time) error
}

// QuoteIfOdd is for [Format.Describe]. It quotes a writer's text if that has an escape
// or a separator, so that it can't pass for another field or line of the description.
func QuoteIfOdd(text, separators string) string {
	if quoted := strconv.Quote(text); quoted[1:len(quoted)-1] != text || strings.ContainsAny(text, separators) {
		return quoted
	}
	return text
}

// A Stamper is a Kind whose leaf is a header of the log's own, and then the bytes
// that were sent. The header goes into the receipt, so that a writer who can't read
// the log can still rebuild its leaves.
type Stamper interface {
	// Header returns the header of a queued entry: UTF-8 text of a few kilobytes at most.
	// It is pure, and the same for all the entries of a ticket.
	Header(entry []byte, timestamp int64) []byte
}

// An Attributor is the Format of a [Stamper] whose headers say who and when. Any
// log can hold such text, so a reader trusts it only if the log has signed its kind.
// The times never go back as the index grows.
type Attributor interface {
	// CutHeader reads the header at the start of a leaf, and returns what follows.
	CutHeader(leaf []byte) (a Attribution, rest []byte, ok bool)
	// LeafHash returns the hash of the leaf that has a header and an entry. It is zero if
	// they don't belong together, or don't settle the leaf.
	LeafHash(header, entry []byte) tlog.Hash
}

// LeafHash returns the hash of a leaf in a format, which may be nil or have no headers.
func LeafHash(format Format, header, entry []byte) tlog.Hash {
	if attributor, ok := format.(Attributor); ok && len(header) > 0 {
		return attributor.LeafHash(header, entry)
	}
	return tiles.LeafHash(slices.Concat(header, entry))
}

// An Attribution is what a log recorded about who sent an entry, and when.
type Attribution struct {
	Time time.Time
	Sender
	// Removes is set if the sender is an eraser, or the log itself, and no writer.
	Removes *Removal
}

// TimeLayout is how an attribution's time is written, in UTC.
const TimeLayout = "2006-01-02T15:04:05.000Z"

// FormatTime writes a time in that layout.
func FormatTime(t time.Time) string { return t.UTC().Format(TimeLayout) }

// ProofExtra returns what the proof of a leaf with a header carries, so that the
// leaf can be rebuilt from a file: the header, and the entry too if that is a
// file's digest. It is nil for a leaf with no header.
func ProofExtra(header, entry []byte) []byte {
	if _, _, isDigest := digest.Parse(entry); isDigest && header != nil {
		return slices.Concat(header, entry)
	}
	return header
}
