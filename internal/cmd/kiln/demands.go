package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kiln-log/kiln/internal/format/digest"
)

// demands are what `verify` requires of an entry that it has proved. Each lists the
// values that will do. If it is empty any will, except that a name must be the file's own.
type demands struct{ writers, identities, names []string }

func demandFlags(cmd *cobra.Command) *demands {
	d, flags := new(demands), cmd.Flags()
	flags.StringArrayVar(&d.writers, "writer", nil, "fail unless an events log names this `WRITER`; may repeat")
	flags.StringArrayVar(&d.identities, "identity", nil, "fail unless an events log names this OIDC `IDENTITY`: the issuer, a space and the subject; may repeat")
	flags.StringArrayVar(&d.names, "name", nil, "fail unless the file's digest was logged under this `NAME` (default: the file's own); may repeat")
	return d
}

func (d *demands) checkUsage() error {
	lacksSubject := func(identity string) bool { return !strings.Contains(identity, " ") }
	if slices.ContainsFunc(d.identities, lacksSubject) {
		return usagef("--identity takes the issuer, a space and the subject, as verify prints them; put them in quotes")
	}
	return nil
}

// namesFor returns the names under which the file at a path may have been logged.
func (d *demands) namesFor(path string) (names []string) {
	for _, name := range d.names {
		names = append(names, name, "./"+name)
	}
	if names == nil {
		return digest.Names(path)
	}
	return names
}

func (d *demands) check(path string, e provedEntry) error {
	switch {
	case len(d.writers)+len(d.identities) > 0 && e.Time == "":
		return errors.New("the proof doesn't show who put it there; that takes a log whose key has signed that it is an events log, and the entry's header in the proof")
	case len(d.writers) > 0 && !slices.Contains(d.writers, e.Writer):
		return errOther("writer", e.Writer, d.writers)
	case len(d.identities) > 0 && !slices.Contains(d.identities, e.Identity):
		return errOther("identity", e.Identity, d.identities)
	case len(d.names) > 0 && e.LoggedAs == "":
		return errors.New("it was logged whole, with no name; only a file that was added with --digest has one")
	case e.LoggedAs == "" || slices.Contains(d.namesFor(path), e.fileName):
		return nil
	case len(d.names) > 0:
		return errOther("name", e.LoggedAs, d.names)
	case path == stdinName:
		return fmt.Errorf("it was logged as %q, and the standard input has no name; give the name that you expect with --name", e.LoggedAs)
	}
	return fmt.Errorf("it was logged as %q, and not as %q; if that is the file that you want, give its logged name with --name", e.LoggedAs, filepath.Base(path))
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
