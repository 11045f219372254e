package ct_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestSettingsThatMakeNoSenseAreRefused(t *testing.T) {
	good := logYAML("shard", "")
	for says, logs := range map[string]string{
		`:7: log "shard" is a ct`: good + "    dedup: false\n",
		"remove max_entry_bytes":  good + "    max_entry_bytes: 65535\n",
		"can't rotate":            good + "    keys: [{derived: 1}, {derived: 2}]\n",
		"remove the /":            strings.Replace(good, "logs/shard", "logs/shard/", 1),
		"has no roots":            strings.Replace(good, "roots: shard.pem, ", "", 1),
		"can't read its roots":    strings.Replace(good, "shard.pem", "absent.pem", 1),
		"accept no certificate":   logYAML("shard", "not_after_start: 2027-01-01, not_after_limit: 2027-01-01"),
		`mean "reject_expired"`:   logYAML("shard", "reject_expire: true"),
	} {
		_, err := loadConfig(t, logs, testca.New("a", epoch).RootPEM())
		must.Fail(t, err, says)
	}
}

func TestShardFreezesAWeekAfterItsWindow(t *testing.T) {
	roots := testca.New("a", epoch).RootPEM()
	log := must.Get(loadConfig(t, logYAML("shard", "not_after_limit: 2027-01-01"), roots)).Logs[0]
	if week := epoch.AddDate(0, 0, 7); log.FrozenAt(week.Add(-1)) || !log.FrozenAt(week) {
		t.Errorf("it freezes at %v", log.Kind.Traits().FreezeAt)
	}
	if must.Get(loadConfig(t, logYAML("shard", ""), roots)).Logs[0].FrozenAt(epoch) {
		t.Error("a log with no window is frozen")
	}
}

func rootsIn(t *testing.T, body []byte) [][]byte {
	t.Helper()
	var roots struct{ Certificates [][]byte }
	must.OK(t, json.Unmarshal(body, &roots))
	return roots.Certificates
}

func TestRootsLoadAsPeopleSaveThem(t *testing.T) {
	a, b := testca.New("a", epoch), testca.New("b", epoch)
	first, second := string(a.RootPEM()), string(b.RootPEM())
	dropped := "# " + strings.ReplaceAll(string(testca.New("c", epoch).RootPEM()), "\n", "\n# ")
	for name, text := range map[string]string{
		"comments and repeats":       "# Roots\n\nLabel: \"A\"\n-------------\n" + first + "B\n=====\n" + second + first,
		"BOM and CRLF":               "\ufeff" + strings.ReplaceAll(first+second, "\n", "\r\n"),
		"joined by cat":              strings.TrimSpace(first) + strings.TrimSpace(second),
		"indented":                   strings.ReplaceAll(first+second, "\n", " \n\t  "),
		"on one line":                strings.ReplaceAll(first+second, "\n", " "),
		"a CSV with a column of PEM": "\"Owner\",\"PEM Info\"\r\n\"A, Inc.\",\"'" + strings.TrimSpace(first) + "'\"\r\n\"B\",\"" + second + "\"\r\n",
		"one commented out":          first + dropped + "\n" + second,
	} {
		s := newShard(t, []byte(text), "")
		if got := rootsIn(t, must.Get(s.route("ct/v1/get-roots").Get()).Body); !slices.EqualFunc(got, slices.Concat(a.Path(), b.Path()), bytes.Equal) {
			t.Errorf("%s: got %d roots, want a and b", name, len(got))
		}
		s.Kind.(kind.Reporter).Report(metrics.Recorder{Sink: s.recorded})
		if s.recorded["ct_roots/"] != 2 {
			t.Errorf("%s: reported %v", name, s.recorded)
		}
	}
}

func TestABadRootNamesItsLine(t *testing.T) {
	root := testca.New("a", epoch)
	good := string(root.RootPEM())
	lines := strings.SplitAfter(good, "\n")
	at := fmt.Sprintf("shard.pem: line %d: ", len(lines))
	for says, text := range map[string]string{
		at + "the certificate that starts here can't be read": good + lines[0] + strings.Join(lines[2:], ""),
		at + "the certificate that starts here isn't valid":   good + strings.Replace(good, "MII", "M?I", 1),
		at + "the block that starts here has no -----END":     good + lines[0] + lines[1] + good,
		at + "the block that starts here has no":              good + lines[0] + lines[1],
		at + "this END line has no":                           good + lines[len(lines)-2],
		at + `this block is a "PRIVATE KEY"`:                  good + strings.ReplaceAll(good, "CERTIFICATE", "PRIVATE KEY"),
		"converts DER":                                        string(root.Path()[0]),
		"has no -----BEGIN CERTIFICATE":                       "",
	} {
		_, err := loadConfig(t, logYAML("shard", ""), []byte(text))
		must.Fail(t, err, says)
	}
}

// BenchmarkColdStart loads eight shards of 662 roots as a function does, and
// takes the first chain.
func BenchmarkColdStart(b *testing.B) {
	root := testca.New("a", epoch)
	files, logs := map[string][]byte{}, "logs:\n"
	for i := range 8 {
		name := fmt.Sprint("shard", i)
		logs += logYAML(name, "")
		files[name+".pem"] = append(must.Read(b, must.Testdata(b, "ct-roots/roots.pem")), root.RootPEM()...)
	}
	files["logs.yaml"] = []byte(logs)
	path, body := filepath.Join(must.Dir(b, files), "logs.yaml"), root.Intermediate("ca").Precert(1).Body()
	for b.Loop() {
		s := shard{Kind: must.Get(config.LoadPacked(path, kinds.All())).Logs[0].Kind}
		must.Get(s.post(addPreChain, body))
	}
}
