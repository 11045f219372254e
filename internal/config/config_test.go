package config_test

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/test/must"
)

var kinds = config.Kinds{"bytes": bytes.New, "other": bytes.New}

func parse(text string) (*config.Config, error) {
	return config.Parse("logs.yaml", []byte(text), kinds)
}

var full = fmt.Sprintf(`# Two logs.
logs:
  demo:
    origin: example.com/demo
    writers: anyone
  releases:
    origin: example.com/releases
    writers:
      - name: ci
        token_sha256: %x
    dedup: false
    interval: 200ms
    shards: 8
    max_entry_bytes: 4096
    frozen: true
`, sha256.Sum256([]byte("secret")))

func utf16File(text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		b = binary.LittleEndian.AppendUint16(b, unit)
	}
	return string(b)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	digits := fmt.Sprintf("%x", sha256.Sum256([]byte("secret")))
	for name, text := range map[string]string{
		"clean":           full,
		"CRLF and a BOM":  "\ufeff" + strings.ReplaceAll(full, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(full, "\n", "\r"),
		"UTF-16":          utf16File(full),
		"blank lines":     "---\n\n" + strings.ReplaceAll(full, "\n", "  \n\n") + "---\n",
		"no last newline": strings.TrimSpace(full),
		"letter case":     strings.NewReplacer("anyone", "Anyone", "false", "NO", "true", "True", "200ms", "200 MS", digits, strings.ToUpper(digits)).Replace(full),
	} {
		c, err := parse(text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		var got string
		for _, l := range c.Logs {
			writer := ""
			if len(l.Writers) > 0 && l.Writers[0].TokenSHA256 == sha256.Sum256([]byte("secret")) {
				writer = l.Writers[0].Name
			}
			got += fmt.Sprintln(l.Name, l.Origin, l.KindName, len(l.Writers), writer, l.Dedup, l.Interval, l.Shards, l.MaxEntryBytes, l.FrozenAt(time.Now()), l.Keys[0].Derived)
		}
		if want := "demo example.com/demo bytes 0  true 0s 4 65535 false 1\nreleases example.com/releases bytes 1 ci false 200ms 8 4096 true 1\n"; got != want {
			t.Errorf("%s: got\n%swant\n%s", name, got, want)
		}
	}
}

func TestEachMistakeNamesItsLineAndItsFix(t *testing.T) {
	const log = "logs:\n  a:\n    origin: example.com/a\n    writers: anyone\n"
	const kms = "arn:aws:kms:us-east-1:111122223333:key/abc"
	for text, want := range map[string]string{
		"":                          "1: the file needs 1 to 1000 logs",
		"Logs:\n  a: {}\n":          `1: the file has an unknown key "Logs"; did you mean "logs"?`,
		"```yaml\n" + log + "```\n": "1: this line is a Markdown fence",
		strings.Replace(log, "origin: ", "origin:\u00a0", 1): "3: this line has a no-break space",
		"logs:\n  - a\n":                                                         "2: logs must be a set of",
		"logs:\n\ta:\n":                                                          "2: this line is indented with a tab",
		"logs:\n  a: \xff\n":                                                     "2: this line isn't UTF-8",
		log + "   dedup: [\n":                                                    "this isn't valid YAML",
		log + "---\n" + log:                                                      "5: a second YAML document",
		"logs:\n  audit:\n    writers: anyone":                                   `2: log "audit" has no origin; add one, such as "example.com/audit"`,
		"logs:\n  a:\n    origin: x":                                             `2: log "a" has no writers`,
		strings.Replace(log, " a:", " A_b:", 1):                                  `2: log "A_b" needs another name`,
		strings.Replace(log, "example", "https://example", 1):                    `3: log "a" has a scheme in its origin; write "example.com/a"`,
		strings.Replace(log, "example", "a+b", 1):                                `3: log "a" has a space, a +`,
		strings.Replace(log, "example", "a\u200bb", 1):                           `invisible character in its origin "a\u200bb.com/a"`,
		strings.Replace(log, "example", strings.Repeat("x", 250), 1):             "3: log \"a\" has an origin of 256 bytes",
		strings.Replace(log, "anyone", "", 1):                                    `4: log "a" has writers ""`,
		strings.Replace(log, "anyone", "[]", 1):                                  `4: log "a" needs a list of 1 to`,
		strings.Replace(log, "anyone", "[{name: ci, token_sha256: hunter2}]", 1): `4: writer 1 of log "a" needs 64 hex digits`,
		log + "  b:\n    origin: example.com/a\n    writers: anyone\n":           `6: log "b" has the same origin as log "a"`,
		log + "  a: {}\n":                                                        `5: logs has "a" twice, here and on line 2`,
		log + "    shard: 2\n":                                                   `5: log "a" has an unknown key "shard"; did you mean "shards"?`,
		log + "    colour: red\n":                                                `5: log "a" has an unknown key "colour"; the known keys are`,
		log + "    shards: 65\n":                                                 `5: log "a" has shards "65"; it must be a whole number from 1 to 64`,
		log + "    max_entry_bytes: 65536\n":                                     "from 1 to 65535",
		log + "    interval: 500\n":                                              `5: log "a" has interval "500"; it must be a time with its unit`,
		log + "    dedup: maybe\n":                                               "it must be true or false",
		log + "    frozen:\n":                                                    "5: log \"a\" needs one value after `frozen:`",
		log + "    kind: sumdb\n":                                                "it must be one of: bytes, other",
		log + "    other: {}\n":                                                  "5: log \"a\" has a other section, but is of kind bytes; add `kind: other`",
		log + "    bytes: {x: 1}\n":                                              `5: log "a" has an unknown key "x"; it takes none`,
		log + "    witnesses: absent.policy\n":                                   `5: log "a" can't read its witnesses file`,
		log + "    keys: [{kms: '" + kms + "'}]\n":                               "5: log \"a\" has a key from elsewhere, so it needs `inception",
		log + "    keys: [{kms: alias/mine}]\n":                                  "needs the key's ARN, not an alias",
		log + "    keys: [{derived: 1, file: k}]\n":                              "needs exactly one of derived, file, secret and kms",
		log + "    keys: [{derived: 1}, {derived: 1}]\n":                         `key 2 of log "a" is listed twice`,
		log + "    keys: [{derived: 1, retired: true}]\n":                        "retires its only ed25519 key",
	} {
		_, err := parse(text)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "logs.yaml:") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q\ngave %v\nwant %s", text, err, want)
		}
	}
}

func TestEveryMistakeIsReportedInOrder(t *testing.T) {
	_, err := parse("logs:\n  a:\n    shards: 0\n    orign: x\n  b:\n    origin: y\n    writers: anyone\n    dedup: 2\n")
	mistakes, _ := errors.AsType[config.Mistakes](err)
	var lines []int
	for _, m := range mistakes {
		lines = append(lines, m.Line)
	}
	if got := fmt.Sprint(lines); got != "[2 2 3 4 8]" {
		t.Errorf("mistakes are on lines %s:\n%v", got, err)
	}
}

func TestOnlyListedNamesPassTheAllowlist(t *testing.T) {
	c, err := parse(full)
	must.OK(t, err)
	if log, err := c.Log("demo"); err != nil || log != c.Logs[0] {
		t.Errorf("demo gave %v, %v", log, err)
	}
	for _, name := range []string{"", "Demo", "demo/", "../demo", "demo\n"} {
		if _, err := c.Log(name); !errors.Is(err, config.ErrUnknownLog) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q gave %v", name, err)
		}
	}
}

func TestADigestFollowsItsOwnLogAndItsFiles(t *testing.T) {
	dir := t.TempDir()
	digests := func(text, policy string) [2][32]byte {
		must.Write(t, filepath.Join(dir, "p"), policy)
		c, err := config.Parse(filepath.Join(dir, "logs.yaml"), []byte(text+"    witnesses: p\n"), kinds)
		if err != nil || fmt.Sprint(c.Files) != "[p]" {
			t.Fatal(c, err)
		}
		return [2][32]byte{c.Logs[0].Digest, c.Logs[1].Digest}
	}
	base := digests(full, "quorum none\n")
	if digests("# A comment.\n"+full, "quorum none\n") != base {
		t.Error("a comment changed a digest")
	}
	for _, got := range [][2][32]byte{digests(strings.Replace(full, "shards: 8", "shards: 9", 1), "quorum none\n"), digests(full, "quorum  none\n")} {
		if got[0] != base[0] || got[1] == base[1] {
			t.Error("a change to the second log must change its digest, and no other")
		}
	}
}

func TestADigestFollowsAMemberToAnotherList(t *testing.T) {
	member := func(digit string) string {
		return "{name: m" + digit + ", token_sha256: '" + strings.Repeat(digit, 64) + "'}"
	}
	digest := func(lists string) [32]byte {
		text := "logs:\n  demo:\n    origin: example.com/demo\n" + fmt.Sprintf(lists, member("1"), member("2"), member("3"))
		return must.Get(config.Parse("logs.yaml", []byte(text), kinds)).Logs[0].Digest
	}
	if digest("    writers: [%s, %s]\n    readers: [%s]\n") == digest("    writers: [%s]\n    readers: [%s, %s]\n") {
		t.Error("a writer became a reader, and the digest stayed")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(full)
	f.Add("logs: &a {a: *a, b: {keys: [*a], writers: *a}}")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "witnesses") {
			t.Skip("it would read a file of the fuzzer's choosing")
		}
		c, err := parse(text)
		if err != nil {
			if mistakes, _ := errors.AsType[config.Mistakes](err); len(mistakes) == 0 || mistakes[0].Line < 1 {
				t.Errorf("the error has no line: %v", err)
			}
			return
		}
		for _, log := range c.Logs {
			if log.Origin == "" || strings.ContainsAny(log.Origin, " +\n") || strings.ContainsAny(log.Name, "/._") || log.Kind == nil || len(log.Keys) == 0 {
				t.Errorf("%+v was accepted", log)
			}
		}
	})
}
