// Package timer starts the sequencer on the second, for heartbeats, which a schedule
// that fires anywhere within its minute can't.
//
// Each scheduled run sends a delayed SQS message for every heartbeat of the next few
// minutes, and Lambda runs the sequencer as each appears. That run sends none, so no
// chain forms for Lambda's recursion limit to cut, and none can break. Nothing is
// stored: a new instance sends some again, and a run with nothing due only reads.
//
// Up to three scheduled runs in a row can therefore be lost with no effect. If the schedule
// stops for longer, heartbeats end a [Horizon] after its last run, and resume with its next.
// A checkpoint can pass 60 s of age if a message is late, lost or throttled, or if a heartbeat
// takes over 3 s, as with slow witnesses, or in a log that gets only repeats and waits out a
// long interval. The next message or scheduled run then signs. If no message is delivered at
// all, a checkpoint can get three minutes old. None of this affects an SCT.
package timer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/kiln-log/kiln/internal/core/manager"
)

const (
	// Horizon is how far ahead heartbeats are set, and so how long they outlast the
	// schedule. The queue must keep a message for longer.
	Horizon = 5 * time.Minute
	// timeout is short, as the rest of the run waits, and the next sets what is left.
	timeout = 3 * time.Second
	// longestRun ends a run before the next heartbeat, though it finds its log busy.
	longestRun = 45 * time.Second
)

// A Manager is a [manager.Manager] whose scheduled runs also set the timer.
type Manager struct {
	*manager.Manager
	client   *sqs.Client
	queueURL string
	// last is the latest heartbeat that this instance has set.
	last time.Time
}

// Wrap adds a timer to a manager, unless the queue's URL is empty.
func Wrap(m *manager.Manager, cfg aws.Config, queueURL string) *Manager {
	return &Manager{Manager: m, client: sqs.NewFromConfig(cfg), queueURL: queueURL}
}

// RunScheduled sets the timer, and serves the logs even if that fails.
func (m *Manager) RunScheduled(ctx context.Context) error {
	return errors.Join(m.set(ctx), m.Manager.RunScheduled(ctx))
}

// RunHeartbeats neither fails nor lasts, as either would make Lambda hold back the
// queue's next messages, and with them other logs' heartbeats. The manager has logged
// any failure, and made a problem of one that lasts.
func (m *Manager) RunHeartbeats(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, longestRun)
	defer cancel()
	_ = m.Manager.RunHeartbeats(ctx)
	return nil
}

func (m *Manager) set(ctx context.Context) error {
	if m.queueURL == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	now := time.Now()
	if m.last.Before(now) {
		m.last = now
	}
	for {
		next := m.NextHeartbeat(m.last)
		if next.IsZero() || next.Sub(now) > Horizon {
			return nil
		}
		// A delay is in whole seconds, and a run that came early would find nothing due.
		delay := int32(max(math.Ceil(time.Until(next).Seconds()), 0))
		in := &sqs.SendMessageInput{QueueUrl: &m.queueURL, MessageBody: new("heartbeat"), DelaySeconds: delay}
		if _, err := m.client.SendMessage(ctx, in); err != nil {
			return fmt.Errorf("setting the timer for heartbeats: %w", err)
		}
		m.last = next
	}
}
