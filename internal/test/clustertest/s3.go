package clustertest

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/kiln-log/kiln/internal/test/must"
)

// SecretKey is the S3 server's. No output of Kiln's may hold it.
const SecretKey = "the-buckets-secret"

// An S3 is versitygw, which keeps each object as a file.
type S3 struct {
	// Dir has a folder for each bucket.
	Dir string
	// Endpoint is its URL.
	Endpoint string
	// Stop kills it.
	Stop func()

	port  string
	flags []string
}

// StartS3 starts a new server. With versions, its buckets can keep those.
func StartS3(c must.Cleaner, versions bool) *S3 {
	s := &S3{Dir: scratch(c), port: must.FreePort(c)}
	if s.Endpoint = "http://127.0.0.1:" + s.port; versions {
		s.flags = []string{"--versioning-dir", scratch(c)}
	}
	s.Start()
	c.Cleanup(func() { s.Stop() })
	return s
}

// Start starts a server that has stopped.
func (s *S3) Start() {
	args := append([]string{"--access", "kiln", "--secret", SecretKey, "--port", "127.0.0.1:" + s.port, "--keep-alive", "--quiet", "posix"}, s.flags...)
	cmd := exec.Command("versitygw", append(args, s.Dir)...)
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")
	s.Stop = listening(cmd, s.port)
}

// Env returns the variables with which the AWS SDK reaches the server, and nothing else.
func (s *S3) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL_S3=" + s.Endpoint, "AWS_ACCESS_KEY_ID=kiln", "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_REGION=", "AWS_DEFAULT_REGION=", "AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// Setenv puts [S3.Env] in a test's own environment.
func (s *S3) Setenv(t testing.TB) {
	for _, setting := range s.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

// Config returns the same as the SDK's settings.
func (s *S3) Config() aws.Config {
	return aws.Config{Region: "us-east-1", BaseEndpoint: &s.Endpoint, Credentials: credentials.NewStaticCredentialsProvider("kiln", SecretKey, "")}
}

// Client returns one for the server's owner.
func (s *S3) Client() *s3.Client {
	return s3.NewFromConfig(s.Config(), func(o *s3.Options) { o.UsePathStyle = true })
}

// NewBucket returns the name of an empty bucket.
func (s *S3) NewBucket() string {
	name := "kiln-" + strings.ToLower(rand.Text())
	must.Get(s.Client().CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: &name}))
	return name
}
