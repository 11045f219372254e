package logstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// The files that every log has, besides its tiles.
const (
	CheckpointFile = "checkpoint"
	AboutFile      = "log.json"
	ExplorerFile   = "index.html"
)

const (
	forever = "public, max-age=31536000, immutable"
	briefly = "public, max-age=60"
)

var fileName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,127}$`)

// Headers returns an object, with no data, that has the headers for a path
// below the log's URL. ok is false if the log can have no such file. The
// CDN and kiln serve both send these, so the read side is alike on both.
func (l LogStore) Headers(path string) (object store.Object, ok bool) {
	object, ok = ownHeaders(l.Layout, path)
	for _, follower := range l.followers {
		if !ok {
			object, ok = follower.Headers(path)
		}
	}
	if l.Private {
		// No shared cache may keep a private log's files.
		object.CacheControl = strings.Replace(object.CacheControl, "public", "private", 1)
	}
	return object, ok
}

func ownHeaders(layout kind.Layout, path string) (object store.Object, ok bool) {
	dir, name, nested := strings.Cut(path, "/")
	switch {
	case path == CheckpointFile:
		return store.Object{ContentType: "text/plain; charset=utf-8", CacheControl: "public, max-age=1"}, true
	case path == ExplorerFile:
		return store.Object{ContentType: "text/html; charset=utf-8", CacheControl: briefly}, true
	case !nested:
		return store.Object{ContentType: "application/json", CacheControl: briefly}, strings.HasSuffix(path, ".json") && fileName.MatchString(path)
	case dir == "tile":
		t, err := tiles.ParsePath(path, layout.BundleDir)
		return store.Object{ContentType: "application/octet-stream", CacheControl: forever, Gzip: layout.Gzip && t.Level == tiles.Bundles}, err == nil
	}
	return store.Object{ContentType: layout.AttachmentType, CacheControl: forever}, dir != "" && dir == layout.AttachmentDir && fileName.MatchString(name)
}

// File returns a public file and its ETag.
func (l LogStore) File(ctx context.Context, path string) ([]byte, string, error) {
	data, etag, err := l.Store.Objects.Get(ctx, l.FileKey(path))
	if errors.Is(err, fs.ErrNotExist) && !errors.Is(err, store.ErrNotFound) {
		// Readers of tiles would take a missing credentials file for a missing tile.
		err = errors.New(err.Error())
	}
	return data, etag, during("reading "+path, err)
}

// PutFile writes a public file with its headers, on the condition of
// [store.Objects.Put].
func (l LogStore) PutFile(ctx context.Context, file kind.File, etag string) (string, error) {
	object, ok := l.Headers(file.Path)
	if !ok {
		return "", fmt.Errorf("the log's kind names a public file outside its layout: %q", file.Path)
	}
	object.Data = file.Data
	etag, err := l.Store.Objects.Put(ctx, l.FileKey(file.Path), object, etag)
	return etag, during("writing "+file.Path, err)
}

// RemoveFiles deletes some of the log's files, if they are there.
func (l LogStore) RemoveFiles(ctx context.Context, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	keys := make([]string, len(paths))
	for i, path := range paths {
		keys[i] = l.FileKey(path)
	}
	return during("deleting files", l.Store.Objects.Delete(ctx, keys))
}

// WriteOnce writes a file that never changes. It may be there already, from an
// earlier try at the same round.
func (l LogStore) WriteOnce(ctx context.Context, file kind.File) error {
	_, err := l.PutFile(ctx, file, "")
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	stored, _, err := l.File(ctx, file.Path)
	if err == nil && !bytes.Equal(stored, file.Data) {
		return Haltf("%s exists with other content than its round gives it; if it is damaged, delete it, and the log will write it again; if another stack writes here, stop that stack", file.Path)
	}
	return err
}

// Rewrite writes a file that may change, unless it is already as it should be.
func (l LogStore) Rewrite(ctx context.Context, file kind.File) error {
	stored, etag, err := l.File(ctx, file.Path)
	differs := err == nil && !bytes.Equal(stored, file.Data)
	if differs || errors.Is(err, store.ErrNotFound) {
		_, err = l.PutFile(ctx, file, etag)
	}
	return err
}

// Published is a log's published checkpoint.
type Published struct {
	checkpoint.Checkpoint
	Note []byte
	// ETag is empty if there is no checkpoint.
	ETag string
	// Damage says why Note isn't a checkpoint, if it isn't.
	Damage error
}

// ReadCheckpoint returns the published checkpoint. It checks no signature. One
// that is absent or damaged has size 0.
func (l LogStore) ReadCheckpoint(ctx context.Context) (p Published, err error) {
	p.Note, p.ETag, err = l.File(ctx, CheckpointFile)
	if err == nil {
		p.Checkpoint, p.Damage = checkpoint.Parse(p.Note)
	}
	return p, unless(err, store.ErrNotFound)
}

// Path returns a tile's path below the log's URL.
func (l LogStore) Path(t tiles.Tile) string { return t.Path(l.Layout.BundleDir) }

// FileKey returns the key of the object that holds one of the log's files.
func (l LogStore) FileKey(path string) string { return store.FileKey(l.Name, l.Private, path) }

// Fetch returns a function that reads tiles.
func (l LogStore) Fetch(ctx context.Context) tiles.Fetch {
	return func(t tiles.Tile) ([]byte, error) {
		data, _, err := l.File(ctx, l.Path(t))
		return data, err
	}
}

// ListPage is the most objects in one listing. All the widths of a tile fit.
const ListPage = 1000

// ListTiles returns a page of the tiles whose paths start with prefix and sort
// after the path after. last is the path to go on from, or empty at the end.
func (l LogStore) ListTiles(ctx context.Context, prefix, after string) (found []tiles.Tile, last string, err error) {
	root := l.FileKey("")
	if after != "" {
		after = root + after
	}
	listed, err := l.Store.Objects.List(ctx, root+prefix, after, ListPage)
	if err != nil {
		return nil, "", during("listing "+prefix, err)
	}
	for _, object := range listed {
		last = strings.TrimPrefix(object.Key, root)
		if t, err := tiles.ParsePath(last, l.Layout.BundleDir); err == nil {
			found = append(found, t)
		}
	}
	if len(listed) < ListPage {
		last = ""
	}
	return found, last, nil
}

// Widths returns the stored forms of a tile, narrowest first.
func (l LogStore) Widths(ctx context.Context, t tiles.Tile) ([]tiles.Tile, error) {
	found, _, err := l.ListTiles(ctx, l.Path(t.Full()), "")
	slices.SortFunc(found, func(a, b tiles.Tile) int { return cmp.Compare(a.Width, b.Width) })
	return found, err
}

// ReadAbout returns the log's log.json and its ETag. One that is absent or damaged is empty.
func (l LogStore) ReadAbout(ctx context.Context) (about kind.About, etag string, err error) {
	text, etag, err := l.File(ctx, AboutFile)
	return decodeAbout(text), etag, unless(err, store.ErrNotFound)
}

// RewriteAbout is [LogStore.Rewrite] for log.json. It leaves a seal in place, which a sequencer
// that stalled before the seal would otherwise take out.
func (l LogStore) RewriteAbout(ctx context.Context, about kind.About) error {
	stored, etag, err := l.File(ctx, AboutFile)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if decodeAbout(stored).SealedSize != nil {
		// A seal is in the claim first. One that is only here came with another home's files.
		if err := l.CheckUnfenced(ctx, about.Origin); err != nil {
			return err
		}
	}
	if file := aboutFile(about); !bytes.Equal(stored, file.Data) {
		_, err = l.PutFile(ctx, file, etag)
	}
	return err
}

func decodeAbout(text []byte) (about kind.About) {
	if json.Unmarshal(text, &about) != nil {
		return kind.About{}
	}
	return about
}

func aboutFile(about kind.About) kind.File {
	text, _ := json.MarshalIndent(about, "", "  ") // Strings and numbers always encode.
	return kind.File{Path: AboutFile, Data: append(text, '\n')}
}

// FetchOrCut is like [LogStore.Fetch], and cuts a width that clean-up has removed from a
// wider one. The caller must know that a checkpoint covers what it asks for.
func (l LogStore) FetchOrCut(ctx context.Context, format kind.Format) tiles.Fetch {
	fetch := l.Fetch(ctx)
	return func(t tiles.Tile) ([]byte, error) {
		data, form, err := tiles.Find(t, true, fetch)
		if err != nil || form == t {
			return data, err
		}
		return Cut(format, data, form, t.Width)
	}
}

// Cut returns the first hashes or entries of a tile or bundle, given its bytes.
func Cut(format kind.Format, data []byte, from tiles.Tile, width int) ([]byte, error) {
	if from.Level == tiles.Bundles {
		if leaves, err := format.Split(data); err == nil && len(leaves) == from.Width {
			size := 0
			for _, leaf := range leaves[:width] {
				size += len(leaf.Raw)
			}
			return data[:size], nil
		}
	} else if len(data) == from.Width*tlog.HashSize {
		return data[:width*tlog.HashSize], nil
	}
	return nil, fmt.Errorf("%s is %w; restore it from a backup or an earlier version", from.Path(format.Layout().BundleDir), ErrDamaged)
}

// Covers reports whether the checkpoint's tree has all of a tile.
func (p Published) Covers(t tiles.Tile) bool {
	return t.Width <= tiles.At(t.Level, t.Index, p.Tree.N).Width
}
