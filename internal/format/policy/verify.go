package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
)

// MaxNoteBytes is the size of the largest signed checkpoint.
const MaxNoteBytes = 1 << 20

const (
	maxSignatures = 100
	// maxSkew is how far a witness's clock may be ahead. Without a limit, one
	// cosignature from a wrong clock would stay fresh.
	maxSkew = 10 * time.Minute
)

var (
	// ErrNoQuorum means that the log signed a checkpoint, and that too few witnesses did.
	ErrNoQuorum = errors.New("too few witnesses cosigned the checkpoint")
	// ErrRetired means that a retired key of the log signed a checkpoint, and that no
	// current one did. The checkpoint is an old one, or the work of whoever has that key.
	ErrRetired = errors.New("only a retired key signed the checkpoint")
	// ErrKeyName means that a key may be a log's under another name. [Options.Origin] says so.
	ErrKeyName = errors.New("the key's name is not the checkpoint's origin")
)

// Options narrow what [Policy.Verify] accepts.
type Options struct {
	// Origin is the origin that the checkpoint must have. If it is empty, that
	// is the name of the key that signed.
	Origin string
	// MaxAge, if not zero, is the age at which a cosignature stops counting. It
	// needs a policy with a quorum.
	MaxAge time.Duration
	// Now is the time that ages are counted to. Zero means the present.
	Now time.Time
}

// Verified is a checkpoint that meets a policy.
type Verified struct {
	checkpoint.Checkpoint
	// Signers are the verifier keys of the log that signed, in the policy's order.
	Signers []string
	// Cosigners are the witnesses that counted, in the policy's order.
	Cosigners []Cosigner
	// Kind is the kind of log that the signers say this is. Most logs don't say.
	Kind string
}

// A Cosigner is a witness, with the time of its cosignature.
type Cosigner struct {
	Name        string    `json:"name"`
	VerifierKey string    `json:"key"`
	Time        time.Time `json:"time"`
}

// Verify checks a signed checkpoint. Signatures by unknown keys are ignored,
// and a bad one by a known key fails the whole note. With [ErrNoQuorum] or
// [ErrRetired] it still gives the Kind, which rests on no witness.
func (p *Policy) Verify(note []byte, o Options) (Verified, error) {
	if len(p.Logs) == 0 {
		return Verified{}, errors.New("the policy names no log; add a `log VKEY` line to it")
	}
	if o.MaxAge != 0 && p.Quorum(func(string) bool { return false }) {
		return Verified{}, errors.New("an age limit applies to cosignatures, so it needs a policy with a quorum of witnesses")
	}
	n, err := ParseNote(note)
	if err != nil {
		return Verified{}, err
	}
	if o.Origin != "" && n.Origin != o.Origin {
		return Verified{}, fmt.Errorf("the checkpoint's origin is %.255q, not %q; check that this is the right log", n.Origin, o.Origin)
	}
	v, err := p.Logs.verify(n, o)
	switch {
	case err != nil:
		return Verified{}, err
	case v.Signers == nil:
		return p.refuse(n, o)
	}
	if v.Cosigners, err = p.cosigners(n, o); err != nil {
		return Verified{Kind: v.Kind}, err
	}
	return v, nil
}

// verify checks the log's own lines. The signers are the keys with a valid signature that
// may speak for the note's origin, and the kind is the one that all of them give.
func (logs LogKeys) verify(n Note, o Options) (v Verified, refusal error) {
	// An origin that has a key of its own never takes another log's word.
	anyName := o.Origin != "" && !slices.ContainsFunc(logs, func(l LogKey) bool { return l.Origin == n.Origin })
	var kinds []string
	for _, l := range logs {
		switch s, err := n.signatureBy(l.key); {
		case err != nil:
			return Verified{}, err
		case s.line == nil:
		case l.Origin != n.Origin && !anyName:
			refusal = fmt.Errorf("%w: that is %.255q, and the key that signed is named %q", ErrKeyName, n.Origin, l.Origin)
		case !n.coveredBy(l.key):
			refusal = errExtended
		default:
			kind, err := n.kindBy(l.key)
			if err != nil {
				return Verified{}, err
			}
			v.Signers, kinds = append(v.Signers, l.VerifierKey), append(kinds, kind)
		}
	}
	if v.Signers == nil {
		return Verified{}, refusal
	}
	if len(slices.Compact(kinds)) == 1 {
		v.Kind = kinds[0]
	}
	v.Checkpoint = n.Checkpoint
	return v, nil
}

// refuse says why a checkpoint that no current key signed is not valid.
func (p *Policy) refuse(n Note, o Options) (Verified, error) {
	if old, _ := p.Retired.verify(n, o); old.Signers != nil {
		return Verified{Kind: old.Kind}, fmt.Errorf("%w: %q; this is an old copy of the log, or someone else has that key", ErrRetired, checkpoint.ShortKey(old.Signers[0]))
	}
	var want []string
	for _, l := range p.Logs {
		want = append(want, l.key.String())
	}
	if n.keyNames() == nil {
		return Verified{}, fmt.Errorf("the checkpoint has no signature by %s, or by any other key; its lines were removed", QuoteSome(want))
	}
	return Verified{}, fmt.Errorf("the checkpoint has no signature by %s, only by %s; check that the key is this log's, and wasn't retired or added since", QuoteSome(want), QuoteSome(n.keyNames()))
}

// QuoteSome quotes the first few of a list of names, for an error.
func QuoteSome(names []string) string {
	const few = 4
	var quoted []string
	for _, name := range names[:min(len(names), few)] {
		quoted = append(quoted, fmt.Sprintf("%q", name))
	}
	if len(names) > few {
		quoted = append(quoted, fmt.Sprintf("%d more", len(names)-few))
	}
	return strings.Join(quoted, ", ")
}

func (p *Policy) cosigners(n Note, o Options) ([]Cosigner, error) {
	if o.Now.IsZero() {
		o.Now = time.Now()
	}
	var cosigners []Cosigner
	var lacking []string
	for _, w := range p.Witnesses {
		switch s, err := n.signatureBy(w.key); {
		case err != nil:
			return nil, err
		case s.line == nil:
			lacking = append(lacking, fmt.Sprintf("%.64q did not", w.Name))
		case o.MaxAge != 0 && s.seconds() > o.Now.Add(maxSkew).Unix():
			lacking = append(lacking, fmt.Sprintf("%.64q did with a time in the future (check this machine's clock)", w.Name))
		case o.MaxAge != 0 && s.seconds() < o.Now.Add(-o.MaxAge).Unix():
			age := o.Now.Sub(time.Unix(s.seconds(), 0)).Truncate(time.Second)
			lacking = append(lacking, fmt.Sprintf("%.64q did %s ago, and the limit is %s", w.Name, age, o.MaxAge))
		default:
			cosigners = append(cosigners, Cosigner{w.Name, w.VerifierKey, time.Unix(s.seconds(), 0).UTC()})
		}
	}
	if !p.Quorum(func(name string) bool {
		return slices.ContainsFunc(cosigners, func(c Cosigner) bool { return c.Name == name })
	}) {
		return nil, fmt.Errorf("%w for the quorum %.64q: %s", ErrNoQuorum, p.quorum.name, strings.Join(lacking, "; "))
	}
	return cosigners, nil
}

// VerifyWith checks that one of a log's verifier keys signed a checkpoint. It needs no witness.
func VerifyWith(note []byte, verifierKeys ...string) (Verified, error) {
	p, err := ForKeys(verifierKeys...)
	if err != nil {
		return Verified{}, err
	}
	return p.Verify(note, Options{})
}

// SignedBy returns a function that reports whether a verifier key signed a checkpoint.
func SignedBy(note []byte) func(verifierKey string) bool {
	return func(verifierKey string) bool {
		_, err := VerifyWith(note, verifierKey)
		return err == nil
	}
}
