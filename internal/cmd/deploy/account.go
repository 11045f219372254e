package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/smithy-go"
)

// An account is CloudFormation in one region.
type account struct {
	client *cloudformation.Client
	region string
}

// A liveStack is what a deploy must keep.
type liveStack struct {
	status                    types.StackStatus
	parameters, tags, outputs map[string]string
}

func openAccount(ctx context.Context, region, profile string) (account, error) {
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithSharedConfigProfile(profile),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) { o.TokenProvider = stscreds.StdinTokenProvider }))
	if err != nil {
		return account{}, fmt.Errorf("reading your AWS settings: %w", err)
	}
	if cfg.Region == "" {
		return account{}, errors.New("your AWS settings name no region; give one, as in make deploy REGION=us-east-1")
	}
	return account{cloudformation.NewFromConfig(cfg), cfg.Region}, nil
}

// stack returns nil only if CloudFormation says that there is no such stack.
func (a account) stack(ctx context.Context, name string) (*liveStack, error) {
	out, err := a.client.DescribeStacks(ctx, &cloudformation.DescribeStacksInput{StackName: &name})
	// This has no code of its own, and SAM goes by the same words.
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && strings.Contains(refusal.ErrorMessage(), "Stack with id "+name+" does not exist") {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the stack %q in %s: %w", name, a.region, err)
	}
	// A first change set that was declined leaves a stack with nothing in it.
	if len(out.Stacks) == 0 || out.Stacks[0].StackStatus == types.StackStatusReviewInProgress {
		return nil, nil
	}
	live := &liveStack{out.Stacks[0].StackStatus, map[string]string{}, map[string]string{}, map[string]string{}}
	for _, o := range out.Stacks[0].Outputs {
		live.outputs[aws.ToString(o.OutputKey)] = aws.ToString(o.OutputValue)
	}
	for _, p := range out.Stacks[0].Parameters {
		live.parameters[aws.ToString(p.ParameterKey)] = aws.ToString(p.ParameterValue)
	}
	for _, tag := range out.Stacks[0].Tags {
		if key := aws.ToString(tag.Key); !strings.HasPrefix(key, "aws:") {
			live.tags[key] = aws.ToString(tag.Value)
		}
	}
	return live, nil
}

// checkUpdatable refuses a stack that isn't in working order, and names the next step.
func (a account) checkUpdatable(name string, live *liveStack) error {
	which := fmt.Sprintf("--stack-name %s --region %s", name, a.region)
	var advice string
	switch status := live.status; {
	case strings.HasSuffix(string(status), "_IN_PROGRESS"):
		advice = "wait until CloudFormation has finished, and deploy again"
	case status == types.StackStatusRollbackComplete, status == types.StackStatusRollbackFailed, status == types.StackStatusCreateFailed:
		advice = fmt.Sprintf("its first deploy failed, and its events say why. Run `sam delete %s`, and deploy again", which)
		if len(live.parameters) > 0 {
			// Without its Existing… parameters, a restored stack would get a new bucket and a new seed.
			given := maps.Clone(live.parameters)
			maps.DeleteFunc(given, func(_, value string) bool { return value == "" })
			advice += ". Its parameters go with it, so give those that you set in PARAMETERS again. They are:\n  " + strings.Join(formatPairs(given), "\n  ")
		}
	case status == types.StackStatusDeleteFailed:
		advice = fmt.Sprintf("it is partly deleted. Finish that with `sam delete %s`; docs/guides/deploy.md#retained-and-restored-storage says how to bring its logs back", which)
	case status == types.StackStatusUpdateRollbackFailed:
		advice = fmt.Sprintf("put right what its events name, run `aws cloudformation continue-update-rollback %s`, and deploy again", which)
	case status == types.StackStatusUpdateFailed:
		advice = fmt.Sprintf("its last update stopped half way. Run `aws cloudformation rollback-stack %s`, and deploy again", which)
	case strings.HasSuffix(string(status), "_FAILED"):
		advice = "put right what its events name, and deploy again"
	default:
		return nil
	}
	return fmt.Errorf("the stack %q in %s is %s, so it can't be updated: %s", name, a.region, live.status, advice)
}

// checkNoOtherStack keeps a clone that doesn't know its stack's name from starting
// the same origins again, under new keys.
func (a account) checkNoOtherStack(ctx context.Context) error {
	isSeed := func(o types.Output) bool { return aws.ToString(o.OutputKey) == "SeedSecretArn" }
	for pages := cloudformation.NewDescribeStacksPaginator(a.client, &cloudformation.DescribeStacksInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return fmt.Errorf("looking for a Kiln stack in %s: %w; name the stack, as in make deploy STACK=%s", a.region, err, defaultStack)
		}
		for _, s := range page.Stacks {
			if slices.ContainsFunc(s.Outputs, isSeed) {
				return fmt.Errorf("%s has a Kiln stack already; update it with make deploy STACK=%s, or give a new name to create another", a.region, aws.ToString(s.StackName))
			}
		}
	}
	return nil
}
