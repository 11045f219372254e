package lambda_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAMissingVariableIsNamed(t *testing.T) {
	t.Setenv("KILN_BUCKET", "")
	t.Setenv("KILN_SEQUENCER", "")
	_, err := lambda.Load(nil, "KILN_SEQUENCER")
	must.Fail(t, err, "KILN_BUCKET", "KILN_SEQUENCER")
}

// A lastRun is a sequencer that only notes how it was run.
type lastRun string

func (r *lastRun) note(how string) error { *r = lastRun(how); return nil }

func (r *lastRun) RunWoken(_ context.Context, log string) error { return r.note("woken for " + log) }
func (r *lastRun) RunHeartbeats(context.Context) error          { return r.note("heartbeats") }
func (r *lastRun) RunScheduled(context.Context) error           { return r.note("scheduled") }

func TestOnlyAnEventWithNoLogAndNoRecordsIsScheduled(t *testing.T) {
	for text, want := range map[string]lastRun{
		`{}`: "scheduled", `null`: "scheduled", `{"source":"aws.events","detail":{}}`: "scheduled",
		`{"log":"demo"}`: "woken for demo", `{"log":""}`: "woken for ",
		`{"Records":[{"messageId":"1","body":"heartbeat","eventSource":"aws:sqs"}]}`: "heartbeats",
	} {
		var e lambda.Event
		var got lastRun
		must.OK(t, json.Unmarshal([]byte(text), &e))
		must.OK(t, e.Run(t.Context(), &got))
		if got != want {
			t.Errorf("%s: %s, want %s", text, got, want)
		}
	}
}

func TestLogLinesHaveWhatLambdaFiltersBy(t *testing.T) {
	t.Setenv("AWS_LAMBDA_LOG_LEVEL", "WARN")
	var out bytes.Buffer
	logger := lambda.NewLogger(&out).With("log", "demo")
	ctx := lambdacontext.NewContext(t.Context(), &lambdacontext.LambdaContext{AwsRequestID: "abc"})
	logger.InfoContext(ctx, "quiet")
	logger.WarnContext(ctx, "two\nlines")
	var line struct {
		Level, Log, RequestID string
		Timestamp             time.Time
	}
	must.OK(t, json.Unmarshal(out.Bytes(), &line))
	if line.Level != "WARN" || line.Log != "demo" || line.RequestID != "abc" || line.Timestamp.IsZero() {
		t.Errorf("got %s", &out)
	}
}

func TestACTLogIsNotCreatedOffItsDomain(t *testing.T) {
	dir := t.TempDir()
	must.Write(t, filepath.Join(dir, "roots.pem"), testca.New("domain", time.Now()).RootPEM())
	c, env := logtest.Setup(t, logtest.Options{Dir: dir, Config: `logs:
  demo: {origin: elsewhere.example/demo, writers: anyone}
  shard: {kind: ct, origin: ct.example/logs/shard, writers: anyone, ct: {roots: roots.pem}}`})
	var out bytes.Buffer
	load := func(domain string) error {
		guarded := env
		guarded.Domain, guarded.Logger = domain, slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelWarn}))
		return manager.New(c, guarded).LoadAll(t.Context())
	}

	if err := load("other.example"); err == nil || !strings.Contains(err.Error(), "other.example/logs/shard") || strings.Contains(err.Error(), "demo") {
		t.Fatalf("got %v", err)
	}
	if claims, err := env.Store.Objects.List(t.Context(), filepath.Dir(store.OriginKey([32]byte{})), "", 9); err != nil || len(claims) != 1 {
		t.Errorf("got the claims %v and %v, want demo's alone", claims, err)
	}
	if must.OK(t, load("ct.example")); out.Len() > 0 {
		t.Errorf("on its own domain: %s", &out)
	}
	if must.OK(t, load("other.example")); !strings.Contains(out.String(), "level=ERROR") {
		t.Error("a log that exists moved to another domain, and nothing was said")
	}
}
