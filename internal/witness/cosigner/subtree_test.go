package cosigner_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	formats "github.com/transparency-dev/formats/note"

	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

func TestExactlyTheValidSubtreesAreSignedInBothForms(t *testing.T) {
	const size = 11
	r := start(t, memory.New())
	both := r.cosign(log, 0, size)
	_, one, _ := strings.Cut(both, "\n")
	// An earlier checkpoint is still part of the history.
	r.cosign(log, size, 20)
	verifier := must.Get(formats.NewMLDSAVerifier(r.About().Keys[1]))
	for from := range uint64(size + 2) {
		for to := range uint64(size + 2) {
			width := uint64(1)
			for from < to && width < to-from {
				width *= 2
			}
			if from >= to || to > size || from%width != 0 {
				r.Post("sign-subtree", fmt.Sprintf("subtree %d %d\n%s\n%s\n%s", from, to, cosigntest.Lines(log.Tree.Hash()), log.Text(size), one)).Is(400, "subtree")
				continue
			}
			line, named := strings.CutPrefix(string(r.Post("sign-subtree", log.Subtree(from, to, size, both)).Want(200)), "— example.com/witness ")
			raw := must.Get(base64.StdEncoding.DecodeString(line))
			if !named || fmt.Sprintf("%x", raw[:12]) != fmt.Sprintf("%08x%016x", verifier.KeyHash(), 0) ||
				!verifier.VerifySubtree(0, log.Origin, from, to, log.Tree.SubtreeHashAt(from, to), raw[4:]) {
				t.Errorf("[%d, %d) has a bad line", from, to)
			}
			r.Post("sign-subtree", log.Subtree(from, to, size, one)).Gives(cosigntest.Lines(raw[12:]))
		}
	}
}

func TestASubtreeNeedsTheWitnessesOwnPostQuantumCosignature(t *testing.T) {
	s, fork := memory.New(), log.Fork(9, "b")
	r := start(t, s)
	lines := r.cosign(log, 0, 14)
	ed25519, _, _ := strings.Cut(lines, "\n")
	_, logs, _ := strings.Cut(log.Sign(log.Text(14)), "\n\n")
	other := start(t, memory.New(), func(o *cosigner.Options) { o.Config.Name = "example.com/other" })
	good := log.Subtree(8, 13, 14, lines)
	for body, status := range map[string]int{
		log.Subtree(8, 13, 14, ed25519+"\n"):                                                       403,
		log.Subtree(8, 13, 14, logs):                                                               403,
		log.Subtree(8, 13, 14, other.cosign(log, 0, 14)):                                           403,
		log.Subtree(8, 13, 15, lines):                                                              403,
		fork.Subtree(8, 13, 14, lines):                                                             403,
		strings.Replace(fork.Subtree(8, 13, 14, lines), fork.Text(14), log.Text(14), 1):            422,
		strings.Replace(good, "subtree 8 13", "subtree 8 12", 1):                                   422,
		strings.Replace(good, "subtree 8 13", "subtree 08 13", 1):                                  400,
		strings.Replace(good, "subtree 8 13", "subtree 8", 1):                                      400,
		"subtree 0 14\n\n" + log.Text(14) + "\n" + lines:                                           400,
		strings.Replace(good, "\n", "\n"+strings.Repeat(cosigntest.Lines(log.Tree.Hash()), 60), 1): 400,
		log.Subtree(8, 13, 14, ""):                                                                 400,
		log.Subtree(8, 13, 14, logs+lines):                                                         200,
	} {
		r.Post("sign-subtree", body).Is(status)
	}
	start(t, s, listing("logs/v0")).Post("sign-subtree", good).Is(404)
	r.wantAlarms(0)
}

func TestNoSubtreeIsSignedThatTheStateDoesNotCover(t *testing.T) {
	s := memory.New()
	r := start(t, s)
	r.cosign(log, 0, 5)
	earlier := r.published().Body
	request := log.Subtree(8, 13, 14, r.cosign(log, 5, 14))
	for _, state := range [][]byte{nil, earlier} {
		setState(t, s, state)
		r.Post("sign-subtree", request).Is(503, "stopped cosigning")
		r.wantAlarms(1)
	}
	start(t, memory.New()).Post("sign-subtree", request).Is(503, "lost or rolled back")
}

func TestNoSubtreeIsSignedOfAnotherTreeOfTheStatesSize(t *testing.T) {
	// The same keys have cosigned a fork with other storage, as they may after a rollback.
	fork := log.Fork(9, "b")
	request := fork.Subtree(8, 13, 14, start(t, memory.New()).cosign(fork, 0, 14))
	r := start(t, memory.New())
	r.cosign(log, 0, 14)
	r.Post("sign-subtree", request).Is(503, "lost or rolled back")
	r.wantAlarms(1)
}
