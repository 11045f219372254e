package lambda_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/core/frontend"
	"github.com/kiln-log/kiln/internal/core/lock"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/keys/awskeys"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/kmstest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

const importedARN = "arn:aws:secretsmanager:us-east-1:123456789012:secret:imported-AbCdEf"

const asEraser = "Authorization: Bearer eraser"

var trailSettings = fmt.Sprintf(`kind: trail, writers: anyone, interval: 10ms, shards: 1, retention: 900s, search: {fields: [a]},
    erasers: [{name: e, token_sha256: "%x"}]`, sha256.Sum256([]byte("eraser")))

// The proxy refuses whatever a policy doesn't allow, and notes each grant that a
// call needed. So this takes the functions down every path that calls AWS.
func TestPoliciesGrantWhatTheFunctionsUseAndNoMore(t *testing.T) {
	t.Parallel()
	var vault kmstest.Server
	kmsARN, _ := vault.CreateKey(awstest.Region, checkpoint.Ed25519)
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	must.OK(t, err)
	vault.PutSecret(importedARN, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	template := awstest.LoadTemplate(t, map[string]string{"KmsKeyArns": kmsARN, "KeySecretArns": importedARN, "PrivateLogs": "true"})
	seedARN := template.Environment(awstest.Sequencer)["KILN_SEED_SECRET"]
	vault.PutSecret(seedARN, bytes.Repeat([]byte("s"), 64))
	accept := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) })
	b := awstest.StartWith(t, template, map[string]http.Handler{"kms": &vault, "secretsmanager": &vault, "lambda": accept})

	// The clock starts at noon, so that the inception date holds throughout.
	skew := time.Until(time.Now().UTC().Truncate(24 * time.Hour).Add(12 * time.Hour))
	now := func() time.Time { return time.Now().Add(skew) }
	stack := logtest.New(t, logtest.Options{
		Store: b.StoreAs(awstest.Sequencer), Keys: awskeys.Source(b.Config(awstest.Sequencer), seedARN), Now: now,
		Config: fmt.Sprintf(`logs:
  demo: {origin: example.com/demo, writers: anyone, interval: 10ms, shards: 1, search: {fields: [a]}}
  hidden: {origin: example.com/hidden, writers: anyone, interval: 10ms, shards: 1, search: {fields: [a]}, readers: [{name: a, token_sha256: "%064d"}]}
  own: {origin: example.com/own, writers: anyone, shards: 1, inception: %s, keys: [{kms: %q}, {secret: %q}]}
  trail: {origin: example.com/trail, readers: anyone, %[5]s}
  hidden-trail: {origin: example.com/hidden-trail, readers: [{name: a, token_sha256: "%064[1]d"}], %[5]s}`,
			1, now().UTC().Format(time.DateOnly), kmsARN, importedARN, trailSettings),
	})
	s := b.StoreAs(awstest.AddEntry)
	invoke := lambda.Invoker(b.Config(awstest.AddEntry), template.Environment(awstest.AddEntry)["KILN_SEQUENCER"])
	api := stack.With(func(o *frontend.Options) {
		o.Store, o.Waker, o.ReadsAt = s, lock.NewWaker(s.State, invoke, now), "https://cdn.invalid"
	})

	// A ticket, a damaged item to park, and a writer who waits for a proof.
	ticket := api.Post("/logs/demo/add", "first", logtest.Binary, logtest.Async).Is(202).Location()
	api.Get(ticket).Is(202)
	api.Post("/logs/demo/add", "second", logtest.Binary, logtest.Async, "Idempotency-Key: 2").Is(202)
	must.OK(t, b.Store.Queue.Put(t.Context(), "demo", store.Item{Key: store.NewQueueKey(0, now(), [8]byte{}), Value: []byte{0}}))
	var writer sync.WaitGroup
	writer.Go(func() { api.Post("/logs/demo/add?proof=1", "second", logtest.Binary, "Idempotency-Key: 2").Is(200) })
	must.OK(t, stack.Manager.RunScheduled(t.Context()))
	writer.Wait()
	api.Get("/logs/demo/status").Is(200)
	api.Get("/logs/hidden/log.json").Is(200)
	api.Post("/logs/hidden/add", "first", logtest.Binary, logtest.Async).Is(202)
	must.OK(t, stack.Manager.RunScheduled(t.Context()))

	// A trail's proof is read from its files, and an erasure looks for a hold.
	trails := []string{"trail", "hidden-trail"}
	for _, log := range trails {
		api.Post(log+"/add", `{"a":"first"}`, logtest.Binary, logtest.Async, "Idempotency-Key: 1").Is(202)
	}
	must.OK(t, stack.Manager.RunScheduled(t.Context()))
	for _, log := range trails {
		api.Post(log+"/add?proof=1", `{"a":"first"}`, logtest.Binary, "Idempotency-Key: 1").Is(200)
		api.Post(log+"/erase", `{"indexes":[0],"reason":"a test"}`, logtest.JSON, logtest.Async, asEraser).Is(202)
	}
	must.OK(t, stack.Manager.RunScheduled(t.Context()))

	// A batch that spills and fills a tile. The partial ones go some minutes later, and
	// so does the index's first segment. A trail's bodies are merged, and then expire.
	var batch []string
	for i := range 256 {
		batch = append(batch, fmt.Sprintf("%32d", i))
	}
	for _, log := range append(trails, "demo", "hidden") {
		api.Post(log+"/add-batch", logtest.Bundle(batch...), logtest.Binary, logtest.Async).Is(202)
	}
	for range 6 {
		must.OK(t, stack.Manager.RunScheduled(t.Context()))
		skew += 6 * time.Minute
	}
	for _, log := range trails {
		api.Get(log+"/status", asEraser).Is(200, `"kept_from":258,`, `"unfinished_seconds":0,`)
	}

	// A renamed log, which reads the claim on its origin and halts.
	renamed, _ := logtest.Setup(t, logtest.Options{Config: "logs: {renamed: {origin: example.com/demo, writers: anyone}}"})
	must.OK(t, manager.New(renamed, stack.Env).RunScheduled(t.Context()))

	if denied := b.Denied(); len(denied) > 0 {
		t.Errorf("denied: %q", denied)
	}
	for _, name := range []string{awstest.AddEntry, awstest.Sequencer} {
		for _, grant := range b.Unused(name) {
			// Lambda itself uses these, to deliver standard output.
			if !strings.HasPrefix(grant.Action, "logs:") {
				t.Errorf("unused: %+v", grant)
			}
		}
	}
}

func TestPoliciesRefuseWhatWouldHarmALog(t *testing.T) {
	ctx, b := t.Context(), awstest.Start(t)
	addEntry, sequencer := b.StoreAs(awstest.AddEntry), b.StoreAs(awstest.Sequencer)
	errorOf := func(_ string, err error) error { return err }
	_, _, readSpill := addEntry.Objects.Get(ctx, store.SpillKey("demo", store.QueueKey{}))
	for what, err := range map[string]error{
		"add-entry writes a head":                              addEntry.State.Swap(ctx, "wake", store.Head, "", "1", nil),
		"add-entry writes a lock":                              addEntry.State.Swap(ctx, "demo", store.Lock, "", "1", nil),
		"add-entry writes a status":                            addEntry.State.Swap(ctx, "demo", store.Status, "", "1", nil),
		"add-entry writes a record":                            addEntry.Records.Put(ctx, "demo", []store.Record{{Value: []byte{1}}}),
		"add-entry deletes a ticket":                           addEntry.Queue.Delete(ctx, "demo", []store.QueueKey{{}}),
		"add-entry writes a public object":                     errorOf(addEntry.Objects.Put(ctx, store.PublicKey("demo", "checkpoint"), store.Object{}, "")),
		"add-entry claims an origin":                           errorOf(addEntry.Objects.Put(ctx, store.OriginKey([32]byte{}), store.Object{}, "")),
		"add-entry reads a spill":                              readSpill,
		"the sequencer deletes a full tile":                    sequencer.Objects.Delete(ctx, []string{store.PublicKey("demo", "tile/0/x001/000")}),
		"the sequencer deletes a full bundle":                  sequencer.Objects.Delete(ctx, []string{store.PublicKey("demo", "tile/entries/000")}),
		"the sequencer deletes the checkpoint":                 sequencer.Objects.Delete(ctx, []string{store.PublicKey("demo", "checkpoint")}),
		"the sequencer deletes a tile of the log named search": sequencer.Objects.Delete(ctx, []string{store.PublicKey("search", "tile/0/000")}),
		"the sequencer deletes a claim":                        sequencer.Objects.Delete(ctx, []string{store.OriginKey([32]byte{})}),
	} {
		if err == nil || !strings.Contains(err.Error(), "AccessDenied") {
			t.Errorf("%s: got %v", what, err)
		}
	}
}

func TestOnlyTheSequencerReachesKeysAndOnlyThoseListed(t *testing.T) {
	const kmsARN = "arn:aws:kms:us-east-1:123456789012:key/1234"
	plain := awstest.LoadTemplate(t, nil)
	withKeys := awstest.LoadTemplate(t, map[string]string{"KmsKeyArns": kmsARN + "0," + kmsARN, "KeySecretArns": importedARN})
	seed := awstest.Request{Action: "secretsmanager:GetSecretValue", Resource: plain.Output("SeedSecretArn")}
	for _, r := range []awstest.Request{seed, {Action: seed.Action, Resource: importedARN}, {Action: "kms:Sign", Resource: kmsARN}} {
		if len(withKeys.Allowing(awstest.AddEntry, r)) > 0 || len(withKeys.Allowing(awstest.Sequencer, r)) == 0 {
			t.Errorf("%v isn't the sequencer's alone", r)
		}
		if r.Resource != seed.Resource && len(plain.Allowing(awstest.Sequencer, r)) > 0 {
			t.Errorf("%v is granted without its parameter", r)
		}
	}
}

func TestTheBucketPolicyHidesPrivateObjectsAndRequiresConditions(t *testing.T) {
	template := awstest.LoadTemplate(t, nil)
	bucket := "arn:aws:s3:::" + template.Output("BucketName")
	fromCDN := map[string][]string{"AWS:SourceArn": {"arn:aws:cloudfront::" + awstest.Account + ":distribution/kiln-distribution"}}
	for _, c := range []struct {
		awstest.Request
		want bool
	}{
		{awstest.Request{Action: "s3:GetObject", Resource: bucket + "/" + store.PublicKey("demo", "checkpoint"), Context: fromCDN}, true},
		{awstest.Request{Action: "s3:ListBucket", Resource: bucket, Context: fromCDN}, true},
		{awstest.Request{Action: "s3:GetObject", Resource: bucket + "/" + store.PublicKey("demo", "checkpoint")}, false},
		{awstest.Request{Action: "s3:GetObject", Resource: bucket + "/" + store.SpillKey("demo", store.QueueKey{}), Context: fromCDN}, false},
		{awstest.Request{Action: "s3:GetObject", Resource: bucket + "/" + store.OriginKey([32]byte{}), Context: fromCDN}, false},
	} {
		if template.BucketAllows("cloudfront.amazonaws.com", c.Request) != c.want {
			t.Errorf("CloudFront's %v: want %v", c.Request, c.want)
		}
	}

	// A call that isn't the store's: a PUT with no condition, from an administrator.
	b := awstest.Start(t)
	for key, want := range map[string]int{store.PublicKey("demo", "checkpoint"): 403, store.OriginKey([32]byte{}): 403, "other": 200} {
		credential := "Authorization: Credential=" + awstest.Operator + "/date/region/s3/aws4_request"
		logtest.Client{T: t, Handler: b}.Send(http.MethodPut, "/"+b.Names.Bucket+"/"+key, credential, "Content-Length: 0").Is(want)
	}
}
