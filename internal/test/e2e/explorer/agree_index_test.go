//go:build e2e

package explorer_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/searchtest"
)

// A lookup asks a segment for the entries of a range that have one term of every list.
type lookup struct {
	segment search.Segment
	terms   [][]kind.Term
	within  search.Range
}

// lookUp goes through every page of each term, and then combines what it found.
func (b *bench) lookUp(l lookup) string {
	lists, unread := map[int64]map[int]bool{}, []int64(nil)
	for i, list := range l.terms {
		for _, term := range list {
			matches, reserved, err := searchtest.Lookup(l.segment, search.KeyOf(term), func(path string) ([]byte, error) {
				if data, ok := b.files.Load(path); ok {
					return data.([]byte), nil
				}
				return nil, fs.ErrNotExist
			})
			if errors.Is(err, search.ErrMalformed) {
				return "malformed"
			}
			must.OK(b.t, err)
			for _, index := range matches {
				if lists[index] == nil {
					lists[index] = map[int]bool{}
				}
				lists[index][i] = true
			}
			unread = reserved
		}
	}
	var found strings.Builder
	for index := l.within.End - 1; index >= l.within.Start; index-- {
		if _, isUnread := slices.BinarySearch(unread, index); len(lists[index]) == len(l.terms) {
			fmt.Fprint(&found, index, " ")
		} else if isUnread {
			fmt.Fprint(&found, index, "? ")
		}
	}
	return found.String()
}

// agreeOnLookups returns the browser's answers, which must be Go's too.
func (b *bench) agreeOnLookups(lookups []lookup) (answers []string) {
	var inputs []object
	for _, l := range lookups {
		s := l.segment
		inputs = append(inputs, object{"dir": s.Dir(), "start": s.Start, "end": s.End, "pairs": s.Pairs, "root": s.Root, "terms": l.terms, "within": object{"start": l.within.Start, "end": l.within.End}})
	}
	answers = each[string](b, inputs, `async (input) => {
		const keys = await Promise.all(input.terms.map((list) => Promise.all(list.map(({Field, Value}) => termKey({field: Field, value: Value})))));
		let found = "";
		try {
			for await (const {index, keyed} of segmentCandidates({...input, root: fromBase64(input.root)}, keys, input.within, new AbortController().signal)) {
				found += index + (keyed ? " " : "? ");
			}
		} catch (error) {
			return error instanceof CheckFailed && error.message.includes("breaks the index's format") ? "malformed" : error.message;
		}
		return found;
	}`)
	for i, l := range lookups {
		if want := b.lookUp(l); answers[i] != want {
			b.t.Errorf("for %s in %s within %v the browser has %.200q, and Go %.200q", l.terms, l.segment.Dir(), l.within, answers[i], want)
		}
	}
	return answers
}

// agreeOnSegments looks terms up in segments of three, two and one levels, and in one with no pairs.
func (b *bench) agreeOnSegments() {
	g, rules := generator{rand.New(rand.NewPCG(2, 6))}, must.Get(search.NewRules(bytes.Format{}, []string{"a"}))
	ends := []int64{8192, 12288, 16384, 16400}
	leaves := make([]kind.Leaf, 16400)
	for i := range leaves {
		values := []string{"0", fmt.Sprint(-1 - i%3), fmt.Sprint(-10 - i%7)}
		for range map[bool]int{true: 75, false: 1}[i < 8192] {
			values = append(values, fmt.Sprint(g.IntN(20_000)))
		}
		leaves[i].Entry = []byte(rarely(g, `{"a":[`+strings.Join(values, ",")+`]}`, "a, unread"))
		if i >= 12288 && i < 16384 {
			leaves[i].Entry = []byte("{}")
		}
	}
	x := buildIndex(rules, "bytes", leaves, ends...)
	b.serve(x.files)
	if x.files[x.Cover[0].Dir()+"2-0"] == nil || x.Cover[2].Pairs != 0 {
		b.t.Fatalf("the segments lack the shapes that they were to have: %v", x.Cover)
	}
	// Some terms start a page or a node, and may end the one before.
	terms := []kind.Term{{Field: "a", Value: "0"}, {Field: "a", Value: "none"}}
	for n := range 20_000 {
		term := kind.Term{Field: "a", Value: fmt.Sprint(n)}
		key := search.KeyOf(term)
		starts := func(file string) bool { return search.Key(x.files[x.Cover[0].Dir()+file]) == key }
		if n%5000 == 1 || slices.ContainsFunc([]string{"0-1", "0-100", "0-255", "1-1", "0-257"}, starts) {
			terms = append(terms, term)
		}
	}
	a := func(value string) kind.Term { return kind.Term{Field: "a", Value: value} }
	questions := [][][]kind.Term{{{a("-1")}, {a("-10")}}, {{a("-1")}, {a("-2")}}, {{a("0")}, {a("-1"), a("-2")}, {a("none"), a("-12")}}, {{a("0")}, {a("1"), a("5001")}}}
	for _, term := range terms {
		questions = append(questions, [][]kind.Term{{term}})
	}
	var lookups []lookup
	for _, segment := range x.Cover {
		for _, question := range questions {
			half := func() int64 { return g.Int64N(segment.Len() / 2) }
			lookups = append(lookups, lookup{segment, question, search.Range{Start: oneOf(g, 0, segment.Start+half()), End: oneOf(g, segment.End, segment.End+1, segment.End-half())}})
		}
		lookups = append(lookups, lookup{segment, [][]kind.Term{{terms[0]}}, segment.Range})
	}
	b.agreeOnLookups(lookups)
}

// agreeOnMalformedSegments has a log sign for two pages and a node that break the format.
func (b *bench) agreeOnMalformedSegments() {
	term := kind.Term{Field: "a", Value: "0"}
	key := search.KeyOf(term)
	pair := func(offset int) []byte { return binary.BigEndian.AppendUint32(key[:], uint32(offset)) }
	type parts struct{ pairs, firsts [][]byte }
	flaws := map[string]func(p *parts){
		"none":                        func(*parts) {},
		"pairs out of order":          func(p *parts) { p.pairs[5], p.pairs[6] = p.pairs[6], p.pairs[5] },
		"a pair twice":                func(p *parts) { p.pairs[5] = p.pairs[6] },
		"a pair of the next page":     func(p *parts) { p.pairs[2047] = p.pairs[2048] },
		"an offset past the end":      func(p *parts) { p.pairs[2999] = pair(4096) },
		"a short page":                func(p *parts) { p.pairs = p.pairs[:2999] },
		"a stray byte":                func(p *parts) { p.pairs = append(p.pairs, []byte{0}) },
		"another first pair":          func(p *parts) { p.firsts[1] = pair(2049) },
		"a node with a page too few":  func(p *parts) { p.firsts = p.firsts[:1] },
		"a node that is out of order": func(p *parts) { slices.Reverse(p.firsts) },
	}
	names := slices.Sorted(maps.Keys(flaws))
	var lookups []lookup
	for i, name := range names {
		p := parts{firsts: [][]byte{pair(0), pair(2048)}}
		for offset := range 3000 {
			p.pairs = append(p.pairs, pair(offset))
		}
		flaws[name](&p)
		s := search.Segment{Rules: fmt.Sprintf("flaw-%d/", i), Range: search.Range{End: 4096}, Pairs: 3000}
		var node []byte
		for n, first := range p.firsts {
			page := slices.Concat([][][]byte{p.pairs[:2048], p.pairs[2048:]}[n]...)
			hash := sha256.Sum256(append([]byte{0}, page...))
			node = slices.Concat(node, first, hash[:])
			b.files.Store(fmt.Sprint(s.Dir(), "0-", n), page)
		}
		s.Root = sha256.Sum256(append([]byte{1}, node...))
		b.files.Store(s.Dir()+"1-0", node)
		lookups = append(lookups, lookup{s, [][]kind.Term{{term}}, s.Range})
	}
	for i, answer := range b.agreeOnLookups(lookups) {
		if (answer == "malformed") == (names[i] == "none") {
			b.t.Errorf("with the flaw %q the answer is %.50q", names[i], answer)
		}
	}
}

// agreeOnStatements has the log's key sign statements that Go wouldn't write.
func (b *bench) agreeOnStatements() {
	key := derivedKey(b.t, 1)
	verifier := must.Get(note.NewEd25519VerifierKey(origin, key.Public()))
	id := binary.BigEndian.AppendUint32(nil, must.Get(note.NewVerifier(verifier)).KeyHash())
	root, empty := tlog.Hash{1}.String(), tlog.Hash(sha256.Sum256([]byte{0})).String()
	// signed takes segments as "start end pairs", and replacements for the text.
	signed := func(size int, segments string, replace ...string) []byte {
		var cover string
		for segment := range strings.SplitSeq(segments, ",") {
			if segment != "" {
				cover += strings.Replace("segment "+segment+" "+root+"\n", " empty "+root, " 0 "+empty, 1)
			}
		}
		cover = strings.NewReplacer(replace...).Replace(cover + "checkpoint AAAA\n")
		text := strings.NewReplacer(replace...).Replace(fmt.Sprintf("kiln search statement v2\norigin %s\nsize %d\nroot %s\nkind bytes\nrules 2\nfield a\nfield b\ncover %s\n",
			origin, size, root, tlog.Hash(sha256.Sum256([]byte(cover)))))
		signature := must.Get(key.Sign(b.t.Context(), []byte(text)))
		return fmt.Appendf(nil, "%s%s\n— %s %s\n", cover, text, origin, base64.StdEncoding.EncodeToString(slices.Concat(id, signature)))
	}
	fields := func(n int) (lines string) {
		for i := range n {
			lines += fmt.Sprintf("field a%02d\n", i)
		}
		return lines
	}
	// forgetting gives two segments the ends of their lines.
	forgetting := func(first, second string, replace ...string) []byte {
		return signed(4100, "0 4096 9,4096 4100 3", append(replace, " 9 "+root, " 9 "+root+first, " 3 "+root, " 3 "+root+second)...)
	}
	sound := [][]byte{
		forgetting(" 7 0 9", ""), forgetting(" 5000 4096 0", " 5000 1 3"), forgetting(" 4099 10 2", " 4099 0 1"),
		signed(8200, "0 8192 9,8192 8200 empty"), signed(0, ""), signed(3<<24, "0 16777216 16777216,16777216 33554432 1,33554432 50331648 1"),
		signed(0, "", "field a\nfield b\n", ""), signed(1, "0 1 1", "field a\nfield b\n", "field  a\nfield rules 3\nfield \u2028\nfield \uff5e\nfield 😀\n"),
		signed(0, "", "field a\n", fields(31)), append(signed(0, ""), "— other AAAAAAAA\n"...),
		signed(1, "0 1 1", "statement v2", "statement v1", "rules 2", "rules 1", "checkpoint AAAA\n", ""),
	}
	unsound := [][]byte{
		forgetting(" 7 0 10", ""), forgetting(" 7 0 0", ""), forgetting(" 0 0 0", ""), forgetting(" 0 1 0", ""), forgetting(" 7 4097 0", ""), forgetting(" 7 1", ""),
		forgetting(" 7 4095 0", " 7 1 0"), forgetting(" 7 4096 0", " 7 2 3"), forgetting(" 7 01 0", ""), forgetting(" 7 -1 2", ""),
		forgetting(" 7 0 9", "", "statement v2", "statement v1", "rules 2", "rules 1", "checkpoint AAAA\n", ""),
		signed(8200, "0 8192 9"), signed(8192, "4096 8192 9"), signed(8192, "0 4096 9,0 4096 9,4096 8192 9"), signed(12288, "0 12288 9"),
		signed(12288, "0 4096 9,4096 12288 9"), signed(20, "0 10 9,10 20 9"), signed(0, "0 0 empty"), signed(1<<25, "0 33554432 9"), signed(1, "0 1 0"),
		signed(1, "0 1 16777217"), signed(1, "0 01 1"), signed(1, "0 1 +1"), signed(1, "0 1  1"), signed(1, ""),
		signed(0, "", "field a\n", fields(32)), append(signed(0, ""), '\n'), append([]byte("\ufeff"), signed(0, "")...),
	}
	for _, replace := range [][]string{
		{"statement v2", "statement v3", "rules 2", "rules 3"}, {"statement v2", "statement v1", "rules 2", "rules 1"}, {"rules 2", "rules 1"}, {"rules 2", "rules 02"},
		{"checkpoint AAAA\n", ""}, {"checkpoint AAAA", "checkpoint AA"}, {"checkpoint AAAA", "checkpoint AAAA\ncheckpoint AAAA"},
		{"size 0", "size 00"}, {"field a", "field c"}, {"field a", "field b"}, {"field a", "field a=1"},
		{"field a", "field "}, {"field a", "field a\u0085"}, {"field a", "field " + strings.Repeat("a", 101)}, {"field a", "other a"}, {"kind bytes\n", ""}, {"\n", "\r\n"},
		{"field a\nfield b", "field 😀\nfield \uff5e"},
	} {
		unsound = append(unsound, signed(0, "", replace...))
	}
	files := slices.Concat(sound, unsound)
	for i, got := range each[string](b, files, fmt.Sprintf(`(file) => openStatement(fromBase64(file), {origin: %q, kind: "bytes", keys: [parseKey(%q)]}).then(
		(s) => [s.size, base64(s.root), ...s.listed, ...s.cover.map((c) => c.dir + c.pairs + base64(c.root))].join("|"), () => "refused")`, origin, verifier)) {
		want := "refused"
		if s, err := search.Open(files[i], verifier); err == nil {
			want = strings.Join(append([]string{fmt.Sprint(s.Tree.N), s.Tree.Hash.String()}, s.Listed...), "|")
			for _, segment := range s.Cover {
				want += fmt.Sprintf("|%s%d%s", segment.Dir(), segment.Pairs, segment.Root)
			}
		}
		if got != want || (want == "refused") != (i >= len(sound)) {
			b.t.Errorf("the browser has %q and Go %q, for statement %d:\n%s", got, want, i, files[i])
		}
	}
}
