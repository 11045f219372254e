package lambda_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/test/must"
)

func event(t *testing.T, method, path, fields string) (e *lambda.Request) {
	t.Helper()
	text := fmt.Sprintf(`{"version":"2.0","rawPath":%q,"requestContext":{"stage":"$default","http":{"method":%q}}%s}`, path, method, fields)
	must.OK(t, json.Unmarshal([]byte(text), &e))
	return e
}

// seen returns the request that a handler gets for an event.
func seen(t *testing.T, e *lambda.Request) (got *http.Request) {
	t.Helper()
	must.Get(lambda.Serve(t.Context(), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = r }), e))
	return got
}

func TestBodiesAreExactBytesBothWays(t *testing.T) {
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	for fields, want := range map[string][]byte{
		``:                   nil,
		`,"body":"aGk=\r\n"`: []byte("aGk=\r\n"),
		`,"isBase64Encoded":true,"body":"` + base64.StdEncoding.EncodeToString(all) + `"`: all,
	} {
		answer, err := lambda.Serve(t.Context(), echo, event(t, "POST", "/", fields))
		got, _ := base64.StdEncoding.DecodeString(answer.Body)
		if err != nil || answer.StatusCode != http.StatusOK || !bytes.Equal(got, want) || answer.IsBase64Encoded != (want != nil) {
			t.Errorf("%.40s: got %+v, %v", fields, answer, err)
		}
	}
}

func TestPathsAreNotDecodedAgain(t *testing.T) {
	for _, path := range []string{"/logs/demo/add", "/logs/demo/", "/$default/logs", "/logs/%64emo/a?b#c%"} {
		r := seen(t, event(t, "GET", path, `,"rawQueryString":"proof=1&a=%26"`))
		if r.URL.Path != path || r.URL.Query().Get("a") != "&" {
			t.Errorf("got %q with the query %v, want %q", r.URL.Path, r.URL.Query(), path)
		}
	}
}

func TestTheHandlerSeesTheLengthThatWasSent(t *testing.T) {
	r := seen(t, event(t, "POST", "/", `,"body":"\ufffd","headers":{"content-length":"1","idempotency-key":"a,b"}`))
	if r.ContentLength != 1 || r.Header.Get("Idempotency-Key") != "a,b" {
		t.Errorf("got the length %d and the headers %v", r.ContentLength, r.Header)
	}
	if r := seen(t, event(t, "POST", "/", `,"body":"abc"`)); r.ContentLength != 3 {
		t.Errorf("with no header, the length is %d", r.ContentLength)
	}
}

func TestAnswersKeepTheirStatusAndHeaders(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Allow"] = []string{"GET", "POST"}
		w.WriteHeader(http.StatusMethodNotAllowed)
		_, _ = io.WriteString(w, "no")
	})
	for method, body := range map[string]string{"PUT": "bm8=", "HEAD": ""} {
		answer, err := lambda.Serve(t.Context(), handler, event(t, method, "/", ""))
		if err != nil || answer.StatusCode != http.StatusMethodNotAllowed || answer.Headers["Allow"] != "GET, POST" || answer.Body != body {
			t.Errorf("%s: got %+v, %v", method, answer, err)
		}
	}
}

func TestOtherEventsAreRefused(t *testing.T) {
	for want, e := range map[string]*lambda.Request{
		"payload format 2.0": {Version: "1.0"},
		"body":               event(t, "POST", "/", `,"isBase64Encoded":true,"body":"!"`),
	} {
		_, err := lambda.Serve(t.Context(), http.NotFoundHandler(), e)
		must.Fail(t, err, want)
	}
}
