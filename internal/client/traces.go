package client

import (
	"bytes"
	"context"
	"os"
	"path"
	"path/filepath"

	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
)

// KilnFlag is an empty file in the copy of a Kiln log, which says that it is one.
const KilnFlag = ".kiln-copy/kiln"

// TraceOfKiln is for a source with no log.json. Other products have none, but a Kiln log
// that has lost its own has lost the record of its privacy and its seal. It returns a
// clause that says why the source may be such a log, or "" if nothing suggests that.
func (s *Source) TraceOfKiln(ctx context.Context) string {
	if s.AskedForToken() {
		return "it asks for a reader's token"
	}
	// Other software may answer anything at all for a path that it doesn't know.
	statement, _ := s.Fetch(ctx, search.StatementPath, nil)
	if _, err := search.Parse(statement); err == nil {
		return "it has Kiln's search index"
	}
	if page, _ := s.Fetch(ctx, "index.html", nil); bytes.Contains(page, []byte(`id="about">{"origin":`)) {
		return "it has Kiln's explorer"
	}
	if s.URL != "" {
		return ""
	}
	if _, err := s.Fetch(ctx, KilnFlag, nil); err == nil {
		return "it was copied from one"
	}
	if dir, err := filepath.Abs(s.dir); err == nil && filepath.Base(filepath.Dir(dir)) == path.Clean(store.RestrictedPath("")) {
		return "it lies where Kiln keeps private logs"
	}
	if info, err := os.Stat(filepath.Join(s.dir, "checkpoint")); err == nil && info.Mode()&0o004 == 0 {
		return "its checkpoint is closed to other users, as a private log's is (`chmod o+r` opens it)"
	}
	return ""
}
