package search_test

import (
	"errors"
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
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/searchtest"
)

var rules = must.Get(search.NewRules(bytes.Format{}, []string{"user"}))

func userLeaf(users ...string) kind.Leaf {
	return kind.Leaf{Entry: fmt.Appendf(nil, `{"user":["%s"]}`, strings.Join(users, `","`))}
}

func user(name string) kind.Term { return kind.Term{Field: "user", Value: name} }

func TestTermsAreThoseOfTheVectors(t *testing.T) {
	type vector struct {
		Why, Kind, Leaf       string
		Base64                []byte `json:"leaf_base64"`
		Fields, Terms, Unread []string
	}
	for _, v := range must.Decode[[]vector](t, must.Read(t, "testdata/terms.json")) {
		format := clients.All()[v.Kind].Format
		leaves := must.Get(format.Split(tiles.AppendEntry(nil, append(v.Base64, v.Leaf...))))
		terms, unread := format.(kind.Searchable).Terms(leaves[0], must.Get(search.NewRules(format, v.Fields)).Listed())
		var got []string
		for _, term := range terms {
			got = append(got, term.String())
		}
		if slices.Sort(got); !slices.Equal(slices.Compact(got), v.Terms) || !slices.Equal(unread, v.Unread) {
			t.Errorf("%s: the terms are %q and unread %q, want %q and %q", v.Why, got, unread, v.Terms, v.Unread)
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
		if got := rules.Judge(leaves[i], user("7")); got != want {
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
		if term, err := c.rules.ParseTerm(c.typed); term.String() != c.want || err != nil {
			t.Errorf("%q is read as %q, %v", c.typed, term, err)
		}
	}
	for _, c := range []struct {
		rules       search.Rules
		typed, want string
	}{
		{rules, "ann", "write FIELD=VALUE, such as user="},
		{rules, "User=ann", `the field "User" isn't indexed; the log has ["sha256" "name" "user"]`},
		{rules, "sha256=abab", "64 hex digits"},
		{of("events"), "identity=repo:a/b", "the issuer, a space and the subject"},
		{of("ct"), "domain=bücher.example", "xn--"},
		{of("ct"), "domain=https://example.com/", "a bare name"},
	} {
		_, err := c.rules.ParseTerm(c.typed)
		if must.Fail(t, err, c.want); errors.Is(err, search.ErrNotIndexed) != (c.typed == "User=ann") {
			t.Errorf("%q gives %v", c.typed, err)
		}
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
	none, own, listed := must.Get(parse("")), must.Get(parse("search: {}")), must.Get(parse("search: {fields: [b, a, b]}"))
	if settings.Rules(none) != nil || settings.Rules(own).Listed() != nil || !slices.Equal(settings.Rules(listed).Listed(), []string{"a", "b"}) {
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
		"search: {fields: [name]}":                            `"name" is always indexed`,
		"kind: events, search: {fields: [writer]}":            `"writer" is always indexed`,
		ct + "search: {fields: [a]}":                          "has only the fields domain, sha256",
		"search: {fields: [" + strings.Join(many, ",") + "]}": "over the limit of 32",
	} {
		_, err := parse(lines)
		must.Fail(t, err, "logs.yaml:2:", want)
	}
}
