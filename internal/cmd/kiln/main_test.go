package main

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

// A result is what one command line did.
type result struct {
	t              *testing.T
	args           []string
	status         int
	stdout, stderr string
}

func kiln(t *testing.T, args ...string) result { return kilnWith(t.Context(), t, "", args...) }

func kilnWith(ctx context.Context, t *testing.T, stdin string, args ...string) result {
	var stdout, stderr strings.Builder
	status := run(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return result{t, args, status, stdout.String(), stderr.String()}
}

func (r result) expect(status int, where string, texts []string) result {
	r.t.Helper()
	ok := r.status == status
	for _, text := range texts {
		ok = ok && strings.Contains(where, text)
	}
	if !ok {
		r.t.Fatalf("kiln %q: want status %d and %q, got status %d\nstdout: %s\nstderr: %s", r.args, status, texts, r.status, r.stdout, r.stderr)
	}
	return r
}

// prints checks for success, with some texts on stdout.
func (r result) prints(texts ...string) result {
	r.t.Helper()
	return r.expect(0, r.stdout, texts)
}

// printsExactly checks for success, and all of stdout.
func (r result) printsExactly(stdout string) result {
	r.t.Helper()
	if r.prints().stdout != stdout {
		r.t.Fatalf("kiln %q printed %.200q, want %.200q", r.args, r.stdout, stdout)
	}
	return r
}

// says checks the status, with some texts on stderr.
func (r result) says(status int, texts ...string) result {
	r.t.Helper()
	return r.expect(status, r.stderr, texts)
}

func (r result) decode(value any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.prints().stdout), value); err != nil {
		r.t.Fatalf("kiln %q printed %q: %v", r.args, r.stdout, err)
	}
}

// scratchFile writes a file in a new folder, and returns its path.
func scratchFile(t *testing.T, name, content string) string {
	return must.Write(t, t.TempDir()+"/"+name, content)
}

func fileText(t *testing.T, path string) string { return string(must.Read(t, path)) }

func TestWrongUsageGivesStatus2AndNoResult(t *testing.T) {
	for line, want := range map[string]string{
		"ad":                              "Did you mean",
		"add":                             "LOG_URL is missing",
		"add . --bogus":                   "unknown flag",
		"add . --lines --digest":          "don't go with --lines",
		"add . --proof":                   "needs a file",
		"add . --parallel 0":              "from 1 to 64",
		"get . 0":                         "--key",
		"get . 0x10 --key k":              "whole number",
		"get . 1 2":                       "at most 2",
		"prove .":                         "either FILE or --index",
		"prove . f --index 1":             "either FILE or --index",
		"verify f":                        "--key",
		"audit .":                         "--key",
		"tail . --key k --max-age 1h":     "needs --policy",
		"token a:b":                       "writer's name",
		"completion bash extra":           "unknown command",
		"tail . --policy p --max-age day": "invalid",
	} {
		if r := kiln(t, strings.Fields(line)...).says(2, want, "--help"); r.stdout != "" {
			t.Errorf("kiln %s printed %q", line, r.stdout)
		}
	}
}

func TestEveryCommandHasExamplesAndCompletion(t *testing.T) {
	completions := kiln(t, "__complete", "").prints().stdout
	for _, cmd := range newRootCommand().Commands() {
		kiln(t, cmd.Name(), "--help").prints("Examples:", "kiln "+cmd.Name())
		if !strings.Contains(completions, cmd.Name()+"\t") {
			t.Errorf("%s is not among the completions", cmd.Name())
		}
	}
	kiln(t, "completion", "zsh").prints("compdef")
	kiln(t, "version").prints("kiln ", "go1.")
}

func TestUntrustedTextCannotSteerATerminal(t *testing.T) {
	const text = "a\x1b[2J\r\n\u009b\u202e\xff\x7f é世'\\\U000e0001"
	if got, want := escape(text), `a\x1b[2J\r\n\u009b\u202e\xff\x7f é世'\\U000e0001`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	var out strings.Builder
	var back string
	if err := printJSON(&out, text); err != nil || json.Unmarshal([]byte(out.String()), &back) != nil || back != strings.ToValidUTF8(text, "\ufffd") {
		t.Errorf("%s decodes to %q (%v)", &out, back, err)
	}
	if line := strings.TrimSuffix(out.String(), "\n"); escape(line) != line {
		t.Errorf("the JSON %q has characters that need escaping", line)
	}
	kiln(t, "check", "--config", "\x1b[2J").says(1, `\x1b[2J`)
}
