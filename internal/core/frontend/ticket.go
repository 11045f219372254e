package frontend

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// A ticket is what a writer holds: the ticket's ID, and the key of the queue
// item that this attempt made.
type ticket struct {
	id  logstore.TicketID
	key store.QueueKey
	// place counts from 1 among the requests that share the ticket, and is 0 if none do.
	place uint16
}

// The first byte of the text that writers are given is its format. A shared ticket's ends with the place.
const ticketFormat, sharedTicketFormat = 1, 2

func (t ticket) String() string {
	b := t.key.Append(append([]byte{ticketFormat}, t.id[:]...))
	if t.place > 0 {
		b[0] = sharedTicketFormat
		b = binary.BigEndian.AppendUint16(b, t.place)
	}
	return base64.RawURLEncoding.EncodeToString(b)
}

func parseTicket(text string) (t ticket, ok bool) {
	const size = 1 + len(t.id) + store.QueueKeySize
	b, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(b) < size {
		return ticket{}, false
	}
	t = ticket{id: logstore.TicketID(b[1:]), key: store.QueueKeyFrom([store.QueueKeySize]byte(b[1+len(t.id):]))}
	if len(b) == size+2 {
		t.place = binary.BigEndian.Uint16(b[size:])
	}
	// The comparison checks the format and the length, and refuses the other spellings of base64.
	return t, t.key.Shard < store.MaxShards && t.String() == text
}

// own returns the holder's part of a ticket's results, or nil if they have no such place.
func (t ticket) own(results []kind.Result) []kind.Result {
	switch {
	case t.place == 0:
		return results
	case int(t.place) > len(results):
		return nil
	}
	return results[t.place-1 : t.place]
}

// randomTicket returns a ticket whose shard is a random byte, still to be reduced.
func (a *api) randomTicket(at time.Time) (ticket, error) {
	var random [32 + 8 + 1]byte
	_, err := io.ReadFull(a.Rand, random[:])
	return ticket{id: logstore.TicketID(random[:32]), key: store.NewQueueKey(random[40], at, [8]byte(random[32:]))}, err
}

// asStored returns a writer's ticket with the ID that it has in storage.
func (a *api) asStored(t ticket, writer kind.Sender) ticket {
	t.id = a.storedID(t.id, writer)
	return t
}

func (a *api) location(t ticket) string { return "/logs/" + a.log.Name + "/tickets/" + t.String() }

func (a *api) accepted(w http.ResponseWriter, t ticket) error {
	w.Header().Set("Location", a.location(t))
	w.Header().Set("Retry-After", "1")
	return writeJSON(w, http.StatusAccepted, map[string]string{"ticket": t.String()})
}

var errUnknownTicket = kind.Refuse(http.StatusNotFound, "this log knows no such ticket; check the ID, and note that receipts are kept for 30 days")

// ticket answers with a ticket's indexes, or says where the ticket is. In a private log only
// its sender may ask, and one token may be both an eraser's and a writer's.
func (a *api) ticket(w http.ResponseWriter, r *http.Request, text string) error {
	if !a.log.Private() {
		return a.ticketOf(w, r, text, kind.Sender{})
	}
	eraser := a.asEraser(r)
	if eraser != nil {
		if err := a.ticketOf(w, r, text, *eraser); !errors.Is(err, errUnknownTicket) {
			return err
		}
	}
	writer, err := a.writer(w, r)
	if err != nil && eraser != nil {
		return errUnknownTicket
	} else if err != nil {
		return err
	}
	return a.ticketOf(w, r, text, writer)
}

func (a *api) ticketOf(w http.ResponseWriter, r *http.Request, text string, writer kind.Sender) error {
	ctx := r.Context()
	t, ok := parseTicket(text)
	if !ok {
		return errUnknownTicket
	}
	indexes, err := kind.IndexesFor(r.URL.Query())
	if err != nil {
		return err
	}
	id := a.storedID(t.id, writer)
	receipt, err := a.stored.Receipt(ctx, id)
	if err != nil {
		return err
	}
	if receipt == nil {
		where, stored, err := a.stored.FindItem(ctx, t.key)
		if err != nil {
			return err
		}
		if item, err := logstore.DecodeItem(stored); a.log.Private() && err == nil && item.Ticket != id {
			return errUnknownTicket // It is another writer's.
		}
		if where == logstore.Queued {
			a.wake(ctx)
			return a.accepted(w, t)
		}
		// The item may have been logged and deleted since the first look.
		if receipt, err = a.stored.Receipt(ctx, id); err != nil {
			return err
		}
		if receipt == nil && where == logstore.Parked {
			if status, _ := a.stored.ReadStatus(ctx); status.Sealed {
				return kind.Refuse(http.StatusGone, "the ticket is parked: the log was sealed before it was logged; send its entries to the log's new home")
			}
			return kind.Refuse(http.StatusGone, "the ticket is parked: it is damaged, or nobody can tell whether it was logged; the log's operator can queue it again with `kiln recover`")
		}
		if receipt == nil {
			return errUnknownTicket
		}
	}
	results, err := logstore.DecodeReceipt(receipt)
	if err != nil {
		return err
	}
	if results = t.own(results); results == nil {
		return errUnknownTicket
	}
	response, err := indexes(kind.Outcome{Results: results})
	return writeOK(w, response, err)
}
