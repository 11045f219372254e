//go:build e2e

// Package ship sends events to kiln serve from real log shippers.
package ship

import (
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/shiptest"
)

// A server is kiln serve, at an address that it keeps through a restart.
type server struct {
	shiptest.Trail
	*logtest.Process
	dir, address string
}

func serve(t *testing.T, settings string, files map[string][]byte) *server {
	s := &server{Trail: shiptest.Trail{T: t, Kiln: logtest.Build(t)}, dir: must.Dir(t, files), address: must.FreeAddress(t)}
	must.Write(t, s.dir+"/logs.yaml", shiptest.Config+settings)
	s.start()
	return s
}

func (s *server) start() {
	s.Process = logtest.ServeFor(s.T, s.Kiln, s.dir, "--listen", s.address)
	s.URL = s.URLs["audit"]
}

func TestSyslogNGAndTheSDKsDeliverToAPrivateTrail(t *testing.T) {
	s := serve(t, "", nil)
	s.CheckSyslogNG(100_000)
	s.CheckSDK()
}
