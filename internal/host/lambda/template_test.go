package lambda_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/manager"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind/trail/keeper"
	"github.com/kiln-log/kiln/internal/metrics/emf"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/test/witnesstest"
)

// watched returns each series that an alarm or the dashboard uses, as its
// namespace, its name, and each dimension and value, with spaces between.
func watched(t *testing.T, template awstest.Template) (series []string) {
	for _, id := range template.OfType("AWS::CloudWatch::Alarm") {
		metrics := []awstest.Node{template.Properties(id)}
		for _, query := range template.Properties(id).At("Metrics").List() {
			metrics = append(metrics, query.At("MetricStat", "Metric"))
		}
		for _, m := range metrics {
			s := m.At("Namespace").String() + " " + m.At("MetricName").String()
			for _, d := range m.At("Dimensions").List() {
				s += " " + d.At("Name").String() + " " + d.At("Value").String()
			}
			if s != " " {
				series = append(series, s)
			}
		}
	}
	var dashboard struct {
		Widgets []struct{ Properties struct{ Metrics [][]any } }
	}
	must.OK(t, json.Unmarshal([]byte(template.Properties("Dashboard").At("DashboardBody").String()), &dashboard))
	for _, widget := range dashboard.Widgets {
		for _, m := range widget.Properties.Metrics {
			// A last member that is left over holds options.
			series = append(series, strings.TrimSpace(fmt.Sprintln(m[:len(m)&^1]...)))
		}
	}
	return series
}

// emitted runs logs that have every sort of trouble, and returns the series
// that were written with a value above zero.
func emitted(t *testing.T, stack string) (series []string) {
	ctx, dir := t.Context(), t.TempDir()
	witness := witnesstest.New("witness.example", checkpoint.Ed25519)
	serverURL := must.Serve(t, witness.ServeHTTP)
	must.Write(t, filepath.Join(dir, "policy"), fmt.Appendf(nil, "witness w %s %s\nquorum w\n", witness.VerifierKey(), serverURL))
	var out bytes.Buffer
	sink := emf.New(&out, stack)
	c, env := logtest.Setup(t, logtest.Options{Dir: dir, Metrics: sink, Config: `logs:
  busy: {origin: example.com/busy, writers: anyone}
  headless: {origin: example.com/headless, writers: anyone}
  witnessed: {origin: example.com/witnessed, writers: anyone, witnesses: policy}
  trail: {origin: example.com/trail, readers: anyone, ` + trailSettings + `}`})

	earlier := time.Now().Add(-time.Minute)
	must.OK(t, logstore.LogStore{Store: env.Store, Name: "busy"}.Enqueue(ctx, store.NewQueueKey(0, earlier, [8]byte{1}), logstore.TicketID{1}, [][]byte{{1}}))
	must.OK(t, env.Store.Queue.Put(ctx, "busy", store.Item{Key: store.NewQueueKey(0, earlier, [8]byte{2}), Value: []byte{0}}))
	_, err := env.Store.Objects.Put(ctx, store.PublicKey("headless", "checkpoint"), store.Object{Data: []byte("checkpoint")}, "")
	must.OK(t, err)
	verifierKeys, err := sequencer.VerifierKeys(ctx, c.Logs[2], env.Keys)
	must.OK(t, err)
	witness.Trust(verifierKeys[0])
	witness.SetTree("example.com/witnessed", tlog.Tree{N: 5})
	t.Log(manager.New(c, env).RunScheduled(ctx))
	trail := logstore.LogStore{Store: env.Store, Name: "trail"}
	must.Get(trail.WriteProgress(ctx, bodies.Slot, "", bodies.Progress{FailingSince: earlier.UnixMilli()}))
	_, etag, err := env.Store.Objects.Get(ctx, store.PublicKey("trail", "checkpoint"))
	must.OK(t, err)
	must.Get(env.Store.Objects.Put(ctx, store.PublicKey("trail", "checkpoint"), store.Object{Data: []byte("damaged")}, etag))
	keeper.New(env, keeper.OnSchedule()).Follow(ctx, c.Logs[3], nil)
	sink.Flush()

	for line := range bytes.Lines(out.Bytes()) {
		var fields map[string]any
		var header struct {
			AWS struct {
				CloudWatchMetrics []struct {
					Namespace  string
					Dimensions [][]string
					Metrics    []struct{ Name string }
				}
			} `json:"_aws"`
		}
		must.OK(t, json.Unmarshal(line, &fields))
		must.OK(t, json.Unmarshal(line, &header))
		for _, set := range header.AWS.CloudWatchMetrics {
			for _, m := range set.Metrics {
				s := set.Namespace + " " + m.Name
				for _, d := range slices.Concat(set.Dimensions...) {
					s += fmt.Sprint(" ", d, " ", fields[d])
				}
				if fields[m.Name].(float64) > 0 {
					series = append(series, s)
				}
			}
		}
	}
	return series
}

func TestWatchedMetricsAreEmittedAndBilledOnesAreWatched(t *testing.T) {
	t.Parallel()
	template := awstest.LoadTemplate(t, nil)
	ours := emitted(t, template.Environment(awstest.Sequencer)["KILN_STACK"])
	if len(ours) > 100 {
		t.Errorf("%d metrics are billed, and CloudWatch takes at most 100 in a line", len(ours))
	}
	all := slices.Clone(ours)
	// What AWS reports by itself, for an HTTP API and for a function.
	for _, name := range []string{"Count", "4xx", "5xx", "Latency"} {
		all = append(all, "AWS/ApiGateway "+name+" ApiId kiln-api")
	}
	for _, name := range []string{"Invocations", "Errors", "Throttles", "ConcurrentExecutions"} {
		all = append(all, "AWS/Lambda "+name+" FunctionName kiln-addentryfunction", "AWS/Lambda "+name+" FunctionName kiln-sequencerfunction")
	}
	used := watched(t, template)
	for _, s := range used {
		if !slices.Contains(all, s) {
			t.Errorf("nothing emits %q", s)
		}
	}
	for _, s := range ours {
		if !slices.Contains(used, s) {
			t.Errorf("%q is billed, and nothing uses it", s)
		}
	}
}

func TestTheDocsCoverEachAlarmMetricAndParameter(t *testing.T) {
	template := awstest.LoadTemplate(t, nil)
	mentions := func(page, text string) {
		t.Helper()
		doc, err := os.ReadFile(filepath.Join(must.Root(t), "docs", page))
		if must.OK(t, err); !bytes.Contains(doc, []byte(text)) {
			t.Errorf("%s lacks %q", page, text)
		}
	}
	for _, id := range template.OfType("AWS::CloudWatch::Alarm") {
		mentions("guides/operations.md", "\n### "+id+"\n")
		if description := template.Properties(id).At("AlarmDescription").String(); !strings.HasSuffix(description, "docs/guides/operations.md#"+strings.ToLower(id)) {
			t.Errorf("%s doesn't link to its runbook entry: %q", id, description)
		}
	}
	for _, m := range slices.Concat(sequencer.Metrics(), manager.Metrics(), keeper.Metrics()) {
		mentions("guides/operations.md", "`"+m.Name+"`")
	}
	for _, name := range template.At("Parameters").Keys() {
		mentions("guides/deploy.md", "`"+name+"`")
	}
}

func TestStorageOutlivesTheStackAndNothingExpiresATicket(t *testing.T) {
	template := awstest.LoadTemplate(t, nil)
	tables := template.OfType("AWS::DynamoDB::Table")
	for _, id := range append([]string{"Bucket", "SeedSecret"}, tables...) {
		if r := template.At("Resources", id); r.At("DeletionPolicy").String() != "RetainExceptOnCreate" || r.At("UpdateReplacePolicy").String() != "Retain" {
			t.Errorf("%s isn't retained", id)
		}
	}
	for _, id := range tables {
		table := template.Properties(id)
		if table.At("PointInTimeRecoverySpecification", "PointInTimeRecoveryEnabled").String() != "true" {
			t.Errorf("%s has no point-in-time recovery", id)
		}
		if got, want := table.At("TimeToLiveSpecification", "AttributeName").String(), map[string]string{"RecordsTable": "t"}[id]; got != want {
			t.Errorf("%s expires items by %q, want %q", id, got, want)
		}
	}
	for _, rule := range template.Properties("Bucket").At("LifecycleConfiguration", "Rules").List() {
		if rule.At("ExpirationInDays").Value != nil || rule.At("ExpirationDate").Value != nil {
			t.Errorf("%v expires current objects", rule)
		}
	}
	if got := fmt.Sprint(template.Properties("SeedSecret").At("GenerateSecretString").Value); got != "map[ExcludePunctuation:true PasswordLength:64]" {
		t.Errorf("GenerateSecretString is now %s; any change gives every deployed stack a new seed", got)
	}
}

func TestExistingResourcesStandInForNewOnesEverywhere(t *testing.T) {
	// LoadTemplate fails on any reference to a resource that wasn't created.
	template := awstest.LoadTemplate(t, map[string]string{
		"ExistingBucket": "old-bucket", "ExistingQueueTable": "old-queue", "ExistingStateTable": "old-state",
		"ExistingRecordsTable": "old-records", "ExistingSeedSecretArn": importedARN,
	})
	env := template.Environment(awstest.Sequencer)
	for want, names := range map[string][2]string{
		"old-bucket": {"KILN_BUCKET", "BucketName"}, "old-queue": {"KILN_QUEUE_TABLE", "QueueTableName"},
		"old-state": {"KILN_STATE_TABLE", "StateTableName"}, "old-records": {"KILN_RECORDS_TABLE", "RecordsTableName"},
		importedARN: {"KILN_SEED_SECRET", "SeedSecretArn"},
	} {
		if env[names[0]] != want || template.Output(names[1]) != want {
			t.Errorf("%v aren't both %s", names, want)
		}
	}
	if tables := template.OfType("AWS::DynamoDB::Table"); len(tables) > 0 {
		t.Errorf("%v are still created", tables)
	}
}
