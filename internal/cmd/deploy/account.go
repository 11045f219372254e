package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/smithy-go"

	"github.com/kiln-log/kiln/internal/host/stack"
)

// describe returns an empty description only if CloudFormation says that there is no such stack.
func describe(ctx context.Context, cfg aws.Config, name string) (stack.Description, error) {
	live, err := stack.Describe(ctx, cfg, name)
	// This has no code of its own, and SAM goes by the same words.
	refusal, refused := errors.AsType[smithy.APIError](err)
	absent := refused && strings.Contains(refusal.ErrorMessage(), "Stack with id "+name+" does not exist")
	// A first change set that was declined leaves a stack with nothing in it.
	if absent || live.Status == types.StackStatusReviewInProgress {
		return stack.Description{}, nil
	}
	return live, err
}

// checkUpdatable refuses a stack that isn't in working order, and names the next step.
func checkUpdatable(name, region string, live stack.Description) error {
	which := fmt.Sprintf("--stack-name %s --region %s", name, region)
	var advice string
	switch status := live.Status; {
	case strings.HasSuffix(string(status), "_IN_PROGRESS"):
		advice = "wait until CloudFormation has finished, and deploy again"
	case status == types.StackStatusRollbackComplete, status == types.StackStatusRollbackFailed, status == types.StackStatusCreateFailed:
		advice = fmt.Sprintf("its first deploy failed, and its events say why. Run `sam delete %s`, and deploy again", which)
		if len(live.Parameters) > 0 {
			// Without its Existing… parameters, a restored stack would get a new bucket and a new seed.
			given := maps.Clone(live.Parameters)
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
	return fmt.Errorf("the stack %q in %s is %s, so it can't be updated: %s", name, region, live.Status, advice)
}

// checkNoOtherStack keeps a clone that doesn't know its stack's name from starting
// the same origins again, under new keys.
func checkNoOtherStack(ctx context.Context, cfg aws.Config) error {
	isSeed := func(o types.Output) bool { return aws.ToString(o.OutputKey) == "SeedSecretArn" }
	for pages := cloudformation.NewDescribeStacksPaginator(cloudformation.NewFromConfig(cfg), &cloudformation.DescribeStacksInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return fmt.Errorf("looking for a Kiln stack in %s: %w; name the stack, as in make deploy STACK=%s", cfg.Region, err, defaultStack)
		}
		for _, s := range page.Stacks {
			if slices.ContainsFunc(s.Outputs, isSeed) {
				return fmt.Errorf("%s has a Kiln stack already; update it with make deploy STACK=%s, or give a new name to create another", cfg.Region, aws.ToString(s.StackName))
			}
		}
	}
	return nil
}
