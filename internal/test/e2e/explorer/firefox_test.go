//go:build e2e

package explorer_test

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A firefox is one WebDriver session (w3.org/TR/webdriver2) of geckodriver.
type firefox struct {
	t         *testing.T
	session   logtest.Client
	downloads string
}

// startFirefox runs a Firefox that can reach nothing but loopback.
func startFirefox(t *testing.T) *firefox {
	t.Helper()
	binary, err := exec.LookPath("firefox-esr")
	must.OK(t, err)
	home := t.TempDir()
	driver := exec.Command("geckodriver", "--host", "127.0.0.1", "--port", "0", "--websocket-port", "0", "--profile-root", home)
	driver.Env = append(os.Environ(), "HOME="+home, "MOZ_CRASHREPORTER_DISABLE=1", "MOZ_REMOTE_SETTINGS_DEVTOOLS=1")
	stdout := must.Get(driver.StdoutPipe())
	must.OK(t, driver.Start())
	t.Cleanup(func() {
		_ = driver.Process.Kill()
		_ = driver.Wait()
	})
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(lines.Text())
	if address == "" {
		t.Fatalf("geckodriver said %q, and no address", lines.Text())
	}
	go func() {
		for lines.Scan() { // Firefox would block on a full pipe.
		}
	}()

	f := &firefox{t: t, session: logtest.Client{T: t, URL: "http://" + address}, downloads: t.TempDir()}
	// Firefox sends all but loopback to its proxy, which here refuses everything.
	deadEnd := strings.TrimPrefix(must.Serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }), "http://")
	id := command[struct{ SessionID string }](f, "/session", object{"capabilities": object{"alwaysMatch": object{
		"proxy":    object{"proxyType": "manual", "httpProxy": deadEnd, "sslProxy": deadEnd},
		"timeouts": object{"implicit": patience.Milliseconds()},
		"moz:firefoxOptions": object{"binary": binary, "args": []string{"-headless"}, "prefs": object{
			"network.dns.disabled": true, "network.trr.mode": 5, "network.proxy.failover_direct": false, "network.proxy.allow_bypass": false,
			"network.captive-portal-service.enabled": false, "network.connectivity-service.enabled": false,
			"datareporting.policy.dataSubmissionEnabled": false, "datareporting.healthreport.uploadEnabled": false,
			"datareporting.usage.uploadEnabled": false, "toolkit.telemetry.enabled": false, "app.normandy.enabled": false,
			"services.settings.server": "data:,#remote-settings-dummy/v1", "dom.push.connection.enabled": false,
			"browser.download.folderList": 2, "browser.download.dir": f.downloads, "browser.download.alwaysOpenPanel": false,
		}},
	}}}).SessionID
	f.session.Below = "/session/" + id + "/"
	// The test's own context has ended by then.
	t.Cleanup(func() {
		response, err := http.DefaultClient.Do(must.Get(http.NewRequest(http.MethodDelete, f.session.URL+"/session/"+id, nil)))
		must.OK(t, err)
		must.OK(t, response.Body.Close())
	})
	return f
}

type object = map[string]any

func command[T any](f *firefox, path string, parameters object) T {
	f.t.Helper()
	return logtest.Decode[struct{ Value T }](f.session.Post(path, string(must.Get(json.Marshal(parameters))), logtest.JSON)).Value
}

// on sends a command to the first element that a selector matches.
func (f *firefox) on(using, selector, action string, parameters object) {
	f.t.Helper()
	for _, id := range command[map[string]string](f, "element", object{"using": using, "value": selector}) {
		command[any](f, "element/"+id+"/"+action, parameters)
	}
}

func (f *firefox) press(label string) {
	f.t.Helper()
	f.on("xpath", fmt.Sprintf(`//button[.=%q]`, label), "click", object{})
}

// enter types into a field, or gives a file input its file's path.
func (f *firefox) enter(selector, text string) {
	f.t.Helper()
	f.on("css selector", selector, "value", object{"text": text})
}

func (f *firefox) see(selector string, texts ...string) {
	f.t.Helper()
	const script = `const e = document.querySelector(arguments[0]); return e?.checkVisibility() ? e.innerText : ""`
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		shown := command[string](f, "execute/sync", object{"script": script, "args": []string{selector}})
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) }) {
			return
		}
		if time.Now().After(deadline) {
			f.t.Fatalf("%s never showed %q; it reads:\n%.4000s", selector, texts, shown)
		}
	}
}

func TestTheMainPathWorksInFirefox(t *testing.T) {
	t.Parallel()
	s, f := filled(t, 300), startFirefox(t)
	command[any](f, "url", object{"url": s.url + "#42"})
	f.see("#verdict", "Verified with the log's own key")
	f.see("#pulse", "Live")
	f.see("#entry", "Entry 42", "item 42.", "Inclusion verified")
	f.press("Download proof")
	var proof []byte
	must.Eventually(t, "the download", func() bool {
		proof, _ = os.ReadFile(filepath.Join(f.downloads, "entry-42.tlog-proof"))
		return len(proof) > 0
	})
	s.checkProof(proof, 42, []byte("item 42."))

	f.enter("#text", "from Firefox")
	f.press("Find")
	f.see("#outcome", "Not found", "whole log of 300 entries")
	f.press("Add")
	f.see("#outcome", "Logged as entry 300")
	f.see("#entry", "from Firefox", "Inclusion verified")

	release := bytes.Repeat([]byte("release"), 20_000)
	s.add(fmt.Sprintf("%x  widget.tar.gz\n", sha256.Sum256(release)))
	f.enter("#file", must.Write(t, filepath.Join(t.TempDir(), "widget.tar.gz"), release))
	f.see("#outcome", "Found: entry 301, as its SHA-256 and name")

	f.enter("#pin-key", s.key())
	f.press("Pin key")
	f.see("#verdict", "Verified with the key that you pinned")
	s.serve("checkpoint", forge(t, s.get("checkpoint"), origin))
	f.see("#verdict", "Verification failed", "is not valid")

	certificates, ca := startCT(t)
	certificates.addChains(ca.Precert(1))
	command[any](f, "url", object{"url": certificates.url})
	f.see("#verdict", "Verified with the log's own key")
	f.see("#entry", "Precertificate", "host-1.example.com", "Inclusion verified")

	private := startPrivate(t, "kind: events, search: {}, writers: ["+member("app")+"]")
	private.awaitIndex(1)
	command[any](f, "url", object{"url": private.url})
	f.enter("#read-token", readerToken)
	f.press("Open the log")
	f.see("#entry", "top secret", "Who and when are the log's word", "Inclusion verified")
	f.enter("#term", "writer=app")
	f.press("Search")
	f.see("#search", "1 match for writer=app", "the word of the log's index", "kiln export")
	f.press("Download CSV")
	must.Eventually(t, "the download", func() bool {
		rows, _ := os.ReadFile(filepath.Join(f.downloads, "matches.csv"))
		return bytes.HasSuffix(rows, []byte(",app,,top secret\n"))
	})
	f.press("Forget the token")
	f.see("#gate-outcome", "has forgotten your token")
}
