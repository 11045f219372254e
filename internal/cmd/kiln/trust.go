package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
)

// trustSettings are the flags that say which checkpoints to believe.
type trustSettings struct {
	cmd        *cobra.Command
	keys       []string
	policyFile string
	options    policy.Options
	// policy is set by load, to one log's keys. It stays nil if no key or policy was given.
	policy *policy.Policy
	// namedByFile means that a key's origin was worked out from a URL beside it.
	namedByFile bool
	// originsAtURL are those that a file of published keys gives for the command's URL.
	originsAtURL []string
	// kinds has, by their names, the kind of the keys that came in a kind's own file.
	kinds map[string]string
}

func trustFlags(cmd *cobra.Command) *trustSettings {
	t, flags := &trustSettings{cmd: cmd, kinds: map[string]string{}}, cmd.Flags()
	flags.StringArrayVar(&t.keys, "key", nil, "trust this `KEY`, or a file: verifier keys, PEM, base64, log.v3.json, a CT log list or trusted_root.json; may repeat")
	flags.StringVar(&t.policyFile, "policy", "", "trust the logs and witnesses of this tlog-policy `FILE`")
	flags.StringVar(&t.options.Origin, "origin", "", "the checkpoint's `ORIGIN`, if the keys are of several logs, or have no name or another")
	flags.Var((*age)(&t.options.MaxAge), "max-age", "count only cosignatures younger than `AGE`, such as 24h or 30d")
	return t
}

func (t *trustSettings) given() bool { return len(t.keys) > 0 || t.policyFile != "" }

// require is load for a command that believes nothing unsigned.
func (t *trustSettings) require() (client.Trust, error) {
	if !t.given() {
		return nil, usagef("give the log's verifier key with --key, or a policy with --policy; its operator gets the key from `kiln keys`")
	}
	return t.load()
}

// load reads the keys and the policy. With neither, no signature is checked.
func (t *trustSettings) load() (client.Trust, error) {
	switch {
	case t.options.MaxAge < 0:
		return nil, usagef("--max-age can't be negative")
	case t.options.MaxAge != 0 && t.policyFile == "":
		return nil, usagef("--max-age limits the age of witnesses' cosignatures, so it needs --policy")
	case t.options.Origin != "" && !t.given():
		return nil, usagef("--origin needs --key or --policy")
	case !t.given():
		return client.Unsigned, nil
	}
	p := new(policy.Policy)
	if t.policyFile != "" {
		text, err := config.ReadText(t.policyFile, policy.MaxBytes)
		if err != nil {
			return nil, err
		}
		if p, err = policy.Parse(t.policyFile, text); err != nil {
			return nil, err
		}
	}
	for _, value := range t.keys {
		var err error
		if p, err = t.withKey(p, value); err != nil {
			return nil, err
		}
	}
	p, err := t.pickLog(p)
	switch {
	case err != nil:
		return nil, err
	case len(p.Logs) == 0 && len(p.Retired) > 0:
		return nil, errors.New("every key that you gave for the log is retired; give its current key too, which `kiln keys` prints")
	case len(p.Logs) == 0:
		return nil, fmt.Errorf("%s names no log; add a `log VKEY` line to it, or give --key as well", t.policyFile)
	}
	t.policy = p
	return t.trust, nil
}

// url returns the command's first argument, or "" if that isn't a log's URL.
func (t *trustSettings) url() string { return client.Canonical(t.cmd.Flags().Arg(0)) }

// pickLog narrows keys of several origins to one log's, so that no log's files pass for
// another's. Only the user's word counts, and nothing that a server says.
func (t *trustSettings) pickLog(p *policy.Policy) (*policy.Policy, error) {
	origins := p.Origins()
	if len(origins) <= 1 {
		return p, nil
	}
	if slices.Contains(origins, t.options.Origin) {
		return p.ForOrigin(t.options.Origin), nil
	}
	picked, url := t.originsAtURL, t.url()
	_, withoutScheme, _ := strings.Cut(url, "://")
	for _, l := range p.Logs {
		if url != "" && (l.Origin == withoutScheme || client.Canonical(l.URL) == url) {
			picked = append(picked, l.Origin)
		}
	}
	if picked = slices.Compact(picked); len(picked) == 1 {
		return p.ForOrigin(picked[0]), nil
	}
	if t.options.Origin != "" {
		return nil, usagef("the keys are of %d logs (%s), and --origin names none of them; name one, or give only the keys of the log that you mean", len(origins), policy.QuoteSome(origins))
	}
	return nil, usagef("the keys are of %d logs (%s); name the one that you mean with --origin, or give only its keys, as `kiln keys LOG` prints them", len(origins), policy.QuoteSome(origins))
}

func (t *trustSettings) trust(note []byte) (client.Checkpoint, error) {
	c, err := client.Trusting(t.policy, t.options)(note)
	if err == nil || !t.namedByFile {
		return c, err
	}
	unsigned, parseErr := checkpoint.Parse(note)
	if parseErr == nil && !slices.ContainsFunc(t.policy.Logs, func(l policy.Log) bool { return l.Origin == unsigned.Origin }) {
		err = fmt.Errorf("%w\nNo URL in the key's file gives the origin %.255q. If that is the log that you mean, say so with --origin", err, unsigned.Origin)
	}
	return c, err
}

// trustSaved is trust for a proof or an export, which may be from before a key was retired.
// A log that is being read never gets it.
func (t *trustSettings) trustSaved(note []byte) (client.Checkpoint, error) {
	c, err := t.trust(note)
	if errors.Is(err, policy.ErrRetired) {
		return client.Trusting(t.policy.Past(), t.options)(note)
	}
	return c, err
}

// retiredSigners returns the retired keys on which a checkpoint rests.
func (t *trustSettings) retiredSigners(c client.Checkpoint) []string {
	return slices.DeleteFunc(t.retiredKeys(), func(key string) bool { return !slices.Contains(c.Signers, key) })
}

func (t *trustSettings) tellRetired(w io.Writer, c client.Checkpoint) {
	for _, key := range t.retiredSigners(c) {
		printField(w, "retired", checkpoint.ShortKey(key)+" no longer signs for the log")
	}
}

// verifierKeys returns the log's current keys, after load.
func (t *trustSettings) verifierKeys() (keys []string) {
	if t.policy != nil {
		for _, log := range t.policy.Logs {
			keys = append(keys, log.VerifierKey)
		}
	}
	return keys
}

// retiredKeys returns the log's retired keys, after load.
func (t *trustSettings) retiredKeys() (keys []string) {
	if t.policy != nil {
		for _, log := range t.policy.Retired {
			keys = append(keys, log.VerifierKey)
		}
	}
	return keys
}
