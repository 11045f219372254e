//go:build e2e

// Package wire tests the kiln program against networks and servers that can't be trusted.
package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oidctest"
)

// remote is never looked up or dialled, as a proxy on loopback takes its requests.
const remote = "http://log.invalid"

// command runs the program in an empty folder, with no environment but the one given.
func command(t *testing.T, binary string, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Dir, cmd.Env = t.TempDir(), append([]string{}, env...)
	return cmd
}

func TestNoTokenGoesOverPlainHTTPUnlessThatIsAllowed(t *testing.T) {
	t.Parallel()
	binary := logtest.Build(t)
	members := func(name string) string {
		return fmt.Sprintf(`[{name: %s, token_sha256: "%x"}]`, name, sha256.Sum256([]byte(name)))
	}
	stack := logtest.Start(t, logtest.Options{Config: fmt.Sprintf(`logs:
  public: {origin: example.com/public, writers: %[1]s}
  private: {origin: example.com/private, writers: %[1]s, readers: %[2]s}`, members("writer"), members("reader"))})
	stack.Post("private/add", "hello", "Authorization: Bearer writer").Want(http.StatusOK)
	stack.Post("public/add", "hello", "Authorization: Bearer writer").Want(http.StatusOK)
	server := must.Get(url.Parse(strings.TrimSuffix(stack.LogURL("public"), "/logs/public")))
	relay := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }}

	// through runs a command line, and returns how many secrets the proxy saw.
	through := func(t *testing.T, handler http.HandlerFunc, env []string, line string) (secrets int64, output string, err error) {
		var seen atomic.Int64
		proxy := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "" || strings.Contains(r.URL.RawQuery+r.Referer(), "pass=") {
				seen.Add(1)
			}
			handler(w, r)
		})
		cmd := command(t, binary, append(env, "HTTP_PROXY="+proxy), strings.Fields(line)...)
		must.Write(t, cmd.Dir+"/key", stack.Keys("private")[0])
		must.Write(t, cmd.Dir+"/entry", "hello")
		out, err := cmd.CombinedOutput()
		return seen.Load(), string(out), err
	}
	refused := func(t *testing.T, handler http.HandlerFunc, env []string, line string) {
		t.Helper()
		secrets, output, err := through(t, handler, env, line)
		if secrets > 0 || err == nil || !strings.Contains(output, "plain http") || !strings.Contains(output, "--allow-http") || strings.Contains(output, "still trying") {
			t.Errorf("kiln %s sent %d secrets, and ended with %v:\n%s", line, secrets, err, output)
		}
	}
	allowed := func(t *testing.T, handler http.HandlerFunc, env []string, line string) {
		t.Helper()
		secrets, output, err := through(t, handler, env, line+" --allow-http")
		if secrets == 0 || err != nil || strings.Contains(output, "plain http") {
			t.Errorf("kiln %s --allow-http sent %d secrets, and ended with %v:\n%s", line, secrets, err, output)
		}
	}
	public, private := remote+"/logs/public", remote+"/logs/private"
	writer, reader := []string{"KILN_TOKEN=writer"}, []string{"KILN_READ_TOKEN=reader"}

	t.Run("a writer's", func(t *testing.T) {
		for _, line := range []string{"add " + public + " entry", "add " + private + " entry", "doctor --round-trip " + public} {
			refused(t, relay.ServeHTTP, writer, line)
			allowed(t, relay.ServeHTTP, writer, line)
		}
	})
	t.Run("a load's", func(t *testing.T) {
		line := "bench --clients 1 --warmup 0 --duration 300ms " + public
		// With no checkpoint to start from, a load that ignores the proxy would dial nothing.
		refused(t, http.NotFound, writer, line)
		allowed(t, relay.ServeHTTP, writer, line)
	})
	t.Run("a reader's", func(t *testing.T) {
		for _, line := range []string{"get %s 0 --key key", "audit %s --key key", "status %s", "prove %s --index 0", "copy %s to --key key", "doctor %s"} {
			refused(t, relay.ServeHTTP, reader, fmt.Sprintf(line, private))
			allowed(t, relay.ServeHTTP, reader, fmt.Sprintf(line, private))
		}
	})
	t.Run("a job's", func(t *testing.T) {
		token := oidctest.Start(t).Token("example.com/public", nil)
		runner := must.Serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"value":%q}`, token) })
		for runner, log := range map[string]string{runner: public, "http://runner.invalid": stack.LogURL("public")} {
			env := []string{"ACTIONS_ID_TOKEN_REQUEST_URL=" + runner, "ACTIONS_ID_TOKEN_REQUEST_TOKEN=secret"}
			refused(t, relay.ServeHTTP, env, "add "+log+" entry --audience example.com/public")
		}
	})
	t.Run("a pass for another host", func(t *testing.T) {
		front := must.Serve(t, (&httputil.ReverseProxy{Rewrite: relay.Rewrite, ModifyResponse: func(r *http.Response) error {
			if strings.HasSuffix(r.Request.URL.Path, "/pass") {
				pass := must.Decode[map[string]any](t, must.Get(io.ReadAll(r.Body)))
				pass["url"] = private
				r.Body = io.NopCloser(bytes.NewReader(must.Get(json.Marshal(pass))))
				r.Header.Del("Content-Length")
			}
			return nil
		}}).ServeHTTP)
		refused(t, relay.ServeHTTP, reader, "get "+front+"/logs/private 0 --key key")
		allowed(t, relay.ServeHTTP, reader, "get "+front+"/logs/private 0 --key key")
	})
	t.Run("a redirect", func(t *testing.T) {
		for _, to := range []string{private + "/log.json?pass=secret", "http://user:secret@log.invalid/log.json"} {
			front := must.Serve(t, http.RedirectHandler(to, http.StatusFound).ServeHTTP)
			refused(t, relay.ServeHTTP, nil, "status "+front)
		}
	})
	t.Run("none is needed", func(t *testing.T) {
		if secrets, output, err := through(t, relay.ServeHTTP, reader, "prove "+public+" --index 0"); secrets > 0 || err != nil {
			t.Errorf("reading a public log sent %d secrets, and ended with %v:\n%s", secrets, err, output)
		}
	})
}
