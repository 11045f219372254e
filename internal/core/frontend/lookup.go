package frontend

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
)

// lookup answers with the index of a leaf hash, or with its proof.
func (a *api) lookup(w http.ResponseWriter, r *http.Request, digits string) error {
	if !a.log.Dedup || !a.log.Kind.Traits().Lookup {
		return kind.Refuse(http.StatusNotFound, "this log keeps no index of leaf hashes, as only a bytes log, or one like it, does with dedup on; read its tiles instead")
	}
	hash, err := hex.DecodeString(digits)
	if err != nil || len(hash) != tlog.HashSize {
		return kind.Refuse(http.StatusBadRequest, "lookup takes a leaf hash as 64 hex digits: the SHA-256 of a zero byte and then the entry")
	}
	wantsProof, err := kind.QueryFlag(r.URL.Query(), "proof")
	if err != nil {
		return err
	}
	found, damaged, err := a.stored.LookUpDedupKeys(r.Context(), []tlog.Hash{tlog.Hash(hash)})
	if len(damaged) > 0 {
		err = fmt.Errorf("the dedup record is %w", logstore.ErrDamaged)
	}
	if err != nil {
		return err
	}
	absent := kind.Refuse(http.StatusNotFound, "no published entry has that leaf hash, which is the SHA-256 of a zero byte and then the entry")
	position, ok := found[tlog.Hash(hash)]
	if !ok {
		return absent
	}
	// A recovery writes dedup records for a tree that is still to be published.
	published, err := a.checkpoint(r.Context())
	if err != nil {
		return err
	}
	if position.Index >= published.Tree.N {
		return absent
	}
	if !wantsProof {
		return writeJSON(w, http.StatusOK, map[string]int64{"index": position.Index})
	}
	response, err := a.proveIn(r.Context(), published, position.Index, nil)
	return writeOK(w, response, err)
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
	response, err := indexes(kind.Outcome{Results: results})
	return writeOK(w, response, err)
}
