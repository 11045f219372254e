// Package explorer makes the web page that shows a log, and verifies it in the
// visitor's browser.
//
// The page is one file, so that a CDN can serve it and an update is atomic. Its
// sources are in web/. The scripts are ES modules typed by JSDoc, and are joined
// into one by dropping their import lines. So an import takes one line and
// renames nothing, and no two scripts declare the same top-level name.
//
// Start at main.js. log.js holds the newest checkpoint that trust.js accepts, and
// tree.js hands out only what leads to its root. entries.js adds a trail's bodies,
// which bodies.js checks. Each view-*.js draws one part of the page from those,
// and each kind-*.js says what one kind's entries mean.
// A search starts at term-search.js, and each terms-*.js gives one kind's terms.
package explorer

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/kiln-log/kiln/internal/kind"
)

//go:embed web
var web embed.FS

var (
	importLine = regexp.MustCompile(`(?m)^import .* from "\./(.+)";\n`)
	// plainHost matches what can stand in a policy without changing its meaning.
	plainHost = regexp.MustCompile(`^[A-Za-z0-9.-]+(:[0-9]+)?$`)
)

// Page returns a log's explorer, to be served from the folder that holds its
// checkpoint. The same About always gives the same bytes.
func Page(about kind.About) []byte {
	writes := policyOrigin(about.SubmissionURL)
	if writes == "" || about.SubmissionURL == about.MonitoringURL {
		// The page then writes to where it reads, under whatever host name the
		// visitor used.
		about.SubmissionURL, writes = "", ""
	}
	// Marshal can't fail on strings, and escapes the < that could end the element.
	data, _ := json.Marshal(struct {
		kind.About
		Names []string `json:"witness_names,omitempty"`
	}{about, about.WitnessNames})
	return logPage(strings.TrimSpace(about.Origin+" transparency log"), source("page.html"), data, writes)
}

// PrivatePage returns the explorer of every private log, to be served from a log's
// folder on the write side. It holds nothing of a log, and asks for a reader's token.
// readsAt is the read side's base URL, or "" if the write side serves the files.
func PrivatePage(readsAt string) []byte {
	return logPage("Private transparency log", source("gate.html")+source("page.html"), []byte("null"), policyOrigin(readsAt))
}

// linked is the page's script. It takes milliseconds to join, and each scheduled run
// makes the page for each log, to see whether it has changed.
var linked = sync.OnceValue(func() string { return link("main.js", map[string]bool{}) })

// logPage returns a page that may connect to its own origin, and to one other.
func logPage(title, body string, about []byte, otherOrigin string) []byte {
	script := linked()
	return document(title,
		fmt.Sprintf("; script-src %s; connect-src %s", hashSource(script), strings.TrimSpace("'self' "+otherOrigin)),
		source("base.css")+source("page.css")+source("entry.css")+source("search.css"),
		fmt.Sprintf("%s<script type=\"application/json\" id=\"about\">%s</script>\n<script type=\"module\">%s</script>",
			body, about, script))
}

// Home returns a page that links to each log's explorer, to be served at /.
func Home(logs []string) []byte {
	var items strings.Builder
	for _, name := range logs {
		fmt.Fprintf(&items, "<li><a href=\"logs/%s/\">%s</a></li>\n", html.EscapeString(url.PathEscape(name)), html.EscapeString(name))
	}
	return document("Kiln", "", source("base.css")+source("home.css"),
		strings.Replace(source("home.html"), "{{logs}}", items.String(), 1))
}

// policyOrigin returns a URL's origin, or "" if a policy can't name it.
func policyOrigin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || !plainHost.MatchString(u.Host) {
		return ""
	}
	return u.Scheme + "://" + u.Host
}

// document wraps a body in a page whose policy allows its style, and beyond
// that only what allow adds.
func document(title, allow, style, body string) []byte {
	policy := "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; " +
		"img-src data:; style-src " + hashSource(style) + allow
	return []byte(strings.NewReplacer(
		"{{policy}}", policy, "{{title}}", html.EscapeString(title), "{{style}}", style, "{{body}}", body,
	).Replace(source("document.html")))
}

// link returns a script, after those that it imports and that aren't yet seen.
func link(name string, seen map[string]bool) string {
	if seen[name] {
		return ""
	}
	seen[name] = true
	return importLine.ReplaceAllStringFunc(source(name), func(line string) string {
		return link(importLine.FindStringSubmatch(line)[1], seen)
	})
}

// source returns a file of web/. A browser hashes inline text with its line
// ends made LF, so a checkout with CRLF must not change the page.
func source(name string) string {
	data, err := web.ReadFile("web/" + name)
	if err != nil {
		panic(err) // The names are fixed at build time.
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func hashSource(inline string) string {
	sum := sha256.Sum256([]byte(inline))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
