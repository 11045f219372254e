//go:build e2e

package wire

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/outside"
)

const (
	maxMemory   = 512 << 20
	maxDataTile = 128 << 20
	// leafFraming is what a leaf of a data tile has beside its certificate and issuers.
	leafFraming = 25
)

// A ctLog is a Static CT log in a folder. Its certificates can't be parsed, which is legal.
type ctLog struct{ dir, key string }

// writeCT writes a full data tile of each size, and one more leaf. Every leaf names the issuers.
func writeCT(t *testing.T, sizes []int, issuers ...[]byte) ctLog {
	const origin = "ct.example.com/large"
	dir, chain := t.TempDir(), []byte{}
	for _, issuer := range issuers {
		fingerprint := sha256.Sum256(issuer)
		must.Write(t, fmt.Sprintf("%s/issuer/%x", dir, fingerprint), issuer)
		chain = append(chain, fingerprint[:]...)
	}
	var tree outside.Tree
	for n, size := range append(sizes, 8<<20) {
		tile := tlog.Tile{H: 8, L: -1, N: int64(n), W: 256}
		if n == len(sizes) {
			tile.W = 1
		}
		data, certificate := make([]byte, 0, size), make([]byte, size/256-leafFraming-len(chain))
		for range tile.W {
			// A timestamp, the type x509_entry, and a length of three bytes.
			entry := append(make([]byte, 10), binary.BigEndian.AppendUint32(nil, uint32(len(certificate)))[1:]...)
			entry[7] = 1
			entry = binary.BigEndian.AppendUint32(slices.Concat(entry, certificate, []byte{0, 8, 0, 0, 5, 0}), uint32(tree.Size))
			tree.Append(append([]byte{0, 0}, entry...))
			data = append(binary.BigEndian.AppendUint16(append(data, entry...), uint16(len(chain))), chain...)
		}
		must.Write(t, dir+"/"+strings.Replace(tile.Path(), "8/", "", 1), data)
	}
	for _, tile := range tlog.NewTiles(8, 0, tree.Size) {
		must.Write(t, dir+"/"+strings.Replace(tile.Path(), "8/", "", 1), must.Get(tlog.ReadTileData(tile, &tree)))
	}
	private, public, err := note.GenerateKey(rand.Reader, origin)
	must.OK(t, err)
	text := fmt.Sprintf("%s\n%d\n%s\n", origin, tree.Size, tree.At(tree.Size).Hash)
	must.Write(t, dir+"/checkpoint", must.Get(note.Sign(&note.Note{Text: text}, must.Get(note.NewSigner(private)))))
	return ctLog{dir, must.Write(t, t.TempDir()+"/key", public)}
}

// serve serves the log's folder, and leaves its full data tiles to a handler.
func (l ctLog) serve(t *testing.T, fullTile http.HandlerFunc) string {
	return must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/tile/data/") && !strings.Contains(r.URL.Path, ".p/") {
			fullTile(w, r)
		} else {
			http.ServeFile(w, r, l.dir+r.URL.Path)
		}
	})
}

func gzipped(level int, data []byte) []byte {
	var out bytes.Buffer
	w := must.Get(gzip.NewWriterLevel(&out, level))
	must.Get(w.Write(data))
	w.Close()
	return out.Bytes()
}

// within runs a command on a log, and checks its peak memory, its status and its stderr.
func (l ctLog) within(t *testing.T, binary, location, line string, status int, says string) {
	t.Helper()
	var stderr strings.Builder
	cmd := command(t, binary, nil, append(strings.Fields(strings.Replace(line, "LOG", location, 1)), "--key", l.key)...)
	cmd.Stderr = &stderr
	start := time.Now()
	must.OK(t, cmd.Start())
	// The peak that wait reports would include this process's own.
	var peak int64
	for peak < maxMemory {
		now, err := logtest.PeakMemory(cmd)
		if err != nil {
			break
		}
		peak = now
		time.Sleep(2 * time.Millisecond)
	}
	if peak >= maxMemory {
		must.OK(t, cmd.Process.Kill())
	}
	_ = cmd.Wait()
	must.OK(t, os.RemoveAll(cmd.Dir))
	t.Logf("kiln %s: %d MiB, %v", line, peak>>20, time.Since(start).Round(time.Millisecond))
	if peak == 0 || peak >= maxMemory || cmd.ProcessState.ExitCode() != status || !strings.Contains(stderr.String(), says) {
		t.Errorf("kiln %s reached %d MiB, and ended with %v: %.300s", line, peak>>20, cmd.ProcessState, &stderr)
	}
}

var readers = []string{"audit LOG", "tail LOG --from 0 --once", "copy LOG to", "search LOG domain=example.com"}

func TestBombsAreRefusedInBoundedMemory(t *testing.T) {
	binary, l := logtest.Build(t), writeCT(t, slices.Repeat([]int{1 << 16}, 20))
	zeros := make([]byte, maxDataTile)
	bomb := gzipped(gzip.BestCompression, zeros)
	send := func(body []byte, header ...string) string {
		return l.serve(t, func(w http.ResponseWriter, _ *http.Request) {
			for pair := range slices.Chunk(header, 2) {
				w.Header().Set(pair[0], pair[1])
			}
			_, _ = w.Write(body)
		})
	}
	for n := range 20 {
		must.Write(t, fmt.Sprintf("%s/tile/data/%03d", l.dir, n), bomb)
	}
	for name, location := range map[string]string{"a server": send(bomb, "Content-Encoding", "gzip"), "a folder": l.dir} {
		t.Run(name, func(t *testing.T) {
			for _, line := range readers {
				l.within(t, binary, location, line, 1, "tile/data/000")
			}
		})
	}
	nearly := zeros[:maxDataTile-1<<20]
	for name, location := range map[string]string{
		"a false size": send(slices.Concat(gzipped(gzip.BestSpeed, nearly), gzipped(gzip.BestSpeed, []byte{0})), "Content-Encoding", "gzip"),
		"with the budget spent": l.serve(t, func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Content-Encoding", "gzip"); strings.HasSuffix(r.URL.Path, "/000") {
				_, _ = w.Write(gzipped(gzip.NoCompression, nearly))
			} else {
				_, _ = w.Write(gzipped(gzip.BestSpeed, zeros[:3<<20]))
			}
		}),
		"over the limit":     send(slices.Concat(bomb, bomb), "Content-Encoding", "gzip"),
		"gzip in gzip":       send(gzipped(gzip.NoCompression, gzipped(gzip.NoCompression, nearly)), "Content-Encoding", "gzip"),
		"no stated length":   send(zeros),
		"the longest length": send(zeros, "Content-Length", strconv.Itoa(len(zeros))),
	} {
		t.Run(name, func(t *testing.T) { l.within(t, binary, location, "audit LOG", 1, "tile/data/000") })
	}
}

func TestTheLargestBundlesAreReadInBoundedMemory(t *testing.T) {
	binary := logtest.Build(t)
	l := writeCT(t, slices.Concat([]int{maxDataTile, maxDataTile}, slices.Repeat([]int{16 << 20}, 12), []int{maxDataTile}))
	compressing := l.serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(gzipped(gzip.BestSpeed, must.Read(t, l.dir, r.URL.Path)))
	})
	plain := must.Serve(t, http.FileServer(http.Dir(l.dir)).ServeHTTP)
	for _, line := range readers {
		l.within(t, binary, plain, line, map[bool]int{true: 3}[strings.HasPrefix(line, "search")], "")
	}
	l.within(t, binary, l.dir, "audit LOG", 0, "")
	l.within(t, binary, compressing, "audit LOG", 0, "")
}

func TestIssuersAreReadInBoundedMemory(t *testing.T) {
	var issuers [][]byte
	for n := range 600 {
		issuers = append(issuers, binary.BigEndian.AppendUint16(make([]byte, 1<<20-2, 1<<20), uint16(n)))
	}
	l, kiln := writeCT(t, []int{8 << 20}, issuers...), logtest.Build(t)
	for _, line := range []string{"search LOG domain=example.com", "copy LOG to"} {
		l.within(t, kiln, l.dir, line, 1, "come to over 2 MiB")
	}
}
