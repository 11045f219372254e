package kind

import (
	"context"
	"crypto"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

// A Client is what the command line knows of a kind. It has no settings, and
// needs only Format and AddRoute.
type Client struct {
	Format
	// Archive takes Format's place for a copy of a log that predates some of its rules.
	Archive Format
	// AddRoute is the path that takes one entry.
	AddRoute string
	// Metadata names the JSON files that such a log publishes beside log.json.
	Metadata []string
	// Verbatim means that the log takes any bytes, and that they are the whole entry.
	Verbatim bool
	// MaxHeader is the most that a [Stamper] puts before an entry, which counts
	// towards a ticket's size.
	MaxHeader int
	// Recognizes tells the kind's entries, in a log of plain bundles with no log.json.
	// KeyFile then names the file of PublishedKeys, which settles that a log is of the kind.
	Recognizes func(entry []byte) bool
	KeyFile    string
	// Checks says what the Format's Check adds to an audit, in a phrase.
	Checks string

	// AddWith names the program that writes to such a log, if the command line can't,
	// and Setup makes that program's files. AddRoute must refuse an empty body.
	AddWith string
	Setup   func(Setup) ([]SetupFile, error)

	// OwnsKey reports whether only this kind signs with such a verifier key.
	OwnsKey func(verifierKey string) bool
	// SignedAt returns the time in a checkpoint's signature by such a key, if any.
	SignedAt func(signature []byte) time.Time
	// PublishedKeys reads the JSON in which such logs publish their keys. It returns
	// none for any other JSON.
	PublishedKeys func(text []byte) ([]PublishedKey, error)
	// VerifierKey writes a bare public key as such a log's, if it can be one.
	VerifierKey func(origin string, public crypto.PublicKey) (string, bool)

	// Submitter is set if the log takes no batches of bytes, but one file a request,
	// and signs its answer with one of keys. Input and Statement name the two for people.
	Submitter        func(w Writer, keys []string) (Submit, error)
	Input, Statement string
	// IsInput reports whether a file looks like one for the Submitter.
	IsInput func(file []byte) bool

	// Workload makes up requests. A kind with a Submitter ignores size and batch.
	Workload func(size, batch int, keys []string) (Workload, error)
	// TestRoot returns the trust anchor that a log needs to accept them.
	TestRoot func() []byte
}

// A PublishedKey is a log's public key, and what was published with it.
type PublishedKey struct {
	// SPKI is the key, as a SubjectPublicKeyInfo.
	SPKI []byte
	// Origin is empty if nothing gives it.
	Origin string
	// URLs are the log's, with no slash at their end.
	URLs []string
	// Named, if set, writes it as a verifier key, where its type doesn't settle how.
	Named func(origin string) string
}

// A Writer calls a log's routes.
type Writer interface {
	Get(ctx context.Context, route string) ([]byte, error)
	Post(ctx context.Context, route, contentType string, body []byte) ([]byte, error)
}

// A Submit logs one file, and checks the answer.
type Submit func(ctx context.Context, file []byte) (Statement, error)

// A Statement is what a log has signed about an entry.
type Statement struct {
	Assignment
	Time time.Time
	// Answer is the log's JSON, and Signer the verifier key that signed it.
	Answer []byte
	Signer string
}

// An Assignment is a log's word that its tree has a leaf at an index.
type Assignment struct {
	Index int64
	// LeafHash leaves out a [Stamper]'s header.
	LeafHash tlog.Hash
}

// A Workload makes requests from numbers, the same for the same number, so that
// nothing but the answers has to be kept for checking.
type Workload struct {
	Format             Format
	Route, ContentType string
	// Entries is how many one request holds.
	Entries int
	// AppendBody adds request n's body to b.
	AppendBody func(b []byte, n uint64) []byte
	// Assignments reads an answer to request n.
	Assignments func(n uint64, answer []byte) ([]Assignment, error)
}

// A Setup is what another program must be told, to use a log.
type Setup struct {
	Origin string
	// Keys are the verifier keys to trust, retired ones included.
	Keys []string
	// URL is the log's write side, and Token a writer's, or empty.
	URL, Token string
	// With holds files of the user's, whose other settings are to be kept.
	With []File
}

// A SetupFile is one of that program's files.
type SetupFile struct {
	File
	// Secret means that it may hold the token.
	Secret bool
}
