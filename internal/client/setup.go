package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/kind"
)

// CheckListed fails unless the log's log.json lists one of some keys as current. That
// isn't signed, but it shows a wrong key to a writer who can't read a checkpoint.
func (t *Target) CheckListed(keys []string) error {
	if !slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(t.About.Keys, key) }) {
		return errors.New("the log signs with none of the keys that you gave; check the URL, or ask its operator whether it has changed its key")
	}
	return nil
}

const maxSetupBytes = 1 << 20

// A Setup is the files with which another program uses a log, and what they say.
type Setup struct {
	kind.Setup
	Files []kind.SetupFile
	// Omitted are the keys that the log lists and the user didn't give.
	Omitted []string
	// VerifyOnly means that the log wants a token, and the writer has none.
	VerifyOnly bool
}

// Setup makes the files of the program that writes to the log. They trust the user's
// current and retired keys or, with none, all that the log lists. They keep the other
// settings of the files that with names.
func (t *Target) Setup(ctx context.Context, w *Writer, current, retired, with []string) (s Setup, err error) {
	switch {
	case t.About.Kind == "":
		return s, fmt.Errorf("%s has no log.json; check that it is the URL of a Kiln log", t.URL)
	case t.Kind.Program == nil:
		return s, fmt.Errorf("this is a %s log, which needs no files; `kiln add` writes to it, and `kiln keys` prints its keys", t.KindName)
	}
	s.Origin, s.URL, s.Keys = t.About.Origin, w.url, slices.Concat(t.About.Keys, t.About.RetiredKeys)
	if len(current) > 0 {
		if err := t.CheckListed(current); err != nil {
			return s, err
		}
		given := slices.Concat(current, retired)
		s.Keys, s.Omitted = given, slices.DeleteFunc(s.Keys, func(key string) bool { return slices.Contains(given, key) })
	}
	for _, path := range with {
		text, err := config.ReadText(path, maxSetupBytes)
		if err != nil {
			return s, err
		}
		s.With = append(s.With, kind.File{Path: path, Data: text})
	}
	s.Token, err = w.tryToken(ctx, t.Kind.AddRoute)
	if s.VerifyOnly = IsUnauthorized(err) && w.token == nil; err == nil || s.VerifyOnly {
		s.Files, err = t.Kind.Program.Setup(s.Setup)
	}
	return s, err
}

// tryToken returns the writer's token, once the log has taken it on a route that
// refuses an empty body, so that nothing is logged.
func (w *Writer) tryToken(ctx context.Context, route string) (string, error) {
	c := w.post(route, "application/octet-stream", []byte{})
	c.patience, c.final = readPatience, func(e *statusError) bool { return e.status == http.StatusServiceUnavailable }
	_, err := w.source.caller.do(ctx, c)
	// A log checks the writer before it says that it is frozen, halted or busy.
	passed := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusServiceUnavailable}
	if err != nil && !slices.ContainsFunc(passed, func(status int) bool { return hasStatus(err, status) }) {
		return "", err
	}
	secret, err := w.token.get(ctx)
	return secret.value, err
}

// ErrFileDiffers means that a file which was to be written exists with other content.
var ErrFileDiffers = errors.New("exists, and says something else")

// Save writes the files into a folder, and returns their paths. Unless replace is set, it
// writes none if that would change any, as one may be what a user has come to trust.
func (s Setup) Save(dir string, replace bool) (paths []string, _ error) {
	for _, file := range s.Files {
		path := filepath.Join(dir, file.Path)
		if old, err := os.ReadFile(path); !replace && !errors.Is(err, fs.ErrNotExist) && !bytes.Equal(old, file.Data) {
			return nil, cmp.Or(err, fmt.Errorf("%s %w", path, ErrFileDiffers))
		}
		paths = append(paths, path)
	}
	if err := os.MkdirAll(filepath.Clean(dir), 0o755); err != nil {
		return nil, err
	}
	for i, file := range s.Files {
		mode := fs.FileMode(0o644)
		if file.Secret {
			mode = 0o600
		}
		if err := SaveFile(paths[i], file.Data, mode); err != nil {
			return nil, err
		}
	}
	return paths, nil
}
