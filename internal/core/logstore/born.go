package logstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/store"
)

// A bornCopy is one copy of the born record, which says that a log has had a head, and
// so may have signed. Each store has a copy, so that a log that has lost some stores
// can't pass for a new one. A copy counts even if it is damaged. It holds the word
// "private" for a private log, and otherwise nothing.
type bornCopy struct {
	place string
	// read returns nil if the copy is absent.
	read  func() ([]byte, error)
	write func() error
}

func encodeBorn(private bool) []byte {
	if private {
		return finish(append(begin(0), "private"...))
	}
	return finish(begin(0))
}

// bornCopies lists the copies. The bucket has one under the log's name. Each table has
// that and one under the origin too, since losing the bucket loses the origin's claim.
func (l LogStore) bornCopies(ctx context.Context, origin string) []bornCopy {
	value, object := encodeBorn(l.Private), store.BornKey(l.Name)
	item, record := store.QueueKey{Shard: store.BornShard, ID: [16]byte{15: 1}}, store.RecordKey{Type: store.BornRecord}
	// versioned tells an empty copy from an absent one by its version or ETag.
	versioned := func(data []byte, version string, err error) ([]byte, error) {
		if err != nil || version == "" {
			return nil, unless(err, store.ErrNotFound)
		}
		return append([]byte{}, data...), nil
	}
	first := func(values [][]byte, err error) ([]byte, error) {
		if err != nil {
			return nil, err
		}
		return values[0], nil
	}
	copies := []bornCopy{{
		"the bucket",
		func() ([]byte, error) { return versioned(l.Store.Objects.Get(ctx, object)) },
		func() error { return l.putPrivate(ctx, object, value, "") },
	}}
	// No log's name starts with an underscore.
	byOrigin := fmt.Sprintf("_%.16x", sha256.Sum256([]byte(origin)))
	for _, name := range []string{l.Name, byOrigin} {
		copies = append(copies, bornCopy{
			"the state table",
			func() ([]byte, error) { return versioned(l.Store.State.Get(ctx, name, store.Born)) },
			func() error { return l.Store.State.Swap(ctx, name, store.Born, "", rand.Text(), value) },
		}, bornCopy{
			"the queue table",
			func() ([]byte, error) { return first(l.Store.Queue.Get(ctx, name, []store.QueueKey{item})) },
			func() error { return l.Store.Queue.Put(ctx, name, store.Item{Key: item, Value: value}) },
		}, bornCopy{
			"the records table",
			func() ([]byte, error) { return first(l.Store.Records.Get(ctx, name, []store.RecordKey{record})) },
			func() error { return l.Store.Records.Put(ctx, name, []store.Record{{Key: record, Value: value}}) },
		})
	}
	return copies
}

// readBorn returns what each copy holds. One read's failure stops no other.
func readBorn(ctx context.Context, copies []bornCopy) ([][]byte, error) {
	values := make([][]byte, len(copies))
	return values, wait.Each(ctx, copies, len(copies), func(_ context.Context, i int, c bornCopy) (err error) {
		values[i], err = c.read()
		return during("reading the born record in "+c.place, err)
	})
}

// bornAs reports whether any copy gives the log a certain privacy.
func bornAs(values [][]byte, private bool) bool {
	return slices.ContainsFunc(values, func(value []byte) bool { return bytes.Equal(value, encodeBorn(private)) })
}

// FindBorn returns the name of a store whose born record shows that the log's name or an
// origin has been used, or "" if none does. It returns a [Halt] if one gives the log
// another privacy.
func (l LogStore) FindBorn(ctx context.Context, origin string) (place string, err error) {
	copies := l.bornCopies(ctx, origin)
	values, err := readBorn(ctx, copies)
	if bornAs(values, !l.Private) {
		err = privacyChanged(!l.Private)
	}
	if i := slices.IndexFunc(values, func(value []byte) bool { return value != nil }); i >= 0 {
		place = copies[i].place
	}
	return place, err
}

// RecordBorn writes each copy of the born record that is missing, unless one gives
// the log another privacy. The log must have a head with that origin, or the claim of
// an import.
func (l LogStore) RecordBorn(ctx context.Context, origin string) error {
	copies := l.bornCopies(ctx, origin)
	values, err := readBorn(ctx, copies)
	if bornAs(values, !l.Private) {
		return privacyChanged(!l.Private)
	} else if err != nil {
		return err
	}
	return wait.Each(ctx, copies, len(copies), func(_ context.Context, i int, c bornCopy) error {
		if values[i] != nil {
			return nil
		}
		return during("writing the born record in "+c.place, unless(c.write(), store.ErrConflict))
	})
}

// NoPrivateLogs is why a stack that wasn't deployed for them refuses a private log.
const NoPrivateLogs = "this log is private, and the stack has no read side for such logs; its operator must deploy it with PrivateLogs=true"

// ReadPrivacy reports whether storage says that the log is private, and whether it says
// anything yet. It goes by the head, or by the born records if the head can't be read.
func (l LogStore) ReadPrivacy(ctx context.Context, origin string) (private, known bool, err error) {
	head, headErr := l.ReadHead(ctx)
	if headErr == nil && head.Version != "" {
		return head.Private, true, nil
	}
	values, err := readBorn(ctx, l.bornCopies(ctx, origin))
	if private = bornAs(values, true); private || bornAs(values, false) {
		return private, true, nil
	}
	// A private log has born records before it signs anything. So with none, a head
	// that was read and can't be decoded is that of a log which is older than they are.
	if head.Version != "" {
		headErr = nil
	}
	return false, false, cmp.Or(headErr, err)
}

// privacyChanged is the halt of a log whose config differs from its recorded privacy.
func privacyChanged(wasPrivate bool) error {
	if wasPrivate {
		return Haltf("the log is private, and its config lists no readers; that can never change, so put them back")
	}
	return Haltf("the log is public, and its config lists readers; what was published can't be taken back, so remove them, and add a new log to keep private")
}

// CheckNoOtherPrivacy returns a [Halt] if a public log has files where private logs keep
// theirs, or the other way round.
func (l LogStore) CheckNoOtherPrivacy(ctx context.Context) error {
	listed, err := l.Store.Objects.List(ctx, store.FileKey(l.Name, !l.Private, ""), "", 1)
	if len(listed) > 0 {
		return privacyChanged(!l.Private)
	}
	return during("listing the log's files", err)
}
