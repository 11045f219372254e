package config

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agext/levenshtein"
	"go.yaml.in/yaml/v3"
)

// A Section is one mapping of the file. Its getters report a bad value and
// return the fallback, so that reading goes on and every mistake is found. A
// key that no getter asks for is reported as unknown.
type Section struct {
	r *reader
	// what names the section in messages, such as `log "demo"`.
	what  string
	line  int
	pairs []pair
	asked []string
	// These are set in a kind's section: the log's own, and the kind's name.
	outer *Section
	kind  string
}

// Outer returns the log's own section, for a kind's section. A kind uses it to
// refuse a general setting that makes no sense for it.
func (s *Section) Outer() *Section { return s.outer }

type pair struct{ key, value *yaml.Node }

// section reads a mapping. A nil or null node is an empty one.
func (r *reader) section(what string, line int, node *yaml.Node) *Section {
	s := &Section{r: r, what: what, line: line}
	if node == nil || node.Tag == "!!null" {
		return s
	}
	if node.Kind != yaml.MappingNode {
		r.mistake(node.Line, "%s must be a set of `key: value` lines, indented below it", what)
		return s
	}
	seen := map[string]int{}
	for kv := range slices.Chunk(node.Content, 2) {
		key, value := kv[0], resolve(kv[1])
		if first, ok := seen[key.Value]; ok {
			r.mistake(key.Line, "%s has %.64q twice, here and on line %d; remove one", what, key.Value, first)
			continue
		}
		seen[key.Value] = key.Line
		s.pairs = append(s.pairs, pair{key, value})
	}
	return s
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (s *Section) find(key string) (pair, bool) {
	if !slices.Contains(s.asked, key) {
		s.asked = append(s.asked, key)
	}
	i := slices.IndexFunc(s.pairs, func(p pair) bool { return p.key.Value == key })
	if i < 0 {
		return pair{}, false
	}
	return s.pairs[i], true
}

// Has reports whether the key is present.
func (s *Section) Has(key string) bool {
	_, ok := s.find(key)
	return ok
}

// Errorf reports a mistake on the key's line, or on the section's if the key is
// absent. The message follows the section's name: `has no roots; add …`.
func (s *Section) Errorf(key, format string, args ...any) {
	s.r.mistake(s.lineOf(key), "%s %s", s.what, fmt.Sprintf(format, args...))
}

func (s *Section) lineOf(key string) int {
	if p, ok := s.find(key); ok {
		return p.key.Line
	}
	return s.line
}

// Require reports a key that is absent, and shows a value that it could have.
func (s *Section) Require(key, example string) {
	if !s.Has(key) {
		s.Errorf(key, "has no %s; add a line such as `%s: %s`", key, key, example)
	}
}

// Verify runs a slow check of a key's value, unless the file was checked when
// it was packed.
func (s *Section) Verify(key string, check func() error) {
	if s.r.packed {
		return
	}
	if err := check(); err != nil {
		s.Errorf(key, "has a mistake in %s: %v", key, err)
	}
}

// scalar reads one value through parse. want describes a good one.
func scalar[T any](s *Section, key string, fallback T, want string, parse func(string) (T, bool)) T {
	p, ok := s.find(key)
	if !ok {
		return fallback
	}
	if p.value.Kind != yaml.ScalarNode || p.value.Tag == "!!null" {
		s.Errorf(key, "needs one value after `%s:`, %s", key, want)
		return fallback
	}
	fmt.Fprintf(s.r.digest, "%q=%q\n", key, p.value.Value)
	value, ok := parse(p.value.Value)
	if !ok {
		s.Errorf(key, "has %s %.80q; it must be %s", key, p.value.Value, want)
		return fallback
	}
	return value
}

// String returns a key's text, or "" if it is absent.
func (s *Section) String(key string) string {
	return scalar(s, key, "", "some text", func(v string) (string, bool) { return v, v != "" })
}

// OneOf returns the choice that a key names, in any letter case.
func (s *Section) OneOf(key, fallback string, choices ...string) string {
	return scalar(s, key, fallback, "one of: "+strings.Join(choices, ", "), func(v string) (string, bool) {
		v = strings.ToLower(v)
		return v, slices.Contains(choices, v)
	})
}

// Bool returns a key's truth value.
func (s *Section) Bool(key string, fallback bool) bool {
	return scalar(s, key, fallback, "true or false", func(v string) (bool, bool) {
		v = strings.ToLower(v)
		yes := slices.Contains([]string{"true", "yes", "on"}, v)
		return yes, yes || slices.Contains([]string{"false", "no", "off"}, v)
	})
}

// Int returns a whole number from least to most.
func (s *Section) Int(key string, fallback, least, most int) int {
	return scalar(s, key, fallback, fmt.Sprintf("a whole number from %d to %d", least, most), func(v string) (int, bool) {
		n, err := strconv.Atoi(v)
		return n, err == nil && n >= least && n <= most
	})
}

// Duration returns a time span from least to most, or 0 if the key is absent.
func (s *Section) Duration(key string, least, most time.Duration) time.Duration {
	return scalar(s, key, 0, fmt.Sprintf("a time with its unit, from %v to %v, such as 200ms", least, most), func(v string) (time.Duration, bool) {
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(v, " ", "")))
		return d, err == nil && d >= least && d <= most
	})
}

// Time returns an instant, or zero if the key is absent. A bare date is its
// midnight in UTC.
func (s *Section) Time(key string) time.Time {
	return scalar(s, key, time.Time{}, "a date or a time with its zone, such as 2027-01-01 or 2027-01-01T00:00:00Z", func(v string) (time.Time, bool) {
		for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", time.DateOnly} {
			if t, err := time.Parse(layout, strings.ToUpper(v)); err == nil {
				return t.UTC(), true
			}
		}
		return time.Time{}, false
	})
}

// Names returns a key's list of plain values. It leaves them out of the log's digest,
// as only the caller knows whether their order matters.
func (s *Section) Names(key, example string) (names []string) {
	p, ok := s.find(key)
	if !ok {
		return nil
	}
	nested := func(node *yaml.Node) bool { return resolve(node).Kind != yaml.ScalarNode }
	if p.value.Kind != yaml.SequenceNode || slices.ContainsFunc(p.value.Content, nested) {
		s.Errorf(key, "needs a list of names, such as `%s: %s`", key, example)
		return nil
	}
	for _, node := range p.value.Content {
		names = append(names, resolve(node).Value)
	}
	return names
}

// section returns the mapping under a key that is present.
func (s *Section) section(key string) *Section {
	p, _ := s.find(key)
	return s.r.section(fmt.Sprintf("`%s` of %s", key, s.what), p.key.Line, p.value)
}

// list returns a section for each element of a key's list.
func (s *Section) list(key, noun string) []*Section {
	p, ok := s.find(key)
	if !ok {
		return nil
	}
	if p.value.Kind != yaml.SequenceNode || len(p.value.Content) == 0 || len(p.value.Content) > maxListed {
		s.Errorf(key, "needs a list of 1 to %d %s after `%s:`, each starting with `- `", maxListed, key, key)
		return nil
	}
	var sections []*Section
	for i, node := range p.value.Content {
		sections = append(sections, s.r.section(fmt.Sprintf("%s %d of %s", noun, i+1, s.what), node.Line, resolve(node)))
	}
	return sections
}

// close reports the keys that nobody asked for.
func (s *Section) close() {
	for _, p := range s.pairs {
		if !slices.Contains(s.asked, p.key.Value) {
			s.r.mistake(p.key.Line, "%s has an unknown key %.64q; %s", s.what, p.key.Value, suggest(p.key.Value, s.asked))
		}
	}
}

func suggest(word string, known []string) string {
	if word == "<<" {
		return "merge keys aren't supported, so write the settings out"
	}
	best, distance := "", 3
	if len(word) <= 64 {
		for _, k := range known {
			if d := levenshtein.Distance(strings.ToLower(word), k, nil); d < distance {
				best, distance = k, d
			}
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	if len(known) == 0 {
		return "it takes none"
	}
	return "the known keys are " + strings.Join(slices.Sorted(slices.Values(known)), ", ")
}

// A fileUse is one file, as one key names it.
type fileUse struct {
	path string
	// kind is that of the section which has the key, if it is a kind's.
	kind, key string
}

// A parsedFile is what came of a [fileUse].
type parsedFile struct {
	sum [sha256.Size]byte
	// value is nil if the file can't be read.
	value any
}

// File returns what parse makes of the text file that a key names, relative to the
// config file. It returns zero if the key is absent or the file can't be read.
//
// parse gets the file's name, and its content as UTF-8 with no BOM and with LF line
// ends, and reports mistakes to s. It runs only for the first log that names a file
// under this key, and the others share its result. So that must depend on no other
// setting, and be safe for concurrent use.
func File[T any](s *Section, key string, parse func(name string, text []byte) T) T {
	var file parsedFile
	if name := s.String(key); name != "" {
		use := fileUse{s.r.resolvePath(name), s.kind, key}
		if _, done := s.r.parsed[use]; !done {
			if text, err := ReadText(use.path, maxFileBytes); err != nil {
				s.Errorf(key, "can't read its %s file: %v; the path is relative to the config file", key, err)
			} else {
				file = parsedFile{sha256.Sum256(text), parse(name, text)}
			}
			s.r.parsed[use] = file
		}
		file, s.r.files[name] = s.r.parsed[use], true
		s.r.digest.Write(file.sum[:])
	}
	value, _ := file.value.(T)
	return value
}

func (r *reader) resolvePath(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(r.path), name)
}
