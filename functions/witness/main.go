// Command witness is the Lambda function that cosigns other logs' checkpoints. It
// has a secret of its own, and can reach no log's key or files.
package main

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"time"

	runtime "github.com/aws/aws-lambda-go/lambda"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/keys/awskeys"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

func main() {
	logger := lambda.NewLogger(os.Stdout)
	env, err := lambda.Load(kinds.All(), "KILN_WITNESS_SECRET")
	if err != nil {
		lambda.Fatal(logger, err)
	}
	handler, err := newHandler(env, logger)
	if err != nil {
		lambda.Fatal(logger, err)
	}
	runtime.Start(func(ctx context.Context, event lambda.Request) (lambda.Response, error) {
		defer env.Metrics.FlushAfter(time.Minute)
		return lambda.Serve(ctx, handler, &event)
	})
}

func newHandler(env lambda.Env, logger *slog.Logger) (http.Handler, error) {
	// A stack may keep the witness's secret while its config has no witness.
	if env.Config.Witness == nil {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "this site's config has no witness", http.StatusNotFound)
		}), nil
	}
	if err := env.Config.Witness.ReadLogs(); err != nil {
		return nil, err
	}
	keys := awskeys.Source(env.AWS, os.Getenv("KILN_WITNESS_SECRET")).KeptIn(logstore.WitnessSeeds(env.Store.Objects), os.Getenv("KILN_SEED_MADE_HERE") == "true")
	return cosigner.New(context.Background(), cosigner.Options{
		Config:  env.Config.Witness,
		Keys:    keys,
		Store:   env.Store,
		ReadsAt: env.ReadURL,
		Health:  &cosigner.Health{Alarm: env.Alarm(logstore.ProblemMetric)},
		Metrics: env.Metrics,
		Alarm:   env.Alarm(lambda.WitnessAheadMetric),
		Logger:  logger,
		Now:     time.Now,
	})
}
