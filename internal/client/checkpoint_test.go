package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAKeptCheckpointHoldsALogToItsKindAfterItsCosignaturesExpire(t *testing.T) {
	ctx, now := t.Context(), time.Now()
	source := keys.Source{Seed: func(context.Context) ([]byte, error) { return make([]byte, keys.MinSeedBytes), nil }}
	keyOf := func(name string) checkpoint.Key {
		return must.Get(source.Open(ctx, name, config.Key{Algorithm: checkpoint.Ed25519, Derived: 1}))
	}
	c := checkpoint.Checkpoint{Origin: "example.com/audit", Tree: tiles.Edge{}.Tree()}
	log := must.Get(checkpoint.NewSigner(c.Origin, keyOf(c.Origin)))
	witness := checkpoint.Cosigner{Name: "example.com/witness", Key: keyOf("example.com/witness")}
	signedAt := func(at time.Time, signers ...checkpoint.Signer) []byte {
		return slices.Concat(must.Get(checkpoint.Sign(ctx, c, 0, signers)), must.Get(witness.Cosign(ctx, c, c.Text(), uint64(at.Unix()))))
	}
	p := must.Get(policy.Parse("policy", fmt.Appendf(nil, "log %s\nwitness w %s\nquorum w\n", log.VerifierKey(), witness.VerifierKey())))
	trust := client.TrustPolicy(p, policy.Options{MaxAge: time.Hour})

	yesterday := signedAt(now.Add(-24*time.Hour), log, log.OfKind("events"))
	if _, err := trust(yesterday); !errors.Is(err, policy.ErrNoQuorum) {
		t.Fatalf("a cosignature of a day ago gives %v", err)
	}
	kept := must.Get(trust.VerifyStored(yesterday))
	if err := (client.TileReader{}).CheckGrowth(ctx, kept, must.Get(trust(signedAt(now, log, log.OfKind("events"))))); err != nil {
		t.Errorf("the same kind gives %v", err)
	}
	if err := (client.TileReader{}).CheckGrowth(ctx, kept, must.Get(trust(signedAt(now, log)))); err == nil || !strings.Contains(err.Error(), "no longer says so") {
		t.Errorf("a checkpoint without its kind line gives %v", err)
	}
}
