package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/witness"
)

// askWitnesses fails if one of the config's witnesses has seen the log beyond a size,
// or doesn't answer and isn't excused. note is a signed checkpoint of at most that size.
func (l Log) askWitnesses(ctx context.Context, client *http.Client, excused []string, note []byte, size int64) ([]witness.Sighting, error) {
	var seen []witness.Sighting
	if configured := l.Config.Witnesses; configured != nil {
		if signed, err := checkpoint.Parse(note); err == nil {
			group := witness.New(configured, client, 0, witness.Pace{Now: time.Now})
			seen = group.Seen(ctx, withOwnSignatures(note, l.Config.Origin), signed.Tree.N)
		} else {
			for _, w := range configured.Witnesses {
				seen = append(seen, witness.Sighting{Name: w.Name, Err: errors.New("the log has no checkpoint to ask with")})
			}
		}
	}
	for _, name := range excused {
		if !slices.ContainsFunc(seen, func(s witness.Sighting) bool { return s.Name == name }) {
			return nil, fmt.Errorf("the log's policy has no witness named %.64q", name)
		}
	}
	var silent error
	for _, s := range seen {
		switch {
		case errors.Is(s.Err, witness.ErrOtherTree):
			return nil, fmt.Errorf("the witness %q has seen another tree of size %d, so these files are of a fork; find the history that it cosigned", s.Name, s.Size)
		case s.Err == nil && s.Size > size:
			return nil, fmt.Errorf("the witness %q has seen the log at size %d, so these files are stale; find a copy of that size", s.Name, s.Size)
		case s.Err != nil && silent == nil && !slices.Contains(excused, s.Name):
			silent = fmt.Errorf("the witness %q didn't say how far it has seen the log (%w); try again, or go on without its word: --without-witness=%[1]q", s.Name, s.Err)
		}
	}
	return seen, silent
}

// withOwnSignatures leaves out cosignatures, which can pass a witness's limit on size.
func withOwnSignatures(signed []byte, origin string) []byte {
	end := bytes.LastIndex(signed, []byte("\n\n")) + len("\n\n")
	note := slices.Clone(signed[:end])
	for line := range bytes.Lines(signed[end:]) {
		if bytes.HasPrefix(line, []byte("— "+origin+" ")) {
			note = append(note, line...)
		}
	}
	return note
}
