package frontend

import (
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/store"
)

// FuzzTicket checks that a ticket has one spelling, and names a real shard.
func FuzzTicket(f *testing.F) {
	valid := ticket{key: store.QueueKey{Shard: 3}}.String()
	for _, text := range []string{"", valid, valid + "\n", valid[:66] + "B", "Ag" + valid[2:], ticket{place: 2}.String(), "Ag" + valid[2:] + "AA", ticket{key: store.QueueKey{Shard: store.Parked}}.String()} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, ok := parseTicket(text); ok && (got.String() != text || got.key.Shard >= store.MaxShards) {
			t.Errorf("%q was read as %+v", text, got)
		}
		b := []byte(text + strings.Repeat("x", 49))
		made := ticket{[32]byte(b), store.QueueKey{Shard: b[32] % store.MaxShards, ID: [16]byte(b[33:])}, uint16(len(text) % 3 * 300)}
		if got, ok := parseTicket(made.String()); !ok || got != made {
			t.Errorf("%+v came back as %+v", made, got)
		}
	})
}
