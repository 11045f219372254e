package client

import (
	"context"
	"errors"
	"time"

	"github.com/kiln-log/kiln/internal/core/wait"
)

// An Outage is a request that was retried until its time ran out, and may yet succeed:
// the server was unreachable, busy or failing. It says nothing against the log.
type Outage struct {
	Err error
	// RetryAfter is how long the next attempt should wait.
	RetryAfter time.Duration
}

func (o *Outage) Error() string { return o.Err.Error() }
func (o *Outage) Unwrap() error { return o.Err }

// maxOutagePause keeps a server's Retry-After from putting a monitor to sleep.
const maxOutagePause = time.Minute

// RetryOutages calls try until it ends in anything but an [Outage]. Before each pause
// it gives warn the failure, and the pause's length.
func RetryOutages(ctx context.Context, try func() error, warn func(err error, pause time.Duration)) error {
	for {
		err := try()
		outage := outageIn(err)
		if outage == nil {
			return err
		}
		pause := min(max(outage.RetryAfter, time.Second), maxOutagePause)
		warn(err, pause)
		if err := wait.For(ctx, pause); err != nil {
			return err
		}
	}
}

// outageIn looks inside a [tokenError] too, as a private log's passes come from a server
// that can be down.
func outageIn(err error) *Outage {
	if noToken, ok := errors.AsType[*tokenError](err); ok {
		return outageIn(noToken.cause)
	}
	outage, _ := errors.AsType[*Outage](err)
	return outage
}
