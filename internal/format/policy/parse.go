package policy

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/textfile"
)

// MaxBytes is the size of the largest policy file.
const MaxBytes = 1 << 20

const (
	maxLogs = 256
	// maxWitnesses leaves room in a checkpoint's maxSignatures for the log's own.
	maxWitnesses = 64
	maxGroups    = 64
	maxMistakes  = 20
)

// word matches what is safe to quote from a file that may not be a policy.
var word = regexp.MustCompile(`^[A-Za-z:]{1,12}$`)

// Parse reads a policy file. The error has one line for each mistake, in the
// form `name:line: message`. A Sigsum policy's converted lines follow its message.
func Parse(name string, text []byte) (*Policy, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("%s:1: the file is over the limit of %d bytes; check that it is a policy", name, MaxBytes)
	}
	p := parser{lineReader: lineReader{file: name}, rules: map[string]*rule{}, keyAt: map[string]int{}, counts: map[string]int{}}
	p.read(text, "a policy", p.parseLine)
	if len(p.fromSigsum) > 0 {
		p.errorAt(p.sigsumAt, "this is a Sigsum policy, with keys in hex; write those lines as below. "+
			"A witness's key must have the name that it signs under, so correct any other name here first:\n%s", strings.Join(p.fromSigsum, "\n"))
	}
	if p.quorumAt == 0 {
		p.errorf("the policy has no quorum; end it with `quorum NAME`, naming a witness or a group, or with `quorum none`")
	}
	if len(p.mistakes) > 0 {
		return nil, errors.Join(p.mistakes...)
	}
	return &p.policy, nil
}

// A lineReader goes through a policy or a list, and collects its mistakes.
type lineReader struct {
	file     string
	line     int
	mistakes []error
	// stopped means that nothing more is read or reported.
	stopped bool
}

// read gives each line to parse. what is the sort of file that this should be.
func (r *lineReader) read(text []byte, what string, parse func(line string)) {
	for line := range strings.Lines(string(textfile.Clean(text))) {
		switch r.line++; {
		case r.stopped:
			return
		case looksPrivate(line):
			// The rest of the key may follow, so nothing more is quoted.
			r.stop(ErrPrivate.Error())
		default:
			parse(strings.TrimSuffix(line, "\n"))
		}
		if len(r.mistakes) >= maxMistakes {
			r.stop("too many mistakes to go on; check that the file is " + what)
		}
	}
}

func (r *lineReader) errorf(format string, args ...any) { r.errorAt(max(r.line, 1), format, args...) }

func (r *lineReader) errorAt(line int, format string, args ...any) {
	if !r.stopped {
		r.mistakes = append(r.mistakes, fmt.Errorf("%s:%d: %w", r.file, line, fmt.Errorf(format, args...)))
	}
}

func (r *lineReader) stop(reason string) {
	r.errorf("%s", reason)
	r.stopped = true
}

type parser struct {
	lineReader
	policy Policy
	rules  map[string]*rule
	counts map[string]int
	// These hold line numbers.
	keyAt              map[string]int
	quorumAt, sigsumAt int
	// fromSigsum are the lines to write in place of those in Sigsum's format.
	fromSigsum []string
}

func (p *parser) parseLine(line string) {
	if i := strings.IndexFunc(line, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }); i >= 0 {
		p.errorf("the line has the control character 0x%02x; save the file as plain UTF-8 text", line[i])
		return
	}
	fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	if len(fields) == 0 || fields[0][0] == '#' {
		return
	}
	// A name may start with #, so only an undefined one is taken for a comment.
	for i := 2; i < len(fields); i++ {
		isWitnessKey := i == 2 && fields[0] == "witness"
		if fields[i][0] == '#' && p.rules[fields[i]] == nil && !isWitnessKey {
			p.errorf("a comment needs a line of its own; move it above this one")
			fields = fields[:i]
		}
	}
	switch keyword, args := fields[0], fields[1:]; {
	case keyword == "log":
		p.parseLog(args)
	case keyword == "witness":
		p.parseWitness(args)
	case keyword == "group":
		p.parseGroup(args)
	case keyword == "quorum":
		p.parseQuorum(args)
	case word.MatchString(keyword):
		p.errorf("%q is not a keyword; start the line with log, witness, group or quorum, in lower case", keyword)
	case strings.Contains(keyword, "\u00a0"):
		p.errorf("the line has a no-break space, as pasted text often does; use plain spaces")
	default:
		p.errorf("the line must start with log, witness, group or quorum")
	}
}

func (p *parser) parseLog(args []string) {
	p.count("logs", maxLogs)
	if len(args) < 1 || len(args) > 2 {
		p.errorf("write a log as `log VKEY [URL]`")
		return
	}
	if public := sigsumKey(args[0]); public != nil {
		origin := fmt.Sprintf("sigsum.org/v1/tree/%x", sha256.Sum256(public))
		p.convertSigsum("log "+ed25519Key(origin, checkpoint.TypeEd25519, public), args[1:])
	} else if k := p.useKey(parseLogKey(args[0])); k != nil {
		p.policy.Logs = append(p.policy.Logs, LogKey{Origin: k.name, VerifierKey: k.text, URL: strings.Join(args[1:], ""), key: k})
	}
}

func (p *parser) parseWitness(args []string) {
	p.count("witnesses", maxWitnesses)
	if len(args) > 0 {
		p.define(&rule{name: args[0]})
	}
	if len(args) < 2 || len(args) > 3 || strings.Contains(args[1], "://") && !strings.Contains(args[1], "+") {
		p.errorf("write a witness as `witness NAME VKEY [URL]`")
		return
	}
	if public := sigsumKey(args[1]); public != nil {
		p.convertSigsum("witness "+args[0]+" "+ed25519Key(args[0], checkpoint.TypeCosignature, public), args[2:])
	} else if k := p.useKey(parseWitnessKey(args[1])); k != nil {
		url := strings.TrimRight(strings.Join(args[2:], ""), "/")
		p.policy.Witnesses = append(p.policy.Witnesses, Witness{Name: args[0], VerifierKey: k.text, URL: url, key: k})
	}
}

// sigsumKey reads an Ed25519 key in hex, as Sigsum's policies have, or returns nil. Such
// a policy is not read as it stands: a verifier key holds the name that a witness signs
// under, and a name in a Sigsum policy is only a label.
func sigsumKey(text string) []byte {
	if public, err := hex.DecodeString(text); err == nil && len(public) == ed25519.PublicKeySize {
		return public
	}
	return nil
}

func (p *parser) convertSigsum(line string, url []string) {
	p.sigsumAt = cmp.Or(p.sigsumAt, p.line)
	if len(p.fromSigsum) < maxLogs+maxWitnesses {
		p.fromSigsum = append(p.fromSigsum, strings.Join(append([]string{line}, url...), " "))
	}
}

func (p *parser) parseGroup(args []string) {
	p.count("groups", maxGroups)
	if len(args) == 0 {
		args = []string{""}
	}
	group := &rule{name: args[0]}
	// A group is defined last, so that it can't list itself.
	defer p.define(group)
	if len(args) < 3 {
		p.errorf("write a group as `group NAME THRESHOLD MEMBER…`, where the threshold is all, any or a number")
		return
	}
	members := args[2:]
	if len(members) > maxWitnesses+maxGroups {
		p.errorf("the group has more than %d members", maxWitnesses+maxGroups)
		return
	}
	switch n, err := strconv.ParseUint(args[1], 10, 16); {
	case args[1] == "any":
		group.threshold = 1
	case args[1] == "all":
		group.threshold = len(members)
	case err != nil || n < 1 || int(n) > len(members):
		p.errorf("the threshold %.20q must be all, any or a number from 1 to %d, the number of members", args[1], len(members))
	default:
		group.threshold = int(n)
	}
	for _, name := range members {
		if name == "none" {
			p.errorf("`none` can't be a member; for no witnesses, write `quorum none`")
		} else if r := p.rules[name]; r != nil && r.memberAt != 0 {
			p.errorf("%.64q is already a member on line %d, and may count only once; list it in one group", name, r.memberAt)
		} else if member := p.lookUp(name); member != nil {
			member.memberAt = p.line
			group.members = append(group.members, member)
		}
	}
}

func (p *parser) parseQuorum(args []string) {
	if p.quorumAt != 0 {
		p.errorf("line %d already sets the quorum; to need both, put them in a group with `all`", p.quorumAt)
		return
	}
	p.quorumAt = p.line
	if len(args) != 1 {
		p.errorf("write the quorum as `quorum NAME`; for 2 of 3, define `group g 2 A B C` and write `quorum g`")
	} else if args[0] != "none" {
		p.policy.quorum = p.lookUp(args[0])
	}
}

func (p *parser) count(what string, limit int) {
	p.counts[what]++
	if p.counts[what] == limit+1 {
		p.errorf("the policy has more than %d %s; remove some", limit, what)
	}
}

// define records a name even if its line has a mistake, so that the lines that
// use it aren't reported too.
func (p *parser) define(r *rule) {
	if r.name == "none" {
		p.errorf("the name `none` is reserved; choose another")
	} else if earlier := p.rules[r.name]; earlier != nil {
		p.errorf("line %d already defines %.64q; choose another name", earlier.definedAt, r.name)
	} else {
		p.rules[r.name], r.definedAt = r, p.line
	}
}

func (p *parser) lookUp(name string) *rule {
	r := p.rules[name]
	if r == nil {
		p.errorf("%.64q is not a witness or a group of an earlier line; check its spelling, or define it above", name)
	}
	return r
}

// useKey returns k if it is sound and new, and else nil. One key under two
// names would let one holder count twice.
func (p *parser) useKey(k *key, err error) *key {
	switch {
	case err != nil:
		p.errorf("%w", err)
	case p.keyAt[k.material] != 0:
		p.errorf("line %d already has this public key; list each key once", p.keyAt[k.material])
	case p.policy.hasName(k):
		p.errorf("%q is also the name and ID of an earlier key; leave one out", k)
	default:
		p.keyAt[k.material] = p.line
		return k
	}
	return nil
}
