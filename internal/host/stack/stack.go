// Package stack finds a deployed stack's storage, for its operator's commands, and
// checks and packs a config for its functions.
package stack

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/keys"
	"github.com/kiln-log/kiln/internal/keys/awskeys"
	"github.com/kiln-log/kiln/internal/store"
	awsstore "github.com/kiln-log/kiln/internal/store/aws"
)

// A Stack is a deployed Kiln.
type Stack struct {
	AWS      aws.Config
	Store    store.Store
	WriteURL string
	ReadURL  string
	// SeedSecret is the ARN of the secret that keys are derived from.
	SeedSecret string
	// restored means that the stack was given its seed or its bucket.
	restored bool
}

// Find returns the stack of that name, in the account and region of the user's settings.
func Find(ctx context.Context, name string) (*Stack, error) {
	cfg, err := awsconfig.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading your AWS settings: %w", err)
	}
	if cfg.Region == "" {
		return nil, errors.New("your AWS settings name no region; set AWS_REGION to the stack's")
	}
	return Open(ctx, cfg, name)
}

// Open is [Find] with other settings.
func Open(ctx context.Context, cfg aws.Config, name string) (*Stack, error) {
	described, err := cloudformation.NewFromConfig(cfg).DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &name})
	if err != nil {
		return nil, fmt.Errorf("reading the stack %q in %s: %w", name, cfg.Region, err)
	}
	outputs, restored := map[string]string{}, false
	for _, stack := range described.Stacks {
		for _, p := range stack.Parameters {
			key := aws.ToString(p.ParameterKey)
			restored = restored || (key == "ExistingSeedSecretArn" || key == "ExistingBucket") && aws.ToString(p.ParameterValue) != ""
		}
		for _, output := range stack.Outputs {
			outputs[aws.ToString(output.OutputKey)] = aws.ToString(output.OutputValue)
		}
	}
	for _, key := range []string{"BucketName", "QueueTableName", "StateTableName", "RecordsTableName", "SeedSecretArn"} {
		if outputs[key] == "" {
			return nil, fmt.Errorf("the stack %q has no output %s; name a Kiln stack that has finished deploying", name, key)
		}
	}
	names := awsstore.Names{
		Bucket: outputs["BucketName"], QueueTable: outputs["QueueTableName"],
		StateTable: outputs["StateTableName"], RecordsTable: outputs["RecordsTableName"],
	}
	return &Stack{AWS: cfg, Store: awsstore.New(cfg, names), WriteURL: outputs["WriteURL"], ReadURL: outputs["ReadURL"], SeedSecret: outputs["SeedSecretArn"], restored: restored}, nil
}

// Keys returns the source of the stack's keys.
func (s *Stack) Keys() keys.Source {
	source := awskeys.Source(s.AWS, s.SeedSecret)
	if s.restored {
		return source.KeptIn(logstore.LogSeeds(s.Store.Objects), false)
	}
	return source
}

// Concurrency returns how many Lambda instances the account may run at once in the
// stack's region, and how many of those the functions without a reservation share.
func (s *Stack) Concurrency(ctx context.Context) (limit, unreserved int, err error) {
	settings, err := lambda.NewFromConfig(s.AWS).GetAccountSettings(ctx, &lambda.GetAccountSettingsInput{})
	if err != nil {
		return 0, 0, err
	}
	if settings.AccountLimit == nil {
		return 0, 0, errors.New("the account's settings name no Lambda limit")
	}
	return int(settings.AccountLimit.ConcurrentExecutions), int(aws.ToInt32(settings.AccountLimit.UnreservedConcurrentExecutions)), nil
}
