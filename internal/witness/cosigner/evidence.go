package cosigner

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/transparency-dev/merkle/proof"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	evidenceFormat = 1
	// maxEvidence is how many files of each category a log can have. The first are kept.
	maxEvidence     = 8
	evidenceTimeout = 10 * time.Second
)

// The categories of evidence, which start their files' names. Anyone can send an honest
// checkpoint with a bad proof, so that raises no alarm and takes no conflict's slot.
const (
	conflict = "conflict"
	unproven = "unproven"
)

// evidence is two checkpoints that one log signed, and that the witness couldn't join.
type evidence struct {
	Format  int       `json:"format"`
	Origin  string    `json:"origin"`
	Time    time.Time `json:"time"`
	Held    string    `json:"held"`
	Offered string    `json:"offered"`
	// Proof is the request's, from the held size to the offered one.
	Proof [][]byte `json:"proof,omitempty"`
}

// examine keeps what a refused offer shows against its log, if anything.
func (c *Cosigner) examine(ctx context.Context, held state, o offer) {
	category := o.against(held.Tree)
	if category == "" {
		return
	}
	// The list may have given this origin to another key since.
	if _, err := o.log.Signatures(held.Note); err != nil {
		return
	}
	// A sender who hangs up doesn't take the evidence back.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), evidenceTimeout)
	defer cancel()
	e := evidence{evidenceFormat, o.Origin, c.Now().UTC().Truncate(time.Second), string(held.stored), string(o.signed), nil}
	if o.Tree.N != held.Tree.N {
		e.Proof = o.proof
	}
	key, isNew, err := c.keep(ctx, category, e, o.Tree)
	attributes := []any{"origin", o.Origin, "contact", o.log.Contact, "held_size", held.Tree.N, "size", o.Tree.N, "root", o.Tree.Hash.String(), "file", key}
	if err != nil {
		// This line is then the only copy.
		attributes = append(attributes, "error", err, "held", e.Held, "offered", e.Offered, "proof", e.Proof)
	}
	if category == conflict {
		c.Logger.ErrorContext(ctx, "a log has signed two histories; see docs/guides/run-a-witness.md#evidence", attributes...)
		c.raise(conflictMetric)
	} else if isNew || err != nil {
		c.Logger.WarnContext(ctx, "a log's checkpoint came with a bad proof", attributes...)
	}
}

// against returns the category of evidence that a refused offer is, or "" for none.
func (o offer) against(held tlog.Tree) string {
	switch {
	case held.N == 0 || o.Tree.N < held.N || o.Tree == held:
		return ""
	case o.Tree.N == held.N:
		return conflict
	case o.old != uint64(held.N):
		return ""
	}
	// A proof that leads to the signed root from some other tree of the held size
	// shows that the log has built on that one. No third party can make such a proof.
	other, ok := errors.AsType[proof.RootMismatchError](o.follows(held.Hash[:]))
	if ok && !bytes.Equal(other.CalculatedRoot, held.Hash[:]) && o.follows(other.CalculatedRoot) == nil {
		return conflict
	}
	return unproven
}

// keep writes evidence to the first free slot of its category, unless one already has
// the offered tree. key is empty if all are taken.
func (c *Cosigner) keep(ctx context.Context, category string, e evidence, offered tlog.Tree) (key string, isNew bool, err error) {
	file, err := json.MarshalIndent(e, "", "  ")
	if err != nil {
		return "", false, err
	}
	for n := range maxEvidence {
		key = store.EvidenceKey(originHash(e.Origin), fmt.Sprintf("%s-%d.json", category, n+1))
		data, _, err := c.Store.Objects.Get(ctx, key)
		if errors.Is(err, store.ErrNotFound) {
			_, err = c.Store.Objects.Put(ctx, key, store.Object{Data: append(file, '\n'), ContentType: "application/json"}, "")
			if !errors.Is(err, store.ErrConflict) {
				return key, err == nil, err
			}
			data, _, err = c.Store.Objects.Get(ctx, key)
		}
		if err != nil || offers(data, offered) {
			return key, false, err
		}
	}
	return "", false, nil
}

// offers reports whether a file of evidence has that tree as the offered one.
func offers(file []byte, tree tlog.Tree) bool {
	var e evidence
	if json.Unmarshal(file, &e) != nil || e.Format != evidenceFormat {
		return false
	}
	offered, err := checkpoint.Parse([]byte(e.Offered))
	return err == nil && offered.Tree == tree
}
