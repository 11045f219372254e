package logstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"

	"github.com/kiln-log/kiln/internal/store"
)

func originKey(origin string) string { return store.OriginKey(sha256.Sum256([]byte(origin))) }

// A Claim ties an origin to a log's name for good. Keys are derived from the origin, so a
// renamed log would sign a second history with the same key. The claim also records a seal
// or an unfinished import, which stop a log at either end of a move. It is kept in the
// bucket, where restoring a table can't remove it.
type Claim struct {
	// ETag is empty if nobody has claimed the origin.
	ETag string `json:"-"`
	Log  string `json:"log"`
	// Importing is set from an import's first write until the log's first load.
	Importing *Import `json:"importing,omitempty"`
	// Sealed is the last head that the log will ever have here.
	Sealed *Head `json:"sealed,omitempty"`
}

// An Import describes the log that an unfinished import is bringing here.
type Import struct {
	Tree Tree   `json:"tree"`
	Kind string `json:"kind"`
	// Dedup and Private are the config's at the time.
	Dedup   bool `json:"dedup"`
	Private bool `json:"private"`
}

// fenceFormat is that of a claim that holds more than a name. A version that knows
// only format 1 then neither creates the log nor recovers it.
const fenceFormat = 2

// Encode returns the claim as it is stored.
func (c Claim) Encode() []byte {
	if c.Importing != nil || c.Sealed != nil {
		return jsonRecord(fenceFormat, c)
	}
	return finish(append(begin(len(c.Log)), c.Log...))
}

// DecodeClaim is the inverse of [Claim.Encode].
func DecodeClaim(data []byte) (Claim, error) {
	const what = "claim on the origin"
	name, err := openUpTo(fenceFormat, what, data)
	if err == nil && data[0] == fenceFormat {
		return openJSON[Claim](fenceFormat, what, data)
	}
	return Claim{Log: string(name)}, err
}

// ReadClaim returns the claim on an origin, or a [Halt] if it is damaged or
// another name holds it.
func (l LogStore) ReadClaim(ctx context.Context, origin string) (Claim, error) {
	data, etag, err := l.Store.Objects.Get(ctx, originKey(origin))
	if err != nil {
		return Claim{}, during("reading the claim on the origin", unless(err, store.ErrNotFound))
	}
	c, err := DecodeClaim(data)
	c.ETag = etag
	switch {
	case errors.Is(err, ErrDamaged):
		return c, Haltf("%v; restore %s", err, originKey(origin))
	case err == nil && c.Log != l.Name:
		return c, Haltf("the origin %q belongs to the log named %q; a log can't be renamed, so give it that name back, or give this log an origin of its own", origin, c.Log)
	}
	return c, err
}

// WriteClaim writes the log's claim in place of the one with its ETag, or fails
// with [store.ErrConflict].
func (l LogStore) WriteClaim(ctx context.Context, origin string, c Claim) error {
	c.Log = l.Name
	return during("writing the claim on the origin", l.putPrivate(ctx, originKey(origin), c.Encode(), c.ETag))
}

// Fence returns a [Halt] if the claim holds a seal or an unfinished import, as no head may
// then be made for the log.
func (c Claim) Fence() error {
	switch {
	case c.Sealed != nil:
		return Haltf("%s", SealedReason(c.Sealed.After.Size))
	case c.Importing != nil:
		return Haltf("the log's import hasn't finished; run `kiln import` again")
	}
	return nil
}

// ClaimOrigin claims an origin for the log's name, before a head is made for it.
func (l LogStore) ClaimOrigin(ctx context.Context, origin string) error {
	err := l.WriteClaim(ctx, origin, Claim{})
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	claim, readErr := l.ReadClaim(ctx, origin)
	if readErr == nil && claim.ETag == "" {
		return err // The write that this one met hasn't landed.
	}
	return cmp.Or(readErr, claim.Fence())
}

// CheckUnfenced returns a [Halt] if the claim on an origin says that the log must not
// sign, whatever its head says.
func (l LogStore) CheckUnfenced(ctx context.Context, origin string) error {
	claim, err := l.ReadClaim(ctx, origin)
	return cmp.Or(err, claim.Fence())
}

// putPrivate writes an object that no reader sees, on the condition of [store.Objects.Put].
func (l LogStore) putPrivate(ctx context.Context, key string, data []byte, etag string) error {
	_, err := l.Store.Objects.Put(ctx, key, store.Object{Data: data, ContentType: "application/octet-stream"}, etag)
	return err
}
