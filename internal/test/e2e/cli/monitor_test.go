//go:build e2e

package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

func TestTheMonitorGuidesWorkAsWritten(t *testing.T) {
	// The CT guide has no entry of its own that mustn't match.
	nearMiss := map[string]string{"docs/guides/ct.md": "```sh\n" + `
openssl req -x509 -key leaf.key -subj /CN=notexample.com -out other.pem -CA roots.pem -CAkey root.key
kiln add $LOG other.pem --key test.vkey
kiln tail $LOG --key test.vkey --state test.state --once --match domain=example.com --exec 'cat >> alerts.jsonl'
` + "```\n"}
	for page, want := range map[string][]string{"docs/guides/monitor.md": {"acme", "other"}, "docs/guides/ct.md": {"*.shop.example.com"}} {
		dir := t.TempDir()
		followText(t, string(must.Read(t, must.Root(t), page))+nearMiss[page], dir, must.FreeAddress(t))
		var got []string
		for line := range strings.Lines(string(must.Read(t, dir, "alerts.jsonl"))) {
			alert := must.Decode[struct {
				Writer string
				Names  []string
			}](t, []byte(line))
			got = append(got, alert.Writer+strings.Join(alert.Names, " "))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s alerts on %q, want %q", page, got, want)
		}
	}
}
