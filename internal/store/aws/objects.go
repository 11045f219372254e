package aws

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/kiln-log/kiln/internal/store"
)

const (
	// maxObjectBytes is above the largest bundle of any kind.
	maxObjectBytes = 128 << 20
	// maxKeys is the most keys that S3 lists or deletes in one call.
	maxKeys = 1000
)

type objects struct {
	client *s3.Client
	// prefix is empty or ends in a slash. It comes before every key in the bucket.
	bucket, prefix string
	tags           bool
}

func (o objects) Get(ctx context.Context, key string) ([]byte, string, error) {
	key = o.prefix + key
	// The timeout covers the body too, so this can't go through call.
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	out, err := o.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &o.bucket, Key: &key})
	// A missing bucket is a 404 too, and is no miss.
	if errorCode(err) == "NoSuchKey" {
		err = store.ErrNotFound
	}
	var data []byte
	if err == nil {
		defer out.Body.Close()
		data, err = readCapped(out.Body, aws.ToInt64(out.ContentLength))
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading s3://%s/%s: %w", o.bucket, key, markBusy(err))
	}
	if aws.ToString(out.ContentEncoding) == "gzip" {
		if data, err = decompress(data); err != nil {
			data = damaged()
		}
	}
	return data, aws.ToString(out.ETag), nil
}

func readCapped(r io.Reader, expected int64) ([]byte, error) {
	b := bytes.NewBuffer(make([]byte, 0, min(max(expected, 0), maxObjectBytes)+bytes.MinRead))
	n, err := b.ReadFrom(io.LimitReader(r, maxObjectBytes+1))
	if n > maxObjectBytes {
		return damaged(), nil
	}
	return b.Bytes(), err
}

func decompress(data []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return readCapped(r, int64(len(data)))
}

func compress(data []byte) []byte {
	var b bytes.Buffer
	// The level is valid and the buffer takes everything, so nothing here fails.
	w, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Close()
	return b.Bytes()
}

func (o objects) Put(ctx context.Context, key string, object store.Object, etag string) (string, error) {
	key = o.prefix + key
	in := &s3.PutObjectInput{
		Bucket: &o.bucket, Key: &key,
		ContentType: optional(object.ContentType), CacheControl: optional(object.CacheControl),
		IfMatch: optional(etag),
	}
	if etag == "" {
		in.IfNoneMatch = new("*")
	}
	// A lifecycle rule can't match the end of a key, so the template's goes by this tag.
	if o.tags && path.Base(key) == "checkpoint" {
		in.Tagging = new("kiln=checkpoint")
	}
	data := object.Data
	if object.Gzip {
		data, in.ContentEncoding = compress(data), new("gzip")
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	sum.Write(data)
	in.Body, in.ChecksumCRC32C = bytes.NewReader(data), new(base64.StdEncoding.EncodeToString(sum.Sum(nil)))

	out, err := call(ctx, bucketTimeout, o.client.PutObject, in)
	// If-Match on a missing key is a 404, where any other mismatch is a 412.
	if code := errorCode(err); code == "PreconditionFailed" || code == "NoSuchKey" {
		err = store.ErrConflict
	}
	if err != nil {
		return "", fmt.Errorf("writing s3://%s/%s: %w", o.bucket, key, err)
	}
	return aws.ToString(out.ETag), nil
}

func (o objects) List(ctx context.Context, prefix, after string, limit int) ([]store.Listed, error) {
	var listed []store.Listed
	if prefix = o.prefix + prefix; after != "" {
		after = o.prefix + after
	}
	in := &s3.ListObjectsV2Input{Bucket: &o.bucket, Prefix: &prefix, StartAfter: optional(after)}
	for len(listed) < limit {
		in.MaxKeys = new(int32(min(limit-len(listed), maxKeys)))
		out, err := call(ctx, bucketTimeout, o.client.ListObjectsV2, in)
		if err != nil {
			return nil, fmt.Errorf("listing s3://%s/%s: %w", o.bucket, prefix, err)
		}
		for _, object := range out.Contents {
			listed = append(listed, store.Listed{Key: strings.TrimPrefix(aws.ToString(object.Key), o.prefix), Modified: aws.ToTime(object.LastModified), Size: aws.ToInt64(object.Size)})
		}
		// A page can be short, or empty, where old versions were skipped.
		if !aws.ToBool(out.IsTruncated) {
			break
		}
		in.ContinuationToken, in.StartAfter = out.NextContinuationToken, nil
	}
	return listed, nil
}

func (o objects) Delete(ctx context.Context, keys []string) error {
	for batch := range slices.Chunk(keys, maxKeys) {
		ids := make([]types.ObjectIdentifier, len(batch))
		for i := range batch {
			ids[i].Key = new(o.prefix + batch[i])
		}
		out, err := call(ctx, bucketTimeout, o.client.DeleteObjects, &s3.DeleteObjectsInput{
			Bucket: &o.bucket, Delete: &types.Delete{Objects: ids, Quiet: new(true)},
		})
		// The call is a 200 even when every one of its keys was refused.
		if err == nil && len(out.Errors) > 0 {
			first := out.Errors[0]
			err = markBusy(fmt.Errorf("%d failed, the first being %s: %w", len(out.Errors), aws.ToString(first.Key),
				&smithy.GenericAPIError{Code: aws.ToString(first.Code), Message: aws.ToString(first.Message)}))
		}
		if err != nil {
			return fmt.Errorf("deleting %d objects of s3://%s: %w", len(batch), o.bucket, err)
		}
	}
	return nil
}

func errorCode(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
