package client

import (
	"context"
	"errors"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
)

// The pause after an outage. Its cap keeps a server's Retry-After from putting a monitor
// to sleep.
const (
	minOutagePause = time.Second
	maxOutagePause = time.Minute
)

// RetryOutages calls try until it ends in anything but [ErrUnavailable]. Before each
// pause it gives warn the failure, and the pause's length.
func RetryOutages(ctx context.Context, try func() error, warn func(err error, pause time.Duration)) error {
	for {
		err := try()
		if !errors.Is(err, ErrUnavailable) {
			return err
		}
		pause := min(max(pauseAskedFor(err), minOutagePause), maxOutagePause)
		warn(err, pause)
		if err := wait.For(ctx, pause); err != nil {
			return err
		}
	}
}

// pauseAskedFor returns the Retry-After of the log, or of the server that gives its passes.
func pauseAskedFor(err error) time.Duration {
	if noToken, ok := errors.AsType[*tokenError](err); ok {
		return pauseAskedFor(noToken.cause)
	}
	if refused, ok := errors.AsType[*statusError](err); ok {
		return retryAfter(refused.header)
	}
	return 0
}
