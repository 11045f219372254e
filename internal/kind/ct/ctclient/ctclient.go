// Package ctclient submits chains to a CT log: a user's, or made-up ones.
package ctclient

import (
	"context"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/ct"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
)

const (
	addChain = "ct/v1/add-chain"
	// rootSeed is public, so the root is fit only for a log that nobody trusts.
	rootSeed = "kiln bench"
)

// New returns what the command line knows of the kind.
func New() kind.Client {
	return kind.Client{
		Format: ct.NewFormat(), Archive: ct.NewArchiveFormat(), Metadata: []string{"log.v3.json"}, Recognizes: isLeaf,
		AddRoute: addChain, Workload: workload,
		Files: &kind.FileWrites{Noun: "chain", Is: isChain, Submitter: submitter, TestRoot: func() []byte { return testca.New(rootSeed, time.Now()).RootPEM() }},
		Keys:  kind.KeyForms{Owns: ct.IsVerifierKey, SignedAt: ct.SignedAt, Published: publishedKeys, VerifierKey: verifierKey},
	}
}

// isLeaf reports whether some bytes start as a MerkleTreeLeaf (RFC 6962, section 3.4) does.
// After the version, the leaf's type, the time and the entry's type comes a certificate's
// length and its DER. In a precertificate's entry, the issuer's hash comes before those.
func isLeaf(b []byte) bool {
	const entryType, der, sequence = 10, 15, 0x30
	if len(b) <= der+sha256.Size || b[0] != 0 || b[1] != 0 || b[entryType] != 0 {
		return false
	}
	return b[entryType+1] == 0 && b[der] == sequence || b[entryType+1] == 1 && b[der+sha256.Size] == sequence
}

func submitter(w kind.Writer, keys []string) (kind.Submit, error) {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !ct.IsVerifierKey(key) })
	if len(keys) == 0 {
		return nil, errors.New("there is no key to check an SCT with; give the log's ECDSA verifier key with --key")
	}
	return func(ctx context.Context, file []byte) (kind.SCT, error) {
		chain, err := ct.ReadChain(file)
		if err != nil {
			return kind.SCT{}, err
		}
		answer, err := w.Post(ctx, chain.Route, "application/json", chain.Body)
		if err != nil {
			return kind.SCT{}, err
		}
		for _, key := range keys {
			var sct kind.SCT
			if sct, err = chain.VerifySCT(answer, key, func(path string) ([]byte, error) { return w.Get(ctx, path) }); err == nil {
				return sct, nil
			}
		}
		return kind.SCT{}, err
	}, nil
}

// workload returns new certificates, each with its intermediate.
func workload(_, _ int, keys []string) (kind.Workload, error) {
	i := slices.IndexFunc(keys, ct.IsVerifierKey)
	if i < 0 {
		return kind.Workload{}, errors.New("the log's log.json names no key for its SCTs; give it with --key")
	}
	ca, first := testca.New(rootSeed, time.Now()).Intermediate(rootSeed+" CA"), rand.Uint64()>>2
	return kind.Workload{
		Format: ct.NewFormat(), Route: addChain, ContentType: "application/json", Entries: 1,
		AppendBody: func(b []byte, n uint64) []byte { return append(b, ca.Cert(first+n).Body()...) },
		Assignments: func(n uint64, answer []byte) ([]kind.Assignment, error) {
			chain, err := ct.ReadChain(ca.Cert(first + n).PEM())
			if err != nil {
				return nil, err
			}
			sct, err := chain.VerifySCT(answer, keys[i], nil)
			return []kind.Assignment{sct.Assignment}, err
		},
	}, nil
}
