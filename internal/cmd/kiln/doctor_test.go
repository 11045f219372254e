package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/admin/doctor"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/backends"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

const doctorLogs = "logs:\n  a: {origin: example.com/a, writers: anyone}\n  b: {origin: example.com/b, writers: anyone}\n"

func TestDoctorPassesAHealthyLogAndFailsAnotherKey(t *testing.T) {
	stack := logtest.Start(t, logtest.Options{Config: doctorLogs})
	url := stack.LogURL("a")
	kiln(t, "doctor", url, "--key", stack.Keys("a")[0], "--round-trip").prints("which you gave", "entry 0 was acknowledged")

	r := kiln(t, "doctor", url, "--key", stack.Keys("b")[0]).says(1, "1 check failed")
	r.expect(1, r.stdout, []string{"FAILED   signature", "fix: compare the key"})

	var report doctor.Report
	r = kiln(t, "doctor", stack.LogURL("typo"), "--json").says(1)
	if err := json.Unmarshal([]byte(r.stdout), &report); err != nil || report.Failed != 1 || report.Findings[0].Check != "log.json" {
		t.Errorf("the report is %s (%v)", r.stdout, err)
	}
}

func TestDoctorNeedsToKnowWhatToCheck(t *testing.T) {
	kiln(t, "doctor").says(2, "LOG_URL, --stack, --data or --bucket")
	kiln(t, "doctor", "--data", t.TempDir(), "--round-trip").says(2, "give its LOG_URL")
	kiln(t, "doctor", t.TempDir()).says(2, "use --data")
	kiln(t, "doctor", "--data", t.TempDir()).says(1, "not a data folder")
}

func TestDoctorLeavesAStoppedFolderFitToServe(t *testing.T) {
	awstest.UseEndpoint(t, must.Serve(t, http.NotFound))
	dir := t.TempDir()
	for index := range 2 {
		db := backends.Folder(t, dir)
		stack := logtest.Start(t, logtest.Options{Config: doctorLogs, Store: db.Store()})
		kiln(t, "doctor", stack.LogURL("a"), "--round-trip").prints(fmt.Sprintf("entry %d was acknowledged", index))
		stack.Stop()
		must.OK(t, db.Close())
		kiln(t, "doctor", "--data", dir).prints("ok       object writes", "ok       state writes")
	}
}

func TestDoctorChecksAStackAndEachOfItsLogs(t *testing.T) {
	logs := logtest.Start(t, logtest.Options{Config: doctorLogs})
	template := awstest.LoadTemplate(t, nil)
	answer := func(body string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
	}
	backend := awstest.StartWith(t, template, map[string]http.Handler{
		"lambda":         answer(`{"AccountLimit": {"ConcurrentExecutions": 10, "UnreservedConcurrentExecutions": 10}}`),
		"cloudformation": awstest.DescribeStack(template, logs.URL),
	})
	awstest.UseEndpoint(t, backend.URL)

	var report doctor.Report
	kiln(t, "doctor", "--stack", "kiln", "--json").decode(&report)
	var got []string
	for _, f := range report.Findings {
		if f.Subject == "kiln" || f.Check == "signature" || f.Result == doctor.Warning {
			got = append(got, fmt.Sprint(strings.TrimPrefix(f.Subject, logs.URL), " ", f.Check, " ", f.Result))
		}
	}
	want := []string{"kiln object writes ok", "kiln state writes ok", "kiln concurrency warning", "/logs/a signature ok", "/logs/b signature ok"}
	if !slices.Equal(got, want) {
		t.Errorf("the findings are %q, want %q", got, want)
	}

	logs.Stop()
	r := kiln(t, "doctor", "--stack", "kiln").says(1, "1 check failed")
	r.expect(1, r.stdout, []string{"FAILED   logs"})
}
