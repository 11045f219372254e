package kind

import (
	"context"
	"crypto"

	"golang.org/x/mod/sumdb/tlog"
)

// A Client is what the command line knows of a kind. It has no settings, and
// needs only Format and AddRoute.
type Client struct {
	// Format and the four fields after it say how such a log is read.
	Format
	// Archive takes Format's place for a copy of a log that predates some of its rules.
	Archive Format
	// Metadata names the JSON files that such a log publishes beside log.json.
	Metadata []string
	// Checks says what the Format's Check adds to an audit, in a phrase.
	Checks string
	// Recognizes reports whether a leaf, read as plain bytes, has this kind's form. Unless
	// the log's kind is authenticated, such a leaf is undecided for every term.
	Recognizes func(entry []byte) bool

	// AddRoute is the path that takes one entry. Entries are written as batches of
	// Bytes, unless one of Files and Program is set.
	AddRoute string
	Bytes    ByteWrites
	Files    *FileWrites
	Program  *ProgramWrites
	// Workload, if set, makes up requests. A kind with Files ignores size and batch.
	Workload func(size, batch int, keys []string) (Workload, error)

	Keys KeyForms
}

// ByteWrites describes a log that takes batches of bytes.
type ByteWrites struct {
	// Verbatim means that the log takes any bytes, and that they are the whole entry.
	Verbatim bool
	// MaxHeader is the most that a [Stamper] puts before an entry, which counts
	// towards a ticket's size.
	MaxHeader int
}

// FileWrites describes a log that takes one file a request, and answers with an [SCT].
type FileWrites struct {
	// Noun is what messages call such a file, and Is reports whether a file looks like one.
	Noun string
	Is   func(file []byte) bool
	// Submitter returns what logs a file, and checks the answer with one of keys.
	Submitter func(w Writer, keys []string) (Submit, error)
	// TestRoot returns the trust anchor that a log needs to accept the Workload's files.
	TestRoot func() []byte
}

// ProgramWrites describes a log that another program writes to. Its AddRoute must
// refuse an empty body.
type ProgramWrites struct {
	// Name is the program's, and Setup makes its files.
	Name  string
	Setup func(Setup) ([]SetupFile, error)
}

// KeyForms describes keys, and files of keys, that are a kind's own. Any field may be nil.
type KeyForms struct {
	// Owns reports whether only this kind signs with such a verifier key.
	Owns func(verifierKey string) bool
	// SignedAt returns the time in a checkpoint's signature by such a key, in milliseconds
	// since 1970.
	SignedAt func(signature []byte) int64
	// Published reads the JSON in which such logs publish their keys. It returns
	// none for any other JSON.
	Published func(text []byte) ([]PublishedKey, error)
	// VerifierKey writes a bare public key as such a log's, if it can be one.
	VerifierKey func(origin string, public crypto.PublicKey) (string, bool)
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
type Submit func(ctx context.Context, file []byte) (SCT, error)

// An SCT is a log's signed answer to a submitted file.
type SCT struct {
	Assignment
	// Answer is the log's JSON.
	Answer []byte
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
