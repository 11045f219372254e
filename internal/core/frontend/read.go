package frontend

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzhttp"
	"golang.org/x/sync/semaphore"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
)

// gzipIfAccepted compresses a response for a client that accepts that. Only invalid
// options give an error.
var gzipIfAccepted, _ = gzhttp.NewWrapper(gzhttp.MinSize(1), gzhttp.CompressionLevel(gzip.BestSpeed), gzhttp.EnableZstd(false))

// reads bounds the memory of the files that are being fetched from the store, and of those that slow readers hold.
type reads struct {
	fetching *semaphore.Weighted
	sending  budget
}

func newReads() *reads { return &reads{semaphore.NewWeighted(32), budget{limit: maxHeldBytes}} }

// read answers a path of the read side, as the CDN would, or sends it there.
// The path is one that [logstore.LogStore.Headers] accepts, or empty for the explorer.
func (a *api) read(w http.ResponseWriter, r *http.Request, path string) error {
	switch addSlash := path == "" && !strings.HasSuffix(r.URL.Path, "/"); {
	case a.log.Private() && path == logstore.AboutFile:
		// A writer may have this one file, and so no pass.
	case a.log.Private() && a.readsAt != "":
		return redirect(w, a.privateFiles()+"/"+path+"?pass="+a.PassKey.Sign(a.log.Name, a.Now()))
	case a.readsAt != "" || addSlash:
		return redirect(w, a.readsAt+"/logs/"+a.log.Name+"/"+path)
	}
	path = cmp.Or(path, logstore.ExplorerFile)
	if a.SendFile != nil && a.SendFile(w, r, a.log, path) {
		return nil
	}
	if err := a.reads.fetching.Acquire(r.Context(), 1); err != nil {
		return err
	}
	data, err := a.file(r.Context(), path)
	a.reads.fetching.Release(1)
	memory := share{of: &a.reads.sending}
	defer memory.resize(0)
	if err == nil {
		err = memory.Reserve(len(data))
	}
	if errors.Is(err, store.ErrNotFound) {
		return kind.Refuse(http.StatusNotFound, "the log has no %s; the checkpoint says which tiles exist, and a full tile replaces its partial ones", path)
	}
	if err != nil {
		return err
	}
	headers, _ := a.stored.Headers(path)
	w.Header().Set("Cache-Control", headers.CacheControl)
	send := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		write(w, http.StatusOK, kind.Response{ContentType: headers.ContentType, Body: data})
	})
	if headers.Gzip {
		send = gzipIfAccepted(send)
	}
	send(w, r)
	return nil
}

func redirect(w http.ResponseWriter, location string) error {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusTemporaryRedirect)
	return nil
}

// file returns a log's file. A partial tile that clean-up has removed is cut from a
// wider one, but never past the checkpoint: the answer is cached permanently.
func (a *api) file(ctx context.Context, path string) ([]byte, error) {
	data, _, missing := a.stored.File(ctx, path)
	if !errors.Is(missing, store.ErrNotFound) {
		return data, missing
	}
	t, err := tiles.ParsePath(path, a.stored.Layout.BundleDir)
	if err != nil || !t.Partial() {
		return nil, missing
	}
	published, err := a.stored.ReadCheckpoint(ctx)
	if err != nil || !published.Covers(t) {
		return nil, cmp.Or(err, missing)
	}
	return a.stored.FetchOrCut(ctx, a.log.Kind)(t)
}
