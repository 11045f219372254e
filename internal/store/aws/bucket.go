package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/kiln-log/kiln/internal/store"
)

// A Bucket is the objects below a prefix of any S3-compatible bucket, with no tables beside it.
type Bucket struct{ objects }

// NewBucket returns one, and makes no call. prefix is empty or ends in a slash. If cfg has an endpoint
// of its own, the bucket is addressed by path, and needs no region. Its objects get no tags, which would
// need a permission more.
func NewBucket(cfg aws.Config, name, prefix string) (*Bucket, error) {
	client := s3Client(cfg, func(o *s3.Options) {
		if o.BaseEndpoint != nil {
			o.UsePathStyle, o.Region = true, cmp.Or(o.Region, "us-east-1")
		}
	})
	switch o := client.Options(); {
	case o.Region == "":
		return nil, errors.New("no region or endpoint is set for the bucket; set AWS_REGION, or for a store other than AWS's, AWS_ENDPOINT_URL_S3")
	case o.BaseEndpoint != nil && !isEndpoint(*o.BaseEndpoint):
		return nil, errors.New("the bucket's endpoint must be a URL with no user or password, such as https://s3.example.com; set AWS_ENDPOINT_URL_S3 to one")
	default:
		return &Bucket{objects{client: client, bucket: name, prefix: prefix}}, nil
	}
}

func isEndpoint(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && !strings.Contains(text, "@")
}

// Endpoint returns the URL of the bucket's store, or nothing for AWS's.
func (b *Bucket) Endpoint() string {
	return strings.TrimRight(strings.ToLower(aws.ToString(b.client.Options().BaseEndpoint)), "/")
}

// IsPublic reports whether an object that exists can be read with no credentials.
func (b *Bucket) IsPublic(ctx context.Context, key string) (bool, error) {
	anyone := b.objects
	anyone.client = s3.New(b.client.Options(), func(o *s3.Options) { o.Credentials = aws.AnonymousCredentials{} })
	_, _, err := anyone.Get(ctx, key)
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok && isDenial(reply.HTTPStatusCode()) || errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// isDenial has the statuses with which stores refuse a stranger. Another, such as 429, says nothing of access.
func isDenial(status int) bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, status)
}

// KeepsVersions reports whether the bucket keeps a version of some object that starts with a prefix for good,
// once that is replaced or deleted.
func (b *Bucket) KeepsVersions(ctx context.Context, prefix string) (bool, error) {
	// A store that doesn't know these calls has no versions, or no rules.
	isNone := func(err error) bool {
		return slices.Contains([]string{"NotImplemented", "VersioningNotConfigured", "NoSuchLifecycleConfiguration"}, errorCode(err))
	}
	versioning, err := call(ctx, bucketTimeout, b.client.GetBucketVersioning, &s3.GetBucketVersioningInput{Bucket: &b.bucket})
	if isNone(err) || err == nil && versioning.Status == "" {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("asking whether s3://%s keeps versions: %w", b.bucket, err)
	}
	lifecycle, err := call(ctx, bucketTimeout, b.client.GetBucketLifecycleConfiguration, &s3.GetBucketLifecycleConfigurationInput{Bucket: &b.bucket})
	if isNone(err) {
		return true, nil
	} else if err != nil {
		return false, fmt.Errorf("reading the lifecycle rules of s3://%s: %w", b.bucket, err)
	}
	return !slices.ContainsFunc(lifecycle.Rules, func(rule types.LifecycleRule) bool { return endsVersions(rule, b.prefix+prefix) }), nil
}

// endsVersions reports whether a rule deletes every old version of every object below a prefix.
func endsVersions(rule types.LifecycleRule, prefix string) bool {
	expiry, filter := rule.NoncurrentVersionExpiration, cmp.Or(rule.Filter, &types.LifecycleRuleFilter{})
	byPrefixAlone := filter.And == nil && filter.Tag == nil && filter.ObjectSizeGreaterThan == nil && filter.ObjectSizeLessThan == nil
	covered := strings.HasPrefix(prefix, aws.ToString(cmp.Or(filter.Prefix, rule.Prefix))) //nolint:staticcheck // Older rules have only that field.
	return rule.Status == types.ExpirationStatusEnabled && expiry != nil && aws.ToInt32(expiry.NewerNoncurrentVersions) == 0 && byPrefixAlone && covered
}
