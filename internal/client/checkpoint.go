package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
)

// A Checkpoint is a signed note, and what a [Trust] made of it.
type Checkpoint struct {
	policy.Verified
	Note []byte
	// trust is what let it through, if it was fetched.
	trust *Trust
}

// A Trust decides whether a signed note is a valid checkpoint.
type Trust func(note []byte) (Checkpoint, error)

// TrustPolicy returns the Trust that takes what a policy takes.
func TrustPolicy(p *policy.Policy, o policy.Options) Trust {
	return func(note []byte) (Checkpoint, error) {
		v, err := p.Verify(note, o)
		return Checkpoint{Verified: v, Note: note}, err
	}
}

// Unsigned is the [Trust] that checks no signature. Its checkpoints have no
// signers.
func Unsigned(note []byte) (Checkpoint, error) {
	c, err := checkpoint.Parse(note)
	return Checkpoint{Verified: policy.Verified{Checkpoint: c}, Note: note}, err
}

// VerifyStored checks a checkpoint that an earlier run kept, so that a damaged file can't pass
// for a fork. Only the log's own lines count: the cosignatures were checked when it
// was kept and may be too old by now, and its key may have been retired since.
func (trust Trust) VerifyStored(note []byte) (Checkpoint, error) {
	trusted, err := trust(note)
	if err != nil && !errors.Is(err, policy.ErrNoQuorum) && !errors.Is(err, policy.ErrRetired) {
		return Checkpoint{}, err
	}
	c, err := Unsigned(note)
	c.Kind = trusted.Kind
	return c, err
}

const (
	// A CDN may serve a checkpoint that is a second old. maxCacheLag is how long
	// to wait for a newer one.
	maxCacheLag  = 3 * time.Second
	cacheLagPoll = 250 * time.Millisecond
)

// Checkpoint fetches the log's checkpoint. If its size is below one that the
// caller has reason to expect, it waits a little for a newer one, and then
// returns what there is.
func (s *Source) Checkpoint(ctx context.Context, trust Trust, expect int64) (Checkpoint, error) {
	for start := time.Now(); ; {
		note, err := s.Fetch(ctx, "checkpoint", nil)
		if errors.Is(err, fs.ErrNotExist) {
			return Checkpoint{}, fmt.Errorf("there is no checkpoint (%w); a log's URL or folder is the one that holds `checkpoint` and `tile`, such as …/logs/demo", err)
		} else if err != nil {
			return Checkpoint{}, err
		}
		c, err := trust(note)
		if err != nil {
			return Checkpoint{}, fmt.Errorf("bad checkpoint: %w", err)
		}
		// The note goes byte for byte into proofs, and no signature covers all of it.
		if bytes.ContainsFunc(note, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) || !utf8.Valid(note) {
			return Checkpoint{}, errors.New("bad checkpoint: it has a control character, or bytes that aren't UTF-8; check what serves the log's files")
		}
		if c.trust = &trust; c.Tree.N >= expect || s.URL == "" || time.Since(start) > maxCacheLag {
			return c, nil
		}
		if err := wait.For(ctx, cacheLagPoll); err != nil {
			return Checkpoint{}, err
		}
	}
}

// A Conflict is two checkpoints of which the later doesn't follow from the
// earlier: a rollback if it is smaller, and otherwise a fork.
type Conflict struct{ Earlier, Later Checkpoint }

func (c *Conflict) Error() string {
	was, is := c.Earlier.Tree, c.Later.Tree
	if is.N < was.N {
		return fmt.Sprintf("rollback: the log had signed size %d, and now shows size %d", was.N, is.N)
	}
	return fmt.Sprintf("fork: the log had signed size %d with root %s, and its tree of size %d with root %s doesn't contain that one", was.N, was.Hash, is.N, is.Hash)
}

// CheckGrowth checks that a later checkpoint's tree starts with an earlier
// one's. If it doesn't, the error is a [Conflict].
func (l TileReader) CheckGrowth(ctx context.Context, earlier, later Checkpoint) error {
	switch {
	case earlier.Origin != later.Origin:
		return fmt.Errorf("the log's origin is %q, and the earlier checkpoint's is %q; they are not of one log", later.Origin, earlier.Origin)
	case earlier.Kind != "" && later.Kind != earlier.Kind:
		return fmt.Errorf("the log had signed that its kind is %s, and its checkpoint no longer says so; a line of it was removed, or this is another log", earlier.Kind)
	case earlier.Tree == later.Tree:
		return nil
	case earlier.Tree.N >= later.Tree.N:
		return &Conflict{earlier, later}
	}
	root, _, err := l.Snapshot(ctx, later.Tree).ProvePrefix(earlier.Tree.N)
	if err == nil && root != earlier.Tree.Hash {
		return &Conflict{earlier, later}
	}
	return err
}
