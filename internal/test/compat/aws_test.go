package compat

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// A dump is a stack's storage as AWS holds it. It is taken and put back with the
// SDK alone, so that a change to the store's layout can't hide in it.
type dump struct {
	Tables  map[string][]map[string]attribute `json:"tables"`
	Objects []object                          `json:"objects"`
}

// An attribute is a value in DynamoDB's JSON.
type attribute struct {
	S *string `json:",omitempty"`
	N *string `json:",omitempty"`
	B []byte  `json:",omitempty"`
}

type object struct {
	Key             string  `json:"key"`
	ContentType     *string `json:"content_type,omitempty"`
	ContentEncoding *string `json:"content_encoding,omitempty"`
	CacheControl    *string `json:"cache_control,omitempty"`
	Body            content `json:"body"`
}

// startAWS returns an empty stack whose store is the operator's, but for the writes
// that the bucket's policy leaves to the witness.
func startAWS(t *testing.T) *awstest.Backend {
	b := awstest.StartWith(t, awstest.LoadTemplate(t, map[string]string{"Witness": "true"}), nil)
	b.Store.Objects = byRole{b.Store.Objects, b}
	return b
}

func writerOf(key string) string {
	if strings.HasPrefix(key, "public/witness/") || strings.HasPrefix(key, "private/witness/seeds/") {
		return awstest.Witness
	}
	return awstest.Operator
}

type byRole struct {
	store.Objects
	backend *awstest.Backend
}

func (o byRole) Put(ctx context.Context, key string, object store.Object, etag string) (string, error) {
	if caller := writerOf(key); caller != awstest.Operator {
		return o.backend.StoreAs(caller).Objects.Put(ctx, key, object, etag)
	}
	return o.Objects.Put(ctx, key, object, etag)
}

func readDump(t *testing.T, dir string) dump {
	return must.Decode[dump](t, must.Read(t, dir, "aws.json"))
}

func tables(b *awstest.Backend) map[string]*string {
	return map[string]*string{"queue": &b.Names.QueueTable, "state": &b.Names.StateTable, "records": &b.Names.RecordsTable}
}

func clients(b *awstest.Backend) (*dynamodb.Client, *s3.Client) {
	cfg := b.Config(awstest.Operator)
	cfg.RequestChecksumCalculation, cfg.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
	return dynamodb.NewFromConfig(cfg), s3.NewFromConfig(cfg)
}

func dumpAWS(t *testing.T, b *awstest.Backend) dump {
	db, bucket := clients(b)
	d := dump{Tables: map[string][]map[string]attribute{}}
	for role, name := range tables(b) {
		page, err := db.Scan(t.Context(), &dynamodb.ScanInput{TableName: name})
		must.OK(t, err)
		if len(page.LastEvaluatedKey) > 0 {
			t.Fatalf("the %s table is too large for a fixture", role)
		}
		for _, stored := range page.Items {
			item := map[string]attribute{}
			for name, value := range stored {
				switch v := value.(type) {
				case *types.AttributeValueMemberS:
					item[name] = attribute{S: &v.Value}
				case *types.AttributeValueMemberN:
					item[name] = attribute{N: &v.Value}
				case *types.AttributeValueMemberB:
					item[name] = attribute{B: v.Value}
				default:
					t.Fatalf("a dump can't hold a %T", v)
				}
			}
			d.Tables[role] = append(d.Tables[role], item)
		}
	}
	listing, err := bucket.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &b.Names.Bucket})
	must.OK(t, err)
	for _, listed := range listing.Contents {
		o, err := bucket.GetObject(t.Context(), &s3.GetObjectInput{Bucket: &b.Names.Bucket, Key: listed.Key})
		must.OK(t, err)
		data, err := io.ReadAll(o.Body)
		must.OK(t, err)
		must.OK(t, o.Body.Close())
		d.Objects = append(d.Objects, object{*listed.Key, o.ContentType, o.ContentEncoding, o.CacheControl, contentOf(data)})
	}
	return d
}

func restoreAWS(t *testing.T, d dump) *awstest.Backend {
	b := startAWS(t)
	db, bucket := clients(b)
	for role, items := range d.Tables {
		for _, item := range items {
			stored := map[string]types.AttributeValue{}
			for name, v := range item {
				switch {
				case v.S != nil:
					stored[name] = &types.AttributeValueMemberS{Value: *v.S}
				case v.N != nil:
					stored[name] = &types.AttributeValueMemberN{Value: *v.N}
				default:
					stored[name] = &types.AttributeValueMemberB{Value: v.B}
				}
			}
			_, err := db.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: tables(b)[role], Item: stored})
			must.OK(t, err)
		}
	}
	for _, o := range d.Objects {
		_, err := bucket.PutObject(t.Context(), &s3.PutObjectInput{
			Bucket: &b.Names.Bucket, Key: &o.Key, Body: bytes.NewReader(o.Body.data()), IfNoneMatch: new("*"),
			ContentType: o.ContentType, ContentEncoding: o.ContentEncoding, CacheControl: o.CacheControl,
		}, func(options *s3.Options) { options.Credentials = b.Config(writerOf(o.Key)).Credentials })
		must.OK(t, err)
	}
	return b
}
