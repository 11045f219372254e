package ct_test

import (
	"bytes"
	"testing"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/must"
)

func fuzzShard(f *testing.F) (*shard, []testca.Chain) {
	root := testca.New("a", epoch)
	ca := root.Intermediate("ca")
	return newShard(f, root.RootPEM(), ""), []testca.Chain{ca.Cert(1), ca.Precert(1)}
}

// Whatever a route accepts passes an audit, and whatever it refuses is a 400.
func FuzzSubmit(f *testing.F) {
	s, chains := fuzzShard(f)
	for _, c := range chains {
		f.Add(c.Certs[0], c.Certs[1])
	}
	f.Fuzz(func(t *testing.T, leaf, issuer []byte) {
		for _, route := range []string{addChain, addPreChain} {
			submission, err := s.post(route, chainOf(route, leaf, issuer).Body())
			if err == nil {
				logged, _ := s.sequence(t, submission, 1)
				must.OK(t, s.check(s, logged, 1))
			} else if status(err) != 400 {
				t.Fatal(err)
			}
		}
	})
}

// Whatever passes Inspect becomes a leaf that reads back.
func FuzzQueuedEntry(f *testing.F) {
	s, chains := fuzzShard(f)
	var submission kind.Submission
	for _, c := range chains {
		submission = must.Get(s.post(c.Route, c.Body()))
		f.Add(submission.Entries[0])
	}
	f.Fuzz(func(t *testing.T, entry []byte) {
		if _, _, err := s.Inspect(entry); err == nil {
			s.sequence(t, kind.Submission{Entries: [][]byte{entry}, Answer: submission.Answer}, 1)
			clear(s.files)
		}
	})
}

func FuzzDataTile(f *testing.F) {
	s, chains := fuzzShard(f)
	var bundle []byte
	for i, c := range chains {
		leaf, _ := s.add(f, c, int64(i))
		bundle = append(bundle, leaf.Raw...)
		f.Add(bytes.Clone(bundle))
	}
	f.Fuzz(func(t *testing.T, bundle []byte) {
		leaves, err := s.Split(bundle)
		var joined []byte
		for i, leaf := range leaves {
			joined = append(joined, leaf.Raw...)
			unreadable := bytes.HasPrefix([]byte(s.Describe(leaf)), []byte("unreadable"))
			if s.check(s, leaf, int64(i)) == nil && unreadable {
				t.Error("an unreadable certificate passes with no remark")
			}
		}
		if err == nil && !bytes.Equal(joined, bundle) {
			t.Error("the leaves don't add up to the tile")
		}
	})
}

// Only the leaf that the log signed ever verifies.
func FuzzChainFileAndSCT(f *testing.F) {
	s, chains := fuzzShard(f)
	signed := map[kind.Assignment]bool{}
	for _, c := range chains {
		leaf, answer := s.add(f, c, 1)
		signed[kind.Assignment{Index: 1, LeafHash: leaf.Hash}] = true
		f.Add(c.PEM(), answer)
	}
	key := s.verifierKey()
	f.Fuzz(func(t *testing.T, file, answer []byte) {
		if chain, err := ct.ReadChain(file); err == nil {
			if sct, err := chain.VerifySCT(answer, key, s.fetch); err == nil && !signed[sct.Assignment] {
				t.Errorf("%+v verifies", sct)
			}
		}
	})
}
