package logstore

import (
	"encoding/binary"
	"math"

	"github.com/kiln-log/kiln/internal/kind"
)

// A TicketID names one accepted request, or several that share a ticket.
type TicketID [32]byte

// maxBody allows for the framing of each entry.
const maxBody = kind.MaxTicketBytes + kind.MaxTicketEntries*binary.MaxVarintLen32

// An Item is a queue item: one stored copy of a ticket.
type Item struct {
	Ticket TicketID
	// Count is the number of entries, and Size the length of the body.
	Count, Size int
	// Body holds the entries, each after its length as a varint. A spilled
	// item is stored without it.
	Body    []byte
	Spilled bool
	// sum is the checksum of a spilled body.
	sum   uint32
	needs needs
}

// needs says what a log must be like to take an item. A frontend's config can differ from
// the sequencer's, and the entries alone don't show which config they were meant for.
type needs byte

const (
	needsPrivate needs = 1 << iota
	// needsStamper says that the frontend wrote the start of each entry. Without it
	// the writer did, and could have named anyone there.
	needsStamper
	// needsSalt says that each entry starts with a salt, which no other kind may publish.
	needsSalt
)

// itemWithNeedsFormat has an item's needs after its ticket. An item with none keeps
// format 1, and a version that knows only that one leaves the others queued.
const itemWithNeedsFormat = 2

// NewItem returns the item for a ticket, spilled if its body is over spillOver.
func NewItem(ticket TicketID, entries [][]byte, spillOver int) Item {
	size := 0
	for _, entry := range entries {
		size += binary.MaxVarintLen32 + len(entry)
	}
	body := make([]byte, 0, size)
	for _, entry := range entries {
		body = appendCounted(body, entry)
	}
	it := Item{Ticket: ticket, Count: len(entries), Size: len(body), Body: body, Spilled: len(body) > spillOver}
	if it.Spilled {
		it.sum = checksum(body)
	}
	return it
}

// Encode returns the item as it is stored.
func (it Item) Encode() []byte {
	body := it.Body
	if it.Spilled {
		body = nil
	}
	b := append(begin(len(it.Ticket)+1+3*binary.MaxVarintLen32+len(body)), it.Ticket[:]...)
	if it.needs != 0 {
		b[0] = itemWithNeedsFormat
		b = append(b, byte(it.needs))
	}
	b = appendNumber(appendNumber(appendNumber(b, it.Count), it.Size), int64(it.sum))
	return finish(append(b, body...))
}

// DecodeItem is the inverse of [Item.Encode]. The item shares data's memory.
func DecodeItem(data []byte) (Item, error) {
	payload, err := openUpTo(itemWithNeedsFormat, "queue item", data)
	if err != nil {
		return Item{}, err
	}
	c := decoder{rest: payload}
	var it Item
	copy(it.Ticket[:], c.bytes(len(it.Ticket)))
	if data[0] == itemWithNeedsFormat {
		it.needs = needs(c.number(uint64(needsPrivate | needsStamper | needsSalt)))
	}
	it.Count = int(c.number(kind.MaxTicketEntries))
	it.Size = int(c.number(maxBody))
	it.sum = uint32(c.number(math.MaxUint32))
	it.Spilled = len(c.rest) == 0
	if !it.Spilled {
		it.Body = c.bytes(it.Size)
	}
	if !c.done() || it.Count == 0 || it.Size < it.Count {
		return Item{}, damaged("queue item")
	}
	return it, nil
}

// MeasureItem returns how many entries a stored item stands for, and the length of
// their body, even if that has spilled. A damaged item counts as itself.
func MeasureItem(data []byte) (entries, bytes int) {
	item, err := DecodeItem(data)
	if err != nil {
		return 1, len(data)
	}
	return item.Count, item.Size
}

// Entries checks the body and returns its entries, which share its memory.
func (it Item) Entries() ([][]byte, error) {
	if len(it.Body) != it.Size || it.Spilled && checksum(it.Body) != it.sum {
		return nil, damaged("spilled body")
	}
	c := decoder{rest: it.Body}
	entries := make([][]byte, it.Count)
	for i := range entries {
		entries[i] = c.counted()
	}
	if !c.done() {
		return nil, damaged("queue item")
	}
	return entries, nil
}
