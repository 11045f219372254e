//go:build e2e

package cli

import (
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestATokenAppendedAfterTheAuditGuideKeepsItsRole(t *testing.T) {
	dir, address := t.TempDir(), must.FreeAddress(t)
	page := string(must.Read(t, must.Root(t), "docs/guides/audit-trail.md"))
	setUp := sh(t, dir, part(t, page, "^```sh\n(kiln init --trail.*?)^kiln serve"))
	sh(t, dir, `kiln token billing --save billing.token >> logs.yaml`)
	serve(t, dir, `kiln serve --listen "$1"`, address)

	log := logtest.At(t, "http://"+address+"/logs/audit")
	billing := "Authorization: Bearer " + strings.TrimSpace(string(must.Read(t, dir, "billing.token")))
	log.Post("add", "event", billing).Gives("0")
	log.Get("checkpoint", billing).Is(401)
	wantIn(t, setUp, "(private)")
	wantIn(t, sh(t, dir, `kiln token second --reader --save second.token >> logs.yaml; kiln check 2>&1 || echo refused`), "`role: reader`", "\nrefused\n")
}
