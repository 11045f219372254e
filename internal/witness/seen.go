package witness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
)

// ErrOtherTree means that a witness holds another tree of the checkpoint's size.
var ErrOtherTree = errors.New("it holds another tree of this size")

// A Sighting is how far one witness says that it has seen a log, or why it didn't say.
type Sighting struct {
	Name string
	Size int64
	Err  error
}

// Seen asks every witness how far it has seen a log, given a signed checkpoint and its
// size. That size goes as the old one too, so no witness moves: one that holds it
// compares the roots, and any other states its own.
func (g *Group) Seen(ctx context.Context, signed []byte, size int64) []Sighting {
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	request := fmt.Appendf(nil, "old %d\n\n%s", size, signed)
	all := make([]Sighting, len(g.policy.Witnesses))
	var wg sync.WaitGroup
	for _, e := range g.endpoints {
		wg.Go(func() {
			status, reply, err := g.post(ctx, e, request)
			held, notSize := strconv.ParseUint(string(bytes.TrimSpace(reply)), 10, 63)
			for i, w := range g.policy.Witnesses {
				if g.byName[w.Name] != e {
					continue
				}
				all[i] = Sighting{Name: w.Name, Size: size, Err: err}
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
		})
	}
	wg.Wait()
	return all
}
