package witness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/kiln-log/kiln/internal/core/wait"
)

// An aheadError is a witness's report that it holds a larger tree than the log's.
type aheadError struct{ held, size int64 }

func (e aheadError) Error() string {
	return fmt.Sprintf("it says that it has seen size %d, and the log is at %d; check whether the log was rolled back", e.held, e.size)
}

// ask returns an endpoint's signature lines, not yet verified.
func (g *Group) ask(ctx context.Context, e *endpoint, signed []byte, size int64, prove Prover) ([]byte, error) {
	e.size = min(e.size, size)
	for range maxRequests {
		request := fmt.Appendf(nil, "old %d\n", e.size)
		if 0 < e.size && e.size < size {
			proof, err := prove(ctx, e.size)
			if err != nil {
				return nil, fmt.Errorf("proving consistency from size %d: %w", e.size, err)
			}
			for _, hash := range proof {
				request = fmt.Appendf(request, "%s\n", hash)
			}
		}
		status, reply, err := g.post(ctx, e, fmt.Appendf(request, "\n%s", signed))
		if err != nil {
			// A slow witness has likely taken the checkpoint. Guessing otherwise
			// would cost it two requests a round, and keep it too slow.
			e.size = size
			return nil, err
		}
		if status == http.StatusOK {
			e.size = size
			return reply, nil
		}
		held, err := strconv.ParseUint(string(bytes.TrimSpace(reply)), 10, 63)
		switch {
		case status != http.StatusConflict || err != nil || int64(held) == e.size:
			return nil, refusal(status, reply)
		case int64(held) > size:
			// The report isn't remembered, so a false one costs this round alone.
			return nil, aheadError{int64(held), size}
		}
		e.size = int64(held)
	}
	return nil, fmt.Errorf("it stated another size at each of %d requests", maxRequests)
}

func (g *Group) post(ctx context.Context, e *endpoint, body []byte) (status int, reply []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url+"/add-checkpoint", bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("User-Agent", "kiln")
	// A repeat is harmless. This entry isn't sent, and lets the transport retry
	// on a connection that the witness closed while the function was frozen.
	request.Header["Idempotency-Key"] = nil
	e.requests, e.askedAt = e.requests+1, g.pace.Now()
	response, err := g.client.Do(request)
	if err != nil {
		return 0, nil, errors.Unwrap(err) // It is a *url.Error, which repeats the URL.
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable {
		now := g.pace.Now()
		e.backoff = newBackoff(now, min(wait.RetryAfter(response.Header, now), maxBackoff))
		e.backoff.Size, e.backoff.Missing = e.size, true
	}
	reply, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	if len(reply) > maxReplyBytes {
		err = fmt.Errorf("its reply is over the limit of %d bytes", maxReplyBytes)
	}
	return response.StatusCode, reply, err
}

// causes holds what each of a witness's refusals usually means.
var causes = map[int]string{
	http.StatusNotFound:            "; it doesn't know this log, so send its operator what `kiln keys` prints, and check its URL",
	http.StatusForbidden:           "; it knows none of the keys that signed, so send its operator what `kiln keys` prints",
	http.StatusUnprocessableEntity: "; it holds a tree that this one doesn't extend, so check whether another log has this origin",
	http.StatusTooManyRequests:     "; it limits the rate of requests, so give the log a longer `interval`, or ask its operator for more",
}

func refusal(status int, reply []byte) error {
	cause := causes[status]
	if status/100 == 3 {
		cause = "; redirects aren't followed, so put its final URL in the policy"
	}
	return fmt.Errorf("it answered %d %.80q%s", status, bytes.TrimSpace(reply), cause)
}

// ErrOtherTree means that a witness holds another tree of the checkpoint's size.
var ErrOtherTree = errors.New("it holds another tree of this size")

// A SeenSize is how far one witness says that it has seen a log, or why it didn't say.
type SeenSize struct {
	Name string
	Size int64
	Err  error
}

// Seen asks every witness how far it has seen a log, given a signed checkpoint and its
// size. That size goes as the old one too, so no witness moves: one that holds it
// compares the roots, and any other states its own.
func (g *Group) Seen(ctx context.Context, signed []byte, size int64) []SeenSize {
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	request := fmt.Appendf(nil, "old %d\n\n%s", size, signed)
	all := make([]SeenSize, len(g.policy.Witnesses))
	_ = wait.Each(ctx, g.endpoints, len(g.endpoints), func(ctx context.Context, _ int, e *endpoint) error {
		status, reply, err := g.post(ctx, e, request)
		held, notSize := strconv.ParseUint(string(bytes.TrimSpace(reply)), 10, 63)
		for i, w := range g.policy.Witnesses {
			if g.byName[w.Name] != e {
				continue
			}
			all[i] = SeenSize{Name: w.Name, Size: size, Err: err}
			switch {
			case err != nil:
			case status == http.StatusOK:
				_, all[i].Err = w.Cosignature(noteText(signed), reply)
			case status == http.StatusConflict && notSize == nil && int64(held) != size:
				all[i].Size = int64(held)
			case status == http.StatusUnprocessableEntity, status == http.StatusConflict:
				// Earlier editions of the specification give 409 for another root.
				all[i].Err = ErrOtherTree
			default:
				all[i].Err = refusal(status, reply)
			}
		}
		return nil
	})
	return all
}
