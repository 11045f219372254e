package policy

import (
	"bytes"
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

// ErrNoQuorum means that the log signed a checkpoint, and that too few
// witnesses did.
var ErrNoQuorum = errors.New("too few witnesses cosigned the checkpoint")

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
	text, signatures, err := split(note)
	if err != nil {
		return Verified{}, err
	}
	c, err := checkpoint.Parse(text)
	if err != nil {
		return Verified{}, err
	}
	if o.Origin != "" && c.Origin != o.Origin {
		return Verified{}, fmt.Errorf("the checkpoint's origin is %.255q, not %q; check that this is the right log", c.Origin, o.Origin)
	}
	valid := map[*key]signature{}
	for _, s := range signatures {
		if k := p.find(s.keyName); k != nil {
			if !k.verify(text, s.bytes) {
				return Verified{}, fmt.Errorf("the signature by %q is invalid: the checkpoint was altered or damaged", k)
			}
			// A cosignature starts with its time, so this keeps the newest.
			if bytes.Compare(s.bytes, valid[k].bytes) > 0 {
				valid[k] = s
			}
		}
	}
	v := Verified{Checkpoint: c}
	if v.Signers, err = p.signers(c, len(text) > len(c.Text()), valid, o.Origin != ""); err != nil {
		return Verified{}, err
	}
	if len(v.Signers) == 0 {
		return p.refuse(note, signatures, o.Origin)
	}
	if v.Kind, err = p.signedKind(v, signatures); err != nil {
		return Verified{}, err
	}
	if v.Cosigners, err = p.cosigners(valid, o); err != nil {
		return Verified{Kind: v.Kind}, err
	}
	return v, nil
}

// signers returns the keys with a valid signature that may speak for c's origin.
func (p *Policy) signers(c checkpoint.Checkpoint, extended bool, valid map[*key]signature, originGiven bool) (signers []string, refusal error) {
	// An origin that has a key of its own never takes another log's word.
	anyName := originGiven && !slices.ContainsFunc(p.Logs, func(l Log) bool { return l.Origin == c.Origin })
	for _, l := range p.Logs {
		switch _, signed := valid[l.key]; {
		case !signed:
		case l.Origin != c.Origin && !anyName:
			refusal = fmt.Errorf("the checkpoint's origin is %.255q, and the key that signed it is named %q; if that key is this log's, say so with --origin", c.Origin, l.Origin)
		case extended && l.key.typ == checkpoint.TypeMLDSA44:
			refusal = errors.New("the checkpoint has extension lines, which an ML-DSA-44 signature doesn't cover; give another of the log's keys")
		default:
			signers = append(signers, l.VerifierKey)
		}
	}
	if len(signers) > 0 {
		return signers, nil
	}
	return nil, refusal
}

func (p *Policy) unsigned(signatures []signature) error {
	var want, have []string
	for _, l := range p.Logs {
		want = append(want, l.key.String())
	}
	for _, s := range signatures {
		if !s.isKindLine() {
			have = append(have, s.String())
		}
	}
	if have == nil {
		return fmt.Errorf("the checkpoint has no signature by %s, or by any other key; its lines were removed", QuoteSome(want))
	}
	return fmt.Errorf("the checkpoint has no signature by %s, only by %s; check that the key is this log's, and wasn't retired or added since", QuoteSome(want), QuoteSome(have))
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

func (p *Policy) cosigners(valid map[*key]signature, o Options) ([]Cosigner, error) {
	if o.Now.IsZero() {
		o.Now = time.Now()
	}
	var cosigners []Cosigner
	var lacking []string
	for _, w := range p.Witnesses {
		s, signed := valid[w.key]
		switch {
		case !signed:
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
