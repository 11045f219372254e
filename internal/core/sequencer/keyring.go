package sequencer

import (
	"context"
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind"
)

// A keyring holds the keys that a log's config names, Ed25519 first.
type keyring []ringKey

type ringKey struct {
	key         checkpoint.Key
	signer      checkpoint.Signer
	verifierKey string
	// main means that the key has the kind's own algorithm.
	main, retired bool
}

// openKeys opens a config's keys. It skips a retired key that won't open, as that may have
// been destroyed, and returns the reason as unopened.
func openKeys(ctx context.Context, log *config.Log, source KeySource) (ring keyring, unopened, err error) {
	for _, spec := range log.Keys {
		key, err := source.Open(ctx, log.Origin, spec)
		if err != nil && spec.Retired {
			unopened = fmt.Errorf("opening the log's retired %s key: %w", spec.Algorithm, err)
			continue
		}
		if err != nil {
			return nil, nil, fmt.Errorf("opening the log's %s key: %w", spec.Algorithm, err)
		}
		k := ringKey{key: key, main: spec.Algorithm == log.Kind.Traits().Algorithm, retired: spec.Retired}
		if k.main {
			k.signer, err = log.Kind.Signer(log.Origin, key)
		} else {
			k.signer, err = checkpoint.NewSigner(log.Origin, key)
		}
		if err != nil {
			return nil, nil, err
		}
		k.verifierKey = k.signer.VerifierKey()
		if slices.Contains(ring.verifierKeys(), k.verifierKey) {
			return nil, nil, fmt.Errorf("the config lists the key %s twice; remove one", checkpoint.ShortKey(k.verifierKey))
		}
		ring = append(ring, k)
	}
	first := func(k ringKey) bool { return k.key.Algorithm() == checkpoint.Ed25519 }
	return append(ring.where(first), ring.where(func(k ringKey) bool { return !first(k) })...), unopened, nil
}

// VerifierKeys returns the keys that a log's config names and hasn't retired, Ed25519 first.
func VerifierKeys(ctx context.Context, log *config.Log, source KeySource) ([]string, error) {
	ring, _, err := openKeys(ctx, log, source)
	return ring.where(func(k ringKey) bool { return !k.retired }).verifierKeys(), err
}

func (ring keyring) where(keep func(ringKey) bool) keyring {
	return slices.DeleteFunc(slices.Clone(ring), func(k ringKey) bool { return !keep(k) })
}

// active returns the keys that sign under a head: a key signs nothing before
// the head records it.
func (ring keyring) active(h logstore.Head) keyring {
	return ring.where(func(k ringKey) bool { return !k.retired && slices.Contains(h.Keys, k.verifierKey) })
}

func (ring keyring) verifierKeys() []string {
	var keys []string
	for _, k := range ring {
		keys = append(keys, k.verifierKey)
	}
	return keys
}

func (ring keyring) signers() []checkpoint.Signer {
	var signers []checkpoint.Signer
	for _, k := range ring {
		signers = append(signers, k.signer)
	}
	return signers
}

// accountsFor reports whether the ring has every key that may sign under a head.
// A retired key that isn't in it then has nothing left to retire.
func (ring keyring) accountsFor(h logstore.Head) bool {
	opened := ring.verifierKeys()
	return !slices.ContainsFunc(h.Keys, func(key string) bool { return !slices.Contains(opened, key) })
}

// mainKey returns the key that identifies the log. The ring has passed check.
func (ring keyring) mainKey(h logstore.Head) checkpoint.Key {
	return ring.active(h).where(func(k ringKey) bool { return k.main })[0].key
}

// check halts unless, for each algorithm that the head knows, the config still
// has one of the head's keys. So a key can be added beside another, and can
// never simply replace it. A config that merely lacks a key passes: it may be
// an older version of the function, running beside a newer.
func (ring keyring) check(h logstore.Head) error {
	active := ring.active(h).verifierKeys()
	for _, k := range ring.where(func(k ringKey) bool { return !k.retired }) {
		if slices.ContainsFunc(active, k.signer.SameType) {
			continue
		}
		pinned := slices.IndexFunc(h.Keys, k.signer.SameType)
		if isNewAlgorithm := pinned < 0; isNewAlgorithm && !k.main {
			continue
		}
		signsWith := "no key"
		if len(h.Keys) > 0 {
			signsWith = checkpoint.ShortKey(h.Keys[max(pinned, 0)])
		}
		return logstore.Haltf("the key changed: the config gives %s, and the log signs with %s; put the old key or seed back, and to rotate, list the new key beside the old one first",
			checkpoint.ShortKey(k.verifierKey), signsWith)
	}
	return nil
}

// rotate returns the head with the config's additions and retirements.
func (ring keyring) rotate(h logstore.Head) logstore.Head {
	keys, retired := slices.Clone(h.Keys), slices.Clone(h.RetiredKeys)
	for _, k := range ring {
		switch i := slices.Index(keys, k.verifierKey); {
		case i >= 0 && k.retired:
			keys, retired = slices.Delete(keys, i, i+1), append(retired, k.verifierKey)
		case i < 0 && !k.retired && !slices.Contains(retired, k.verifierKey):
			keys = append(keys, k.verifierKey)
		}
	}
	h.Keys, h.RetiredKeys = keys, retired
	return h
}

// ImportedKeys is what an imported log's head says of its keys.
type ImportedKeys struct {
	Keys, RetiredKeys []string
	// Added are the config's keys that start to sign here, and Dropped the old home's
	// that the config lacks.
	Added, Dropped []string
}

// ImportKeys works out an imported log's keys, or returns the [logstore.Halt] that its
// config would meet. signed tells which keys signed its last checkpoint, and about is
// the old home's log.json, if it has one.
func ImportKeys(ctx context.Context, log *config.Log, source KeySource, signed func(key string) bool, about kind.About) (ImportedKeys, error) {
	ring, _, err := openKeys(ctx, log, source)
	if err != nil {
		return ImportedKeys{}, err
	}
	old := logstore.Head{RetiredKeys: about.RetiredKeys}
	for _, key := range slices.Concat(ring.verifierKeys(), about.Keys) {
		if signed(key) && !slices.Contains(old.Keys, key) && !slices.Contains(old.RetiredKeys, key) {
			old.Keys = append(old.Keys, key)
		}
	}
	if own := ring.active(old).where(func(k ringKey) bool { return k.main }); len(own) == 0 {
		given := ring.where(func(k ringKey) bool { return k.main && !k.retired })[0].verifierKey
		return ImportedKeys{}, logstore.Haltf("the config's key, %s, is not one that the log signs with; name the old home's key under `keys`, and check the origin", checkpoint.ShortKey(given))
	}
	if err := ring.check(old); err != nil {
		return ImportedKeys{}, err
	}
	next := ring.rotate(old)
	in := ImportedKeys{Keys: ring.active(old).verifierKeys(), RetiredKeys: next.RetiredKeys}
	for _, key := range next.Keys {
		if !slices.Contains(old.Keys, key) {
			in.Added = append(in.Added, key)
		} else if !slices.Contains(in.Keys, key) {
			in.Dropped = append(in.Dropped, key)
		}
	}
	return in, nil
}

// ActiveKeys returns those of a config's keys that sign under a head, with their
// verifier keys, or the [logstore.Halt] that the config's keys would meet.
func ActiveKeys(ctx context.Context, log *config.Log, source KeySource, head logstore.Head) (keys []checkpoint.Key, verifierKeys []string, err error) {
	ring, _, err := openKeys(ctx, log, source)
	if err != nil {
		return nil, nil, err
	}
	for _, k := range ring.active(head) {
		keys = append(keys, k.key)
	}
	return keys, ring.active(head).verifierKeys(), ring.check(head)
}
