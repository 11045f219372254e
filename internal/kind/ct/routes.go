package ct

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/kiln-log/kiln/internal/kind"
)

const (
	addChain    = "ct/v1/add-chain"
	addPreChain = "ct/v1/add-pre-chain"
	getRoots    = "ct/v1/get-roots"
)

const (
	// maxBody and maxChain limit one submission. Real chains have up to about
	// five certificates, of a few kilobytes each.
	maxBody  = 256 << 10
	maxChain = 16
	// freshFor is how long after its notBefore a certificate may still be
	// waiting to be issued. CAs backdate by up to two days.
	freshFor = 48 * time.Hour
)

// chainRequest is the body of add-chain and add-pre-chain.
type chainRequest struct {
	Chain [][]byte `json:"chain"`
}

// A refusal is why a submission isn't logged.
type refusal struct {
	// reason labels the metric of refusals, so it is a fixed word.
	reason string
	error
}

func refuse(reason, format string, args ...any) error {
	return &refusal{reason, fmt.Errorf(format, args...)}
}

// refuseUnsupported refuses a chain that Kiln can't check, though it may be valid.
func refuseUnsupported(format string, args ...any) error {
	return refuse("unsupported", "%s; this is a limit of Kiln's, and no sign of a mistake in the chain, so send it to another log", fmt.Sprintf(format, args...))
}

func (l *log) Routes() []kind.Route {
	// The routes apply maxBody themselves, so that a chain that is too large is
	// refused and counted like any other.
	return []kind.Route{
		{Path: addChain, Submit: l.route(false), MaxBody: kind.MaxTicketBytes},
		{Path: addPreChain, Submit: l.route(true), MaxBody: kind.MaxTicketBytes},
		{Path: getRoots, Get: l.listRoots},
	}
}

func (l *log) listRoots() (kind.Response, error) {
	set, err := l.roots()
	return set.response, err
}

func (l *log) route(precert bool) func(kind.Request) (kind.Submission, error) {
	return func(r kind.Request) (kind.Submission, error) {
		submission, err := l.submit(r, precert)
		if refused, ok := errors.AsType[*refusal](err); ok {
			r.Metrics.RecordFor(refusalsMetric, refused.reason, 1)
			err = &kind.Refusal{Status: http.StatusBadRequest, Detail: refused.Error()}
		}
		return submission, err
	}
}

func (l *log) submit(r kind.Request, precert bool) (kind.Submission, error) {
	chain, err := decodeChain(r.Body)
	if err != nil {
		return kind.Submission{}, err
	}
	if err := l.checkLeaf(chain[0], precert, r.Now); err != nil {
		return kind.Submission{}, err
	}
	if chain, err = l.checkChain(chain); err != nil {
		return kind.Submission{}, err
	}
	e, err := newEntry(chain, precert)
	if err != nil {
		return kind.Submission{}, err
	}
	return kind.Submission{Entries: [][]byte{e.marshal()}, Deferrable: canWait(chain[0], r.Now), Answer: answer}, nil
}

func decodeChain(body []byte) ([]*certificate, error) {
	if len(body) > maxBody {
		return nil, refuse("too_large", "the body of %d bytes is over the limit of %d; send only the leaf and its issuers", len(body), maxBody)
	}
	var request chainRequest
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &request); err != nil {
		if bytes.Contains(body, []byte("-----BEGIN")) {
			return nil, refuse("malformed", `the body holds PEM; send {"chain": [base64, …]} with no BEGIN and END lines, or use `+"`kiln add`")
		}
		return nil, refuse("malformed", `the body must be {"chain": [base64, …]}, each a DER certificate in standard base64: %.120q`, err.Error())
	}
	return parseChain(request.Chain)
}

// canWait reports whether no issuance hangs on a leaf's SCT: it is old, or it
// already carries SCTs. Chrome's policy asks that those be shed first.
func canWait(leaf *certificate, now time.Time) bool {
	notBefore, _ := leaf.dates()
	return notBefore != nil && now.Sub(*notBefore) > freshFor || leaf.has(oidSCTList)
}

func answer(o kind.Outcome) (kind.Response, error) {
	s, err := parseSCT(o.Results[0].Attestation)
	if err != nil {
		return kind.Response{}, err
	}
	return kind.JSON(s)
}
