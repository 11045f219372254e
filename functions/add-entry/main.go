// Command add-entry is the Lambda function behind the HTTP API. It queues
// entries, wakes the sequencer, and waits for receipts. It holds no signing key.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"time"

	runtime "github.com/aws/aws-lambda-go/lambda"

	"github.com/kiln-log/kiln/internal/core/access"
	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/explorer"
	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/kind/kinds"
)

func main() {
	logger := lambda.NewLogger(os.Stdout)
	env, err := lambda.Load(kinds.All(), "KILN_SEQUENCER")
	if err != nil {
		lambda.Fatal(logger, err)
	}
	handler := frontend.New(frontend.Options{
		Config:      env.Config,
		Store:       env.Store,
		Waker:       lock.NewWaker(env.Store.State, lambda.Invoker(env.AWS, os.Getenv("KILN_SEQUENCER")), time.Now),
		ReadsAt:     env.ReadURL,
		PassKey:     access.PassKey(os.Getenv("KILN_PASS_KEY")),
		PrivatePage: explorer.PrivatePage,
		Metrics:     env.Metrics,
		Logger:      logger,
		Now:         time.Now,
		Rand:        rand.Reader,
	})
	runtime.Start(func(ctx context.Context, event *lambda.Request) (lambda.Response, error) {
		event = cmp.Or(event, new(lambda.Request)) // It is nil for a JSON null.
		// A line for each request would cost as much as Lambda's own fee for it.
		defer env.Metrics.FlushAfter(time.Minute)
		return lambda.Serve(frontend.WithRequestID(ctx, event.RequestContext.RequestID), handler, event)
	})
}
