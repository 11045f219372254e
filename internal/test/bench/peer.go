package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/kiln-log/kiln/internal/client/load"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/test/must"
)

func checkPeer(command string) error {
	if !strings.Contains(command, "{address}") {
		return errors.New("the command needs {address} where it names the host and port to listen on")
	}
	return nil
}

func (s *suite) peerTurn(ctx context.Context, command string, plan load.Load) turn {
	return func() (f figures, err error) {
		err = s.withPeer(ctx, command, nil, func(l *log) error {
			if err := eventually(ctx, l.servesCheckpoint); err != nil {
				return fmt.Errorf("%q served no checkpoint; run it by hand to see why: %w", command, err)
			}
			f, err = figuresOf(l.measure(ctx, plan))
			return err
		})
		return f, err
	}
}

// withPeer runs f once a peer listens. env is added to the peer's environment.
func (s *suite) withPeer(ctx context.Context, command string, env []string, f func(*log) error) (err error) {
	dir, err := os.MkdirTemp(s.dir, "kiln-bench-peer-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	var port cleanups
	defer port.run()
	address := must.FreeAddress(&port)
	words := strings.Fields(command)
	for i, word := range words {
		words[i] = strings.NewReplacer("{dir}", dir, "{address}", address).Replace(word)
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	peer := exec.CommandContext(running, words[0], words[1:]...)
	// The command may be a script, with a database of its own to stop.
	peer.Env, peer.WaitDelay, peer.Cancel = append(os.Environ(), env...), 10*time.Second, func() error { return peer.Process.Signal(syscall.SIGTERM) }
	if err := peer.Start(); err != nil {
		return err
	}
	defer func() { stop(); _ = peer.Wait() }()
	err = eventually(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%q doesn't listen; run it by hand to see why: %w", command, err)
	}
	return f(&log{url: "http://" + address})
}

// eventually tries something until it works, for a minute at most.
func eventually(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		if err := try(ctx); err == nil || wait.For(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

func (l *log) servesCheckpoint(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.url+"/checkpoint", nil)
	if err != nil {
		return err
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if answer.Body.Close(); answer.StatusCode != http.StatusOK {
		return errors.New(answer.Status)
	}
	return nil
}
