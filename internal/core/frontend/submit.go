package frontend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	// maxWait runs from when the body has arrived. It leaves time for a proof
	// within API Gateway's 30 s.
	maxWait = 20 * time.Second
	// maxCall bounds each of the two storage steps that come before the wait.
	maxCall = 7 * time.Second
	// wakeInterval is how often a waiting writer repeats its wake-up, in case the sequencer died.
	wakeInterval = 4 * time.Second

	maxIdempotencyKey = 255
)

// submit takes a write from its request to its receipt.
func (a *api) submit(w http.ResponseWriter, r *http.Request, route kind.Route) error {
	ctx := r.Context()
	identify := a.writer
	if route.ForErasers {
		identify = a.eraser
	}
	writer, err := identify(w, r)
	if err != nil {
		return err
	}
	retryKey := r.Header.Get("Idempotency-Key")
	if len(retryKey) > maxIdempotencyKey {
		return kind.Refuse(http.StatusBadRequest, "the Idempotency-Key is over %d bytes; use a shorter one, such as a UUID", maxIdempotencyKey)
	}
	if route.ForShippers {
		a.health.hasShippers.Store(true)
	}
	// A retry may only be asking for its receipt, which any log can give.
	if retryKey == "" {
		if _, err := a.admit(ctx, w, route, false); err != nil {
			return err
		}
	}

	memory := share{of: &a.memory}
	defer memory.resize(0)
	submission, err := a.parse(r, route, writer, &memory)
	if err != nil {
		return err
	}
	if route.ForShippers {
		return a.ship(w, r, route, writer, submission, &memory)
	}
	async := prefersAsync(r.Header)
	var sent progress
	if retryKey == "" && a.mayShare(route, submission) {
		sent, err = a.sendShared(ctx, w, route, writer, &submission, async)
	} else {
		sent, err = a.sendAlone(w, r, route, writer, &submission, &memory)
	}
	if err != nil {
		return err
	} else if sent.logged && !async {
		return a.answerLogged(ctx, w, submission, sent)
	}

	// Each of the other answers holds the ticket's URL.
	t := sent.ticket
	if err := a.syncTicket(ctx, t); err != nil {
		return err
	}
	if async {
		w.Header().Set("Preference-Applied", "respond-async")
		return a.accepted(w, t)
	}
	why := fmt.Sprint("wasn't published within ", maxWait)
	if sent.unanswered {
		why = "no sequencer has started yet"
	}
	w.Header().Set("Location", a.location(t))
	return kind.Refuse(http.StatusGatewayTimeout, "the ticket is queued, and %s; don't send it again, but ask for its indexes at %s", why, a.location(t))
}

// progress is how far a ticket that is queued has come.
type progress struct {
	ticket ticket
	// unanswered means that no sequencer starts for it.
	unanswered bool
	// logged means that it has a receipt, which gave results, or is damaged.
	logged  bool
	results []kind.Result
	damage  error
}

// read takes in the ticket's receipt, unless that is nil.
func (p *progress) read(receipt []byte) {
	if p.logged = receipt != nil; p.logged {
		p.results, p.damage = logstore.DecodeReceipt(receipt)
	}
}

// sendAlone queues a submission as a ticket of its own, and waits for that unless the writer prefers not to.
func (a *api) sendAlone(w http.ResponseWriter, r *http.Request, route kind.Route, writer kind.Sender, s *kind.Submission, memory *share) (sent progress, err error) {
	ctx, labels, deadline := r.Context(), a.retryLabels(r, route, writer), time.Now().Add(maxWait)
	if sent.ticket, err = a.newTicket(s, labels); err != nil {
		return sent, err
	}
	if labels != nil {
		receipt, err := a.earlierReceipt(ctx, a.asStored(sent.ticket, writer))
		if sent.read(receipt); sent.logged || err != nil {
			sent.ticket.key = store.QueueKey{} // This attempt stores no item.
			return sent, err
		}
	}
	shards, err := a.admitEntries(ctx, w, route, s)
	if err != nil {
		return sent, err
	}
	sent.ticket.key.Shard %= uint8(shards)
	stored := a.asStored(sent.ticket, writer)
	if sent.unanswered, err = a.enqueue(ctx, stored, s.Entries); err != nil {
		return sent, err
	}
	s.Entries = nil
	memory.resize(min(memory.held, smallBody))
	if !prefersAsync(r.Header) {
		a.await(ctx, stored, deadline, &sent)
	}
	return sent, nil
}

// admitEntries is the last check of a submission. It returns how many shards its ticket may go to.
func (a *api) admitEntries(ctx context.Context, w http.ResponseWriter, route kind.Route, s *kind.Submission) (shards int, err error) {
	if shards, err = a.admit(ctx, w, route, s.Deferrable); err != nil {
		return 0, err
	}
	return shards, a.checkDailyCap(ctx, w, route, len(s.Entries))
}

// earlierReceipt returns the receipt of a ticket that is being sent again, or nil.
func (a *api) earlierReceipt(ctx context.Context, t ticket) ([]byte, error) {
	readCtx, cancel := context.WithTimeout(ctx, maxCall)
	defer cancel()
	receipt, err := a.stored.Receipt(readCtx, t.id)
	if err != nil && ctx.Err() == nil {
		a.recordWrite(t, err)
	}
	return receipt, err
}

func (a *api) answerLogged(ctx context.Context, w http.ResponseWriter, submission kind.Submission, sent progress) error {
	var response kind.Response
	t, err := sent.ticket, sent.damage
	if err == nil {
		response, err = submission.Answer(kind.Outcome{
			Results: t.own(sent.results),
			Prove:   func(index int64, extra []byte) (kind.Response, error) { return a.prove(ctx, index, extra) },
			Include: func(index int64) (kind.Inclusion, error) { return a.include(ctx, index) },
		})
	}
	if err != nil {
		// The entries are logged, so tell the writer where to find their indexes.
		if a.syncTicket(ctx, t) == nil {
			w.Header().Set("Location", a.location(t))
		}
		return err
	}
	write(w, cmp.Or(submission.Status, http.StatusOK), response)
	return nil
}

// parse reads a request, and has the kind make entries of it.
func (a *api) parse(r *http.Request, route kind.Route, writer kind.Sender, memory *share) (kind.Submission, error) {
	gzipped, err := isGzipped(r.Header, route)
	if err != nil {
		return kind.Submission{}, err
	}
	body, err := readBody(r, route, memory)
	if err != nil {
		return kind.Submission{}, err
	}
	var altered error
	switch {
	case gzipped:
		body, err = gunzip(r.Header, body, route, memory)
	case route.ForShippers:
		// The bytes that a gateway has replaced are gone, and to refuse would lose the other events too.
		if checkLength(r.Header, body) != nil {
			a.Logger.WarnContext(r.Context(), "a shipper's batch arrived with U+FFFD for bytes that weren't UTF-8; label it application/octet-stream to keep them", "log", a.log.Name)
		}
		err = cmp.Or(checkDigest(r.Header, body), refuseUnlabelledGzip(body))
	default:
		altered = cmp.Or(checkLength(r.Header, body), checkDigest(r.Header, body))
	}
	if err != nil {
		return kind.Submission{}, err
	}
	submission, err := route.Submit(kind.Request{
		Sender: writer, Header: r.Header, Query: r.URL.Query(), Body: body, Now: a.Now(), Metrics: a.metrics(), Stored: storedLog{r.Context(), a}, Memory: memory,
	})
	// The kind goes first, as it can say better why a body was altered.
	return submission, cmp.Or(err, altered)
}

// retryLabels returns what sets a write with an Idempotency-Key apart, besides its entries. It is nil for any other.
func (a *api) retryLabels(r *http.Request, route kind.Route, writer kind.Sender) []string {
	retryKey := r.Header.Get("Idempotency-Key")
	if retryKey == "" {
		return nil
	}
	labels := []string{a.log.Name, writer.Name, route.Path, retryKey}
	if writer.Issuer != "" {
		labels = append(labels, writer.Issuer, writer.Subject)
	}
	return labels
}

// newTicket makes a submission one ticket, and leaves its entries as they are to be queued. The
// ticket's shard is a random byte, still to be reduced.
func (a *api) newTicket(s *kind.Submission, retryLabels []string) (ticket, error) {
	if n, most := len(s.Entries), min(logstore.MaxEntries(a.log.Kind), a.log.MaxBatchEntries); n == 0 || n > most {
		return ticket{}, kind.Refuse(http.StatusRequestEntityTooLarge, "a ticket holds 1 to %d entries; split the request", most)
	}
	if queuedSize(s.Prefix, s.Entries) > kind.MaxTicketBytes {
		return ticket{}, errOverSize(s.Prefix, kind.MaxTicketBytes)
	}
	s.Entries = withPrefix(s.Prefix, s.Entries)
	t, err := a.randomTicket(a.Now())
	if retryLabels != nil {
		t.id = idempotentID(s.Entries, retryLabels...)
	}
	return t, cmp.Or(err, a.salt(s.Entries))
}

func queuedSize(prefix []byte, entries [][]byte) int {
	size := len(entries) * len(prefix)
	for _, entry := range entries {
		size += len(entry)
	}
	return size
}

func errOverSize(prefix []byte, limit int) error {
	if len(prefix) == 0 {
		return kind.Refuse(http.StatusRequestEntityTooLarge, "a ticket holds at most %d bytes; split the request", limit)
	}
	return kind.Refuse(http.StatusRequestEntityTooLarge, "with %d bytes an entry to name its writer, the batch is over %d bytes; split it", len(prefix), limit)
}

// withPrefix returns entries that each start with a prefix.
func withPrefix(prefix []byte, entries [][]byte) [][]byte {
	if len(prefix) == 0 {
		return entries
	}
	all, prefixed := make([]byte, 0, queuedSize(prefix, entries)), make([][]byte, len(entries))
	for i, entry := range entries {
		start := len(all)
		all = append(append(all, prefix...), entry...)
		prefixed[i] = all[start:]
	}
	return prefixed
}

// salt fills in the start of each entry, for a kind that asks. A ticket's ID must not depend on it.
func (a *api) salt(entries [][]byte) error {
	size := a.log.Kind.Traits().Salt
	if size == 0 {
		return nil
	}
	salts := make([]byte, size*len(entries))
	_, err := io.ReadFull(a.Rand, salts)
	for i, entry := range entries {
		copy(entry[:size], salts[i*size:])
	}
	return err
}

// idempotentID is the same for the same labels and entries, in every version.
func idempotentID(entries [][]byte, labels ...string) logstore.TicketID {
	h := sha256.New()
	for _, label := range labels {
		fmt.Fprintf(h, "%d:%s", len(label), label)
	}
	var length [4]byte
	for _, entry := range entries {
		binary.BigEndian.PutUint32(length[:], uint32(len(entry)))
		h.Write(length[:])
		h.Write(entry)
	}
	return logstore.TicketID(h.Sum(nil))
}

// enqueue runs to its end even if the writer hangs up, so that a stored item
// isn't left with nobody woken for it.
func (a *api) enqueue(ctx context.Context, t ticket, entries [][]byte) (unanswered bool, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxCall)
	defer cancel()
	err = a.stored.EnqueueUnsynced(ctx, t.key, t.id, entries)
	// An item that hasn't been synced doesn't yet show that storage works.
	if err != nil || a.Store.Sync == nil {
		a.recordWrite(t, err)
	}
	if err != nil {
		return false, err
	}
	return a.wake(ctx), nil
}

// syncTicket makes a queued ticket durable. It comes before any answer that holds the
// ticket's URL, which promises that the ticket survives a power cut. A 200 needs no
// sync, because its round has committed.
func (a *api) syncTicket(ctx context.Context, t ticket) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxCall)
	defer cancel()
	err := a.stored.Sync(ctx, t.key)
	a.recordWrite(t, err)
	return err
}

// wake starts a sequencer. It never fails a request, since the schedule starts one too.
// It reports whether wake-ups go unanswered, in which case a writer shouldn't wait:
// waiting writers may be using the capacity that a sequencer needs to start.
func (a *api) wake(ctx context.Context) (unanswered bool) {
	err := a.Waker.Wake(ctx, a.log.Name)
	if err != nil && ctx.Err() == nil {
		a.Logger.WarnContext(ctx, "no sequencer was woken, so entries wait for the schedule", "log", a.log.Name, "error", err)
	}
	return errors.Is(err, lock.ErrUnanswered)
}

// await waits for a stored ticket's receipt, until the deadline or until wakes go unanswered.
func (a *api) await(ctx context.Context, t ticket, deadline time.Time, p *progress) {
	for turn := 0; !p.unanswered && ctx.Err() == nil && time.Until(deadline) > 0; turn++ {
		turnCtx, cancel := context.WithTimeout(ctx, min(wakeInterval, time.Until(deadline)))
		p.unanswered = turn > 0 && a.wake(turnCtx)
		for !p.unanswered && turnCtx.Err() == nil {
			receipt, err := a.Store.Records.Await(turnCtx, a.log.Name, logstore.ReceiptKey(t.id))
			if err == nil {
				cancel()
				a.recordWrite(t, nil)
				p.read(receipt)
				return
			}
			// The ticket is safe in the queue, so a failed read only means waiting on.
			_ = wait.For(turnCtx, 250*time.Millisecond)
		}
		cancel()
	}
}

func prefersAsync(header http.Header) bool {
	for preference := range strings.SplitSeq(strings.Join(header["Prefer"], ","), ",") {
		if name, _, _ := strings.Cut(preference, ";"); strings.EqualFold(strings.TrimSpace(name), "respond-async") {
			return true
		}
	}
	return false
}
