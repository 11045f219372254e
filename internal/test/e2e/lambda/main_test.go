//go:build e2e

// Package lambda tests the real function binaries, as the Makefile builds
// them for SAM. A small host runs them through the Lambda runtime API, with the
// tables, environment and policies of template.yaml, on stand-ins for AWS.
//
// With -stack, which `make smoke` gives, the TestAWS and TestAPI tests run against
// a throwaway stack instead.
package lambda

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/must"
)

// native holds the artifacts for this machine, which are built once.
var native struct {
	dir   string
	built sync.Map
	sync.Mutex
}

func TestMain(m *testing.M) {
	var err error
	if native.dir, err = os.MkdirTemp("", "kiln-functions"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(native.dir)
	m.Run()
}

// build runs one of SAM's make targets in a tree.
func build(tree, function, arch, config, into string) (string, error) {
	cmd := exec.Command("make", "build-"+function, "FUNCTION_GOARCH="+arch)
	cmd.Dir, cmd.Env = tree, append(os.Environ(), "ARTIFACTS_DIR="+into, "CONFIG="+config)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("make build-%s: %w\n%s", function, err, out)
	}
	return string(out), err
}

// artifact returns the folder of a function that runs on this machine.
func artifact(t testing.TB, function string) string {
	t.Helper()
	native.Lock()
	defer native.Unlock()
	if _, built := native.built.Load(function); !built {
		_, err := build(must.Root(t), function, runtime.GOARCH, "internal/test/e2e/lambda/testdata/logs.yaml", filepath.Join(native.dir, function))
		must.OK(t, err)
		native.built.Store(function, true)
	}
	return filepath.Join(native.dir, function)
}

// serve starts a stand-in that is a program, whose command names its PORT, and
// returns a handler that leads to it.
func serve(t testing.TB, command string) http.Handler {
	t.Helper()
	address := must.FreeAddress(t)
	args := strings.Fields(strings.ReplaceAll(command, "PORT", strings.TrimPrefix(address, "127.0.0.1:")))
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; run this with make e2e, after .ci/tools", err)
	}
	alive, stop := context.WithCancel(context.Background())
	var waiter sync.WaitGroup
	waiter.Go(func() {
		if err := cmd.Wait(); alive.Err() == nil {
			t.Errorf("%s exited: %v\n%s", args[0], err, &out)
		}
	})
	t.Cleanup(func() {
		stop()
		_ = cmd.Process.Kill()
		waiter.Wait()
	})
	must.Eventually(t, args[0]+" listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: 2 * time.Second, DisableCompression: true}
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	// As on AWS, a call goes on when its caller leaves. dynalite would exit if
	// one were cut short.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { proxy.ServeHTTP(w, r.WithContext(alive)) })
}

func dynalite(t testing.TB) http.Handler {
	return serve(t, "dynalite --host 127.0.0.1 --port PORT --createTableMs 0 --deleteTableMs 0")
}
