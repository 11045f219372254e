//go:build e2e && unix

package replicas

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/kiln-log/kiln/internal/test/clustertest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

const trailConfig = "logs: {audit: {origin: example.com/audit, kind: trail, writers: anyone, readers: anyone}}"

// refusesInit checks that nothing is left for a second try to trip over.
func (s *site) refusesInit(texts ...string) {
	s.Helper()
	s.kiln("init", 1, texts...)
	if _, err := os.Stat(s.seed); err == nil {
		s.Error("a seed was made")
	}
}

func TestInitTakesOnlyEmptyStorageAndANewSeed(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.configure(logtest.Demo)
	s.kiln("serve", 1, "run that first")
	s.init(logtest.Demo).kiln("doctor", 0, "no two win", "order of their bytes", "belong together")
	s.kiln("init", 1, "exists")
	if mode := must.Get(os.Stat(s.seed)).Mode(); mode != 0o600 {
		t.Errorf("the seed has the mode %v", mode)
	}
	other := s.another()
	other.database = s.database
	other.refusesInit("the database holds Kiln's data")
	other = s.another()
	other.bucket = s.bucket
	other.refusesInit("the bucket isn't empty")
	other.bucket = "absent"
	other.refusesInit("NoSuchBucket")
	other = s.another()
	other.seed = s.seed
	other.kiln("serve", 1, "run `kiln init`")

	s.postgres.Query(s.database, "UPDATE kiln_schema SET version = 2")
	s.kiln("serve", 1, "run a newer kiln")
}

func TestNoMistakeShowsThePassword(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.configure(logtest.Demo)
	good, password := clustertest.URL(s.database, s.addresses...), clustertest.Password
	for location, want := range map[string]string{
		strings.Replace(good, password, password+"x", 1):       "password authentication failed",
		strings.Replace(good, password, "1/"+password, 1):      "percent-encode",
		strings.Replace(good, password, "P@"+password, 1):      "percent-encode",
		strings.Replace(good, password, password+"%zz", 1):     "percent-encode",
		strings.Replace(good, "postgres:", "mysql:", 1):        "postgres://",
		"host=127.0.0.1 password=" + password:                  "postgres://",
		good + "&sslmode=odd&target_session_attrs=" + password: "parameters",
		clustertest.URL("absent", s.addresses...):              "does not exist",
		clustertest.URL("any", must.FreeAddress(t)):            "connection refused",
	} {
		s.expect(s.command("init", "--database", location), 1, want)
	}
	s.expect(exec.Command(binary, "serve", "--data", good), 2, "--database")
	s.expect(exec.Command(binary, "serve", good), 2)
	s.expect(exec.Command(binary, "serve", "--database", good), 2, "all three")
	s.expect(s.command("serve", "--help"), 0)
	forgetful := s.command()
	forgetful.Args = []string{binary, "serve"}
	s.expect(forgetful, 2, "$KILN_DATABASE is set")
}

// behind puts a site's bucket on a stand-in that takes any signature, behind a proxy that may meddle.
func (s *site) behind(request func(*http.Request), answer func([]byte) []byte) *site {
	backend := s3mem.New()
	s = s.another()
	must.OK(s, backend.CreateBucket(s.bucket))
	proxy := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(must.Serve(s, gofakes3.New(backend).Server().ServeHTTP))))
	proxy.ModifyResponse = func(r *http.Response) error {
		r.Body = io.NopCloser(bytes.NewReader(answer(must.Get(io.ReadAll(r.Body)))))
		return nil
	}
	server := *s.s3
	server.Endpoint = must.Serve(s, func(w http.ResponseWriter, r *http.Request) {
		if request(r); r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusForbidden)
		} else if r.Header.Get("X-Amz-Tagging") != "" {
			s.Error("an object was tagged")
		} else {
			proxy.ServeHTTP(w, r)
		}
	})
	s.s3 = &server
	return s
}

func TestInitRefusesABucketOnWhichALogCouldFork(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	asItIs := func(body []byte) []byte { return body }
	s.behind(func(*http.Request) {}, asItIs).init(logtest.Demo).serve().Post("demo/add", "a").Gives("0")
	for _, header := range []string{"If-Match", "If-None-Match"} {
		s.behind(func(r *http.Request) { r.Header.Del(header) }, asItIs).refusesInit("ignores a write's condition")
	}
	contents := regexp.MustCompile(`(?s)<Contents>.*?</Contents>`)
	s.behind(func(*http.Request) {}, func(body []byte) []byte {
		listed := contents.FindAll(body, -1)
		return contents.ReplaceAllFunc(body, func([]byte) (last []byte) {
			last, listed = listed[len(listed)-1], slices.Clip(listed[:len(listed)-1])
			return last
		})
	}).refusesInit("a listing is out of order")
}

func TestInitAndDoctorRefuseABucketThatLeaksOrKeepsWhatIsErased(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	open := func(folder string) {
		policy := fmt.Sprintf(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","Action":"s3:GetObject","Resource":"arn:aws:s3:::%s/%s%s*"}]}`, s.bucket, prefix, folder)
		must.Get(s.s3.Client().PutBucketPolicy(t.Context(), &s3.PutBucketPolicyInput{Bucket: &s.bucket, Policy: &policy}))
	}
	open("private/site/")
	s.refusesInit("can be read with no credentials")
	open("public/")
	must.Get(s.s3.Client().PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
		Bucket: &s.bucket, VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
	}))
	s.configure(trailConfig)
	s.refusesInit("keeps old versions for good")
	s.init(logtest.Demo).kiln("doctor", 0, "warning")
	s.configure(trailConfig)
	s.kiln("doctor", 1, "keeps old versions for good")
	open("")
	s.kiln("doctor", 1, "can be read with no credentials")
}
