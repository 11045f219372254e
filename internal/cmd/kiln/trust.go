package main

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
)

// trustSettings are the flags that say which checkpoints to believe.
type trustSettings struct {
	cmd  *cobra.Command
	from client.KeyOptions

	// load sets these. keys stays empty if no key or policy was given.
	keys  client.Keys
	trust client.Trust
}

func trustFlags(cmd *cobra.Command) *trustSettings {
	t, flags := &trustSettings{cmd: cmd}, cmd.Flags()
	flags.StringArrayVar(&t.from.Keys, "key", nil, "trust this `KEY`, or a file: verifier keys, PEM, base64, log.v3.json, a CT log list or trusted_root.json; may repeat")
	flags.StringVar(&t.from.PolicyFile, "policy", "", "trust the logs and witnesses of this tlog-policy `FILE`")
	flags.StringVar(&t.from.Origin, "origin", "", "the checkpoint's `ORIGIN`, if the keys are of several logs, or have no name or another")
	flags.Var((*age)(&t.from.MaxAge), "max-age", "count only cosignatures younger than `AGE`, such as 24h or 30d")
	return t
}

func (t *trustSettings) given() bool { return len(t.from.Keys) > 0 || t.from.PolicyFile != "" }

// require is load for a command that believes nothing unsigned.
func (t *trustSettings) require() error {
	if !t.given() {
		return usagef("give the log's verifier key with --key, or a policy with --policy; its operator gets the key from `kiln keys`")
	}
	return t.load()
}

// load reads the keys and the policy. With neither, no signature is checked.
func (t *trustSettings) load() (err error) {
	switch {
	case t.from.MaxAge != 0 && t.from.PolicyFile == "":
		return usagef("--max-age limits the age of witnesses' cosignatures, so it needs --policy")
	case t.from.Origin != "" && !t.given():
		return usagef("--origin needs --key or --policy")
	case !t.given():
		t.trust = client.Unsigned
		return nil
	}
	t.from.Location, t.from.Kinds = t.cmd.Flags().Arg(0), clients.All()
	if t.keys, err = client.LoadKeys(t.from); errors.Is(err, client.ErrWhichLog) {
		return usagef("%w\nGive --origin, with the first line of the log's checkpoint, or give only its verifier keys, as `kiln keys LOG` prints them", err)
	}
	t.trust = advising(t.keys.Trust)
	return err
}

// advising returns a Trust whose errors name the flags that would help.
func advising(trust client.Trust) client.Trust {
	return func(note []byte) (client.Checkpoint, error) {
		c, err := trust(note)
		return c, adviseOnKeys(err)
	}
}

func adviseOnKeys(err error) error {
	err = advise(err, policy.ErrRetired, "To read a copy from before the key was retired, give that key alone with --key")
	return advise(err, policy.ErrKeyName, "If that is the log that you mean, say so with --origin")
}

// advise adds a line that names a flag to an error, if that has a certain cause.
func advise(err, cause error, advice string) error {
	if errors.Is(err, cause) {
		return fmt.Errorf("%w\n%s", err, advice)
	}
	return err
}

// retiredSigners returns the retired keys on which a checkpoint rests.
func (t *trustSettings) retiredSigners(c client.Checkpoint) []string {
	return slices.DeleteFunc(slices.Clone(t.keys.Retired), func(key string) bool { return !slices.Contains(c.Signers, key) })
}

func (t *trustSettings) tellRetired(w io.Writer, c client.Checkpoint) {
	for _, key := range t.retiredSigners(c) {
		printField(w, "retired", checkpoint.ShortKey(key)+" no longer signs for the log")
	}
}

// An age is a flag's duration, which may also be in weeks and days.
type age time.Duration

var (
	longUnit = regexp.MustCompile(`[0-9.]+[wd]`)
	capitalM = regexp.MustCompile(`[0-9.]M`)

	errAmbiguousAge = errors.New("an M could mean minutes or months; write minutes as in 6m, and months in days, as in 180d")
)

func (a *age) Set(text string) error {
	if capitalM.MatchString(text) {
		return errAmbiguousAge
	}
	// Go has no unit above the hour.
	inHours := longUnit.ReplaceAllStringFunc(strings.ToLower(strings.TrimSpace(text)), func(part string) string {
		n, err := strconv.ParseFloat(part[:len(part)-1], 64)
		if err != nil {
			return part // It fails below.
		}
		return strconv.FormatFloat(n*map[byte]float64{'w': 7 * 24, 'd': 24}[part[len(part)-1]], 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(inHours)
	if err != nil || d <= 0 {
		return errors.New("write a number and a unit (w, d, h, m or s), such as 30d or 1d12h, of more than 0 and at most 290 years")
	}
	*a = age(d)
	return nil
}

func (a *age) String() string {
	if *a == 0 {
		return ""
	}
	return time.Duration(*a).String()
}

func (*age) Type() string { return "duration" }
