package query_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/client/query"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
)

// scanJSON returns the values of each path in a JSON text, by encoding/json alone.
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
		found[strings.Join(path, ".")] = append(found[strings.Join(path, ".")], fmt.Sprint(token))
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
	case 4100, 8300:
		return pick(text[1:], text+"x", "hot")
	}
	return text
}

func TestSearchAndExportAgreeWithAPlainScan(t *testing.T) {
	t.Parallel()
	for seed, ends := range [][]int64{{4096, 8192, 8250}, {4096}} {
		r, size := rand.New(rand.NewPCG(uint64(seed), 16)), ends[len(ends)-1]+int64(300-300*seed)
		var entries []string
		var undecided []int64
		scan := map[string][]int64{"user=nobody": nil}
		for i := range size {
			if entries = append(entries, madeUpEntry(r, i)); !json.Valid([]byte(entries[i])) {
				undecided = append(undecided, i)
				continue
			}
			for path, values := range scanJSON(entries[i]) {
				for _, value := range values {
					scan[path+"="+value] = slices.Compact(append(scan[path+"="+value], i))
				}
			}
		}
		l := newLog(t, "bytes", func(i int64) []byte { return []byte(entries[i]) }, ends[len(ends)-1], size)
		l.Fields = []string{"user", "résumé.id"}
		indexed := l.Index(ends...).Tree.N
		if len(scan["user=hot"]) <= 2048 {
			t.Fatal("the hot term fits one page")
		}

		terms := [][]string{{"user=hot", "user=edge", "user=zoë", "user=1"}, {"user=ann", "user=1.0", "user=", "user=a\"\\/\n", "résumé.id=😀", "user=a=b", "user=null", "user=1099"}}[seed]
		all := slices.DeleteFunc(slices.Sorted(maps.Keys(scan)), func(term string) bool {
			return !strings.HasPrefix(term, "user=") && !strings.HasPrefix(term, "résumé.id=")
		})
		for range 5 {
			terms = append(terms, all[r.IntN(len(all))])
		}
		for _, term := range append(terms, "user=nobody") {
			if scan[term] == nil && term != "user=nobody" {
				t.Fatalf("seed %d: no entry has %q", seed, term)
			}
			q := query.Question{Terms: []string{term}}
			if a := l.search(q).shows(scan[term]...); a.Size != size || len(a.Indexes) != 1 || !slices.Equal(a.FirstUndecided, undecided) {
				t.Errorf("seed %d: the search for %q gives %+v", seed, term, a)
			}
			if len(scan[term]) < 30 {
				a := l.verify(l.export(q, true), q).shows(below(indexed, scan[term])...)
				if a.Uncovered != size-indexed || !slices.Equal(a.FirstUndecided, below(indexed, undecided)) {
					t.Errorf("seed %d: the export of %q gives %+v", seed, term, a)
				}
			}
		}
		got := result{t: t}
		got.answer, got.err = l.open().Search(t.Context(), query.Question{Terms: []string{"user=nobody"}}, 0, true, got.show)
		got.shows(undecided...)
	}
}

func below(end int64, indexes []int64) []int64 {
	return slices.DeleteFunc(slices.Clone(indexes), func(i int64) bool { return i >= end })
}
