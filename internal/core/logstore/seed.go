package logstore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/kiln-log/kiln/internal/store"
)

// Seeds is what storage has recorded of the seeds that it has met: which are its own,
// and which came from elsewhere. A seed from elsewhere may have signed there, so
// starting afresh with it could fork a log.
type Seeds struct {
	objects store.Objects
	// prefix starts the records' keys.
	prefix string
	// usedUnder are the prefixes whose objects show that storage with no record has used
	// a seed. Only storage from before these records can be in that state.
	usedUnder []string
}

// LogSeeds returns the records for the seed of logs' keys. A data folder has no other.
func LogSeeds(objects store.Objects) Seeds {
	return Seeds{objects, store.SeedsPrefix, []string{store.OriginsPrefix, store.BornPrefix}}
}

// WitnessSeeds returns the records for the separate seed of a stack's witness.
func WitnessSeeds(objects store.Objects) Seeds {
	return Seeds{objects, store.WitnessSeedsPrefix, []string{store.WitnessPrefix}}
}

type seedRecord struct {
	Own bool `json:"own"`
}

// Owns reports whether a seed is this storage's own. The first call for a seed decides
// that for good, and must come before the storage holds anything that was signed with
// it. madeHere is the caller's word that the seed was made for this storage.
func (s Seeds) Owns(ctx context.Context, seed []byte, madeHere bool) (bool, error) {
	key := fmt.Sprintf("%s%x", s.prefix, sha256.Sum256(append([]byte("kiln seed record v1\n"), seed...)))
	data, _, err := s.objects.Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		if err = s.record(ctx, key, madeHere); err == nil || errors.Is(err, store.ErrConflict) {
			data, _, err = s.objects.Get(ctx, key)
		}
	}
	if err != nil {
		return false, during("reading the seed's record", err)
	}
	r, err := openJSON[seedRecord](Format, "seed's record", data)
	if errors.Is(err, ErrDamaged) {
		return false, fmt.Errorf("%w; restore %s", err, key)
	}
	return r.Own, err
}

func (s Seeds) record(ctx context.Context, key string, own bool) error {
	if !own {
		// Objects that show use are listed first, as a record is written before any of them.
		used, err := s.anyUnder(ctx, s.usedUnder...)
		if err != nil {
			return err
		}
		recorded, err := s.anyUnder(ctx, s.prefix)
		if err != nil {
			return err
		}
		own = used && !recorded
	}
	_, err := s.objects.Put(ctx, key, store.Object{Data: jsonRecord(Format, seedRecord{own}), ContentType: "application/octet-stream"}, "")
	return err
}

func (s Seeds) anyUnder(ctx context.Context, prefixes ...string) (bool, error) {
	for _, prefix := range prefixes {
		if found, err := s.objects.List(ctx, prefix, "", 1); err != nil || len(found) > 0 {
			return len(found) > 0, err
		}
	}
	return false, nil
}
