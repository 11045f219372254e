package lambda

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/kiln-log/kiln/internal/config"
)

// wakeTimeout is short, because a writer waits for it and the schedule is there
// if it fails.
const wakeTimeout = 3 * time.Second

// An Event starts the sequencer. {"log": "name"} wakes it for one log, one with
// records is the heartbeat timer's, and any other is the schedule's.
type Event struct {
	Log     *string    `json:"log"`
	Records []struct{} `json:",omitempty"`
}

// A Sequencer has a method for each type of [Event].
type Sequencer interface {
	RunWoken(ctx context.Context, log string) error
	RunHeartbeats(ctx context.Context) error
	RunScheduled(ctx context.Context) error
}

// Run calls the method that the event asks for.
func (e Event) Run(ctx context.Context, s Sequencer) error {
	switch {
	case len(e.Records) > 0:
		return s.RunHeartbeats(ctx)
	case e.Log == nil:
		return s.RunScheduled(ctx)
	}
	err := s.RunWoken(ctx, *e.Log)
	if errors.Is(err, config.ErrUnknownLog) {
		return fmt.Errorf("404: %w", err)
	}
	return err
}

// Invoker returns what wakes the sequencer for a log, without waiting for it.
func Invoker(cfg aws.Config, sequencer string) func(ctx context.Context, log string) error {
	client := lambda.NewFromConfig(cfg)
	return func(ctx context.Context, log string) error {
		payload, _ := json.Marshal(Event{Log: &log}) // It can't fail on a string.
		ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
		defer cancel()
		_, err := client.Invoke(ctx, &lambda.InvokeInput{FunctionName: &sequencer, InvocationType: types.InvocationTypeEvent, Payload: payload})
		if err != nil {
			return fmt.Errorf("invoking %s: %w", sequencer, err)
		}
		return nil
	}
}
