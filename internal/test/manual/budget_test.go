package manual

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

// maxWords is for README.md and the Markdown under docs/, counted as wc -w does.
const maxWords = 26_000

// uncounted has the pages that nobody reads through: the generated one, and the exact formats.
var uncounted = []string{
	"docs/reference/commands.md",
	"docs/reference/events-format.md",
	"docs/reference/search-format.md",
	"docs/reference/trail-format.md",
}

func TestTheManualStaysWithinItsBudgetOfWords(t *testing.T) {
	root, pages := must.Root(t), []string{"README.md"}
	must.OK(t, fs.WalkDir(os.DirFS(root), "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" && !slices.Contains(uncounted, name) {
			pages = append(pages, name)
		}
		return err
	}))
	total := 0
	for _, page := range pages {
		words := len(strings.Fields(string(must.Read(t, root, page))))
		t.Logf("%6d %s", words, page)
		total += words
	}
	if t.Logf("%6d in all", total); total > maxWords {
		t.Errorf("the manual is %d words over its budget of %d; cut what it repeats, or move edge cases beside their code", total-maxWords, maxWords)
	}
}
