//go:build e2e

package lambda

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/privatetest"
	"github.com/kiln-log/kiln/internal/test/smoke/throwaway"
)

const (
	fromAPage = "Origin: https://page.example"
	anyOrigin = "Access-Control-Allow-Origin: *"
	// cacheLife is over the second for which the CDN may keep a checkpoint or an
	// error, and under the ten for which it keeps errors by default.
	cacheLife = 4 * time.Second
)

// awsChecks are what Kiln takes AWS to do. The stand-ins were written to the same
// beliefs, so only a real stack can show that one is wrong.
var awsChecks = []struct {
	name string
	run  func(deployment, *testing.T)
}{
	{"CloudFront serves the later of two checkpoints of one second", deployment.checkTwoCheckpoints},
	{"CloudFront admits only a good pass", deployment.checkPasses},
	{"a page can read CloudFront's errors", deployment.checkErrorCORS},
	{"CloudFront keeps no 404", deployment.checkErrorCaching},
	{"API Gateway alters no entry unnoticed", deployment.checkBodies},
	{"API Gateway passes on HEAD and 204", deployment.checkEmptyAnswers},
	{"API Gateway decodes a path once", deployment.checkPaths},
	{"the bucket refuses a write with no condition", deployment.checkBlindWrites},
	{"only the witness cosigns", deployment.checkWitness},
}

func TestAWSDoesWhatTheStandInsAssume(t *testing.T) {
	d, deployed := deployedStack(t)
	if !deployed {
		s := startThrowaway(t, nil)
		s.pack(t, must.Get(throwaway.Files(must.Root(t))))
		must.OK(t, s.schedule())
		d = s.deployment()
	}
	for _, check := range awsChecks {
		t.Run(check.name, func(t *testing.T) { check.run(d, t) })
	}
}

// scratch returns a path on the CDN that no log uses, and that no cache has seen.
// It takes the same behavior as a log's file that ends so.
func scratch(file string) string {
	dir, name, nested := strings.Cut(file, "/")
	if !nested {
		dir, name = "scratch", file
	}
	return "/logs/open/" + dir + "/" + strings.ToLower(rand.Text()) + "/" + name
}

// put writes a file with a checkpoint's headers, and returns its ETag.
func (d deployment) put(t *testing.T, path, text, etag string) string {
	object, _ := logstore.LogStore{}.Headers(logstore.CheckpointFile)
	object.Data = []byte(text)
	etag, err := d.objects.Put(t.Context(), "public"+path, object, etag)
	must.OK(t, err)
	return etag
}

// S3 dates an object to the second. A CDN that revalidates by date would serve the
// first of the two until the log's next round, which may never come. No writer can
// make the CDN fetch between two rounds of one second, so this writes the files.
func (d deployment) checkTwoCheckpoints(t *testing.T) {
	cdn := logtest.At(t, d.readURL)
	for range 30 {
		path := scratch("checkpoint")
		etag := d.put(t, path, "checkpoint 1", "")
		first := cdn.Get(path)
		first.Want(http.StatusOK, "checkpoint 1")
		d.put(t, path, "checkpoint 2", etag)
		second, err := d.s3.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &d.bucket, Key: new("public" + path)})
		must.OK(t, err)
		if second.LastModified.UTC().Format(http.TimeFormat) != first.Header.Get("Last-Modified") {
			continue
		}
		// One good answer could come from a server that never had the first.
		within(t, cacheLife, func() (err error) {
			for range 10 {
				err = cmp.Or(err, cdn.Get(path).Check(http.StatusOK, "checkpoint 2"))
			}
			return err
		})
		return
	}
	t.Fatal("no two writes fell within one second, so nothing was shown; run this nearer to the stack's region")
}

func (d deployment) checkPasses(t *testing.T) {
	site := d.site(t)
	good := site.Pass("audit", privatetest.Reader)
	files := logtest.At(t, good.URL)
	expiry, _, _ := strings.Cut(good.Pass, ".")
	for _, query := range []string{
		"",
		"?pass=" + expiry + "." + strings.Repeat("0", 64),
		"?pass=" + site.Pass("audit-2", privatetest.OtherReader).Pass,
		"?pass=" + d.passKey.Sign("audit", time.Now().Add(-5*time.Minute)),
	} {
		// Each follows a reader, whose answer a cache may have kept.
		files.Get("checkpoint?pass="+good.Pass).Is(http.StatusOK, privatetest.Secret).Has("Cache-Control: private, max-age=1")
		files.Get("checkpoint"+query).Is(http.StatusUnauthorized, "needs a pass")
	}
}

func (d deployment) checkErrorCORS(t *testing.T) {
	cdn, pass := logtest.At(t, d.readURL), d.site(t).Pass("audit", privatetest.Reader)
	for path, status := range map[string]int{
		scratch("tile/000"):                              http.StatusNotFound,
		scratch("checkpoint"):                            http.StatusNotFound,
		"/restricted/audit/tile/0/999":                   http.StatusUnauthorized,
		"/restricted/audit/tile/0/999?pass=" + pass.Pass: http.StatusNotFound,
	} {
		// The first leaves the cache an answer to a request with no Origin.
		cdn.Get(path).Is(status)
		if got := cdn.Get(path, fromAPage).Is(status).Has(anyOrigin); strings.HasPrefix(path, "/restricted/") {
			got.Has("Cache-Control: private, no-store")
		}
	}
}

// A reader may ask for a tile just before it is written.
func (d deployment) checkErrorCaching(t *testing.T) {
	cdn := logtest.At(t, d.readURL)
	for _, path := range []string{scratch("tile/000"), scratch("checkpoint")} {
		cdn.Get(path).Want(http.StatusNotFound)
		d.put(t, path, "written", "")
		within(t, cacheLife, func() error { return cdn.Get(path).Check(http.StatusOK, "written") })
	}
}

// API Gateway takes some types for text, and repairs their bytes into UTF-8.
func (d deployment) checkBodies(t *testing.T) {
	c := client{logtest.At(t, d.writeURL)}
	a := c.about(plainLog)
	const binary, text = "\x00\xff\xfe\x80\r\n", "é — \U0001F525\r\n"
	for _, try := range []struct {
		contentType, entry string
		mayRefuse          bool
	}{
		{"application/octet-stream", binary, false},
		{"text/plain; charset=utf-8", text, false},
		{"text/plain", binary, true},
		{"application/json", binary, true},
		{"application/x-www-form-urlencoded", binary, true},
		{"", binary, true},
	} {
		got := c.post(plainLog, "add?proof=1", try.entry, "Content-Type: "+try.contentType)
		if try.mayRefuse && (got.Status == http.StatusUnsupportedMediaType || got.Status == http.StatusBadRequest) {
			t.Logf("bytes that aren't UTF-8 are refused as %q", try.contentType)
		} else if _, err := a.proven(got, try.entry); err != nil {
			t.Errorf("%q wasn't logged as it was sent, as %q: %v", try.entry, try.contentType, err)
		}
	}
}

func (d deployment) checkEmptyAnswers(t *testing.T) {
	c := logtest.At(t, d.writeURL)
	c.Send(http.MethodHead, "/logs/open/status").Is(http.StatusOK).Has("Content-Type: application/json")
	c.Send(http.MethodHead, "/logs/nope/status").Is(http.StatusNotFound).Has("Content-Type: application/problem+json")
	c.Send(http.MethodHead, "/logs/open/checkpoint").Is(http.StatusOK).Has("Content-Type: text/plain; charset=utf-8")
	c.Send(http.MethodOptions, "/logs/open/add", fromAPage, "Access-Control-Request-Method: POST").
		Is(http.StatusNoContent).Has(anyOrigin, "Access-Control-Allow-Methods: POST, OPTIONS")
}

// The function takes rawPath for decoded, and a refusal shows the name that it saw.
func (d deployment) checkPaths(t *testing.T) {
	c := logtest.At(t, d.writeURL)
	c.Get("/logs/%6fpen/status").Is(http.StatusOK)
	for sent, seen := range map[string]string{"%256fpen": "%6fpen", "open%3Fa": "open?a", "a%20b+c": "a b+c"} {
		c.Get("/logs/"+sent+"/status").Is(http.StatusNotFound, fmt.Sprintf(`named \"%s\"`, seen))
	}
}

// wantDenied checks that the operator, who may do anything else, can't make a write.
func (d deployment) wantDenied(t *testing.T, key string, ifNoneMatch *string) {
	_, err := d.s3.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &d.bucket, Key: &key, IfNoneMatch: ifNoneMatch, Body: strings.NewReader("refused")})
	if refusal, ok := errors.AsType[smithy.APIError](err); !ok || refusal.ErrorCode() != "AccessDenied" {
		t.Errorf("writing %s gave %v, want AccessDenied", key, err)
	}
}

func (d deployment) checkBlindWrites(t *testing.T) {
	for _, prefix := range []string{store.PublicKey("open", ""), "private/origins/", store.BornKey(""), store.RestrictedPrefix} {
		key := prefix + "scratch-" + rand.Text()
		d.wantDenied(t, key, nil)
		// So it was refused for want of a condition.
		_, err := d.objects.Put(t.Context(), key, store.Object{Data: []byte("allowed")}, "")
		must.OK(t, errors.Join(err, d.objects.Delete(t.Context(), []string{key})))
	}
}

func (d deployment) checkWitness(t *testing.T) {
	log, witness, monitor := throwaway.Witnessed(), logtest.At(t, d.writeURL+"/witness"), logtest.At(t, d.readURL+"/witness")
	d.wantDenied(t, store.WitnessKey("scratch"), new("*"))
	signatures := witness.Post("add-checkpoint", log.Add(0, 5)).Want(http.StatusOK)
	cosigntest.Verify(t, log.Text(5)+"\n"+string(signatures), cosigntest.Keys(witness)...)
	within(t, cacheLife, func() error { return monitor.Get(log.Hash()+"/checkpoint").Check(http.StatusOK, log.Text(5)) })
}
