package config

import (
	"strings"

	"github.com/kiln-log/kiln/internal/format/policy"
)

// A Witness is the settings of the witness that a site runs for other logs.
type Witness struct {
	// Name is the name in its keys, which are derived from it.
	Name string
	// Logs is nil after [LoadPacked], until [Witness.ReadLogs].
	Logs policy.List

	path string
}

// ReadLogs reads the list that [LoadPacked] leaves out, as only one function needs it.
func (w *Witness) ReadLogs() error {
	text, err := ReadText(w.path, maxFileBytes)
	if err == nil {
		w.Logs, err = policy.ParseList(w.path, text)
	}
	return err
}

// readWitness comes after the logs, whose origins it must not take as its name.
func readWitness(top *Section) *Witness {
	p, ok := top.find("witness")
	if !ok {
		return nil
	}
	s := top.r.section("the witness", p.key.Line, p.value)
	defer s.close()
	s.Require("name", "example.com/witness")
	s.Require("logs", "logs.list")
	w := &Witness{Name: readKeyName(s, "name", "a name")}
	if owner, taken := s.r.owners["origin "+w.Name]; taken {
		s.Errorf("name", "has the origin of %s as its name; give it one of its own, such as example.com/witness", owner)
	}
	if s.r.packed {
		w.path = s.r.resolvePath(s.String("logs"))
		return w
	}
	w.Logs = File(s, "logs", func(name string, text []byte) policy.List {
		w.path = s.r.resolvePath(name)
		list, err := policy.ParseList(name, text)
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				s.Errorf("logs", "has a mistake in its list: %s", line)
			}
		}
		return list
	})
	return w
}
