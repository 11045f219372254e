package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/host/home"
)

// reloadGap leaves time for rounds, however fast the signals come.
const reloadGap = 250 * time.Millisecond

// reloadWhenAsked returns once ctx has ended.
func (s *server) reloadWhenAsked(ctx context.Context) {
	for {
		select {
		case <-s.Reload:
		case <-ctx.Done():
			return
		}
		r, err := s.reload(ctx)
		if ctx.Err() != nil {
			return
		}
		if s.sink.SetConfigRefused(err != nil); err != nil {
			s.Logger.Error("the config wasn't reloaded, and the old one stays in use", "error", err)
		} else {
			s.Reloaded(s.describe(ctx, r))
			s.Logger.Info("the config was reloaded", "logs", len(r.config.Logs))
		}
		_ = wait.For(ctx, reloadGap)
	}
}

// reload puts a new config in use, all of it or none. Requests under way end
// under the old one, and find their receipts in storage. A log that hasn't changed
// doesn't pause.
func (s *server) reload(ctx context.Context) (*running, error) {
	c, err := s.Load()
	// A folder is the demo's no longer once a config file has been read for it.
	if err == nil && s.Demo {
		err = s.folder.Renew(home.AConfigFile)
	}
	if err != nil {
		return nil, err
	}
	keys, err := s.keys(ctx, c)
	if err != nil {
		return nil, err
	}
	old, next := s.current.Load(), s.build(ctx, c, keys)
	if err := s.addWitness(ctx, next, keys); err != nil {
		return nil, err
	}

	for _, log := range c.Logs {
		// A log that already has this fault is no worse off, and holds up no other.
		if fault := next.faults[log.Name]; fault != "" && fault != old.faults[log.Name] {
			err = errors.Join(err, fmt.Errorf("log %q: %s", log.Name, fault))
		}
	}
	if err != nil {
		return nil, err
	}
	if err := s.gate.admitOnly(ctx, c); err != nil {
		return nil, err
	}

	// The removed logs stop first, or they would bring their metrics back.
	old.manager.StopAllBut(c)
	s.use(next)
	next.manager.TakeOver(ctx)
	return next, nil
}
