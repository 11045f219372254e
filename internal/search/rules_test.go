package search_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/bytes"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/kind/kinds/clients"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/search/settings"
	"github.com/kiln-log/kiln/internal/test/indexedlog"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/searchtest"
)

var rules = must.Get(search.NewRules(bytes.Format{}, []string{"user"}))

func userLeaf(users ...string) kind.Leaf {
	return kind.Leaf{Entry: fmt.Appendf(nil, `{"user":["%s"]}`, strings.Join(users, `","`))}
}

func user(name string) kind.Term { return kind.Term{Field: "user", Value: name} }

// A vector is a leaf, what the index holds for it, and the verdicts on some typed terms.
type vector struct {
	Why, Kind, Leaf                 string
	Base64                          []byte `json:"leaf_base64"`
	Fields, Terms, Unread           []string
	Match, Miss, Undecided, Refused []string
}

func (v vector) read(version int) (search.Rules, kind.Leaf) {
	format, bundle := clients.All()[v.Kind].Format, append(v.Base64, v.Leaf...)
	if v.Kind != "ct" {
		bundle = tiles.AppendEntry(nil, bundle)
	}
	return must.Get(search.Statement{Version: version, Listed: v.Fields}.Rules(format)), must.Get(format.Split(bundle))[0]
}

func spelled(terms []kind.Term) (list []string) {
	for _, term := range terms {
		list = append(list, term.String())
	}
	slices.Sort(list)
	return slices.Compact(list)
}

func TestTermsAndVerdictsAreThoseOfTheVectors(t *testing.T) {
	for version, file := range map[int]string{1: "terms-v1.json", 2: "terms.json"} {
		for _, v := range must.Decode[[]vector](t, must.Read(t, "testdata", file)) {
			rules, leaf := v.read(version)
			terms, unread := rules.Terms(leaf)
			if got := spelled(terms); !slices.Equal(got, v.Terms) || unread != (len(v.Unread) > 0) {
				t.Errorf("%s: %s: the terms are %q and unread %v, want %q and %q", file, v.Why, got, unread, v.Terms, v.Unread)
			}
			for _, field := range v.Unread {
				if _, unread := rules.Read(leaf).Values(field); !unread {
					t.Errorf("%s: %s: %s is not unread", file, v.Why, field)
				}
			}
			for want, list := range [][]string{search.NoMatch: v.Miss, search.Undecided: v.Undecided, search.Match: v.Match} {
				for _, typed := range list {
					c := must.Get(rules.Parse(typed))
					if got := rules.Read(leaf).Judge(c); got != search.Verdict(want) {
						t.Errorf("%s: the verdict on %q is %v, want %v", v.Why, typed, got, want)
					} else if keys := rules.Keys(c); got != search.NoMatch && keys != nil && !unread && !rules.HasKey(leaf, keys) {
						t.Errorf("%s: the index doesn't lead from %q to the leaf", v.Why, typed)
					}
				}
			}
			for _, typed := range v.Refused {
				if _, err := rules.Parse(typed); err == nil {
					t.Errorf("%s: %q is not refused", v.Why, typed)
				}
			}
			if lost := lostTerms(v); lost != nil {
				t.Errorf("%s: %s: version 2 lacks %q", file, v.Why, lost)
			}
		}
	}
}

// lostTerms returns those that version 1 gives a leaf, and version 2 doesn't.
func lostTerms(v vector) (lost []string) {
	if slices.Contains(v.Fields, "name") || slices.Contains(v.Fields, "sha256") {
		return nil
	}
	old, leaf := v.read(1)
	latest, _ := v.read(2)
	had, _ := old.Terms(leaf)
	has, _ := latest.Terms(leaf)
	return spelled(slices.DeleteFunc(had, func(term kind.Term) bool { return slices.Contains(has, term) }))
}

func FuzzVersion2KeepsEveryTermOfVersion1(f *testing.F) {
	for _, v := range must.Decode[[]vector](f, must.Read(f, "testdata/terms.json")) {
		f.Add(append(v.Base64, v.Leaf...))
	}
	f.Fuzz(func(t *testing.T, entry []byte) {
		for _, name := range []string{"bytes", "events", "rekor"} {
			v := vector{Kind: name, Base64: entry[:min(len(entry), tiles.MaxEntry)]}
			if name != "rekor" {
				v.Fields = []string{"user", "user.id", "body", "writer.id"}
			}
			if lost := lostTerms(v); lost != nil {
				t.Errorf("as %s, version 2 lacks %q", name, lost)
			}
		}
	})
}

func TestAnEntryOverTheCapKeepsItsTermsOfVersion1(t *testing.T) {
	for values, over := range map[int]bool{search.MaxTerms/2 - 1: false, search.MaxTerms / 2: true} {
		ids := strings.ReplaceAll(fmt.Sprint(indexedlog.Indexes(0, int64(values))), " ", ",")
		leaf := kind.Leaf{Entry: fmt.Appendf(nil, `{"user":["ann",{"id":%s}]}`, ids)}
		terms, unread := rules.Terms(leaf)
		if unread != over || over && !slices.Equal(spelled(terms), []string{"user=ann"}) || !over && len(spelled(terms)) != 2*values+1 {
			t.Errorf("%d values give %d terms, and unread %v", values, len(terms), unread)
		}
		if rules.Read(leaf).Judge(must.Get(rules.Parse("user.id=7"))) != search.Match {
			t.Errorf("with %d values, the entry itself doesn't decide", values)
		}
	}
}

func TestAnEntryThatTheIndexCantHoldIsNeverPassedOver(t *testing.T) {
	var users []string
	for i := range search.MaxTerms + 1 {
		users = append(users, fmt.Sprint(i))
	}
	leaves := []kind.Leaf{userLeaf(append(users[1:], "7")...), userLeaf(users...), {Entry: []byte("user 7")}, userLeaf("8")}
	var pairs []search.Pair
	for i, leaf := range leaves {
		pairs = rules.AppendPairs(pairs, leaf, int64(i))
	}
	stored := files{}
	segment := must.Get(rules.Build(search.Range{End: 4}, pairs, stored.put))
	matches, unread, err := searchtest.Lookup(segment, search.KeyOf(user("7")), stored.fetch)
	if !slices.Equal(matches, []int64{0}) || !slices.Equal(unread, []int64{1, 2}) || err != nil {
		t.Errorf("the matches are %v and the unread %v: %v", matches, unread, err)
	}
	for i, want := range []search.Verdict{search.Match, search.Match, search.Undecided, search.NoMatch} {
		if got := rules.Read(leaves[i]).Judge(must.Get(rules.Parse("user=7"))); got != want {
			t.Errorf("the verdict on entry %d is %v, want %v", i, got, want)
		}
	}
}

func TestATypedTermIsSpelledAsLeavesHaveItOrRefused(t *testing.T) {
	of := func(name string, listed ...string) search.Rules {
		return must.Get(search.NewRules(clients.All()[name].Format, listed))
	}
	sum := strings.Repeat("ab", 32)
	for _, c := range []struct {
		rules       search.Rules
		typed, want string
	}{
		{rules, "user=A=b ", "user=A=b "},
		{rules, "sha256=SHA256:" + strings.ToUpper(sum), "sha256=" + sum},
		{of("ct"), "domain=WWW.Example.com.", "domain=www.example.com"},
	} {
		if term, err := c.rules.Parse(c.typed); term.String() != c.want || err != nil {
			t.Errorf("%q is read as %q, %v", c.typed, term, err)
		}
	}
	for _, c := range []struct {
		rules       search.Rules
		typed, want string
	}{
		{rules, "ann", "write FIELD=VALUE, such as user="},
		{rules, "sha256=abab", "64 hex digits"},
		{of("events"), "identity=repo:a/b", "the issuer, a space and the subject"},
		{of("ct"), "domain=bücher.example", "xn--"},
		{of("ct"), "domain=https://example.com/", "a bare name"},
	} {
		_, err := c.rules.Parse(c.typed)
		must.Fail(t, err, c.want)
	}
}

func TestTheConfigSaysWhatIsIndexed(t *testing.T) {
	dir := must.Dir(t, map[string][]byte{"roots.pem": testca.New("search", time.Now()).RootPEM()})
	parse := func(lines string) (*config.Log, error) {
		text := "logs:\n  a: {origin: example.com/a, writers: anyone, " + lines + "}\n"
		c, err := config.Parse(filepath.Join(dir, "logs.yaml"), []byte(text), kinds.All())
		if err != nil {
			return nil, err
		}
		return c.Logs[0], nil
	}
	none, own, listed := must.Get(parse("")), must.Get(parse("search: {}")), must.Get(parse("search: {fields: [name, a, name]}"))
	if settings.Rules(none) != nil || settings.Rules(own).Listed() != nil || !slices.Equal(settings.Rules(listed).Listed(), []string{"a", "name"}) {
		t.Errorf("the rules are %v, %v and %v", settings.Rules(none), settings.Rules(own), settings.Rules(listed))
	}
	if none.Digest == own.Digest || own.Digest == listed.Digest || settings.Rules(own).Dir() == settings.Rules(listed).Dir() {
		t.Error("a change of the rules doesn't show")
	}
	const ct = "kind: ct, ct: {roots: roots.pem, not_after_start: 2020-01-01, not_after_limit: 2021-01-01}, "
	if keys := must.Get(parse(ct + "search: {}")).Keys; len(keys) != 2 || keys[1].Algorithm != checkpoint.Ed25519 {
		t.Errorf("a CT log with an index has the keys %v", keys)
	}
	var many []string
	for i := range search.MaxFields + 1 {
		many = append(many, fmt.Sprint("f", i))
	}
	for lines, want := range map[string]string{
		"search: true":                                        "must be a set of",
		"search: {field: [a]}":                                `did you mean "fields"`,
		"search: {fields: user}":                              "needs a list of names",
		"search: {fields: [[a]]}":                             "needs a list of names",
		"search: {fields: [a=b]}":                             "no = or control character",
		`search: {fields: ["a\nb"]}`:                          "no = or control character",
		"kind: events, search: {fields: [writer]}":            `"writer" is always indexed`,
		ct + "search: {fields: [a]}":                          "has only the fields domain, ip, sha256",
		"search: {fields: [" + strings.Join(many, ",") + "]}": "over the limit of 32",
	} {
		_, err := parse(lines)
		must.Fail(t, err, "logs.yaml:2:", want)
	}
}

func TestAStarGivesNoCompleteAnswerByVersion1(t *testing.T) {
	rules := must.Get(search.Statement{Version: 1}.Rules(clients.All()["bytes"].Format))
	if must.Get(rules.Parse("name=app-*")).Short == "" || must.Get(rules.Parse("name=app")).Short != "" {
		t.Error("only the term with a star should fall short")
	}
}
