package frontend

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"io"
	"net/http"
	"strings"

	"github.com/kiln-log/kiln/internal/kind"
)

// isGzipped reads a request's Content-Encoding. Only a batch may have one.
func isGzipped(header http.Header, route kind.Route) (bool, error) {
	switch coding := strings.ToLower(strings.Join(header["Content-Encoding"], ",")); {
	case coding == "" || coding == "identity":
		return false, nil
	case route.Batch == 0:
		return false, kind.Refuse(http.StatusUnsupportedMediaType, "Content-Encoding %.20q isn't supported; send the bytes that are to be logged, without that header", coding)
	case coding != "gzip" && coding != "x-gzip":
		return false, kind.Refuse(http.StatusUnsupportedMediaType, "Content-Encoding %.20q isn't supported; compress with gzip, or not at all", coding)
	}
	return true, nil
}

// gunzippedSize returns the size of a body's content, or limit + 1 if that is larger.
func gunzippedSize(body []byte, limit int) (int, error) {
	z, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	n, err := io.Copy(io.Discard, io.LimitReader(z, int64(limit)+1))
	return int(n), err
}

// gunzip measures a body's content before it keeps any. So a bomb takes no memory, and any
// other body just what it needs, and only if the budget has that.
func gunzip(header http.Header, body []byte, route kind.Route, memory *share) ([]byte, error) {
	if len(body) == 0 {
		return nil, nil
	}
	size, err := gunzippedSize(body, route.MaxBody)
	switch {
	case err != nil && bytes.HasPrefix(body, []byte("\x1f\ufffd")):
		return nil, kind.Refuse(http.StatusBadRequest, "the gzip was damaged on its way, as its Content-Type is one for text; label it application/octet-stream, send OTLP as protobuf, or don't compress")
	case err != nil:
		return nil, kind.Refuse(http.StatusBadRequest, "the body is labelled as gzip and can't be read as that (%v); send whole gzip, or leave out Content-Encoding", err)
	case size > route.MaxBody:
		return nil, tooLarge(route, "decompressed, the body")
	}
	if err := cmp.Or(checkDigest(header, body), memory.Reserve(size)); err != nil {
		return nil, err
	}
	content := make([]byte, size)
	z, err := gzip.NewReader(bytes.NewReader(body))
	if err == nil {
		_, err = io.ReadFull(z, content)
	}
	memory.resize(size)
	return content, err
}

// refuseUnlabelledGzip keeps a route that takes any bytes from logging a compressed batch as lines.
func refuseUnlabelledGzip(body []byte) error {
	if !bytes.HasPrefix(body, []byte("\x1f\x8b")) {
		return nil
	} else if _, err := gunzippedSize(body, kind.MaxIngestBytes); err != nil {
		return nil
	}
	return kind.Refuse(http.StatusUnsupportedMediaType, "the body is gzip, and isn't labelled so; add the header Content-Encoding: gzip")
}
