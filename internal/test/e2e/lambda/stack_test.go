//go:build e2e

package lambda

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/kmstest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// maxEventBytes is Lambda's limit on a synchronous invocation.
const maxEventBytes = 6 << 20

// A stack is template.yaml on this machine. Its schedule fires only when told to.
type stack struct {
	*awstest.Backend
	client
	readURL             string
	template            awstest.Template
	bucket              *s3.Client
	addEntry, sequencer *host
	// witness is nil until runWitness.
	witness *host
	// dropWakes makes Lambda accept asynchronous events and lose them.
	dropWakes atomic.Bool
	woken     sync.WaitGroup
	vault     kmstest.Server
	// front, once it is set, stands before the gateway and the CDN.
	front atomic.Pointer[func(http.ResponseWriter, *http.Request, http.Handler)]
}

// start runs a stack on dynalite, and on gofakes3 unless services has an "s3".
func start(t testing.TB, services map[string]http.Handler) *stack {
	t.Helper()
	return startWith(t, nil, services)
}

// startWith is start, with values for the template's parameters.
func startWith(t testing.TB, parameters map[string]string, services map[string]http.Handler) *stack {
	t.Helper()
	s := &stack{template: awstest.LoadTemplate(t, parameters)}
	vault := &s.vault
	seed := rand.Text() + rand.Text()
	vault.PutSecret(s.template.Output("SeedSecretArn"), []byte(seed))
	all := map[string]http.Handler{"dynamodb": dynalite(t), "secretsmanager": vault, "lambda": http.HandlerFunc(s.serveInvoke)}
	maps.Copy(all, services)
	s.Backend = awstest.StartWith(t, s.template, all)
	s.bucket = s3.NewFromConfig(s.Config(awstest.Operator), func(o *s3.Options) { o.DisableLogOutputChecksumValidationSkipped = true })

	gateway, cdn := s.listen(s.serveGateway), s.listen(s.cdn(t))
	s.client, s.readURL = client{logtest.At(t, gateway.URL)}, cdn.URL
	s.addEntry, s.sequencer = s.newHost(t, awstest.AddEntry), s.newHost(t, awstest.Sequencer)
	t.Cleanup(func() {
		s.dropWakes.Store(true)
		s.addEntry.close()
		s.sequencer.close()
		gateway.Close()
		cdn.Close()
		s.woken.Wait()
		// Only a test of the bucket's policy has the operator refused.
		ofOperator := func(denial string) bool { return strings.Contains(denial, "denies "+awstest.Operator) }
		if denied := slices.DeleteFunc(s.Denied(), ofOperator); len(denied) > 0 {
			t.Errorf("the template's policies denied: %q", denied)
		}
		for _, l := range append(s.addEntry.logged(""), s.sequencer.logged("")...) {
			if strings.Contains(l.Text, seed) {
				t.Error("a log line holds the seed")
			} else if t.Failed() && l.Level != "DEBUG" {
				t.Log(l.Text)
			}
		}
	})
	return s
}

func (s *stack) listen(service http.HandlerFunc) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if front := s.front.Load(); front != nil {
			(*front)(w, r, service)
		} else {
			service(w, r)
		}
	}))
}

// pack gives the functions another config, and ends their instances.
func (s *stack) pack(t testing.TB, files map[string][]byte) {
	s.woken.Wait()
	for function, h := range map[string]*host{awstest.AddEntry: s.addEntry, awstest.Sequencer: s.sequencer, awstest.Witness: s.witness} {
		if h != nil {
			h.dir = must.Dir(t, files)
			must.OK(t, os.Symlink(filepath.Join(artifact(t, function), "bootstrap"), filepath.Join(h.dir, "bootstrap")))
			h.cool()
		}
	}
}

func (s *stack) newHost(t testing.TB, function string) *host {
	properties := s.template.Properties(function)
	timeout, err := time.ParseDuration(properties.At("Timeout").String() + "s")
	must.OK(t, err)
	env := map[string]string{
		"AWS_REGION": awstest.Region, "AWS_ACCESS_KEY_ID": function, "AWS_SECRET_ACCESS_KEY": "dummy",
		"AWS_ENDPOINT_URL": s.URL, "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_LAMBDA_LOG_LEVEL": properties.At("LoggingConfig", "ApplicationLogLevel").String(),
	}
	onLoopback := strings.NewReplacer(s.template.Output("WriteURL"), s.client.URL, s.template.Output("ReadURL"), s.readURL)
	for name, value := range s.template.Environment(function) {
		env[name] = onLoopback.Replace(value)
	}
	return &host{dir: artifact(t, function), env: env, timeout: timeout}
}

// schedule sends the schedule's event, and waits until the sequencer is idle.
func (s *stack) schedule() error {
	input := s.template.Properties(awstest.Sequencer).At("Events", "EveryMinute", "Properties", "Input")
	_, err := s.sequencer.invoke([]byte(input.String()))
	return err
}

// serveInvoke is Lambda's Invoke. The policy admits only calls for the sequencer.
func (s *stack) serveInvoke(w http.ResponseWriter, r *http.Request) {
	event, err := io.ReadAll(r.Body)
	if err != nil || r.Header.Get("X-Amz-Invocation-Type") != "Event" {
		http.Error(w, "a wake must be asynchronous", http.StatusBadRequest)
		return
	}
	if !s.dropWakes.Load() {
		s.woken.Go(func() { _, _ = s.sequencer.invoke(event) })
	}
	w.WriteHeader(http.StatusAccepted)
}

var textType = regexp.MustCompile(`(?i)^(text/|application/(json|xml|javascript))`)

// serveGateway is an HTTP API with payload format 2.0. Like the real one, it
// damages a text body that isn't UTF-8.
func (s *stack) serveGateway(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	headers := map[string]string{}
	for name, values := range r.Header {
		headers[strings.ToLower(name)] = strings.Join(values, ",")
	}
	event := map[string]any{
		"version": s.template.Properties("ApiIntegration").At("PayloadFormatVersion").String(), "routeKey": "$default",
		"rawPath": r.URL.Path, "rawQueryString": r.URL.RawQuery, "headers": headers, "isBase64Encoded": false,
		"requestContext": map[string]any{
			"stage": s.template.Properties("ApiStage").At("StageName").String(), "requestId": rand.Text(), "domainName": r.Host,
			"http": map[string]any{"method": r.Method, "path": r.URL.Path, "sourceIp": "127.0.0.1"},
		},
	}
	if textType.MatchString(r.Header.Get("Content-Type")) {
		event["body"] = string(body)
	} else if len(body) > 0 {
		event["body"], event["isBase64Encoded"] = body, true
	}
	payload, _ := json.Marshal(event)
	if len(payload) > maxEventBytes {
		http.Error(w, `{"message":"Request Entity Too Large"}`, http.StatusRequestEntityTooLarge)
		return
	}

	var answer struct {
		StatusCode      int
		Headers         map[string]string
		Body            string
		IsBase64Encoded bool
	}
	out, err := s.target(r).invoke(payload)
	if err == nil {
		err = json.Unmarshal(out, &answer)
	}
	if body = []byte(answer.Body); err == nil && answer.IsBase64Encoded {
		body, err = base64.StdEncoding.DecodeString(answer.Body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	for name, value := range answer.Headers {
		// API Gateway may rename this one, so no client may count on its name.
		if strings.EqualFold(name, "WWW-Authenticate") {
			name = "x-amzn-Remapped-" + name
		}
		w.Header().Set(name, value)
	}
	w.WriteHeader(answer.StatusCode)
	_, _ = w.Write(body)
}
