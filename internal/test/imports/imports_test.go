package imports

import (
	"go/scanner"
	"go/token"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/test/must"
)

// ranks lists every package of the product, from the top down. One imports only
// from later lines.
var ranks = []string{
	"cmd/kiln cmd/deploy functions/add-entry functions/sequencer functions/witness",
	"host/server",
	"host/home",
	"host/lambda host/stack host/timer host/cluster",
	"host/bill",
	"kind/kinds kind/kinds/clients",
	"kind/trail/keeper",
	"kind/trail",
	"kind/ct/ctclient kind/events kind/rekor keys/awskeys store/aws store/local store/postgres metrics/emf metrics/prom explorer",
	"kind/bytes kind/ingest kind/ct kind/ct/testca keys",
	"admin/doctor client/monitor client/copier",
	"admin",
	"witness/cosigner core/frontend core/manager search/indexer client/load client/query",
	"core/sequencer core/lock client",
	"core/logstore core/access search/settings",
	"config witness",
	"search",
	"format/bodies",
	"kind format/policy",
	"format/checkpoint format/otlp store metrics",
	"format/tiles format/textfile format/lines format/shallow format/digest format/pattern format/der core/wait client/budget",
}

type pkg struct{ files, imports, deps []string }

// product lists the packages that aren't for tests. The project's own go by their
// short names.
func product(t *testing.T) map[string]pkg {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}}|{{.Dir}}|{{join .GoFiles " "}}|{{join .Imports " "}}|{{join .Deps " "}}`, "./...")
	list.Dir = must.Root(t)
	short := strings.NewReplacer("github.com/kiln-log/kiln/internal/", "kiln:", "github.com/kiln-log/kiln/", "kiln:")
	packages := map[string]pkg{}
	for line := range strings.Lines(short.Replace(string(must.Get(list.Output())))) {
		f := strings.Split(strings.TrimPrefix(line, "kiln:"), "|")
		p := pkg{imports: strings.Fields(f[3]), deps: strings.Fields(f[4])}
		for name := range strings.FieldsSeq(f[2]) {
			p.files = append(p.files, filepath.Join(f[1], name))
		}
		if !strings.HasPrefix(f[0], "test/") {
			packages[f[0]] = p
		}
	}
	return packages
}

func rank(name string) int {
	return slices.IndexFunc(ranks, func(line string) bool { return slices.Contains(strings.Fields(line), name) })
}

func TestImportsPointOneWay(t *testing.T) {
	for name, p := range product(t) {
		if rank(name) < 0 {
			t.Errorf("%s has no rank", name)
		}
		for _, path := range p.imports {
			if imported, own := strings.CutPrefix(path, "kiln:"); own && rank(imported) <= rank(name) {
				t.Errorf("%s imports %s, which isn't below it", name, imported)
			}
		}
	}
}

func TestEachPartLinksOnlyWhatItMay(t *testing.T) {
	const (
		tools    = " testing httptest cobra pebble prometheus minidyn gofakes3 pgx kiln:store/local kiln:test/ kiln:client testca cloudformation ec2/imds"
		backends = " kiln:store/ aws pebble pgx"
		signing  = " kiln:keys kiln:core/sequencer kiln:core/manager service/kms service/secretsmanager"
	)
	packages := product(t)
	for name, banned := range map[string]string{
		"functions/add-entry": tools + signing, "functions/sequencer": tools,
		"functions/witness": tools + " kiln:core/sequencer kiln:core/manager kiln:core/frontend", "witness/cosigner": backends,
		"core/frontend": backends + signing, "core/manager": backends, "search/indexer": backends, "admin": backends, "client": backends, "kind/kinds": backends,
	} {
		if len(packages[name].deps) == 0 {
			t.Errorf("there is no package %s", name)
		}
		for _, dep := range packages[name].deps {
			if slices.ContainsFunc(strings.Fields(banned), func(word string) bool { return strings.Contains(dep, word) }) {
				t.Errorf("%s links %s", name, dep)
			}
		}
	}
}

func TestTheCoreAndTheStoresKnowNothingAboveThem(t *testing.T) {
	checked := 0
	for name, p := range product(t) {
		top, _, _ := strings.Cut(name, "/")
		for _, dep := range p.deps {
			below, own := strings.CutPrefix(dep, "kiln:")
			switch below, _, _ = strings.Cut(below, "/"); {
			case !own:
			case (top == "core" || top == "config") && (below == "client" || below == "search" || below == "admin"):
				t.Errorf("%s links %s", name, dep)
			// With no other package, a store has nothing to decode a head or an item with.
			case top == "store" && below != "store":
				t.Errorf("%s links %s", name, dep)
			case top == "core" || top == "store":
				checked++
			}
		}
	}
	if checked == 0 {
		t.Error("no dependency was looked at")
	}
}

func TestTheTreeHasOnlyItsOwnFolders(t *testing.T) {
	list := exec.Command("git", "ls-files")
	list.Dir = must.Root(t)
	files, err := list.Output()
	if err != nil {
		t.Skip("the files of the tree are known only in a git checkout:", err)
	}
	allowed := regexp.MustCompile(`^(\.|functions/(add-entry|sequencer|witness)/|docs/|` +
		`internal/(cmd/(kiln|deploy)|host|admin|client|search|core|kind|store|witness|format|config|keys|metrics|explorer|test)/|` +
		`(template\.yaml|logs\.yaml|Makefile|go\.mod|go\.sum|README\.md|CONTRIBUTING\.md|CHANGELOG\.md|LICEN[CS]E.*)$)`)
	for file := range strings.FieldsSeq(string(files)) {
		if !allowed.MatchString(file) {
			t.Errorf("%s is outside the layout", file)
		}
	}
}

// literals returns the strings in a file, after its imports.
func literals(t *testing.T, file string) (values []string) {
	var s scanner.Scanner
	text := must.Read(t, file)
	s.Init(token.NewFileSet().AddFile(file, -1, len(text)), text, nil, 0)
	for declared, tok, literal := false, token.ILLEGAL, ""; tok != token.EOF; _, tok, literal = s.Scan() {
		declared = declared || tok == token.FUNC || tok == token.CONST || tok == token.VAR || tok == token.TYPE
		if value, err := strconv.Unquote(literal); declared && err == nil {
			values = append(values, value)
		}
	}
	return values
}

func TestTheClientNamesNoFlag(t *testing.T) {
	flag, inCommands := regexp.MustCompile(`(^|[^-])--[a-z]`), 0
	for name, p := range product(t) {
		for _, file := range p.files {
			for _, value := range literals(t, file) {
				switch {
				case !flag.MatchString(value):
				case strings.HasPrefix(name+"/", "client/"):
					t.Errorf("%s has %q", file, value)
				case name == "cmd/kiln":
					inCommands++
				}
			}
		}
	}
	if inCommands == 0 {
		t.Error("the check misses the flags that the commands name")
	}
}

func TestOnlyKindsKnowKinds(t *testing.T) {
	found := map[bool][]string{}
	for name, p := range product(t) {
		inKind := strings.HasPrefix(name+"/", "kind/")
		isCore := strings.HasPrefix(name, "core/") || strings.HasPrefix(name, "store")
		for _, path := range p.imports {
			ofAKind := strings.HasPrefix(path, "kiln:kind/") && !strings.HasPrefix(path, "kiln:kind/kinds")
			// The programs that run followers must name a kind's own.
			ofAKind = ofAKind && (path != "kiln:kind/trail/keeper" || name != "functions/sequencer" && name != "host/server")
			certificates := strings.Contains(path, "x509") || strings.Contains(path, "asn1") || path == "kiln:format/der" || strings.Contains(path, "certificate-transparency")
			if ofAKind || certificates && (isCore || inKind) {
				found[inKind] = append(found[inKind], name+" imports "+path)
			}
		}
		for _, file := range p.files {
			for _, value := range literals(t, file) {
				// A flag of `kiln init` is named after the kind whose config it writes.
				if kinds.All()[value] != nil && (value != "trail" || !strings.HasSuffix(file, "cmd/kiln/init.go")) {
					found[inKind] = append(found[inKind], file+" names "+strconv.Quote(value))
				}
			}
		}
	}
	if found[false] != nil {
		t.Error(strings.Join(found[false], "\n"))
	}
	if own := strings.Join(found[true], "\n"); !strings.Contains(own, "x509") || !strings.Contains(own, `names "ct"`) {
		t.Errorf("the check misses what the kinds themselves hold:\n%s", own)
	}
}
