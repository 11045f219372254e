package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// demands are what `verify` requires of an entry that it has proved. Each lists the
// values that will do, and is empty if any will.
type demands struct{ writers, identities, names []string }

func demandFlags(cmd *cobra.Command) *demands {
	d, flags := new(demands), cmd.Flags()
	flags.StringArrayVar(&d.writers, "writer", nil, "fail unless an events log names this `WRITER`; may repeat")
	flags.StringArrayVar(&d.identities, "identity", nil, "fail unless an events log names this OIDC `IDENTITY`: the issuer, a space and the subject; may repeat")
	flags.StringArrayVar(&d.names, "name", nil, "fail unless the file's digest was logged under this `NAME`; may repeat")
	return d
}

func (d *demands) checkUsage() error {
	lacksSubject := func(identity string) bool { return !strings.Contains(identity, " ") }
	if slices.ContainsFunc(d.identities, lacksSubject) {
		return usagef("--identity takes the issuer, a space and the subject, as verify prints them; put them in quotes")
	}
	return nil
}

func (d *demands) check(e provedEntry) error {
	switch {
	case len(d.writers)+len(d.identities) > 0 && e.Time == "":
		return errors.New("the proof doesn't show who put it there; that takes a log whose key has signed that it is an events log, and the entry's header in the proof")
	case len(d.writers) > 0 && !slices.Contains(d.writers, e.Writer):
		return errOther("writer", e.Writer, d.writers)
	case len(d.identities) > 0 && !slices.Contains(d.identities, e.Identity):
		return errOther("identity", e.Identity, d.identities)
	case len(d.names) > 0 && e.LoggedAs == "":
		return errors.New("it was logged whole, with no name; only a file that was added with --digest has one")
	case len(d.names) > 0 && !slices.Contains(d.names, e.fileName):
		return errOther("name", e.LoggedAs, d.names)
	}
	return nil
}

func errOther(what, got string, wanted []string) error {
	var quoted []string
	for _, value := range wanted {
		quoted = append(quoted, fmt.Sprintf("%q", value))
	}
	if got == "" {
		return fmt.Errorf("it has no %s, and you require %s", what, strings.Join(quoted, " or "))
	}
	return fmt.Errorf("its %s is %q, and you require %s", what, got, strings.Join(quoted, " or "))
}
