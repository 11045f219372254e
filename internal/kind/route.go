package kind

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/metrics"
)

// The most that one ticket can hold, whatever its kind.
const (
	MaxTicketEntries = 10_000
	MaxTicketBytes   = 4 << 20
)

// The most that one request to a route for shippers can hold. The bytes count both as they are
// decoded and as they are queued.
const (
	MaxIngestEntries = 100_000
	MaxIngestBytes   = 32 << 20
)

// A Route is one path below a log's URL. It has Get or Submit, not both.
type Route struct {
	Path string
	// Get answers a GET.
	Get func() (Response, error)
	// Submit turns a POST into entries. By then the frontend has checked the
	// writer, and the body's size against MaxBody.
	Submit  func(Request) (Submission, error)
	MaxBody int
	// Batch is how many entries a request may hold, if that can be more than one. Such a
	// request may be compressed.
	Batch int
	// Shareable means that each submission is one entry, and that those of one sender may be in one ticket.
	Shareable bool
	// ForShippers means that its clients drop a batch on most 4xx answers, and send it again on a
	// 5xx. A submission may then be empty or need several tickets, keeps its place among its
	// writer's others, and is answered as soon as it is durable.
	ForShippers bool
	// TooLarge, if set, is more advice for a body over MaxBody.
	TooLarge string
	// ForErasers means that the route takes the tokens of the log's erasers, and not its writers'.
	// A log takes such a request even if it is frozen or has reached its daily cap.
	ForErasers bool
}

// Stored lets a kind read its log, in the frontend. Each call reads storage afresh.
type Stored interface {
	// Size returns that of the published checkpoint.
	Size() (int64, error)
	// Bundle returns the published leaves of the bundle that holds an index.
	Bundle(index int64) ([]Leaf, error)
	File(path string) ([]byte, error)
	// Progress reads a follower's record. One that is absent or damaged leaves record alone.
	Progress(slot string, record any) error
}

// A Sender is the writer that a request's token belongs to. It is empty in a log
// that is open to anyone.
type Sender struct {
	// Name is the writer's in the config.
	Name string
	// Issuer and Subject are an OIDC token's. Neither has a control character.
	Issuer, Subject string
}

// Identity returns the issuer, a space and the subject, or "" if there is no issuer.
func (s Sender) Identity() string {
	if s.Issuer == "" {
		return ""
	}
	return s.Issuer + " " + s.Subject
}

// A Request is a POST, read whole.
type Request struct {
	Sender  Sender
	Header  http.Header
	Query   url.Values
	Body    []byte
	Now     time.Time
	Metrics metrics.Recorder
	Stored  Stored
	// Memory is charged for Body already.
	Memory Memory
}

// Memory is a request's share of the frontend's memory budget.
type Memory interface {
	// Reserve charges for what a kind allocates, if that is much beyond the body. Its error is a [Refusal].
	Reserve(bytes int) error
}

// A Submission is what a request asks the log to take.
type Submission struct {
	Entries [][]byte
	// Prefix is queued before each entry.
	Prefix []byte
	// Deferrable submissions are the first to be refused under overload.
	Deferrable bool
	// Answer makes the response, once the entries are published. On a route for shippers they
	// need only be queued.
	Answer func(Outcome) (Response, error)
	// Status is the response's HTTP status. Zero means 200.
	Status int
}

// An Outcome is what became of a submission.
type Outcome struct {
	// Tickets is all that a route for shippers gets: the tickets that hold the entries, in order.
	Tickets []string
	// Results has one element for each entry.
	Results []Result
	// Prove returns the tlog-proof for an index, as a response. extra may be nil.
	Prove func(index int64, extra []byte) (Response, error)
	// Include returns the parts of that proof, for an answer in another form.
	Include func(index int64) (Inclusion, error)
}

// An Inclusion is the proof that the published checkpoint covers an index.
type Inclusion struct {
	Index int64
	Path  tlog.RecordProof
	Tree  tlog.Tree
	// Checkpoint is the whole note, with any witnesses' lines.
	Checkpoint []byte
	// Signers are verifier keys of the log's that signed it, those longest in use
	// first. A key that was added beside them may be left out.
	Signers []string
}

// A Result is what became of one entry.
type Result struct {
	Index     int64
	Duplicate bool
	// Attestation is what an [Attester] signed, such as an SCT.
	Attestation []byte
	// Header is what a [Stamper] put before the entry.
	Header []byte
}

// A Response is the body of a success.
type Response struct {
	ContentType string
	Body        []byte
}

// JSON returns a response that holds a value, and a final newline.
func JSON(value any) (Response, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return Response{"application/json", body.Bytes()}, err
}

// IndexesFor returns the function that answers a batch with {"indexes": […]}, and with
// the entries' header if they have one. If the query asks for "duplicates", the answer
// also says of each entry whether the log had it already.
func IndexesFor(query url.Values) (func(Outcome) (Response, error), error) {
	withDuplicates, err := QueryFlag(query, "duplicates")
	return func(o Outcome) (Response, error) {
		var body struct {
			Indexes    []int64 `json:"indexes"`
			Header     string  `json:"header,omitempty"`
			Duplicates []bool  `json:"duplicates,omitempty"`
		}
		for _, r := range o.Results {
			body.Indexes = append(body.Indexes, r.Index)
			if withDuplicates {
				body.Duplicates = append(body.Duplicates, r.Duplicate)
			}
		}
		if len(o.Results) > 0 {
			body.Header = string(o.Results[0].Header)
		}
		return JSON(body)
	}, err
}

// A Refusal is an error that the writer is shown, with an HTTP status.
type Refusal struct {
	Status int
	// Detail names the cause and the fix.
	Detail string
}

func (r *Refusal) Error() string { return r.Detail }

// Refuse returns a [Refusal].
func Refuse(status int, format string, args ...any) error {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

// QueryFlag reads a parameter that is on or off, such as proof=1.
func QueryFlag(query url.Values, name string) (bool, error) {
	switch value := query.Get(name); value {
	case "1", "true":
		return true, nil
	case "", "0", "false":
		return false, nil
	default:
		return false, Refuse(http.StatusBadRequest, "%s=%.20q means nothing; write %s=1, or leave it out", name, value, name)
	}
}
