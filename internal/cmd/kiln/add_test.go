package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// startDemoLog runs one log with more settings, and returns its URL and its key.
func startDemoLog(t *testing.T, settings string) (url, key string) {
	stack := logtest.Start(t, logtest.Options{Config: "logs:\n  demo: {origin: example.com/demo, " + settings + "}\n"})
	return stack.LogURL("demo"), stack.Keys("demo")[0]
}

func TestAFileIsLoggedByteForByte(t *testing.T) {
	url, key := startDemoLog(t, "writers: anyone")
	contents := []string{"", "\ufeffa\r\n\x00\xff\n", strings.Repeat("x", 65535)}
	args := []string{"add", url, "--proof", "--key", key}
	for _, content := range contents {
		args = append(args, scratchFile(t, "entry", content))
	}
	large := scratchFile(t, "large", strings.Repeat("x", 65536))
	kiln(t, append(args, large)...).says(1, large, "--digest")
	kiln(t, append(args, large+".gone")...).says(1, "large.gone")
	kiln(t, "status", url).prints("tree size  0", "active", key)

	kiln(t, args...).printsExactly("0\n1\n2\n")
	for i, content := range contents {
		kiln(t, "get", url, fmt.Sprint(i), "--key", key).printsExactly(content)
		kiln(t, "verify", args[5+i], "--key", key).prints(fmt.Sprintf("index      %d\n", i))
	}
	kilnWith(t.Context(), t, contents[1], "add", url).printsExactly("1\n")
	kiln(t, "verify", args[6], "--proof", args[5]+".tlog-proof", "--key", key).says(1, "doesn't hold")
	kiln(t, "add", url+"s", args[5]).says(1, "404")
}

func TestLinesLoseTheirEndsAndBlankOnesAreCounted(t *testing.T) {
	url, key := startDemoLog(t, "writers: anyone")
	lines := func(text string) result { return kilnWith(t.Context(), t, text, "add", url, "--lines") }
	longest := strings.Repeat("x", 65535)
	lines("\ufeffone\r\n\r\n \t\n two \xff\none\n\ufeff"+longest+"\r\nla\rst").printsExactly("0\n1\n0\n2\n3\n").says(0, "4 entries", "1 repeat", "2 blank lines")
	for i, want := range []string{"one", " two \xff", longest, "la\rst"} {
		kiln(t, "get", url, fmt.Sprint(i), "--key", key).printsExactly(want)
	}

	lines("").printsExactly("").says(0, "empty")
	lines("\xff\xfea\x00\n\x00").says(1, "UTF-16")
	lines("a\x00\n\x00").says(1, "stdin:1", "NUL")
	lines("a\rb\r").says(1, "CR alone")
	if r := lines("one\n"+longest+"x\nnever\n").says(1, "stdin:2", "65535"); r.stdout != "0\n" {
		t.Errorf("the line before the long one gave %q", r.stdout)
	}
	kiln(t, "audit", url, "--key", key).prints("4 entries")

	var report addReport
	path := scratchFile(t, "lines", "\nnew\n")
	kiln(t, "add", url, "--lines", "--json", path).decode(&report)
	if want := (addReport{4, fmt.Sprintf("%x", sha256.Sum256([]byte("\x00new"))), path, 2, new(false), attributionReport{}}); !reflect.DeepEqual(report, want) {
		t.Errorf("got %+v, want %+v", report, want)
	}
}

func TestADigestsProofHoldsForARenamedFileAndFailsOnAnyChange(t *testing.T) {
	for _, settings := range []string{"writers: anyone", "writers: anyone, dedup: false"} {
		url, key := startDemoLog(t, settings)
		content := strings.Repeat("release ", 10_000)
		file := scratchFile(t, "app.tar.gz", content)
		kilnWith(t.Context(), t, "a\nb\n", "add", url, "--lines").prints()
		kiln(t, "prove", url, file, "--digest").says(1, "no digest of")
		kiln(t, "add", url, "--digest", "--proof", file).printsExactly("2\n")
		kiln(t, "get", url, "2", "--key", key).printsExactly(fmt.Sprintf("%x  app.tar.gz\n", sha256.Sum256([]byte(content))))
		proof := file + ".tlog-proof"
		kiln(t, "prove", url, file, "--digest").printsExactly(fileText(t, proof))

		renamed := scratchFile(t, "download (1)", content)
		kiln(t, "verify", renamed, "--proof", proof, "--key", key, "--name", "app.tar.gz").prints("logged as  app.tar.gz", "origin     example.com/demo")
		kiln(t, "verify", scratchFile(t, "app.tar.gz", content+"!"), "--proof", proof, "--key", key).says(1, "not the file that was logged")
		kiln(t, "verify", file, "--key", key, "--proof", scratchFile(t, "proof", kiln(t, "prove", url, "--index", "2").stdout)).prints("Verified")
		if settings == "writers: anyone" {
			eachChangedByte(t, proof, func() { kiln(t, "verify", file, "--key", key).says(1, proof) })
		}
	}
}

func TestATokenComesFromTheEnvironmentOrAFileAndIsNeverShown(t *testing.T) {
	var made struct {
		Token string
		Sum   string `json:"token_sha256"`
	}
	kiln(t, "token", "--json").decode(&made)
	url, _ := startDemoLog(t, fmt.Sprintf("writers: [{name: ci, token_sha256: %q}]", made.Sum))
	t.Setenv(tokenVariable, "")
	kiln(t, "add", url).says(1, "401", tokenVariable)
	kiln(t, "add", url, "--token-file", scratchFile(t, "token", "\ufeff"+made.Token+"\r\n")).printsExactly("0\n")
	t.Setenv(tokenVariable, made.Token)
	kiln(t, "add", url).printsExactly("0\n")
	for _, r := range []result{
		kiln(t, "add", url, "--token-file", scratchFile(t, "token", made.Token+"x")).says(1, "401"),
		kiln(t, "add", url, "--token-file", scratchFile(t, "token", "token: "+made.Token)).says(1, "token alone"),
		kiln(t, "add", url, "--token-file", made.Token).says(2, "file's name"),
	} {
		if strings.Contains(r.stderr, made.Token) {
			t.Errorf("the token was shown: %s", r.stderr)
		}
	}
}

func TestStatusFailsForAHaltedLog(t *testing.T) {
	serverURL := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/status" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `{"state":"halted","reason":"the key changed\u001b[2J"}`)
	})
	if r := kiln(t, "status", serverURL).says(1, "halted", "the key changed"); strings.Contains(r.stdout+r.stderr, "\x1b") {
		t.Errorf("an escape got through: %q", r.stdout+r.stderr)
	}
	kiln(t, "status", serverURL+"/nothing").says(1, "there is no checkpoint")
}

func TestACTLogTakesChainsAndIsReadAndAudited(t *testing.T) {
	root := testca.New("cli", time.Now())
	issuer := root.Intermediate("Issuer One")
	stack := logtest.Start(t, logtest.Options{
		Dir: filepath.Dir(scratchFile(t, "roots.pem", string(root.RootPEM()))),
		Config: `logs:
  a: {kind: ct, origin: ct.example.com/logs/a, writers: anyone, ct: {roots: roots.pem}}
  b: {kind: ct, origin: ct.example.com/logs/b, writers: anyone, ct: {roots: roots.pem}}`,
	})
	url, key := stack.LogURL("a"), stack.Keys("a")[0]
	precert := issuer.Precert(1)
	chains := []string{scratchFile(t, "0.pem", string(issuer.Cert(0).PEM())), scratchFile(t, "1.pem", string(precert.PEM())), scratchFile(t, "2.pem", string(root.Precert(2).PEM()))}
	kiln(t, append([]string{"add", url}, chains...)...).printsExactly("0\n1\n2\n").says(0, "SCT", "the log itself gave")
	kiln(t, "add", url, chains[1], "--key", key, "--json").prints(`"index":1`, `"sct_version":0`)
	kiln(t, "add", url, chains[0], "--key", stack.Keys("b")[0]).says(1, "the SCT is from the log with ID")
	kiln(t, "add", url, scratchFile(t, "other.pem", string(testca.New("other", time.Now()).Cert(0).PEM()))).says(1, "other.pem", "400")

	kiln(t, "get", url, "1", "--key", key).printsExactly(string(precert.Certs[0])).says(0, "precertificate for host-1.example.com", "Issuer One", "valid ")
	kiln(t, "tail", url, "--key", key, "--once").prints("0\tcertificate for host-0.example.com", "2\tprecertificate")
	kiln(t, "audit", url, "--key", key).prints("3 entries")
	kiln(t, "prove", url, chains[0]).says(1, "--index")

	// A copy that claims to be of another kind still gets a CT log's checks.
	dir, issuerPath := t.TempDir(), fmt.Sprintf("issuer/%x", sha256.Sum256(issuer.Path()[0]))
	log, err := client.Open(url, func(error) {})
	must.OK(t, err)
	for _, path := range []string{"checkpoint", "tile/0/000.p/3", "tile/data/000.p/3", issuerPath, fmt.Sprintf("issuer/%x", sha256.Sum256(issuer.Path()[1]))} {
		data, err := log.Fetch(t.Context(), path, nil)
		must.OK(t, err)
		must.Write(t, dir+"/"+path, string(data))
	}
	must.Write(t, dir+"/log.json", `{"kind":"bytes"}`)
	kiln(t, "audit", dir, "--key", key).prints("3 entries")
	must.Write(t, dir+"/"+issuerPath, "changed")
	kiln(t, "audit", dir, "--key", key).says(1, "bad entry 0", issuerPath)
}
