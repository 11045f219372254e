package client

import (
	"errors"
	"time"
)

// RetryAfter returns the pause that the log, or the server that gives its passes, asked
// for when it refused a request. It is 0 if there was none.
func RetryAfter(err error) time.Duration {
	if noToken, ok := errors.AsType[*tokenError](err); ok {
		return RetryAfter(noToken.cause)
	}
	if refused, ok := errors.AsType[*statusError](err); ok {
		return retryAfter(refused.header)
	}
	return 0
}
