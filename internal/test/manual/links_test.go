// Package manual checks that the docs' links, and the pages that the code names, exist,
// and that the manual stays short.
package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/kiln-log/kiln/internal/test/must"
)

var (
	fenced   = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	codeSpan = regexp.MustCompile("`[^`\n]*`")
	heading  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	link     = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	// A path from the root, in any file. After a name and a slash, it is another project's.
	mention  = regexp.MustCompile(`(?:^|[^\w/]|\.\./)(docs/[\w/-]+\.[a-z]+(?:#[\w-]+)?)`)
	notInID  = regexp.MustCompile(`[^\pL\pN _-]`)
	textFile = regexp.MustCompile(`(^Makefile|\.(go|md|js|html|css|yaml|sh))$`)
)

// anchors names a page's headings as GitHub does.
func anchors(page string) (ids []string) {
	seen := map[string]int{}
	for _, m := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		id := strings.ReplaceAll(notInID.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
		if seen[id]++; seen[id] > 1 {
			id = fmt.Sprint(id, "-", seen[id]-1)
		}
		ids = append(ids, id)
	}
	return ids
}

// targets lists what a file points to, as paths from the root.
func targets(name, text string) (found []string) {
	for line := range strings.Lines(text) {
		// The pattern is slow, and few lines need it.
		if !strings.Contains(line, "docs/") {
			continue
		}
		for _, m := range mention.FindAllStringSubmatch(line, -1) {
			found = append(found, m[1])
		}
	}
	if path.Ext(name) != ".md" {
		return found
	}
	for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(fenced.ReplaceAllString(text, ""), ""), -1) {
		switch {
		case strings.HasPrefix(m[1], "#"):
			found = append(found, name+m[1])
		case !strings.Contains(m[1], "://"):
			found = append(found, path.Join(path.Dir(name), m[1]))
		}
	}
	return found
}

func exists(root fs.FS, target string) bool {
	name, anchor, hasAnchor := strings.Cut(target, "#")
	if !hasAnchor {
		_, err := fs.Stat(root, name)
		return err == nil
	}
	page, err := fs.ReadFile(root, name)
	return err == nil && slices.Contains(anchors(string(page)), anchor)
}

func broken(t *testing.T, root fs.FS) (faults []string) {
	t.Helper()
	must.OK(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".tools", ".aws-sam", "node_modules", "testdata", "manual"}, entry.Name()):
			return fs.SkipDir
		case entry.IsDir() || !textFile.MatchString(entry.Name()):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		for _, target := range targets(name, string(text)) {
			if !exists(root, target) {
				faults = append(faults, name+" -> "+target)
			}
		}
		return err
	}))
	return faults
}

func TestEveryLinkAndEveryPageThatTheCodeNamesExists(t *testing.T) {
	for _, fault := range broken(t, os.DirFS(must.Root(t))) {
		t.Error("no such file or heading:", fault)
	}
}

func TestEachSortOfBrokenLinkIsFound(t *testing.T) {
	got := broken(t, fstest.MapFS{
		"docs/a.md":   {Data: []byte("# It's `A`\n[1](#its-a) [2](#b) [3](g/b.md#b) [4](g/b.md#c) [5](b.md) [6](https://example.com/docs/x.md)\n")},
		"docs/g/b.md": {Data: []byte("# B\n```sh\n# c\n```\n[1](../a.md) `f[0](x)`\n")},
		"main.go":     {Data: []byte(`"see docs/g/b.md#b, docs/g/b.md#d." "../docs/b.md"`)},
	})
	want := []string{"docs/a.md -> docs/a.md#b", "docs/a.md -> docs/g/b.md#c", "docs/a.md -> docs/b.md", "main.go -> docs/g/b.md#d", "main.go -> docs/b.md"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	root := os.DirFS(must.Root(t))
	listed := targets("docs/README.md", string(must.Read(t, must.Root(t), "docs/README.md")))
	for _, page := range append(must.Get(fs.Glob(root, "docs/*/*.md")), must.Get(fs.Glob(root, "docs/[a-z]*.md"))...) {
		if !slices.Contains(listed, page) {
			t.Errorf("docs/README.md doesn't list %s", page)
		}
	}
}
