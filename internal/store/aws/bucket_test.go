package aws_test

import (
	"fmt"
	"net/http"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kiln-log/kiln/internal/store/aws"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestOnlyARuleThatEndsEveryOldVersionCounts(t *testing.T) {
	const (
		enabled = "<Status>Enabled</Status>"
		expires = "<NoncurrentVersionExpiration><NoncurrentDays>3</NoncurrentDays></NoncurrentVersionExpiration>"
	)
	for rule, keeps := range map[string]bool{
		enabled + expires: false,
		enabled + expires + "<Filter><Prefix>kiln/</Prefix></Filter>":                                                               false,
		enabled + expires + "<Prefix>kiln/private/</Prefix>":                                                                        false,
		enabled + expires + "<Filter><Prefix>kiln/public/</Prefix></Filter>":                                                        true,
		enabled + expires + "<Filter><Tag><Key>a</Key><Value>b</Value></Tag></Filter>":                                              true,
		enabled + expires + "<Filter><ObjectSizeGreaterThan>9</ObjectSizeGreaterThan></Filter>":                                     true,
		"<Status>Disabled</Status>" + expires:                                                                                       true,
		enabled + "<Expiration><Days>3</Days></Expiration>":                                                                         true,
		enabled + "<NoncurrentVersionExpiration><NewerNoncurrentVersions>1</NewerNoncurrentVersions></NoncurrentVersionExpiration>": true,
	} {
		endpoint := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("versioning") {
				fmt.Fprintf(w, "<VersioningConfiguration>%s</VersioningConfiguration>", enabled)
			} else {
				fmt.Fprintf(w, "<LifecycleConfiguration><Rule>%s</Rule></LifecycleConfiguration>", rule)
			}
		})
		bucket := must.Get(aws.NewBucket(sdk.Config{BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", "")}, "logs", "kiln/"))
		if got, err := bucket.KeepsVersions(t.Context(), "private/site/"); got != keeps || err != nil {
			t.Errorf("with %s, versions are kept: %v, %v", rule, got, err)
		}
	}
}

func TestOnlyADenialShowsThatAnObjectIsPrivate(t *testing.T) {
	for status, want := range map[int]string{200: "public", 400: "private", 401: "private", 403: "private", 404: "private", 408: "unknown", 429: "unknown"} {
		endpoint := must.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("ETag", `"1"`)
			w.WriteHeader(status)
		})
		bucket := must.Get(aws.NewBucket(sdk.Config{BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", "")}, "logs", ""))
		got := "private"
		if public, err := bucket.IsPublic(t.Context(), "private/file"); err != nil {
			got = "unknown"
		} else if public {
			got = "public"
		}
		if got != want {
			t.Errorf("a status of %d makes the object %s, want %s", status, got, want)
		}
	}
}
