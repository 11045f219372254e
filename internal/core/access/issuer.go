package access

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	// Keys are fetched again after keysFresh, so one that is withdrawn stops working.
	// While that fails, they serve until keysUsable.
	keysFresh  = 5 * time.Minute
	keysUsable = time.Hour
	// fetchGap is the least time after a fetch that failed, and between fetches for
	// unknown keys, which anyone can cause.
	fetchGap = 10 * time.Second
)

// An issuer caches one issuer's keys. A request that needs them fetches them
// itself, since a function is frozen between requests.
type issuer struct {
	*Checker
	keySource
	// fetching is a lock, held by whoever replaces state.
	fetching chan struct{}
	state    atomic.Pointer[keyState]
}

// keyState never changes once it is stored.
type keyState struct {
	keySet
	// failure is that of the last fetch, if it failed.
	failure error
	// These are the times of the last fetch that succeeded, the last that failed,
	// and the last that an unknown key caused.
	fetched, failed, sought time.Time
}

func (c *Checker) issuer(source keySource) *issuer {
	known, ok := c.issuers.Load(source)
	if !ok {
		i := &issuer{Checker: c, keySource: source, fetching: make(chan struct{}, 1)}
		i.state.Store(&keyState{})
		known, _ = c.issuers.LoadOrStore(source, i)
	}
	return known.(*issuer)
}

// within also bounds how long a time counts after the clock was set back.
func (i *issuer) within(d time.Duration, since time.Time) bool { return i.Now().Sub(since).Abs() < d }

// find returns the issuer's keys that fit. It returns none and no error only if the
// issuer itself has lately shown that there are none.
func (i *issuer) find(ctx context.Context, fits func(jose.JSONWebKey) bool) ([]jose.JSONWebKey, error) {
	pick := func(s *keyState) []jose.JSONWebKey {
		if !i.within(keysUsable, s.fetched) {
			return nil
		}
		return slices.DeleteFunc(slices.Clone(s.keys), func(key jose.JSONWebKey) bool { return !fits(key) })
	}
	s := i.state.Load()
	keys := pick(s)
	if len(keys) > 0 && i.within(keysFresh, s.fetched) {
		return keys, nil
	}
	select {
	case i.fetching <- struct{}{}:
	default:
		// One who has a key that will do doesn't wait for another's fetch.
		if len(keys) > 0 {
			return keys, nil
		}
		select {
		case i.fetching <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	// The fetch that was waited for, if there was one, serves this request too.
	if i.state.Load() == s {
		i.refresh(ctx, *s)
	}
	s = i.state.Load()
	<-i.fetching
	if keys = pick(s); len(keys) == 0 && s.failure != nil {
		return nil, fmt.Errorf("%w: %w", ErrIssuerDown, s.failure)
	}
	return keys, nil
}

// mayBeUnparsed reports whether a key that can't be parsed may be the one with this
// ID. Any may be, for a token that gives none.
func (i *issuer) mayBeUnparsed(keyID string) bool {
	unparsed := i.state.Load().unparsed
	return unparsed[keyID] != nil || keyID == "" && len(unparsed) > 0
}

// refresh fetches the keys, unless it is too soon.
func (i *issuer) refresh(ctx context.Context, next keyState) {
	forUnknownKey := i.within(keysFresh, next.fetched)
	if i.within(fetchGap, next.failed) || forUnknownKey && i.within(fetchGap, next.sought) {
		return
	}
	// Others count on this fetch, so it goes on if its own client hangs up.
	set, err := fetchKeys(context.WithoutCancel(ctx), i.keySource)
	if next.failure = err; err != nil {
		next.failed = i.Now()
		i.Logger.WarnContext(ctx, "an OIDC issuer's keys can't be fetched", "issuer", i.url, "error", err)
	} else {
		for id, err := range set.unparsed {
			if next.unparsed[id] == nil {
				i.Logger.WarnContext(ctx, "an OIDC issuer publishes a key that can't be parsed", "issuer", i.url, "kid", fmt.Sprintf("%.255s", id), "error", err)
			}
		}
		next.keySet, next.fetched = set, i.Now()
	}
	if forUnknownKey {
		next.sought = i.Now()
	}
	i.state.Store(&next)
}
