//go:build unix

package main

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAFollowingTailWithACursorOutlastsAnOutageAtItsStart(t *testing.T) {
	t.Parallel()
	l, state := folderlog.New(t).Grow(1, folderlog.Numbered), t.TempDir()+"/state"
	kiln(t, "tail", l.Dir, "--key", l.Key, "--once", "--state", state).prints("entry 0")
	l.Grow(2, folderlog.Numbered)

	server := httptest.NewUnstartedServer(http.FileServer(http.Dir(l.Dir)))
	address := server.Listener.Addr().String()
	must.OK(t, server.Listener.Close())
	url := "http://" + address
	// With no cursor, nothing shows that the URL is right.
	kiln(t, "tail", url, "--key", l.Key, "--state", state+"2").says(1, "refused")

	f := startTail(t, url, "--key", l.Key, "--state", state)
	f.await("tail keeps trying")
	server.Listener = must.Get(net.Listen("tcp", address))
	server.Start()
	defer server.Close()
	f.await("1\tentry 1\n")
	f.interrupt()
	f.ends(0)
}
