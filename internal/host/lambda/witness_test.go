package lambda_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/keys/awskeys"
	"github.com/kiln-log/kiln/internal/metrics/emf"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/kmstest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

var withWitness = map[string]string{"Witness": "true"}

func TestTheWitnessUsesAllThatItIsGrantedAndRaisesTheAlarm(t *testing.T) {
	template, log := awstest.LoadTemplate(t, withWitness), cosigntest.NewLog("example.com/log")
	variables := template.Environment(awstest.Witness)
	var vault kmstest.Server
	vault.PutSecret(variables["KILN_WITNESS_SECRET"], bytes.Repeat([]byte("s"), 64))
	b := awstest.StartWith(t, template, map[string]http.Handler{"secretsmanager": &vault})
	var out bytes.Buffer
	env := lambda.Env{Metrics: emf.New(&out, variables["KILN_STACK"])}
	witness := logtest.Client{T: t, Below: "/witness/", Handler: must.Get(cosigner.New(t.Context(), cosigner.Options{
		Config: &config.Witness{Name: "example.com/witness", Logs: must.Get(policy.ParseList("list", []byte(cosigntest.List(log))))},
		Keys:   awskeys.Source(b.Config(awstest.Witness), variables["KILN_WITNESS_SECRET"]), Store: b.StoreAs(awstest.Witness),
		Metrics: env.Metrics, Alarm: env.Alarm(lambda.WitnessAheadMetric), Logger: slog.New(slog.DiscardHandler), Now: time.Now,
	}))}
	witness.Post("add-checkpoint", log.Add(0, 3)).Is(200)
	witness.Post("add-checkpoint", log.Add(3, 5)).Is(200)
	witness.Post("add-checkpoint", log.Fork(1, "b").Add(5, 5)).Is(422)

	alarm := template.Properties("WitnessAheadAlarm")
	for _, want := range []string{
		fmt.Sprintf(`"Metrics":[{"Name":%q}],"Namespace":%q`, alarm.At("MetricName"), alarm.At("Namespace")),
		fmt.Sprintf(`%q:1`, alarm.At("MetricName")), `"stack":"kiln"`, `"witness_conflicts":1`,
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("want %s in %s", want, &out)
		}
	}
	unused := slices.DeleteFunc(b.Unused(awstest.Witness), func(g awstest.Grant) bool { return strings.HasPrefix(g.Action, "logs:") })
	if len(b.Denied()) > 0 || len(unused) > 0 {
		t.Errorf("denied: %q\nunused: %+v", b.Denied(), unused)
	}
	guide := must.Read(t, must.Root(t), "docs/guides/operations.md")
	for _, m := range cosigner.Metrics() {
		if !bytes.Contains(guide, []byte("`"+m.Name+"`")) {
			t.Errorf("the guide lacks %s", m.Name)
		}
	}
}

func TestTheWitnessAndTheLogsCannotReachEachOther(t *testing.T) {
	ctx, template := t.Context(), awstest.LoadTemplate(t, map[string]string{"Witness": "true", "PrivateLogs": "true", "KeySecretArns": importedARN})
	b := awstest.StartWith(t, template, nil)
	witness, state := b.StoreAs(awstest.Witness), store.WitnessKey("hash")
	put := func(caller, key string) error {
		_, err := b.StoreAs(caller).Objects.Put(ctx, key, store.Object{}, "")
		return err
	}
	_, _, readHead := witness.State.Get(ctx, "demo", store.Head)
	refused := map[string]error{
		"the witness reads a head":      readHead,
		"the witness writes a head":     witness.State.Swap(ctx, "witness", store.Head, "", "1", nil),
		"the witness queues a ticket":   witness.Queue.Put(ctx, "demo", store.Item{Value: []byte{1}}),
		"the witness writes a record":   witness.Records.Put(ctx, "demo", []store.Record{{Value: []byte{1}}}),
		"the witness deletes its state": witness.Objects.Delete(ctx, []string{state}),
	}
	for _, key := range []string{store.PublicKey("witness", "checkpoint"), store.FileKey("demo", true, "checkpoint"), store.SpillKey("demo", store.QueueKey{}), store.BornKey("demo")} {
		_, _, refused["the witness reads "+key] = witness.Objects.Get(ctx, key)
		refused["the witness writes "+key] = put(awstest.Witness, key)
	}
	for _, caller := range []string{awstest.AddEntry, awstest.Sequencer, awstest.Operator} {
		refused[caller+" writes the witness's state"] = put(caller, state)
	}
	// The witness publishes what an unfinished born record holds, and stops at a newer one.
	for _, caller := range []string{awstest.AddEntry, awstest.Sequencer} {
		refused[caller+" writes the witness's born record"] = b.StoreAs(caller).State.Swap(ctx, "hash", store.WitnessBorn, "", "1", nil)
	}
	must.OK(t, b.StoreAs(awstest.Sequencer).State.Swap(ctx, "witness", store.Head, "", "1", nil))
	must.OK(t, put(awstest.Sequencer, store.PublicKey("witness", "checkpoint")))
	for what, err := range refused {
		if err == nil || !strings.Contains(err.Error(), "AccessDenied") {
			t.Errorf("%s: got %v", what, err)
		}
	}
	for secret, owner := range map[string]string{template.Output("WitnessSecretArn"): awstest.Witness, template.Output("SeedSecretArn"): awstest.Sequencer, importedARN: awstest.Sequencer} {
		for _, function := range template.OfType("AWS::Serverless::Function") {
			if may := template.Allowing(function, awstest.Request{Action: "secretsmanager:GetSecretValue", Resource: secret}) != nil; may != (function == owner) {
				t.Errorf("whether %s may read %s is %t", function, secret, may)
			}
		}
	}
}

// Witness=false keeps the state, and the witness may come back to it.
func TestNobodyWritesTheStateOfAWitnessThatWasRemoved(t *testing.T) {
	b := awstest.StartWith(t, awstest.LoadTemplate(t, nil), nil)
	_, err := b.StoreAs(awstest.Operator).Objects.Put(t.Context(), store.WitnessKey("hash"), store.Object{}, "")
	must.Fail(t, err, "AccessDenied")
}

// The guide's idle bill rests on this list: of these, only a secret is charged by the month.
func TestAskingForAWitnessAddsOneSecretAndNothingElseThatCostsWhileIdle(t *testing.T) {
	without, with := awstest.LoadTemplate(t, nil), awstest.LoadTemplate(t, withWitness)
	var added []string
	for _, id := range with.At("Resources").Keys() {
		if without.At("Resources", id).Value == nil {
			added = append(added, strings.TrimPrefix(with.At("Resources", id, "Type").String(), "AWS::"))
		}
	}
	slices.Sort(added)
	if got := fmt.Sprint(added); got != "[ApiGatewayV2::Integration ApiGatewayV2::Route IAM::Role Lambda::Permission Logs::LogGroup SecretsManager::Secret Serverless::Function]" {
		t.Errorf("it adds %s", got)
	}
	if with.Properties(awstest.Witness).At("Events").Value != nil {
		t.Error("the function has a schedule")
	}
	secret := with.At("Resources", "WitnessSecret")
	if got := fmt.Sprintln(secret.At("DeletionPolicy"), secret.At("UpdateReplacePolicy"), secret.At("Properties", "GenerateSecretString").Value); got != "RetainExceptOnCreate Retain map[ExcludePunctuation:true PasswordLength:64]\n" {
		t.Errorf("the secret is now %s; any change could give a deployed witness new keys", got)
	}
	restored := awstest.LoadTemplate(t, map[string]string{"Witness": "true", "ExistingWitnessSecretArn": importedARN})
	if restored.At("Resources", "WitnessSecret").Value != nil || restored.Environment(awstest.Witness)["KILN_WITNESS_SECRET"] != importedARN {
		t.Error("a retained seed doesn't stand in for a new one")
	}
}
