package main

import (
	"testing"
)

const rolesLog = "logs:\n  a:\n    origin: example.com/a\n"

// tokenLines returns what `kiln token --save FILE >> logs.yaml` would append.
func tokenLines(t *testing.T, args ...string) string {
	return kiln(t, append([]string{"token", "--save", t.TempDir() + "/token"}, args...)...).prints().stdout
}

func TestATokensLinesAreRefusedInAnotherRolesList(t *testing.T) {
	check := func(lists string) result {
		return kiln(t, "check", "--config", scratchFile(t, "logs.yaml", rolesLog+lists))
	}
	writers, readers := "    writers:\n"+tokenLines(t, "app"), "    readers:\n"+tokenLines(t, "auditor", "--reader")
	check(writers + readers).prints("is valid")
	check(writers+readers+tokenLines(t, "billing")).says(1, "logs.yaml:13: ", "`role: writer`", "listed under `readers:`", "move its lines under `writers:`")
	check(writers+tokenLines(t, "auditor", "--reader")).says(1, "logs.yaml:9: ", "`role: reader`", "listed under `writers:`", "add a `readers:` line")
	check(readers+writers+tokenLines(t, "second", "--reader")).says(1, "move its lines under `readers:`")

	const rule = "oidc: {issuer: https://id.example.com, claims: {sub: a}}"
	check("    writers: [{name: ci, " + rule + "}]\n").prints("is valid")
	check("    writers: [{name: ci, role: Writer, " + rule + "}]\n").prints("is valid")
	check("    writers: [{name: ci, role: reader, "+rule+"}]\n").says(1, "listed under `writers:`")
	check("    writers: [{name: ci, role: admin, "+rule+"}]\n").says(1, "one of: writer, reader")

	var made struct{ Role string }
	if kiln(t, "token", "--reader", "--json").decode(&made); made.Role != "reader" {
		t.Errorf("the JSON has the role %q", made.Role)
	}
}

func TestCheckSaysWhetherEachLogIsPublicOrPrivate(t *testing.T) {
	writers := "    writers:\n" + tokenLines(t)
	path := scratchFile(t, "logs.yaml", rolesLog+writers+"  b:\n    origin: example.com/b\n"+writers+"    readers:\n"+tokenLines(t, "--reader"))
	kiln(t, "check", "--config", path).prints("example.com/a (public)\n", "example.com/b (private)\n")

	var report struct{ Logs []map[string]any }
	if kiln(t, "check", "--config", path, "--json").decode(&report); report.Logs[0]["private"] != false || report.Logs[1]["private"] != true {
		t.Errorf("the JSON has %v", report.Logs)
	}
}
