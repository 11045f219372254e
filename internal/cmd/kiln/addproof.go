package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

// checkKey makes a wrong key show before anything is logged for good.
func (a *adding) checkKey() error {
	if !a.settings.given() {
		return nil
	}
	if !a.log.About.Private {
		_, err := a.log.Checkpoint(a.cmd.Context(), a.trust, 0)
		return err
	}
	// Its writers get no checkpoint until they have a proof.
	listed := func(key string) bool { return slices.Contains(a.log.About.Keys, key) }
	if !slices.ContainsFunc(a.settings.verifierKeys(), listed) {
		return errors.New("the log's log.json lists none of the keys that you gave; check the URL and the key")
	}
	return nil
}

func (a *adding) saveProofs(added []client.Added) error {
	prove := a.checkGivenProof
	if added[0].Proof == nil {
		prove = a.proverFor(added)
	}
	// A proof shows its entry's hash, and may hold its name, its writer and its time.
	mode := fs.FileMode(0o644)
	if a.log.About.Private {
		mode = 0o600
	}
	for _, entry := range added {
		proof, err := prove(entry)
		proof.Extra = kind.ProofExtra(entry.Header, entry.Data)
		if a.digest {
			proof.Extra = entry.Leaf()
		}
		if err == nil {
			err = saveFileAs(entry.Name+proofSuffix, proof.Text(), mode)
		}
		if err != nil {
			return fmt.Errorf("%s is logged, but its proof was not saved (`kiln prove` can get it later): %w", entry.Name, err)
		}
		a.tell("Saved %s.", entry.Name+proofSuffix)
	}
	return nil
}

// checkGivenProof returns the proof that came from the write side, if it holds.
func (a *adding) checkGivenProof(entry client.Added) (client.Proof, error) {
	c, err := a.trust(entry.Proof.Checkpoint)
	if err != nil {
		return client.Proof{}, fmt.Errorf("bad checkpoint: %w", err)
	}
	if !entry.Proof.Includes(c.Tree, tiles.LeafHash(entry.Leaf())) {
		return client.Proof{}, errors.New("the proof that the log gave doesn't lead from this entry to its checkpoint")
	}
	return *entry.Proof, nil
}

// proverFor returns what proves entries from the tiles, under one checkpoint.
func (a *adding) proverFor(added []client.Added) func(client.Added) (client.Proof, error) {
	var size int64
	for _, entry := range added {
		size = max(size, entry.Index+1)
	}
	c, err := a.log.Checkpoint(a.cmd.Context(), a.trust, size)
	prove := a.log.HashTiles().Prover(a.cmd.Context(), c)
	return func(entry client.Added) (client.Proof, error) {
		if err != nil {
			return client.Proof{}, err
		}
		return prove.Entry(entry.Index, entry.Leaf())
	}
}
