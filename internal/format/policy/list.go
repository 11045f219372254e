package policy

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on a list of logs. The witness network's largest is for 40,000.
const (
	maxListedLogs = 100_000
	maxListedKeys = 8
)

const listHeader = "logs/v0"

// A List holds the logs that a witness cosigns, by their origins. It is safe for
// concurrent use, and must not be changed.
type List map[string]ListedLog

// A ListedLog is one origin of a [List], with the keys that may speak for it.
type ListedLog struct {
	// Contact is how to reach the log's operator.
	Contact string

	keys []*key
}

// ParseList reads a list in the witness network's logs/v0 format. It also takes
// keys of any type that a log can have, and several entries for one origin, which
// is how a log changes its key. The error has one line for each mistake, in the
// form `name:line: message`.
func ParseList(name string, text []byte) (List, error) {
	p := listParser{lineReader: lineReader{file: name}, list: List{}}
	p.read(text, "a list of logs", p.parseLine)
	if !p.started {
		p.errorf("the list is empty; start it with the line `%s`", listHeader)
	}
	p.finish()
	if len(p.mistakes) > 0 {
		return nil, errors.Join(p.mistakes...)
	}
	return p.list, nil
}

type listParser struct {
	lineReader
	list List
	// started means that the header has been read.
	started bool
	// entry is the one being read, or nil before the first.
	entry *listEntry
}

type listEntry struct {
	line int
	// key is nil if it has a mistake.
	key *key
	// values holds the other lines, by their keywords.
	values map[string]string
}

func (p *listParser) parseLine(line string) {
	// A file that was appended to the list brings its BOM along.
	line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
	if line == "" || line[0] == '#' {
		return
	}
	first := strings.Fields(line)[0]
	keyword, value := strings.ToLower(first), strings.TrimSpace(line[len(first):])
	switch {
	case !p.started && strings.EqualFold(line, listHeader):
		p.started = true
	case !p.started:
		p.stop("a list of logs starts with the line `" + listHeader + "`; add it, or check that this is the right file")
	case !utf8.ValidString(line) || strings.ContainsFunc(value, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }):
		p.errorf("the line has a control character, or isn't UTF-8; save the file as plain UTF-8 text")
	case keyword == "vkey":
		p.finish()
		p.entry = &listEntry{line: p.line, values: map[string]string{}}
		if k, err := parseLogKey(value); err != nil {
			p.errorf("%w", err)
		} else {
			p.entry.key = k
		}
	case keyword == listHeader:
		p.errorf("`%s` comes once, at the top; when you join two lists, remove the second", listHeader)
	case !slices.Contains([]string{"origin", "qpd", "contact"}, keyword):
		p.errorf("a line must start with vkey, origin, qpd or contact, or with # for a comment")
	case p.entry == nil || p.entry.values[keyword] != "":
		p.errorf("this `%s` line belongs to no log; start each log with a `vkey` line, and give it one `%[1]s`", keyword)
	default:
		p.checkValue(keyword, value)
		p.entry.values[keyword] = value
	}
}

func (p *listParser) checkValue(keyword, value string) {
	switch n, err := strconv.ParseUint(value, 10, 31); {
	case value == "":
		p.errorf("`%s` needs a value after it", keyword)
	case keyword == "qpd" && (err != nil || n == 0 || value[0] == '0'):
		p.errorf("`qpd` is the log's requests a day: a whole number from 1 to 2147483647, such as 86400")
	case keyword == "origin" && (len(value) > maxNameBytes || strings.Contains(value, "\t")):
		p.errorf("an origin has no tab, and at most %d bytes, which is all that an ML-DSA-44 cosignature can cover", maxNameBytes)
	}
}

// finish adds the entry that was being read, and reports on its first line.
func (p *listParser) finish() {
	e := p.entry
	if e == nil {
		return
	}
	for _, example := range []string{"qpd 86400", "contact ops@example.com"} {
		keyword, _, _ := strings.Cut(example, " ")
		if _, ok := e.values[keyword]; !ok {
			p.errorAt(e.line, "this log has no %s; add a line such as `%s` below its key", keyword, example)
		}
	}
	if e.key == nil {
		return
	}
	origin := cmp.Or(e.values["origin"], e.key.name)
	log, known := p.list[origin]
	same := slices.IndexFunc(log.keys, func(k *key) bool { return k.keyName == e.key.keyName })
	switch {
	case same >= 0 && log.keys[same].text == e.key.text:
		// Lists that were joined may share a log.
	case same >= 0:
		p.errorAt(e.line, "%q is also the name and ID of another key of this log; leave one out", e.key)
	case len(log.keys) == maxListedKeys:
		p.errorAt(e.line, "%q has more than %d keys; remove those that it has retired", origin, maxListedKeys)
	case !known && len(p.list) == maxListedLogs:
		p.errorAt(e.line, "the list has more than %d logs; share them between two witnesses", maxListedLogs)
	default:
		p.list[origin] = ListedLog{Contact: e.values["contact"], keys: append(log.keys, e.key)}
	}
}
