// Package lambda fits Kiln to AWS Lambda. It reads the environment that
// template.yaml sets, turns HTTP API events into requests, and carries the
// event by which add-entry wakes the sequencer.
package lambda

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/metrics"
	"github.com/kiln-log/kiln/internal/metrics/emf"
	"github.com/kiln-log/kiln/internal/store"
	awsstore "github.com/kiln-log/kiln/internal/store/aws"
)

// Env is what each function starts from.
type Env struct {
	AWS     aws.Config
	Config  *config.Config
	Store   store.Store
	Metrics *emf.Sink
	// ReadURL is the CDN's base URL.
	ReadURL string
}

// Load reads the environment and the packed config, and makes no call to AWS.
// It checks that the caller's own variables are set too.
func Load(kinds config.Kinds, own ...string) (Env, error) {
	var missing []string
	need := func(name string) string {
		value := os.Getenv(name)
		if value == "" {
			missing = append(missing, name)
		}
		return value
	}
	for _, name := range own {
		need(name)
	}
	// Lambda puts a role's credentials in the environment, and replaces the
	// instance before they expire. The SDK's search of other places would only
	// make the binary larger and its start slower.
	credentials := aws.Credentials{
		AccessKeyID: need("AWS_ACCESS_KEY_ID"), SecretAccessKey: need("AWS_SECRET_ACCESS_KEY"), SessionToken: os.Getenv("AWS_SESSION_TOKEN"),
	}
	cfg := aws.Config{
		Region:      need("AWS_REGION"),
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return credentials, nil }),
	}
	if endpoint := os.Getenv("AWS_ENDPOINT_URL"); endpoint != "" {
		cfg.BaseEndpoint = &endpoint
	}
	names := awsstore.Names{
		Bucket: need("KILN_BUCKET"), QueueTable: need("KILN_QUEUE_TABLE"), StateTable: need("KILN_STATE_TABLE"), RecordsTable: need("KILN_RECORDS_TABLE"),
	}
	root, stack, readURL := need("LAMBDA_TASK_ROOT"), need("KILN_STACK"), need("KILN_READ_URL")
	if len(missing) > 0 {
		return Env{}, fmt.Errorf("the environment lacks %s; deploy this function with template.yaml", strings.Join(missing, ", "))
	}
	// Go parses the trusted roots at the first TLS handshake, which would be in
	// the first request. A failure here is reported by that handshake.
	_, _ = x509.SystemCertPool()

	c, err := config.LoadPacked(filepath.Join(root, "logs.yaml"), kinds)
	if err != nil {
		return Env{}, err
	}
	return Env{AWS: cfg, Config: c, Store: awsstore.New(cfg, names), Metrics: emf.New(os.Stdout, stack), ReadURL: readURL}, nil
}

// Fatal reports why a function can't start, and exits.
func Fatal(logger *slog.Logger, err error) {
	logger.Error("can't start", "error", err)
	os.Exit(1)
}

// NewLogger returns a logger of JSON lines, in the form that Lambda filters by
// level. A line that is logged with an invocation's context gets its ID.
func NewLogger(out io.Writer) *slog.Logger {
	// Lambda passes on the function's ApplicationLogLevel. One that slog doesn't
	// know leaves the level at INFO.
	var level slog.Level
	_ = level.UnmarshalText([]byte(os.Getenv("AWS_LAMBDA_LOG_LEVEL")))
	return slog.New(withInvocation{slog.NewJSONHandler(out, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if len(groups) == 0 && a.Key == slog.TimeKey {
				a.Key = "timestamp"
			}
			return a
		},
	})})
}

type withInvocation struct{ slog.Handler }

func (h withInvocation) Handle(ctx context.Context, r slog.Record) error {
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		r = r.Clone()
		// CloudWatch's name for it, which Lambda's own lines have too.
		r.AddAttrs(slog.String("requestId", invocation.AwsRequestID))
	}
	return h.Handler.Handle(ctx, r)
}

func (h withInvocation) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withInvocation{h.Handler.WithAttrs(attrs)}
}

func (h withInvocation) WithGroup(name string) slog.Handler {
	return withInvocation{h.Handler.WithGroup(name)}
}

// WitnessAheadMetric is the series that WitnessAheadAlarm watches. The witness shares it
// with the sequencer, as an alarm of its own would add a quarter to its idle bill.
var WitnessAheadMetric = metrics.Metric{Name: "witness_ahead", Billed: true}

// Alarm returns the function that raises the alarm on a metric. It writes the metrics
// at once, as this instance may never run again.
func (e Env) Alarm(m metrics.Metric) func() {
	return func() {
		e.Metrics.Record(m, "", "", 1)
		e.Metrics.Flush()
	}
}
