package cosigner

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	checkpointType  = "text/plain; charset=utf-8"
	checkpointCache = "public, max-age=1"
	// noETag is one that no object has.
	noETag = `"none"`
)

// A state is the latest checkpoint that was cosigned for a log. It is zero if
// none ever was.
type state struct {
	policy.Note
	stored []byte
	etag   string
}

// has reports whether the state is an offer, under those very cosignatures.
func (s state) has(o offer, lines []byte) bool {
	return bytes.Equal(s.Body, o.Body) && bytes.HasSuffix(s.Lines, lines)
}

// save makes an offer and its cosignatures the state, if that is still held. It
// returns nil once they are, and [store.ErrConflict] if only a load can tell.
func (c *Cosigner) save(ctx context.Context, held state, o offer, lines []byte) error {
	note := slices.Concat(o.signed, lines)
	switch {
	case held.etag == "":
		// The born record decides which checkpoint is first, and load publishes it.
		// Published first, a cosignature would be out with nothing to show its loss.
		if err := c.swapBorn(ctx, "", logstore.WitnessBorn{Origin: o.Origin, First: note}); err != nil {
			return err
		}
		return store.ErrConflict
	case held.has(o, lines):
		// Anyone can replay a checkpoint, and a bucket keeps a version of each write.
		// One that must lose leaves none, and still makes the state durable.
		return c.put(ctx, o.Origin, note, noETag)
	}
	return c.put(ctx, o.Origin, note, held.etag)
}

// load returns a log's state, or stops if that was lost. A state that it returns
// has a finished born record, so no cosignature builds on one whose loss wouldn't show.
func (c *Cosigner) load(ctx context.Context, origin string) (state, error) {
	if err := c.checkStorage(ctx, origin); err != nil {
		return state{}, err
	}
	for range maxTries {
		if s, err := c.loadOnce(ctx, origin); !errors.Is(err, store.ErrConflict) {
			return s, err
		}
	}
	return state{}, store.ErrBusy
}

// checkStorage stops if the witness's keys may have cosigned what this storage doesn't show.
func (c *Cosigner) checkStorage(ctx context.Context, origin string) error {
	if c.Halt != nil {
		if reason := c.Halt(); reason != "" {
			return c.stop(ctx, origin, reason)
		}
	}
	if c.ownSeed.Load() {
		return nil
	}
	foreign, err := c.Keys.ForeignSeed(ctx)
	if err == nil && foreign {
		return c.stop(ctx, origin, "its seed comes from other storage, so it can't know what it has cosigned, and needs that storage or a new seed")
	}
	c.ownSeed.Store(err == nil)
	return err
}

func (c *Cosigner) loadOnce(ctx context.Context, origin string) (state, error) {
	// The born record is read first. The other way round, a log whose first
	// checkpoint came between the two reads would look lost.
	data, version, err := c.Store.State.Get(ctx, originHash(origin), store.WitnessBorn)
	if err != nil {
		return state{}, err
	}
	var born logstore.WitnessBorn
	if version != "" {
		// One that is damaged still counts, and is written again below.
		if born, err = logstore.DecodeWitnessBorn(data); errors.Is(err, logstore.ErrNewer) {
			return state{}, c.stop(ctx, origin, err.Error())
		}
	}
	if born.First != nil {
		// A crash before or after this write leaves it to the next request. Until the
		// record is finished, no other checkpoint is cosigned, so this loses none.
		if err := c.put(ctx, origin, born.First, ""); err != nil && !errors.Is(err, store.ErrConflict) {
			return state{}, err
		}
	}

	var s state
	s.stored, s.etag, err = c.Store.Objects.Get(ctx, store.WitnessKey(originHash(origin)))
	switch {
	case errors.Is(err, store.ErrNotFound) && version == "":
		return state{}, nil
	case errors.Is(err, store.ErrNotFound):
		return state{}, c.stop(ctx, origin, "it has cosigned this log before, and its latest checkpoint is missing")
	case err != nil:
		return state{}, err
	}
	if s.Note, err = policy.ParseNote(s.stored); err == nil {
		// This key signs the whole body, so no changed bit of it gets by.
		_, err = c.ed25519.public.Cosignature(s.Body, s.Lines)
	}
	if err != nil || s.Origin != origin {
		return state{}, c.stop(ctx, origin, "its latest checkpoint is damaged, or was cosigned under another name or seed")
	}
	if born.Origin != origin || born.First != nil {
		return s, c.swapBorn(ctx, version, logstore.WitnessBorn{Origin: origin})
	}
	return s, nil
}

func (c *Cosigner) put(ctx context.Context, origin string, note []byte, etag string) error {
	object := store.Object{Data: note, ContentType: checkpointType, CacheControl: checkpointCache}
	_, err := c.Store.Objects.Put(ctx, store.WitnessKey(originHash(origin)), object, etag)
	return err
}

func (c *Cosigner) swapBorn(ctx context.Context, old string, born logstore.WitnessBorn) error {
	return c.Store.State.Swap(ctx, originHash(born.Origin), store.WitnessBorn, old, rand.Text(), born.Encode())
}

// stop refuses a request for a log whose history the witness no longer knows. Nothing
// is recorded, so the log is cosigned again as soon as its state is put back.
func (c *Cosigner) stop(ctx context.Context, origin, reason string) error {
	c.Logger.ErrorContext(ctx, "the witness has stopped cosigning a log; see docs/guides/run-a-witness.md#lost-state",
		"origin", origin, "error", reason, "file", store.WitnessKey(originHash(origin)))
	c.raise(stoppedMetric)
	return kind.Refuse(http.StatusServiceUnavailable, "this witness has stopped cosigning this log: %s; tell its operator", reason)
}
