package config

import (
	"crypto/sha256"
	"net/url"
	"strings"

	"github.com/kiln-log/kiln/internal/format/policy"
)

// A Witness is the settings of the witness that a site runs for other logs.
type Witness struct {
	// Name is the name in its keys, which are derived from it.
	Name string
	// Logs is nil after [LoadPacked], until [Witness.ReadLogs].
	Logs policy.List
	// Digest changes whenever that list does.
	Digest [32]byte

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
		w.path, w.Digest = s.r.resolvePath(name), sha256.Sum256(text)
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

// parsePolicy reads the policy of the witnesses that a log asks.
func (s *Section) parsePolicy(name string, text []byte) *policy.Policy {
	p, err := policy.Parse(name, text)
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			s.Errorf("witnesses", "has a mistake in its policy: %s", line)
		}
		return nil
	}
	for _, w := range p.Witnesses {
		if fix := checkWitnessURL(w.URL); fix != "" {
			s.Errorf("witnesses", "can't ask witness %.64q; %s in %s", w.Name, fix, name)
		}
	}
	if len(p.Witnesses) == 0 {
		return nil
	}
	return p
}

// checkWitnessURL says what to do about a URL that a log can't call. It never quotes
// the URL, which may hold a password.
func checkWitnessURL(text string) (fix string) {
	u, err := url.Parse(text)
	switch {
	case text == "":
		return "add its URL at the end of its line"
	case err != nil, u.Scheme != "https" && u.Scheme != "http", u.Hostname() == "", u.User != nil, strings.ContainsAny(text, "?#"):
		return "a witness's URL is its submission prefix, such as https://witness.example.org, with no user, query or fragment; correct it"
	case strings.HasSuffix(u.Path, "/add-checkpoint"):
		return "a witness's URL is its submission prefix; leave out /add-checkpoint"
	}
	return ""
}
