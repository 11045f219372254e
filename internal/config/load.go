package config

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kiln-log/kiln/internal/format/textfile"
)

// Limits on the file.
const (
	maxConfigBytes = 1 << 20
	maxFileBytes   = 16 << 20
	maxLogs        = 1000
	maxListed      = 1000
	maxMistakes    = 200
)

// A Mistake is one thing wrong with a config file, or with a file it names.
type Mistake struct {
	File    string
	Line    int
	Message string
}

// Mistakes is the error for a config file that isn't valid.
type Mistakes []Mistake

func (ms Mistakes) Error() string {
	lines := make([]string, len(ms))
	for i, m := range ms {
		lines[i] = fmt.Sprintf("%s:%d: %s", m.File, m.Line, m.Message)
	}
	return strings.Join(lines, "\n")
}

// Load reads and checks a config file.
func Load(path string, kinds Kinds) (*Config, error) {
	return (&reader{path: path, kinds: kinds}).load()
}

// LoadPacked reads a config file that passed [Load] when it was packed into a
// function. It skips the slow checks, to keep a cold start short.
func LoadPacked(path string, kinds Kinds) (*Config, error) {
	return (&reader{path: path, kinds: kinds, packed: true}).load()
}

// Parse checks a config file's text as if it had been read from path.
func Parse(path string, text []byte, kinds Kinds) (*Config, error) {
	return (&reader{path: path, kinds: kinds}).parse(textfile.Clean(text))
}

// ReadText returns a file of at most limit bytes, cleaned by [textfile.Clean].
func ReadText(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d bytes; check that it is the right file", path, limit)
	}
	return textfile.Clean(data), nil
}

// A reader is the state of one pass over a file.
type reader struct {
	path     string
	kinds    Kinds
	packed   bool
	mistakes Mistakes
	// files has the paths, as written, of the files that were read.
	files  map[string]bool
	parsed map[fileUse]parsedFile
	// digest takes in the values of the log being read.
	digest hash.Hash
	// owners maps each origin and outside key to the log that has it.
	owners map[string]string
}

func (r *reader) mistake(line int, format string, args ...any) {
	if len(r.mistakes) < maxMistakes {
		r.mistakes = append(r.mistakes, Mistake{r.path, max(line, 1), fmt.Sprintf(format, args...)})
	}
}

func (r *reader) load() (*Config, error) {
	text, err := ReadText(r.path, maxConfigBytes)
	if err != nil {
		return nil, err
	}
	return r.parse(text)
}

func (r *reader) parse(text []byte) (*Config, error) {
	r.files, r.parsed = map[string]bool{}, map[fileUse]parsedFile{}
	r.owners, r.digest = map[string]string{}, sha256.New()
	c := &Config{byName: map[string]*Log{}}
	if root, ok := r.document(text); ok {
		top := r.section("the file", 1, root)
		p, _ := top.find("logs")
		logs := r.section("logs", 1, p.value)
		if len(logs.pairs) == 0 && !top.Has("witness") || len(logs.pairs) > maxLogs {
			top.Errorf("logs", "needs 1 to %d logs, each indented under `logs:`; `kiln init` writes an example", maxLogs)
			logs.pairs = nil
		}
		for _, p := range logs.pairs {
			log := r.log(p)
			c.Logs = append(c.Logs, log)
			c.byName[log.Name] = log
		}
		c.Witness = readWitness(top)
		top.close()
	}
	if len(r.mistakes) > 0 {
		slices.SortStableFunc(r.mistakes, func(a, b Mistake) int { return cmp.Compare(a.Line, b.Line) })
		return nil, r.mistakes
	}
	c.Files = slices.Sorted(maps.Keys(r.files))
	return c, nil
}

// document returns the file's one YAML document, which is nil if it is empty.
func (r *reader) document(text []byte) (*yaml.Node, bool) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF):
			return root, true
		case err != nil:
			r.syntaxMistake(text, err)
			return nil, false
		case len(doc.Content) == 0 || doc.Content[0].Tag == "!!null":
		case root != nil:
			r.mistake(doc.Line, "a second YAML document starts here; remove the `---`, and list every log under one `logs:`")
			return nil, false
		default:
			root = doc.Content[0]
		}
	}
}

var yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// usualSlips are causes of a syntax error that YAML's own message doesn't name.
var usualSlips = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`[\x{fffd}\x00]`), "this line isn't UTF-8 text; save the file as UTF-8"},
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "this line is indented with a tab; YAML needs spaces"},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{a0}`), "this line has a no-break space, as text copied from a page may; use a plain space"},
	{regexp.MustCompile("(?m)^ *```"), "this line is a Markdown fence; remove it, and the one that closes it"},
}

func (r *reader) syntaxMistake(text []byte, err error) {
	for _, slip := range usualSlips {
		if at := slip.pattern.FindIndex(text); at != nil {
			r.mistake(1+bytes.Count(text[:at[0]], []byte("\n")), "%s", slip.message)
			return
		}
	}
	line, problem := 1, err.Error()
	if m := yamlError.FindStringSubmatch(problem); m != nil {
		line, _ = strconv.Atoi(m[1])
		problem = m[2]
	}
	r.mistake(line, "this isn't valid YAML (%s); check the indentation, colons and quotes on and near this line", problem)
}
