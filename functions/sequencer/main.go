// Command sequencer is the Lambda function that runs rounds. The schedule starts
// it for every log, add-entry wakes it for one, and a timer starts it for heartbeats.
package main

import (
	"context"
	"net/http"
	"os"
	"time"

	runtime "github.com/aws/aws-lambda-go/lambda"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/host/timer"
	"github.com/kiln-log/kiln/internal/keys/awskeys"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/search/indexer"
)

func main() {
	logger := lambda.NewLogger(os.Stdout)
	env, err := lambda.Load(kinds.All(), "KILN_WRITE_URL", "KILN_SEED_SECRET")
	if err != nil {
		lambda.Fatal(logger, err)
	}
	timerURL := os.Getenv("KILN_TIMER_URL")
	keys := awskeys.Source(env.AWS, os.Getenv("KILN_SEED_SECRET")).KeptIn(logstore.LogSeeds(env.Store.Objects), os.Getenv("KILN_SEED_MADE_HERE") == "true")
	shared := sequencer.Env{
		Store:          env.Store,
		Keys:           keys,
		Domain:         os.Getenv("KILN_DOMAIN"),
		SubmissionBase: os.Getenv("KILN_WRITE_URL"),
		MonitoringBase: env.ReadURL,
		NoPrivateLogs:  os.Getenv("KILN_PRIVATE_LOGS") != "true",
		Timed:          timerURL != "",
		Page:           explorer.Page,
		HTTP:           &http.Client{},
		Metrics:        env.Metrics,
		Logger:         logger,
		Now:            time.Now,
	}
	m := timer.Wrap(manager.New(env.Config, shared, indexer.New(shared, indexer.OnSchedule()), keeper.New(shared, keeper.OnSchedule())), env.AWS, timerURL)
	runtime.Start(func(ctx context.Context, event lambda.Event) error {
		stop := wait.Every(time.Minute, env.Metrics.Flush)
		defer stop()
		err := event.Run(ctx, m)
		if err != nil {
			logger.ErrorContext(ctx, "the run failed", "error", err)
		}
		return err
	})
}
