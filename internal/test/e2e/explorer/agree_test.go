//go:build e2e

package explorer_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/oddcert"
)

// A bench is a blank page that calls the explorer's scripts, which it loads as the modules that they are.
type bench struct {
	*tab
	files sync.Map
}

func startBench(t *testing.T) *bench {
	b, scripts := new(bench), http.FileServerFS(os.DirFS("../../../explorer/web"))
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		switch data, ok := b.files.Load(r.URL.Path[1:]); {
		case ok:
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = w.Write(data.([]byte))
		case r.URL.Path == "/":
			fmt.Fprint(w, `<!doctype html><link rel="icon" href="data:,"><script type="application/json" id="about">{}</script>`)
		default:
			scripts.ServeHTTP(w, r)
		}
	})
	b.tab = visit(t, url+"/")
	eval[bool](b.tab, `(async () => {
		for (const name of ["kind", "kind-bytes", "kind-ct", "kind-events", "kind-rekor", "kind-trail", "trail-leaf", "bytes", "note", "terms", "condition", "index-segment", "index-statement"]) {
			Object.assign(globalThis, await import("./" + name + ".js"));
		}
		return true;
	})()`)
	return b
}

func (b *bench) serve(files map[string][]byte) {
	for path, data := range files {
		b.files.Store(path, data)
	}
}

// each calls a function in the browser with each input in turn.
func each[Out, In any](b *bench, inputs []In, function string) []Out {
	b.t.Helper()
	b.files.Store("inputs", must.Get(json.Marshal(inputs)))
	outputs := eval[[]Out](b.tab, `(async () => {
		const outputs = [];
		for (const input of await (await fetch("inputs")).json()) outputs.push(await (%s)(input));
		return outputs;
	})()`, function)
	if len(outputs) != len(inputs) {
		b.t.Fatalf("%d outputs for %d inputs", len(outputs), len(inputs))
	}
	return outputs
}

func TestTheBrowserAndGoAgreeOnTheIndex(t *testing.T) {
	t.Parallel()
	b := startBench(t)
	b.agreeOnTerms(slices.Concat(publishedVectors(t), generatedVectors(t)))
	b.agreeOnTypedTerms()
	b.agreeOnSegments()
	b.agreeOnMalformedSegments()
	b.agreeOnStatements()
	b.agreeOnTrailLeaves()
}

// A termVector is a bundle of one leaf, its terms, and its verdicts on some typed ones.
type termVector struct {
	Kind          string
	Bundle        []byte
	Fields, Typed []string

	terms, unread, verdicts []string
}

var verdictNames = []string{search.NoMatch: "miss", search.Undecided: "undecided", search.Match: "match"}

func publishedVectors(t *testing.T) (vectors []termVector) {
	type published struct {
		Kind, Leaf                      string
		Base64                          []byte `json:"leaf_base64"`
		Fields, Terms, Unread           []string
		Match, Miss, Undecided, Refused []string
	}
	for _, p := range must.Decode[[]published](t, must.Read(t, "../../../search/testdata/terms.json")) {
		v := termVector{Kind: p.Kind, Bundle: append(p.Base64, p.Leaf...), Fields: p.Fields, terms: p.Terms, unread: p.Unread}
		if p.Kind != "ct" {
			v.Bundle = tiles.AppendEntry(nil, v.Bundle)
		}
		for verdict, typed := range map[string][]string{"match": p.Match, "miss": p.Miss, "undecided": p.Undecided, "refused": p.Refused} {
			v.Typed, v.verdicts = append(v.Typed, typed...), append(v.verdicts, slices.Repeat([]string{verdict}, len(typed))...)
		}
		vectors = append(vectors, v)
	}
	return vectors
}

// generatedVectors returns seeded leaves of each kind, with the terms and verdicts that Go gives them.
func generatedVectors(t *testing.T) (vectors []termVector) {
	g, ordinary := generator{rand.New(rand.NewPCG(1, 6))}, oddcert.New(testca.New("terms", time.Now()), 1)
	bundles := map[string][][]byte{}
	for range 8 {
		var certificates []oddcert.Leaf
		for range 250 {
			bundles["bytes"] = append(bundles["bytes"], tiles.AppendEntry(nil, g.body()))
			bundles["events"] = append(bundles["events"], tiles.AppendEntry(nil, g.event()))
			bundles["rekor"] = append(bundles["rekor"], tiles.AppendEntry(nil, g.signing(ordinary)))
			certificates = append(certificates, g.certificate(ordinary))
		}
		dir, _ := oddcert.WriteLog(t, certificates...)
		bundles["ct"] = append(bundles["ct"], must.Read(t, dir, "tile/data/000.p/250"))
	}
	for _, name := range slices.Sorted(maps.Keys(bundles)) {
		format, before := clients.All()[name].Format, len(vectors)
		var fields []string
		if _, listable := format.(kind.Searchable).SearchFields(); listable {
			fields = generatedFields
		}
		rules, tally := must.Get(search.NewRules(format, fields)), map[string]int{}
		for _, bundle := range bundles[name] {
			for _, leaf := range must.Get(format.Split(bundle)) {
				v := g.vector(name, rules, leaf)
				vectors = append(vectors, v)
				tally["several terms"] += min(len(v.terms)/2, 1)
				tally[fmt.Sprint("unread ", v.unread != nil)]++
				for _, verdict := range distinct(v.verdicts) {
					tally[verdict]++
				}
			}
		}
		// Leaves that were all alike would show nothing.
		for _, class := range append([]string{"several terms", "unread true", "unread false"}, verdictNames...) {
			if n := len(vectors) - before; tally[class] < n/10 {
				t.Errorf("of %d %s leaves, too few have %s: %v", n, name, class, tally)
			}
		}
	}
	return vectors
}

func (g generator) vector(name string, rules search.Rules, leaf kind.Leaf) termVector {
	v := termVector{Kind: name, Bundle: leaf.Raw, Fields: rules.Listed()}
	terms, _ := rules.Terms(leaf)
	for _, term := range terms {
		v.terms = append(v.terms, term.String())
	}
	_, gaps := clients.All()[name].Format.(kind.Searchable).Terms(leaf, v.Fields, search.Version)
	for _, gap := range gaps {
		v.unread = append(v.unread, gap.Field)
	}
	for range 4 {
		typed, verdict := g.typed(rules.Names(), terms), "refused"
		if c, err := rules.Parse(typed); err == nil {
			verdict = verdictNames[rules.Read(leaf).Judge(c)]
		}
		v.Typed, v.verdicts = append(v.Typed, typed), append(v.verdicts, verdict)
	}
	return v
}

func distinct(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

func (b *bench) agreeOnTerms(vectors []termVector) {
	type answer struct {
		Terms            [][]byte
		Unread, Verdicts []string
	}
	for i, a := range each[answer](b, vectors, `async ({Kind, Bundle, Fields, Typed}) => {
		const {split, rules} = globalThis[Kind + "Kind"], [leaf] = split(fromBase64(Bundle));
		const schema = new Schema(rules, Fields ?? []), found = await schema.read(leaf);
		return {
			Terms: [...found].map(({field, value}) => btoa(byteString(field) + "=" + value)),
			Unread: (await rules.terms(leaf, schema.listed)).unread.map(({field}) => field),
			Verdicts: (Typed ?? []).map((text) => orElse(null, () => parseCondition(schema, text))).map((c) => c ? judgeConditions(found, [c]) : "refused"),
		};
	}`) {
		var terms []string
		for _, term := range a.Terms {
			terms = append(terms, string(term))
		}
		v := vectors[i]
		if !slices.Equal(distinct(terms), distinct(v.terms)) || !slices.Equal(distinct(a.Unread), distinct(v.unread)) {
			b.t.Fatalf("%s leaf %q:\nthe browser has %q, unread %q\nand Go has      %q, unread %q", v.Kind, v.Bundle, distinct(terms), a.Unread, distinct(v.terms), v.unread)
		}
		if !slices.Equal(a.Verdicts, v.verdicts) {
			b.t.Fatalf("%s leaf %q:\non %q the browser has %q, and Go %q", v.Kind, v.Bundle, v.Typed, a.Verdicts, v.verdicts)
		}
	}
}

// agreeOnTypedTerms also holds each kind's script to the fields that Go gives it.
func (b *bench) agreeOnTypedTerms() {
	type typed struct{ Kind, Text, want string }
	var inputs []typed
	sum := strings.Repeat("aB", 32)
	values := []string{
		"", "a=B", "a b", "É", "WWW.Example.com.", ".a", "a/b", sum, "SHA256:" + sum, sum[1:], "sha384:" + sum + sum[:32], sum + sum, "AB*", "*", "http*", `a\*b\\\c`,
		"*.com", "*.Example.com", "a*.example.com", "a.*.example.com", `\*.example.com`, "a.b*", "com", "192.0.2.7", "192.0.2.07", "192.0.2.*",
		"2001:DB8:0::7", "::ffff:192.0.2.7", "::", "1:2:3:4:5:6:7::", "1:2:3:4:5:6:7::8", "::1.2.3", "fe80::1%eth0", "00001::", "1:0:0:2:0:0:0:3",
	}
	for name, client := range clients.All() {
		rules := must.Get(search.NewRules(client.Format, nil))
		for _, field := range append(rules.Names(), "name.first", "other") {
			for _, value := range values {
				input := typed{name, field + "=" + value, "refused"}
				if c, err := rules.Parse(input.Text); err == nil {
					input.want = fmt.Sprintf("%s %x %t %t", c, rules.Keys(c), c.Short != "", rules.Field(field).Caveat != "")
				}
				inputs = append(inputs, input)
			}
		}
	}
	for i, got := range each[string](b, inputs, `async ({Kind, Text}) => {
		const schema = new Schema(globalThis[Kind + "Kind"].rules, []), c = orElse(null, () => parseCondition(schema, Text));
		if (!c) return "refused";
		const keys = await Promise.all(indexTerms(schema, c).map(termKey));
		return [conditionText(c), "[" + keys.join(" ") + "]", Boolean(c.short), Boolean(schema.field(c.field).caveat)].join(" ");
	}`) {
		if input := inputs[i]; got != input.want {
			b.t.Errorf("in a %s log the browser reads %q as %q, and Go as %q", input.Kind, input.Text, got, input.want)
		}
	}
}
