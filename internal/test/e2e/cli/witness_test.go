//go:build e2e

package cli

import (
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

func TestTheWitnessGuideWorksAsWritten(t *testing.T) {
	dir, witness := t.TempDir(), must.FreeAddress(t)
	page := strings.ReplaceAll(string(must.Read(t, must.Root(t), "docs/guides/run-a-witness.md")), "127.0.0.1:8081", witness)
	start, rest, _ := strings.Cut(page, "## Cosign a log")
	followText(t, start, dir, witness)
	wantIn(t, followText(t, rest, dir, must.FreeAddress(t)),
		"the witness example.com/witness, for 1 log\n", "OK: checked 1 entry", "example.com/demo\n1\n", "\n— example.com/witness ")
	sh(t, dir, `kiln keys --witness "http://$1/witness" | cmp - witness.keys`, witness)

	// The guide says that the log's own checkpoint can stand in for lost state.
	wantIn(t, sh(t, dir, `
		state=$(echo witness-data/public/witness/*/checkpoint)
		ask() { { printf 'old 1\n\n'; cat .kiln/public/logs/demo/checkpoint; } | curl -sS -o /dev/null -w '%{http_code} ' --data-binary @- "http://$1/witness/add-checkpoint"; }
		rm "$state"; ask "$1"
		cp .kiln/public/logs/demo/checkpoint "$state"; ask "$1"`, witness), "503 200 ")
}
