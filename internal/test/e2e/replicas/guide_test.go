//go:build e2e && unix

package replicas

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/clustertest"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
)

// guide returns the blocks of code in some language, with the site's own names.
func (s *site) guide(language string) (blocks []string) {
	page := strings.NewReplacer(
		"postgres://kiln:PASSWORD@db.example.com/kiln?sslmode=verify-full", clustertest.URL(s.database, s.addresses...),
		"https://s3.example.com", s.s3.Endpoint, "=KEY", "=kiln", "=SECRET", "="+clustertest.SecretKey, "s3://logs/kiln", "s3://"+s.bucket+"/"+prefix,
	).Replace(string(must.Read(s, must.Root(s), "docs/guides/replicas.md")))
	for _, block := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, block[1])
	}
	return blocks
}

func TestTheGuideWorksAsWritten(t *testing.T) {
	t.Parallel()
	s, address := newSite(t, false), must.FreeAddress(t)
	blocks := s.guide("sh")
	variables := strings.Join(regexp.MustCompile("(?m)^export .*\n").FindAllString(blocks[0], -1), "")
	shell := func(script string) *exec.Cmd {
		cmd := exec.Command("bash", "-euo", "pipefail", "-c", variables+strings.ReplaceAll(script, "127.0.0.1:8080", address))
		cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=")
		return cmd
	}
	s.expect(shell(blocks[0]), 0, "ready for `kiln serve`")
	defer must.Get(logtest.ServeWith(shell("exec " + blocks[1]))).Kill()
	s.expect(shell(blocks[2]), 0, "OK: checked 1 entry")
}

type rule struct {
	Alert, Expr string
	Annotations map[string]string
}

func TestEachAlarmOfTheStackIsARuleThatFiresOnRealSeries(t *testing.T) {
	t.Parallel()
	file := filepath.Join(must.Root(t), "docs/guides/alerts.yaml")
	logtest.Output(t, exec.Command("promtool", "check", "rules", "--lint-fatal", file))
	var rules struct{ Groups []struct{ Rules []rule } }
	must.OK(t, yaml.Unmarshal(must.Read(t, file), &rules))
	for _, alarm := range awstest.LoadTemplate(t, nil).OfType("AWS::CloudWatch::Alarm") {
		if !slices.ContainsFunc(rules.Groups[0].Rules, func(r rule) bool { return r.Alert+"Alarm" == "Kiln"+alarm }) {
			t.Errorf("%s has no rule", alarm)
		}
	}

	// A data folder has the same series, probes and port for metrics.
	address := must.FreeAddress(t)
	p := logtest.ServeFor(t, binary, must.Dir(t, map[string][]byte{
		"logs.list": []byte(cosigntest.List(cosigntest.NewLog("example.com/cosigned"))),
		"logs.yaml": []byte(logtest.Demo + "  hidden: {origin: example.com/hidden, writers: anyone, dedup: false, readers: " + privatetest.Members("reader") + "}\nwitness: {name: example.com/witness, logs: logs.list}"),
	}), "--metrics-listen", address)
	api := logtest.At(t, strings.TrimSuffix(p.URLs["demo"], "/logs/demo"))
	for _, c := range []logtest.Client{api, logtest.At(t, "http://"+address)} {
		c.Get("healthz").Gives("ok\n")
		c.Get("readyz").Gives("ok\n")
	}
	api.Get("metrics").Is(http.StatusNotFound)
	api.Post("logs/hidden/add", "a").Is(http.StatusOK)
	scraped := string(logtest.At(t, "http://"+address).Get("metrics").Want(http.StatusOK, `kiln_halted{log="hidden"} 0`))

	// Each rule is quiet for well series, and fires when one of them goes wrong.
	faults := map[string]string{
		"KilnHalted": "kiln_halted 1+0x20", "KilnProblem": "kiln_problem 1+0x20", "KilnOldQueue": "kiln_queue_age_seconds 121+0x20",
		"KilnSilentSequencer": "up 0+0x20", "KilnMissingQuorum": "kiln_quorum_missed_total 0+1x20", "KilnWitnessAhead": "kiln_witness_stopped_total 0 1+0x20",
		"KilnParkedTicket": "kiln_parked_tickets_total 0 1+0x20", "KilnErasure": "kiln_erasure_age_seconds 601+0x20",
		"KilnApiErrors": "kiln_private_http_responses_total 0+9x20", "KilnConfig": "kiln_config_info 1+0x20",
	}
	tests := "rule_files: [" + file + "]\ntests:\n"
	runbook := strings.ToLower(string(must.Read(t, must.Root(t), "docs/guides/operations.md")))
	for _, r := range rules.Groups[0].Rules {
		for _, name := range regexp.MustCompile(`kiln_\w+`).FindAllString(r.Expr, -1) {
			if !strings.Contains(scraped, "# TYPE "+name+" ") {
				t.Errorf("%s uses %s, which the server lacks", r.Alert, name)
			}
		}
		if _, section, _ := strings.Cut(r.Annotations["runbook"], "#"); !strings.Contains(runbook, "\n### "+section+"\n") {
			t.Errorf("%s has no section in the runbook", r.Alert)
		}
		metric, values, _ := strings.Cut(faults[r.Alert], " ")
		well := `{series: 'kiln_config_info{job="kiln",digest="a"}', values: 1+0x20}, {series: 'kiln_halted{job="kiln",log="b"}', values: 0+0x20}`
		if metric != "up" {
			well += `, {series: 'up{job="kiln"}', values: 1+0x20}`
		}
		tests += fmt.Sprintf(`- interval: 1m
  input_series: [%s, {series: '%s{job="kiln",log="a",code="503",digest="b"}', values: %s}]
  promql_expr_test: [{expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 19m, exp_samples: [{labels: '{alertname="%s"}', value: 1}]}]
`, well, metric, values, r.Alert)
	}
	logtest.Output(t, exec.Command("promtool", "test", "rules", must.Write(t, t.TempDir()+"/tests.yaml", tests)))
}
