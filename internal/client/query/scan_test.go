package query_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/search"

	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

// scanJSON returns the values at and below each path in a JSON text, by encoding/json alone.
func scanJSON(text string) map[string][]string {
	found, d := map[string][]string{}, json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	var walk func(path []string)
	walk = func(path []string) {
		token, _ := d.Token()
		if open, ok := token.(json.Delim); ok {
			for d.More() {
				if inner := path; open == '[' {
					walk(inner)
				} else {
					key, _ := d.Token()
					walk(append(slices.Clip(inner), key.(string)))
				}
			}
			_, _ = d.Token()
			return
		}
		if token == nil {
			token = "null"
		}
		for field := strings.Join(path, "."); field != ""; field = field[:max(strings.LastIndex(field, "."), 0)] {
			found[field] = append(found[field], fmt.Sprint(token))
		}
	}
	walk(nil)
	return found
}

// madeUpEntry returns JSON with several spellings of a few keys and values.
func madeUpEntry(r *rand.Rand, index int64) string {
	pick := func(texts ...string) string { return texts[r.IntN(len(texts))] }
	var value func(depth int) string
	value = func(depth int) string {
		switch n := r.IntN(8); {
		case n == 0 && depth < 3:
			return "[" + value(depth+1) + " ,\n" + value(depth+1) + "]"
		case n == 1 && depth < 3:
			return "{" + pick(`"id"`, `"\u0069d"`, `"user"`) + ":" + value(depth+1) + "}"
		case n < 5:
			return fmt.Sprintf(`"u%d"`, r.IntN(3000))
		}
		return pick(`"ann"`, `"\u0061nn"`, `"Ann"`, `"a=b"`, `""`, `"a\"\\\/\n"`, `1`, `"1"`, `1.0`, `1e0`, `-0`, `12345678901234567890123`,
			`true`, `null`, `[]`, `"zoë"`, `"zo\u00eb"`, "\"zoe\u0308\"", `"世界"`, `"😀"`, `"\ud83d\ude00"`)
	}
	var members []string
	if index%10 == 0 {
		members = append(members, `"résumé":{"id":"tenth"}`)
	}
	if r.IntN(4) > 0 {
		members = append(members, `"user":"hot"`)
	}
	// These lie on both sides of each segment's edge, and of the statement's.
	if index%4096 == 0 || index%4096 == 4095 || index%50 == 0 && index > 8192 || index%50 == 49 && index > 8192 {
		members = append(members, `"user":"edge"`)
	}
	for range r.IntN(3) {
		members = append(members, pick(`"user"`, `"\u0075ser"`, `"résumé"`, `"r\u00e9sum\u00e9"`, `"résumé.id"`, `"other"`)+":"+value(0))
	}
	text := "{" + strings.Join(members, ",") + "}"
	switch index {
	case 4000:
		// This has more terms than the index holds for one entry.
		return `{"user":[` + strings.Repeat(value(3)+",", 3) + strings.ReplaceAll(strings.Trim(fmt.Sprint(indexedlog.Indexes(0, 1100)), "[]"), " ", ",") + "]}"
	case 3000, 4100, 4200, 8300:
		return pick(text[1:], text+"x", "user hot")
	case 3001:
		return "hot"
	}
	return text
}

var lastListedPart = map[string]string{"user": "user", "user.id": "user", "résumé.id": "id", "other": "other"}

// scan answers a question with encoding/json and regexp alone.
func scan(entries []string, values []map[string][]string, terms []string) (matches, undecided []int64) {
	type condition struct {
		field string
		parts []string
		value *regexp.Regexp
	}
	var conditions []condition
	for _, term := range terms {
		field, value, _ := strings.Cut(term, "=")
		expression := strings.ReplaceAll(regexp.QuoteMeta(value), `\*`, ".*")
		conditions = append(conditions, condition{field, strings.Split(value, "*"), regexp.MustCompile("(?s)^" + expression + "$")})
	}
	for i, entry := range entries {
		lacks := func(text string) bool { return !strings.Contains(entry, text) }
		switch {
		case values[i] != nil && !slices.ContainsFunc(conditions, func(c condition) bool { return !slices.ContainsFunc(values[i][c.field], c.value.MatchString) }):
			matches = append(matches, int64(i))
		case values[i] == nil && (!lacks(`\`) || !slices.ContainsFunc(conditions, func(c condition) bool {
			return lacks(lastListedPart[c.field]) || slices.ContainsFunc(c.parts, lacks)
		})):
			undecided = append(undecided, int64(i))
		}
	}
	return matches, undecided
}

func TestSearchAndExportAgreeWithAPlainScan(t *testing.T) {
	t.Parallel()
	for seed, ends := range [][]int64{{4096, 8192, 8250}, {4096}} {
		r, indexed := rand.New(rand.NewPCG(uint64(seed), 16)), ends[len(ends)-1]
		size := indexed + int64(300-300*seed)
		entries, values := make([]string, size), make([]map[string][]string, size)
		for i := range entries {
			if entries[i] = madeUpEntry(r, int64(i)); json.Valid([]byte(entries[i])) {
				values[i] = scanJSON(entries[i])
			}
		}
		l := newLog(t, "bytes", func(i int64) []byte { return []byte(entries[i]) }, indexed, size)
		l.Fields = []string{"résumé.id", "user"}
		l.Index(ends...)
		checkVersion1IsKept(t, l.Fields, entries)
		if hot, _ := scan(entries, values, []string{"user=hot"}); len(hot) <= search.PagePairs {
			t.Fatal("the hot term fits one page")
		}

		questions := [][][]string{
			{{"user=hot"}, {"user=edge"}, {"user=zoë"}, {"user=1"}, {"user=hot", "résumé.id=tenth"}, {"user=hot", "user=edge", "résumé.id=tenth"}, {"user=edge", "other=u*"}},
			{{"user=ann"}, {"user.id=ann"}, {"user=1.0"}, {"user="}, {"user=a\"\\/\n"}, {"résumé.id=😀"}, {"user=a=b"}, {"user=null"}, {"user=1099"}, {"user=1099", "user=7"}, {"user=*1*0"}},
		}[seed]
		// Each of these is made from one entry's own values, so that entry at least matches.
		for len(questions) < 18 {
			var terms []string
			own := values[r.IntN(len(values))]
			for _, field := range []string{"user", "user.id", "résumé.id", "user"} {
				if list := own[field]; len(list) > 0 && r.IntN(4) > 0 {
					terms = append(terms, field+"="+list[r.IntN(len(list))])
				}
			}
			if n := len(terms); n > 1 && len(questions)%2 == 0 {
				field, value, _ := strings.Cut(terms[n-1], "=")
				terms[n-1] = field + "=*" + string([]rune(value)[utf8.RuneCountInString(value)/2:])
			}
			if len(terms) > 1 {
				questions = append(questions, terms)
			}
		}
		for _, terms := range append(questions, []string{"user=nobody"}) {
			q := query.Question{Terms: terms}
			matches, undecided := scan(entries, values, terms)
			if matches == nil && terms[0] != "user=nobody" {
				t.Fatalf("seed %d: no entry has %q", seed, terms)
			}
			if a := l.search(q).shows(matches...); a.Size != size || (a.Indexes == nil) != strings.Contains(terms[0], "*") || !slices.Equal(a.FirstUndecided, undecided) {
				t.Errorf("seed %d: the search for %q leaves %v undecided, want %v", seed, terms, a.FirstUndecided, undecided)
			}
			if len(matches) < 700 && !strings.Contains(strings.Join(terms, ""), "*") {
				a := l.verify(l.export(q, true), q).shows(below(indexed, matches)...)
				if a.Checkpoint.Tree.N != indexed || a.Uncovered != 0 || !slices.Equal(a.FirstUndecided, below(indexed, undecided)) {
					t.Errorf("seed %d: the export of %q is of size %d, and leaves %v undecided", seed, terms, a.Checkpoint.Tree.N, a.FirstUndecided)
				}
			}
		}
		got := result{t: t}
		got.answer, got.err = l.open().Search(t.Context(), query.Question{Terms: []string{"user=hot"}}, 0, true, got.show)
		_, undecided := scan(entries, values, []string{"user=hot"})
		if got.shows(undecided...); undecided == nil {
			t.Errorf("seed %d has no undecided entry", seed)
		}
	}
}

func checkVersion1IsKept(t *testing.T, fields, entries []string) {
	old, latest := must.Get(search.Statement{Version: 1, Listed: fields}.Rules(bytes.Format{})), must.Get(search.NewRules(bytes.Format{}, fields))
	for _, entry := range entries {
		had, _ := old.Terms(kind.Leaf{Entry: []byte(entry)})
		has, _ := latest.Terms(kind.Leaf{Entry: []byte(entry)})
		if lost := slices.DeleteFunc(had, func(term kind.Term) bool { return slices.Contains(has, term) }); len(lost) > 0 {
			t.Fatalf("version 2 lacks %q of %s", lost, entry)
		}
	}
}

func below(end int64, indexes []int64) []int64 {
	return slices.DeleteFunc(slices.Clone(indexes), func(i int64) bool { return i >= end })
}
