// Package indexedlog writes a log and its search index into a folder. The test builds the
// index, and so can make it false.
package indexedlog

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A Log is a folder with some checkpoints to choose from.
type Log struct {
	*folderlog.Log
	Kind string
	// Version and Fields give the rules of the next index.
	Version int
	Fields  []string
	Entry   func(index int64) []byte
	Signer  checkpoint.Key
	// Trees has the tree at each size that the log has had.
	Trees map[int64]checkpoint.Checkpoint

	t *testing.T
}

// New returns a log that has had some sizes, and has no index yet.
func New(t *testing.T, kindName string, entry func(int64) []byte, sizes ...int64) *Log {
	l := &Log{folderlog.New(t), kindName, search.Version, []string{"user"}, entry, DerivedKey(t, 1), map[int64]checkpoint.Checkpoint{}, t}
	l.ClaimKind(kindName)
	for _, size := range sizes {
		l.Trees[size] = checkpoint.Checkpoint{Origin: folderlog.Origin, Tree: l.Grow(size, entry).Tree}
	}
	l.ShowCheckpoint(l.Tree.N)
	return l
}

// DerivedKey returns the nth key of such a log.
func DerivedKey(t *testing.T, n int) checkpoint.Key {
	c, env := logtest.Setup(t, logtest.Options{Config: fmt.Sprintf("logs: {demo: {origin: example.com/demo, writers: anyone, keys: [{derived: %d}]}}", n)})
	return must.Get(env.Keys.Open(t.Context(), folderlog.Origin, c.Logs[0].Keys[0]))
}

// ClaimKind writes a log.json that names a kind.
func (l *Log) ClaimKind(name string) {
	l.Write("log.json", fmt.Appendf(nil, `{"origin": %q, "kind": %q}`, folderlog.Origin, name))
}

// ShowCheckpoint publishes the checkpoint of one of the log's sizes.
func (l *Log) ShowCheckpoint(size int64) { l.Key = l.SignCheckpoint(size, l.Signer)[0] }

// SignCheckpoint is [Log.ShowCheckpoint] with any keys, and returns their verifier keys.
func (l *Log) SignCheckpoint(size int64, keys ...checkpoint.Key) (verifierKeys []string) {
	note, verifierKeys := l.note(size, keys...)
	l.Write("checkpoint", note)
	return verifierKeys
}

func (l *Log) note(size int64, keys ...checkpoint.Key) (_ []byte, verifierKeys []string) {
	var signers []checkpoint.Signer
	for _, key := range keys {
		signer := must.Get(checkpoint.NewSigner(folderlog.Origin, key))
		if signers, verifierKeys = append(signers, signer), append(verifierKeys, signer.VerifierKey()); l.Kind == "events" {
			signers = append(signers, signer.OfKind(l.Kind))
		}
	}
	return must.Get(checkpoint.Sign(l.t.Context(), l.Trees[size], 1, signers)), verifierKeys
}

// Build writes the segments that end at some indexes, as if the log's entries were those given.
func (l *Log) Build(entry func(int64) []byte, ends ...int64) search.Statement {
	format := clients.All()[l.Kind].Format
	s, r := search.Statement{Checkpoint: l.Trees[ends[len(ends)-1]], Version: l.Version, Kind: l.Kind, Listed: slices.Sorted(slices.Values(l.Fields))}, search.Range{}
	s.Note, _ = l.note(s.Tree.N, l.Signer)
	rules := must.Get(s.Rules(format))
	for _, end := range ends {
		r = search.Range{Start: r.End, End: end}
		var pairs []search.Pair
		for i := r.Start; i < r.End; i++ {
			pairs = rules.AppendPairs(pairs, must.Get(format.Split(tiles.AppendEntry(nil, entry(i))))[0], i-r.Start)
		}
		s.Cover = append(s.Cover, must.Get(rules.Build(r, pairs, func(path string, data []byte) error {
			l.Write(path, data)
			return nil
		})))
	}
	return s
}

// Sign returns a statement's file.
func (l *Log) Sign(s search.Statement) []byte { return must.Get(s.Sign(l.t.Context(), l.Signer)) }

// Publish signs a statement, and puts it in place.
func (l *Log) Publish(s search.Statement) search.Statement {
	l.Write(search.StatementPath, l.Sign(s))
	return s
}

// Index publishes the true index.
func (l *Log) Index(ends ...int64) search.Statement { return l.Publish(l.Build(l.Entry, ends...)) }

// But returns the log's entries, with another at an index.
func (l *Log) But(index int64, entry string) func(int64) []byte {
	return func(i int64) []byte {
		if i == index {
			return []byte(entry)
		}
		return l.Entry(i)
	}
}

// AnnOrOther gives every thousandth entry to ann, and each other to a user of its own.
func AnnOrOther(i int64) []byte {
	if i%1000 == 7 {
		return fmt.Appendf(nil, `{"user":"ann","n":%d}`, i)
	}
	return fmt.Appendf(nil, `{"user":"u%d"}`, i)
}

// TimeOf is when an event was logged: ten share each second.
func TimeOf(i int64) time.Time { return time.Date(2027, 1, 15, 0, 0, int(i/10), 0, time.UTC) }

// Event returns the leaf of an event.
func Event(at time.Time, body []byte) []byte {
	return fmt.Appendf(nil, "kiln-event/v1\ntime %s\nwriter ci\n\n%s", kind.FormatTime(at), body)
}

// AnnOrOthersEvent is [AnnOrOther] for an events log.
func AnnOrOthersEvent(i int64) []byte { return Event(TimeOf(i), AnnOrOther(i)) }

// Indexes returns those from start up to end.
func Indexes(start, end int64) (indexes []int64) {
	for i := start; i < end; i++ {
		indexes = append(indexes, i)
	}
	return indexes
}

// WithLine gives an export's line another value.
func WithLine(export, name string, value []byte) string {
	return regexp.MustCompile("(?m)^"+name+" .*$").ReplaceAllLiteralString(export, name+" "+base64.StdEncoding.EncodeToString(value))
}

// Decoded returns all that an export holds in base64, at any depth.
func Decoded(export string) (text string) {
	for word := range strings.FieldsSeq(export) {
		if data, err := base64.StdEncoding.DecodeString(word); err == nil {
			text += string(data) + Decoded(string(data))
		}
	}
	return text
}
