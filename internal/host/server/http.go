package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// What one client may hold, and for how long.
const (
	headerTimeout = 10 * time.Second
	// readTimeout covers a whole request: 4 MiB at 70 KB a second.
	readTimeout = time.Minute
	// writeTimeout runs from the headers to the answer's end: the body, the wait
	// for a receipt, or a bundle of 16 MiB at 100 KB a second.
	writeTimeout = 3 * time.Minute
	idleTimeout  = time.Minute
	// net/http allows 4 KiB more than this.
	maxHeaderBytes     = 12 << 10
	connectionCap      = 10_000
	metricsConnections = 64
)

// serveHTTP answers at most limit connections at once, until ctx ends. It then
// gives the requests under way some time to finish.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, limit int, logger *slog.Logger) error {
	limited := &limitedListener{Listener: listener, slots: make(chan struct{}, limit), stop: ctx.Done()}
	s := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				<-limited.slots
			}
		},
	}
	defer s.Close()
	failed := make(chan error, 1)
	go func() { failed <- s.Serve(limited) }()
	select {
	case err := <-failed:
		if ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	logger.Info("stopping once the requests under way are answered")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if s.Shutdown(drain); drain.Err() != nil { //nolint:errcheck // Only the timeout matters.
		logger.Warn("some requests were cut off; any that were queued will be logged after the next start")
	}
	return nil
}

// A limitedListener leaves connections in the system's backlog while every slot
// is taken. Unlike netutil's it doesn't wrap them, which would hide the
// half-close that lets a 413 reach a client who is still sending.
type limitedListener struct {
	net.Listener
	slots chan struct{}
	stop  <-chan struct{}
}

func (l *limitedListener) Accept() (net.Conn, error) {
	select {
	case l.slots <- struct{}{}:
	case <-l.stop:
		return nil, net.ErrClosed
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		<-l.slots
	}
	return conn, err
}
