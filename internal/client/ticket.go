package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/digest"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// maxResends bounds how often a batch is sent again because the log doesn't know
// the ticket that it gave.
const maxResends = 3

// notLogged marks the error of a batch that is certainly not logged.
type notLogged struct{ error }

func (n notLogged) Unwrap() error { return n.error }

// withDuplicates asks which entries the log had already.
const withDuplicates = "?duplicates=1"

// send logs a batch as one ticket, which is the same for the same key.
func (w *Writer) send(ctx context.Context, b batch) ([]Added, error) {
	entries, _ := b.split()
	if len(entries) == 0 {
		return nil, nil
	}
	if b.proving {
		return w.sendProving(ctx, b.key, entries[0])
	}
	contentType, body := encodeBatch(entries)
	c := w.post("add-batch"+withDuplicates, contentType, body)
	r, _, err := w.submit(ctx, c, b.key)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Indexes    []int64
		Duplicates []bool
		Header     string
	}
	if json.Unmarshal(r.body, &answer) != nil || len(answer.Indexes) != len(entries) || len(answer.Duplicates) != len(entries) || slices.Min(answer.Indexes) < 0 {
		return nil, fmt.Errorf("%s did not answer with an index and a duplicate mark for each of %d entries; check that it is a Kiln log, and is up to date", c.url, len(entries))
	}
	var header []byte
	if answer.Header != "" {
		header = []byte(answer.Header)
	}
	added := make([]Added, len(entries))
	for i, entry := range entries {
		added[i] = Added{Entry: entry, Index: answer.Indexes[i], Duplicate: &answer.Duplicates[i], Header: header}
	}
	return added, nil
}

// encodeBatch makes a bundle of some entries, or JSON if one is too large for that.
func encodeBatch(entries []Entry) (contentType string, body []byte) {
	if !slices.ContainsFunc(entries, func(e Entry) bool { return len(e.Data) > tiles.MaxEntry }) {
		for _, entry := range entries {
			body = tiles.AppendEntry(body, entry.Data)
		}
		return "application/octet-stream", body
	}
	encoded := make([]string, len(entries))
	for i, entry := range entries {
		encoded[i] = base64.StdEncoding.EncodeToString(entry.Data)
	}
	body, _ = json.Marshal(map[string][]string{"entries": encoded}) // Strings always can be.
	return "application/json", body
}

// sendProving logs one entry as a ticket, and has the write side prove it.
func (w *Writer) sendProving(ctx context.Context, key string, entry Entry) ([]Added, error) {
	// A call with a nil body would be a GET.
	c := w.post("add?proof=1", "application/octet-stream", append([]byte{}, entry.Data...))
	r, followed, err := w.submit(ctx, c, key)
	if err == nil && followed {
		// A ticket's URL gives only indexes. The same request now finds its receipt.
		r, err = w.source.caller.do(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	proof, err := ParseProof(r.body)
	if err != nil {
		return nil, fmt.Errorf("%s did not answer with a proof: %w", c.url, err)
	}
	// The extra line holds any header, and after it the entry if that is a digest.
	added := Added{Entry: entry, Index: proof.Index, Header: proof.Extra, proof: &proof}
	if _, _, isDigest := digest.Parse(entry.Data); isDigest {
		added.Header = bytes.TrimSuffix(proof.Extra, entry.Data)
	}
	return []Added{added}, nil
}

// submit makes a POST under a key, and returns its answer. If the log had only
// queued it, that is the answer of the ticket, which it has followed.
func (w *Writer) submit(ctx context.Context, c call, key string) (r reply, followed bool, err error) {
	c.header.Set("Idempotency-Key", key)
	hopeless := c.final
	queued := func(e *statusError) bool {
		return e.status == http.StatusGatewayTimeout && e.header.Get("Location") != ""
	}
	c.final = func(e *statusError) bool { return queued(e) || hopeless(e) }
	for resends := 0; ; resends++ {
		r, err = w.source.caller.do(ctx, c)
		var refused *statusError
		var noToken *tokenError
		switch {
		case errors.As(err, &noToken) && !noToken.retried && resends == 0:
			return reply{}, false, notLogged{err}
		case !errors.As(err, &refused):
		case queued(refused):
			r, err = reply{status: http.StatusAccepted, header: refused.header}, nil
		case refused.status < http.StatusInternalServerError && !refused.retried && resends == 0:
			return reply{}, false, notLogged{err}
		}
		if err != nil || r.status != http.StatusAccepted {
			return r, false, err
		}
		r, err = w.follow(ctx, r.header.Get("Location"))
		if !hasStatus(err, http.StatusNotFound) || resends == maxResends {
			return r, true, err
		}
	}
}

// follow waits for a ticket's receipt. Of its Location it takes only the ID.
func (w *Writer) follow(ctx context.Context, location string) (reply, error) {
	u, err := url.Parse(location)
	if err != nil || location == "" {
		return reply{}, errors.New("the log queued the entries, but gave no ticket to follow")
	}
	c := call{url: w.url + "/tickets/" + path.Base(u.EscapedPath()) + withDuplicates, token: w.token, limit: maxFileBytes, patience: writePatience}
	start := time.Now()
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		r, err := w.source.caller.do(ctx, c)
		if err != nil || r.status == http.StatusOK {
			return r, err
		}
		waiting := fmt.Errorf("the entries are queued but not yet published; `kiln status` says why, and %s will give their indexes", c.url)
		pause := max(backoff, retryAfter(r.header))
		if time.Since(start)+pause > writePatience {
			return reply{}, waiting
		}
		w.source.caller.warnIfSlow(time.Since(start), waiting)
		if err := wait.For(ctx, pause); err != nil {
			return reply{}, err
		}
	}
}

// ProveAdded returns a checked proof for each entry of a batch that [Writer.Add] reported.
func (t *Target) ProveAdded(ctx context.Context, trust Trust, added []Added) ([]Proof, error) {
	if given := added[0].proof; given != nil {
		c, err := trust(given.Checkpoint)
		if err != nil {
			return nil, fmt.Errorf("bad checkpoint: %w", err)
		}
		if !given.Includes(c.Tree, kind.LeafHash(t.kinds[c.Kind].Format, added[0].Header, added[0].Data)) {
			return nil, errors.New("the proof that the log gave doesn't lead from this entry to its checkpoint")
		}
		return []Proof{*given}, nil
	}
	c, err := t.Checkpoint(ctx, trust, lastOf(added).Index+1)
	if err != nil {
		return nil, err
	}
	prove, proofs := t.HashReader().Prover(ctx, c), make([]Proof, len(added))
	for i, e := range added {
		if proofs[i], err = prove.Entry(e.Index, kind.LeafHash(t.kinds[c.Kind].Format, e.Header, e.Data)); err != nil {
			return nil, err
		}
		proofs[i].Extra = kind.ProofExtra(e.Header, e.Data)
	}
	return proofs, nil
}

// lastOf returns the entry with the highest index.
func lastOf(added []Added) Added {
	return slices.MaxFunc(added, func(x, y Added) int { return cmp.Compare(x.Index, y.Index) })
}
