package pattern_test

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/kiln-log/kiln/internal/format/pattern"
)

func TestAPatternMatchesWhatItsRegexpDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	pieces := [][2]string{{"a", "a"}, {"b", "b"}, {"*", ".*"}, {`\*`, `\*`}, {`\\`, `\\`}, {`\a`, `\\a`}}
	matched := 0
	for range 5000 {
		var typed, expression, value string
		for range r.IntN(5) {
			piece := pieces[r.IntN(len(pieces))]
			typed, expression = typed+piece[0], expression+piece[1]
		}
		for range r.IntN(5) {
			value += string(`aab*\`[r.IntN(5)])
		}
		p, want := pattern.Parse(typed), regexp.MustCompile("^"+expression+"$").MatchString(value)
		if p.Match(value) != want || !slices.Equal(pattern.Parse(p.String()), p) {
			t.Fatalf("%q is read as %q, and matching %q should give %v", typed, []string(p), value, want)
		}
		if want {
			matched++
		}
	}
	if matched < 300 {
		t.Errorf("only %d values matched", matched)
	}
}
