// Package admin holds an operator's jobs on a log's storage. It rebuilds a
// log's head and dedup records from its tiles, after a table was lost or rolled
// back; seals a log, and imports one; and deals with parked tickets.
//
// [Examine] only reads, and gives a [Plan]; [Plan.Apply] carries it out. A round's
// bundles are stored before it is signed, so a tree that takes in every stored
// bundle extends every checkpoint that was ever signed. Recovery builds that
// tree or none: whatever would leave a stored tile out is refused.
package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/witness"
)

// A StoredLog is the log to work on, and where it is kept.
type StoredLog struct {
	Config *config.Log
	Store  store.Store
	Keys   sequencer.KeySource
	Now    func() time.Time
	// Quiet is the longest that a sequencer can run. One that committed to a head
	// since lost could still write tiles and sign, so the log must have been
	// halted for this long. It is 0 where no sequencer can run meanwhile.
	Quiet time.Duration
	// HTTP reaches the config's witnesses. Those named in Excused needn't answer.
	HTTP    *http.Client
	Excused []string
	// Progress, unless it is nil, is told how many entries have been read, and of how many.
	Progress func(done, total int64)

	// planned are files that are read as if they were stored already.
	planned []kind.File
}

func (l StoredLog) stored() logstore.LogStore { return logstore.New(l.Store, l.Config) }

// reader skips bodies that are stored apart from their leaves: the tree doesn't depend on them.
func (l StoredLog) reader() client.TileReader {
	return client.TileReader{Format: l.Config.Kind, TryWider: true, Bare: true, Fetch: func(ctx context.Context, path string, buf []byte) ([]byte, error) {
		if i := slices.IndexFunc(l.planned, func(f kind.File) bool { return f.Path == path }); i >= 0 {
			return append(buf[:0], l.planned[i].Data...), nil
		}
		data, _, err := l.stored().File(ctx, path)
		// The auditor reuses what it is given, and the store's bytes aren't ours.
		return append(buf[:0], data...), err
	}}
}

func (l StoredLog) report(done, total int64) {
	if l.Progress != nil {
		l.Progress(done, total)
	}
}

// audit checks a whole tree, and shows its leaves in order.
func (l StoredLog) audit(ctx context.Context, tree tlog.Tree, visit client.Visit) error {
	return l.reader().Audit(ctx, tree, 0, func(first int64, leaves []kind.Leaf) error {
		l.report(first+int64(len(leaves)), tree.N)
		return visit(first, leaves)
	})
}

// reason returns an error without a halt's prefix, as no log halts over an operator's job.
func reason(err error) error {
	if halt, ok := errors.AsType[*logstore.Halt](err); ok {
		return errors.New(halt.Reason)
	}
	return err
}

// askWitnesses fails if one of the config's witnesses has seen the log beyond a size,
// or doesn't answer and isn't excused. note is a signed checkpoint of at most that size.
func (l StoredLog) askWitnesses(ctx context.Context, note []byte, size int64) ([]witness.SeenSize, error) {
	var seen []witness.SeenSize
	if configured := l.Config.Witnesses; configured != nil {
		if signed, err := checkpoint.Parse(note); err == nil {
			group := witness.New(configured, l.HTTP, 0, witness.Pace{Now: time.Now})
			seen = group.Seen(ctx, withOwnSignatures(note, l.Config.Origin), signed.Tree.N)
		} else {
			for _, w := range configured.Witnesses {
				seen = append(seen, witness.SeenSize{Name: w.Name, Err: errors.New("the log has no checkpoint to ask with")})
			}
		}
	}
	for _, name := range l.Excused {
		if !slices.ContainsFunc(seen, func(s witness.SeenSize) bool { return s.Name == name }) {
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
		case s.Err != nil && silent == nil && !slices.Contains(l.Excused, s.Name):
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
