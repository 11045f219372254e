package logstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// ReadAbout returns the log's log.json and its ETag. One that is absent or damaged is empty.
func (l Log) ReadAbout(ctx context.Context) (about kind.About, etag string, err error) {
	text, etag, err := l.File(ctx, About)
	if errors.Is(err, store.ErrNotFound) {
		return about, "", nil
	}
	return decodeAbout(text), etag, err
}

// RewriteAbout is [Log.Rewrite] for log.json. It leaves a seal in place, which a sequencer
// that stalled before the seal would otherwise take out.
func (l Log) RewriteAbout(ctx context.Context, about kind.About) error {
	stored, etag, err := l.File(ctx, About)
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
	return kind.File{Path: About, Data: append(text, '\n')}
}
