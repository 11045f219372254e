package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	scratchPrefix = "private/doctor/"
	// ScratchLog can't be a log's name. State has no delete, so every run uses
	// this one item.
	ScratchLog    = "_doctor"
	racers, races = 8, 5
)

// errIgnored marks a write that was accepted against its condition.
var errIgnored = errors.New("storage ignores a write's condition")

// A cell is one stored value that changes only by compare-and-swap.
type cell struct {
	// get returns the value and its version.
	get func() (value, version string, err error)
	// swap writes a value if the version is old, where "" means absent.
	swap func(old, value string) error
}

// CheckStorage checks that storage honours conditional writes. It touches no log's data.
func (r *Report) CheckStorage(ctx context.Context, subject string, s store.Store) {
	r.run(ctx, subject, "object writes", storage(s).checkObjects)
	r.run(ctx, subject, "state writes", storage(s).checkState)
}

type storage store.Store

func (s storage) checkObjects(ctx context.Context) Finding {
	// A store that ignores conditions under contention may not show it in every race.
	for range races {
		if f := s.checkObject(ctx); f.Result != OK {
			return f
		}
	}
	return storageFinding(nil)
}

func (s storage) checkObject(ctx context.Context) Finding {
	key := scratchPrefix + rand.Text()
	c := cell{
		get: func() (string, string, error) {
			data, etag, err := s.Objects.Get(ctx, key)
			if errors.Is(err, store.ErrNotFound) {
				err = nil
			}
			return string(data), etag, err
		},
		swap: func(old, value string) error {
			_, err := s.Objects.Put(ctx, key, store.Object{Data: []byte(value), ContentType: "text/plain"}, old)
			return err
		},
	}
	// Some stores take If-Match on a missing key as met.
	err := c.refuses(`"00000000000000000000000000000000"`, "replace an object that doesn't exist")
	if err == nil {
		err = c.race("")
	}
	if err == nil {
		err = c.exercise()
	}
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if leftErr := s.Objects.Delete(cleanup, []string{key}); leftErr != nil && err == nil {
		return warning("delete "+key, "conditions hold, but the scratch object is left: %v", leftErr)
	}
	return storageFinding(err)
}

func (s storage) checkState(ctx context.Context) Finding {
	return storageFinding(cell{
		get: func() (string, string, error) {
			value, version, err := s.State.Get(ctx, ScratchLog, store.Status)
			return string(value), version, err
		},
		swap: func(old, value string) error {
			return s.State.Swap(ctx, ScratchLog, store.Status, old, rand.Text(), []byte(value))
		},
	}.exercise())
}

func storageFinding(err error) Finding {
	switch {
	case errors.Is(err, errIgnored):
		return failed("a log can fork on this storage, so run none on it; use a bucket that honours If-Match and If-None-Match, and no global tables", "%v", err)
	case err != nil:
		return failed("check that you may write there and that no other doctor is running, and try again", "%v", err)
	}
	return ok("a write with a stale condition is refused, and of %d that race no two win", racers)
}

// exercise makes the writes that the round protocol rests on.
func (c cell) exercise() error {
	_, version, err := c.get()
	if err != nil {
		return err
	}
	var stale string
	for range 2 {
		value := rand.Text()
		if err := c.swap(version, value); err != nil {
			return fmt.Errorf("a write whose condition held: %w", err)
		}
		var read string
		stale = version
		if read, version, err = c.get(); err != nil {
			return err
		} else if read != value {
			return errors.New("a read didn't see the write before it")
		}
	}
	if err := c.refuses("", "create what already exists"); err != nil {
		return err
	}
	if err := c.refuses(stale, "replace a version that was already replaced"); err != nil {
		return err
	}

	return c.race(version)
}

// race has several writes replace one version at once.
func (c cell) race(version string) error {
	var winners atomic.Int32
	race := func() error {
		err := c.swap(version, rand.Text())
		if err == nil {
			winners.Add(1)
		} else if errors.Is(err, store.ErrConflict) {
			return nil
		}
		return err
	}
	// No winner is no fault: a retried write can lose to itself.
	err := wait.All(slices.Repeat([]func() error{race}, racers)...)
	if winners.Load() > 1 && version == "" {
		return fmt.Errorf("%w: it let a write create what already exists", errIgnored)
	} else if winners.Load() > 1 {
		return fmt.Errorf("%w: %d writes replaced the same version", errIgnored, winners.Load())
	}
	return err
}

func (c cell) refuses(old, what string) error {
	switch err := c.swap(old, rand.Text()); {
	case err == nil:
		return fmt.Errorf("%w: it let a write %s", errIgnored, what)
	case errors.Is(err, store.ErrConflict):
		return nil
	default:
		return err
	}
}
