//go:build e2e

package lambda

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A host runs one function as Lambda does: each instance is a process that
// takes one event at a time, and is frozen in between.
type host struct {
	dir     string
	env     map[string]string
	timeout time.Duration

	mu        sync.Mutex
	all, idle []*instance
	lines     []line
	closed    bool
}

// A line is one that an instance wrote.
type line struct {
	Text                       string `json:"-"`
	Instance                   int    `json:"-"`
	Level, Msg, Log, RequestID string
	Round, Tickets             int
}

type instance struct {
	cmd     *exec.Cmd
	api     *httptest.Server
	events  chan []byte
	results chan result
	exited  chan struct{}
}

type result struct {
	body []byte
	err  error
}

// invoke returns the function's answer, or the error that it reported.
func (h *host) invoke(event []byte) ([]byte, error) {
	in, err := h.take()
	if err != nil {
		return nil, err
	}
	in.events <- event
	_ = in.cmd.Process.Signal(syscall.SIGCONT)
	select {
	case r := <-in.results:
		_ = in.cmd.Process.Signal(syscall.SIGSTOP)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.idle = append(h.idle, in)
		return r.body, r.err
	case <-in.exited:
		return nil, errors.New("the instance exited")
	case <-time.After(h.timeout):
		return nil, errors.Join(errors.New("the invocation timed out"), in.cmd.Process.Kill())
	}
}

// take returns the instance that was last used, or else starts one.
func (h *host) take() (*instance, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, errors.New("the host is closed")
	}
	if n := len(h.idle) - 1; n >= 0 {
		in := h.idle[n]
		h.idle = h.idle[:n]
		return in, nil
	}
	in := &instance{events: make(chan []byte, 1), results: make(chan result, 1), exited: make(chan struct{})}
	in.api = httptest.NewServer(in.runtimeAPI(h.timeout))
	in.cmd = exec.Command(filepath.Join(h.dir, "bootstrap"))
	in.cmd.Env = []string{"AWS_LAMBDA_RUNTIME_API=" + in.api.Listener.Addr().String(), "LAMBDA_TASK_ROOT=" + h.dir}
	for name, value := range h.env {
		in.cmd.Env = append(in.cmd.Env, name+"="+value)
	}
	out, err := in.cmd.StdoutPipe()
	if in.cmd.Stderr = in.cmd.Stdout; err == nil {
		err = in.cmd.Start()
	}
	if err != nil {
		in.api.Close()
		return nil, err
	}
	h.all = append(h.all, in)
	go h.collect(in, len(h.all), out)
	return in, nil
}

func (h *host) collect(in *instance, number int, out io.Reader) {
	defer close(in.exited)
	for scanner := bufio.NewScanner(out); scanner.Scan(); {
		l := line{Text: scanner.Text(), Instance: number}
		_ = json.Unmarshal(scanner.Bytes(), &l)
		h.mu.Lock()
		h.lines = append(h.lines, l)
		h.mu.Unlock()
	}
	_ = in.cmd.Wait()
}

func (in *instance) runtimeAPI(timeout time.Duration) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /2018-06-01/runtime/invocation/next", func(w http.ResponseWriter, r *http.Request) {
		select {
		case event := <-in.events:
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", rand.Text())
			w.Header().Set("Lambda-Runtime-Deadline-Ms", fmt.Sprint(time.Now().Add(timeout).UnixMilli()))
			_, _ = w.Write(event)
		case <-r.Context().Done():
		}
	})
	mux.HandleFunc("POST /2018-06-01/runtime/invocation/{id}/{outcome}", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if r.PathValue("outcome") == "error" {
			err = errors.New(string(body))
		}
		in.results <- result{body, err}
		w.WriteHeader(http.StatusAccepted)
	})
	return mux
}

// logged returns the lines so far that have a message, or all for "".
func (h *host) logged(msg string) []line {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.lines), func(l line) bool { return msg != "" && l.Msg != msg })
}

// peakMiB returns the most memory that any instance has had resident.
func (h *host) peakMiB(t testing.TB) (peak float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, in := range h.all {
		resident, err := logtest.PeakMemory(in.cmd)
		must.OK(t, err)
		peak = max(peak, float64(resident)/(1<<20))
	}
	return peak
}

// cpu returns the CPU time that all instances have taken.
func (h *host) cpu(t testing.TB) (total time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, in := range h.all {
		// Fields 14 and 15 are the user's and the system's time, in hundredths of a second.
		for _, ticks := range strings.Fields(string(must.Read(t, fmt.Sprintf("/proc/%d/stat", in.cmd.Process.Pid))))[13:15] {
			total += time.Duration(must.Get(strconv.Atoi(ticks))) * 10 * time.Millisecond
		}
	}
	return total
}

// cool makes the next invocation start a new instance.
func (h *host) cool() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.idle = nil
}

func (h *host) close() {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	for _, in := range h.all {
		_ = in.cmd.Process.Kill()
		<-in.exited
		in.api.Close()
	}
}
