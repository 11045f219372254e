package policy

import (
	"errors"
	"fmt"
	"slices"
)

// ErrRetired means that a retired key of the log signed a checkpoint, and that no
// current one did. The checkpoint is an old one, or the work of whoever has that key.
var ErrRetired = errors.New("only a retired key signed the checkpoint")

// WithRetired returns a policy that knows these keys as retired. That is for good: it
// holds for a key that p accepts, and for one that is added later.
func (p *Policy) WithRetired(verifierKeys ...string) (*Policy, error) {
	past, err := (&Policy{Logs: p.Retired}).WithKeys(verifierKeys...)
	if err != nil {
		return nil, err
	}
	next := *p
	next.Retired = past.Logs
	next.Logs = slices.DeleteFunc(slices.Clone(p.Logs), func(l Log) bool { return hasKey(next.Retired, l.VerifierKey) })
	return &next, nil
}

// Past returns the policy that has p's witnesses, and accepts the keys that p has retired.
func (p *Policy) Past() *Policy {
	past := *p
	past.Logs, past.Retired = p.Retired, nil
	return &past
}

// refuse says why a checkpoint that no current key signed is not valid.
func (p *Policy) refuse(note []byte, signatures []signature, origin string) (Verified, error) {
	if old, err := (&Policy{Logs: p.Retired}).Verify(note, Options{Origin: origin}); err == nil {
		i := slices.IndexFunc(p.Retired, func(l Log) bool { return l.VerifierKey == old.Signers[0] })
		return Verified{Kind: old.Kind}, fmt.Errorf("%w: %q; this is an old copy of the log, or someone else has that key", ErrRetired, p.Retired[i].key)
	}
	return Verified{}, p.unsigned(signatures)
}
