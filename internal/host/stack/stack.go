// Package stack finds a deployed stack's storage, for its operator's commands, and
// checks and packs a config for its functions.
package stack

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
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

// Settings returns the user's AWS settings, which must name a region.
func Settings(ctx context.Context, options ...func(*awsconfig.LoadOptions) error) (aws.Config, error) {
	cfg, err := awsconfig.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return cfg, fmt.Errorf("reading your AWS settings: %w", err)
	}
	if cfg.Region == "" {
		return cfg, errors.New("your AWS settings name no region; set AWS_REGION to the stack's, as in AWS_REGION=us-east-1")
	}
	return cfg, nil
}

// A Description is what CloudFormation says of a stack. Its tags leave out AWS's own.
type Description struct {
	Status                    types.StackStatus
	Parameters, Tags, Outputs map[string]string
}

// Describe asks CloudFormation about the stack of that name.
func Describe(ctx context.Context, cfg aws.Config, name string) (Description, error) {
	out, err := cloudformation.NewFromConfig(cfg).DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &name})
	if err != nil {
		return Description{}, fmt.Errorf("reading the stack %q in %s: %w", name, cfg.Region, err)
	} else if len(out.Stacks) == 0 {
		return Description{}, nil
	}
	found := out.Stacks[0]
	d := Description{found.StackStatus, map[string]string{}, map[string]string{}, map[string]string{}}
	for _, o := range found.Outputs {
		d.Outputs[aws.ToString(o.OutputKey)] = aws.ToString(o.OutputValue)
	}
	for _, p := range found.Parameters {
		d.Parameters[aws.ToString(p.ParameterKey)] = aws.ToString(p.ParameterValue)
	}
	for _, tag := range found.Tags {
		if key := aws.ToString(tag.Key); !strings.HasPrefix(key, "aws:") {
			d.Tags[key] = aws.ToString(tag.Value)
		}
	}
	return d, nil
}

// Find returns the stack of that name, in the account and region of the user's settings.
func Find(ctx context.Context, name string) (*Stack, error) {
	cfg, err := Settings(ctx)
	if err != nil {
		return nil, err
	}
	return Open(ctx, cfg, name)
}

// Open is [Find] with other settings.
func Open(ctx context.Context, cfg aws.Config, name string) (*Stack, error) {
	d, err := Describe(ctx, cfg, name)
	if err != nil {
		return nil, err
	}
	outputs, restored := d.Outputs, d.Parameters["ExistingSeedSecretArn"] != "" || d.Parameters["ExistingBucket"] != ""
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
