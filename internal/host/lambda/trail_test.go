package lambda_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/awstest"
)

func objectRequest(template awstest.Template, action, key string) awstest.Request {
	return awstest.Request{Action: action, Resource: "arn:aws:s3:::" + template.Output("BucketName") + "/" + key, Context: map[string][]string{
		"AWS:SourceArn": {"arn:aws:cloudfront::" + awstest.Account + ":distribution/kiln-distribution"},
	}}
}

// A * in an ARN crosses slashes, so a log's name could stand for a folder in a pattern.
func TestOnlyTheSequencerDeletesBodiesAndItDeletesNothingThatMustStay(t *testing.T) {
	template := awstest.LoadTemplate(t, withPrivateLogs)
	check := func(key string, want bool) {
		t.Helper()
		r := objectRequest(template, "s3:DeleteObject", key)
		if got := len(template.Allowing(awstest.Sequencer, r)) > 0; got != want || len(template.Allowing(awstest.AddEntry, r)) > 0 {
			t.Errorf("%s: the sequencer may delete it: %t, want %t; add-entry never may", key, got, want)
		}
	}
	for _, log := range []string{"audit", "body", "expired", "tile", "search", "logs", "restricted"} {
		for _, private := range []bool{false, true} {
			for _, n := range []int64{0, 1_234_567} {
				check(store.FileKey(log, private, bodies.MergedPath(n)), true)
				check(store.FileKey(log, private, bodies.Run{Range: bodies.Span(n), Time: 1}.Path()), true)
			}
			for _, path := range []string{bodies.ExpiredPath, "checkpoint", "log.json", "index.html", "tile/0/000", "tile/entries/x001/000", "tile/data/000", "issuer/00"} {
				check(store.FileKey(log, private, path), false)
			}
		}
		check(store.BornKey(log), false)
	}
}

// The bucket keeps an erased body as an old version for some days.
func TestNoFunctionOrReaderReachesAnOldVersion(t *testing.T) {
	template := awstest.LoadTemplate(t, map[string]string{"PrivateLogs": "true", "Witness": "true"})
	for _, private := range []bool{false, true} {
		key := store.FileKey("audit", private, bodies.MergedPath(0))
		if !template.BucketAllows("cloudfront.amazonaws.com", objectRequest(template, "s3:GetObject", key)) {
			t.Errorf("the CDN can't read %s", key)
		}
		old := objectRequest(template, "s3:GetObjectVersion", key)
		for _, function := range []string{awstest.AddEntry, awstest.Sequencer, awstest.Witness} {
			if len(template.Allowing(function, old)) > 0 || template.BucketAllows("cloudfront.amazonaws.com", old) {
				t.Errorf("%s or the CDN may read an old version of %s", function, key)
			}
		}
	}
	everything := template.Properties("Bucket").At("LifecycleConfiguration", "Rules").List()[0]
	if got := fmt.Sprint(everything.Keys(), everything.At("Status"), everything.At("NoncurrentVersionExpiration", "NoncurrentDays")); got != "[ExpiredObjectDeleteMarker Id NoncurrentVersionExpiration Status] Enabled 3" {
		t.Errorf("old versions must go after 3 days, with no filter, and the rule is %s", got)
	}
}

// With a MinTTL of 0, a file's own max-age is the longest that the CDN keeps it.
func TestEveryBehaviorOfTheCDNObeysAFilesOwnAge(t *testing.T) {
	template := awstest.LoadTemplate(t, withPrivateLogs)
	distribution := template.Properties("Distribution").At("DistributionConfig")
	for _, b := range append(distribution.At("CacheBehaviors").List(), distribution.At("DefaultCacheBehavior")) {
		if b.At("CachePolicyId").String() != "kiln-cachepolicy" || template.Properties("CachePolicy").At("CachePolicyConfig", "MinTTL").String() != "0" {
			t.Errorf("%v may keep an erased body", b.At("PathPattern"))
		}
	}
}

func TestAnErasureRaisesTheAlarmWhenDoctorCallsItOverdue(t *testing.T) {
	const topic = "arn:aws:sns:us-east-1:" + awstest.Account + ":alarms"
	template := awstest.LoadTemplate(t, map[string]string{"AlarmTopicArn": topic})
	alarm := template.Properties("ErasureAlarm")
	// The gauge is missing whenever all is finished.
	for property, want := range map[string]string{
		"MetricName": "erasure_age_seconds", "Statistic": "Maximum", "ComparisonOperator": "GreaterThanThreshold",
		"Threshold": fmt.Sprint(kind.MaxUnfinished.Seconds()), "EvaluationPeriods": "1", "TreatMissingData": "notBreaching", "AlarmActions": "[" + topic + "]",
	} {
		if got := fmt.Sprint(alarm.At(property).Value); got != want {
			t.Errorf("%s is %s, want %s", property, got, want)
		}
	}
	dashboard := template.Properties("Dashboard").At("DashboardBody").String()
	for _, id := range template.OfType("AWS::CloudWatch::Alarm") {
		if !strings.Contains(dashboard, strings.ToLower(id)+".Arn") {
			t.Errorf("the dashboard lacks %s", id)
		}
	}
}
