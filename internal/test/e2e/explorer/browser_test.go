//go:build e2e

// Package explorer_test drives the explorer in Chromium and Firefox, against real logs.
package explorer_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/cdproto/storage"
	"github.com/chromedp/chromedp"

	"github.com/kiln-log/kiln/internal/test/must"
)

// patience is only ever used up by a test that fails.
const patience = 45 * time.Second

// insecureHost leads to loopback, but a browser doesn't take it for localhost.
const insecureHost = "insecure.test"

var (
	// chromium is the one browser that all tests share.
	chromium    context.Context
	idleWindows = make(chan context.Context, 100)
)

func TestMain(m *testing.M) {
	if err := withChromium(m); err != nil {
		fmt.Fprintln(os.Stderr, "these tests need chromium on PATH:", err)
		os.Exit(1)
	}
}

func withChromium(m *testing.M) error {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP "+insecureHost+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	defer stop()
	var quit context.CancelFunc
	chromium, quit = chromedp.NewContext(allocator)
	defer quit()
	if err := chromedp.Do(chromium); err != nil {
		return err
	}
	m.Run()
	return nil
}

// A tab is one test's use of a window, which starts with no cache and no storage.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu sync.Mutex
	// origins are those that the page may send requests to.
	origins    []string
	complaints []string
	// ignoring is set by a test that provokes complaints.
	ignoring bool
}

// visit opens a page. The test fails if the page throws, breaks its content
// security policy, or sends a request anywhere but to its site's origins and others.
func visit(t *testing.T, url string, others ...string) *tab {
	t.Helper()
	window, site := idleWindow(t), strings.Join(strings.Split(url, "/")[:3], "/")
	ctx, cancel := context.WithCancel(window)
	b := &tab{t: t, ctx: ctx, origins: append(others, site)}
	if writes, ok := writeOrigins.Load(site); ok {
		b.origins = append(b.origins, writes.(string))
	}
	t.Cleanup(func() {
		cancel()
		b.mu.Lock()
		if len(b.complaints) > 0 && !b.ignoring {
			t.Error(strings.Join(b.complaints, "\n"))
		}
		b.mu.Unlock()
		must.OK(t, chromedp.Do(window, chromedp.Navigate("about:blank")))
		idleWindows <- window
	})
	// An earlier test may have had the same port.
	call(b, storage.ClearDataForOrigin, storage.ClearDataForOriginParams{Origin: site, StorageTypes: "local_storage"})
	call(b, network.ClearBrowserCache, cdp.Empty{})
	call(b, network.SetCacheDisabled, network.SetCacheDisabledParams{})
	// Only one window has the focus, and tests run side by side.
	call(b, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	b.prefer("light")
	must.OK(t, chromedp.Listen(ctx, b.watch))
	b.do(chromedp.EmulateViewport(1200, 900), chromedp.Navigate(url))
	return b
}

// beside opens a page in a second tab, which shares the first one's storage.
func (b *tab) beside(url string) *tab {
	b.t.Helper()
	ctx, cancel := chromedp.NewContext(b.ctx)
	b.t.Cleanup(cancel)
	must.OK(b.t, chromedp.Do(ctx))
	other := &tab{t: b.t, ctx: ctx}
	other.do(chromedp.Navigate(url))
	return other
}

// idleWindow reuses a window if it can, as a new one costs more than most tests.
func idleWindow(t *testing.T) context.Context {
	select {
	case window := <-idleWindows:
		return window
	default:
		// It closes with the browser.
		window, _ := chromedp.NewContext(chromium, chromedp.WithNewBrowserContext())
		must.OK(t, chromedp.Do(window))
		return window
	}
}

func call[P, R any](b *tab, command cdp.Command[P, R], params P) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, command, params)
	must.OK(b.t, err)
}

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
}

// load opens another page in the tab, or the same one afresh.
func (b *tab) load(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

func (b *tab) watch(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.complaints = append(b.complaints, fmt.Sprintf("the page threw: %s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *cdplog.EventEntryAdded:
		if e.Entry.Source == "security" {
			b.complaints = append(b.complaints, "the browser objects: "+e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		url := strings.TrimPrefix(e.Request.URL, "blob:")
		if !strings.HasPrefix(url, "data:") && !slices.ContainsFunc(b.origins, func(o string) bool { return strings.HasPrefix(url, o+"/") }) {
			b.complaints = append(b.complaints, "the page asked for "+url)
		}
	}
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	must.OK(b.t, chromedp.Do(ctx, actions...))
}

func eval[T any](b *tab, format string, args ...any) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	must.OK(b.t, err)
	return value
}

// text returns what a visitor sees of an element.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return eval[string](b, `[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join("\n")`, selector)
}

// see waits until an element shows all the texts.
func (b *tab) see(selector string, texts ...string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		shown := b.text(selector)
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) }) {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s never showed %.200q; the page reads:\n%.4000s", selector, texts, b.text("main"))
		}
	}
}

func (b *tab) lack(selector, text string) {
	b.t.Helper()
	if shown := b.text(selector); strings.Contains(shown, text) {
		b.t.Errorf("%s shows %q:\n%.2000s", selector, text, shown)
	}
}

// until waits for a condition in JavaScript.
func (b *tab) until(format string, args ...any) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !eval[bool](b, format, args...); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s; the page reads:\n%.4000s", fmt.Sprintf(format, args...), b.text("main"))
		}
	}
}

// onScreen waits until the top of an element is in the window, with a line of room below it.
func (b *tab) onScreen(selector string) {
	b.t.Helper()
	b.until(`(({top, height}) => height > 0 && top >= 0 && top + 20 < innerHeight)(document.querySelector(%q).getBoundingClientRect())`, selector)
}

func (b *tab) asPhone() {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(360, 740, chromedp.EmulateMobile, chromedp.EmulateTouch))
}

// skipAhead moves the page's clock on, but none of its timers.
func (b *tab) skipAhead(d time.Duration) {
	b.t.Helper()
	eval[bool](b, `{ const now = Date.now; Date.now = () => now() + %d } true`, d.Milliseconds())
}

// press clicks the button with a label.
func (b *tab) press(label string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.Search(fmt.Sprintf(`//button[.=%q]`, label))))
}

// paste replaces what a field holds.
func (b *tab) paste(selector, text string) {
	b.t.Helper()
	b.do(chromedp.WaitVisible(chromedp.CSS(selector)), chromedp.Focus(chromedp.CSS(selector)))
	eval[bool](b, `document.activeElement.select(), true`)
	call(b, input.InsertText, input.InsertTextParams{Text: text})
}

// drop drags a file onto the page.
func (b *tab) drop(name string, data []byte) {
	b.t.Helper()
	// The box appears with the first checkpoint, and nothing is looked for before that.
	must.Eventually(b.t, "the box is there", func() bool { return eval[bool](b, `document.querySelector("#compose")?.hidden === false`) })
	b.dropAt(100, 100, name, data)
	b.see("#file-name", name)
}

func (b *tab) dropAt(x, y float64, name string, data []byte) {
	b.t.Helper()
	path := filepath.Join(b.t.TempDir(), name)
	must.OK(b.t, os.WriteFile(path, data, 0o600))
	for _, step := range []input.DispatchDragEventType{"dragEnter", "dragOver", "drop"} {
		call(b, input.DispatchDragEvent, input.DispatchDragEventParams{
			Type: step, X: x, Y: y, Data: &input.DragData{Items: []*input.DragDataItem{}, Files: []string{path}, DragOperationsMask: 1},
		})
	}
}

// chooseFile gives a file input a file, as its dialog would.
func (b *tab) chooseFile(selector, name string, data []byte) {
	b.t.Helper()
	b.do(chromedp.SetUploadFiles(chromedp.CSS(selector), []string{must.Write(b.t, filepath.Join(b.t.TempDir(), name), data)}))
}

// download presses a button, and returns the file that it saves.
func (b *tab) download(label, name string) []byte {
	b.t.Helper()
	dir := b.t.TempDir()
	_, err := chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: "allow", DownloadPath: dir, BrowserContextID: chromedp.FromContext(b.ctx).BrowserContextID,
	})
	must.OK(b.t, err)
	b.press(label)
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if len(data) > 0 {
			return data
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s was not saved: %v", name, err)
		}
	}
}

// photograph saves the whole page in the folder $KILN_SCREENSHOTS, if that is set.
func (b *tab) photograph(name string) {
	b.t.Helper()
	b.savePicture(name, chromedp.FullScreenshot(100))
}

// snapshot does the same for what is in the window.
func (b *tab) snapshot(name string) {
	b.t.Helper()
	b.savePicture(name, chromedp.CaptureScreenshot())
}

func (b *tab) savePicture(name string, take chromedp.Action[[]byte]) {
	b.t.Helper()
	if dir := os.Getenv("KILN_SCREENSHOTS"); dir != "" {
		png, err := chromedp.Run(b.ctx, take)
		must.OK(b.t, err)
		must.OK(b.t, os.WriteFile(filepath.Join(dir, name+".png"), png, 0o644))
	}
}
