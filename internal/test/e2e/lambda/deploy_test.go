//go:build e2e

package lambda

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/kind/ct/testca"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// cfn-lint tries both sides of each condition. The second run adds values for
// the parameters, so that those are checked too. The SAM CLI has a later cfn-lint,
// which also checks the form of a certificate's ARN, so certificates.json adds that.
func TestTheTemplatePassesCfnLintWithParametersOffAndOn(t *testing.T) {
	const account = ":" + awstest.Account + ":"
	on := map[string]string{
		"RequestsPerSecond": "3000", "RequestBurst": "5000", "AddEntryConcurrency": "100", "SequencerConcurrency": "10",
		"WarmWriteUnits": "20000", "WarmReadUnits": "20000", "LogRetentionDays": "365", "AlarmTopicArn": "arn:aws:sns:us-east-1" + account + "alarms",
		"DomainName": "log.example.com", "CertificateArn": "arn:aws:acm:us-east-1" + account + "certificate/1234",
		"ReadDomainName": "tiles.example.com", "ReadCertificateArn": "arn:aws:acm:us-east-1" + account + "certificate/5678",
		"KmsKeyArns":     "arn:aws:kms:us-east-1" + account + "key/12,arn:aws:kms:us-east-1" + account + "key/34",
		"KeySecretArns":  "arn:aws:secretsmanager:us-east-1" + account + "secret:key-AbCdEf",
		"ExistingBucket": "old-bucket", "ExistingQueueTable": "old-queue", "ExistingStateTable": "old-state", "ExistingRecordsTable": "old-records",
		"PrivateLogs": "true", "CtLogs": "true", "SequencerMemory": "1769", "Witness": "true", "ExistingWitnessSecretArn": "arn:aws:secretsmanager:us-east-1" + account + "secret:witness-AbCdEf",
		"ExistingSeedSecretArn": "arn:aws:secretsmanager:us-east-1" + account + "secret:seed-AbCdEf",
	}
	var pairs []string
	for _, name := range awstest.LoadTemplate(t, on).At("Parameters").Keys() {
		if on[name] == "" {
			t.Errorf("this test has no value for %s", name)
		}
		pairs = append(pairs, name+"="+on[name])
	}
	for name, parameters := range map[string][]string{"off": nil, "on": append([]string{"--parameters"}, pairs...)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lint := exec.Command("cfn-lint", append([]string{"--template", "template.yaml", "--override-spec", "internal/test/e2e/lambda/testdata/certificates.json"}, parameters...)...)
			lint.Dir, lint.Env = must.Root(t), append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")
			if out, err := lint.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

func TestTheCDNServesTheExplorerAtALogsURL(t *testing.T) {
	script := awstest.LoadTemplate(t, nil).Properties("IndexFunction").At("FunctionCode").String() + `
for (const uri of process.argv.slice(1)) {
  const out = handler({request: {uri}});
  console.log(out.statusCode ? out.statusCode + " " + out.headers.location.value : out.uri);
}`
	out, err := exec.Command("node", "-e", script, "/logs/a-1", "/logs/a-1/", "/logs/a-1/checkpoint", "/logs/", "//example.com/logs/a").CombinedOutput()
	if want := "301 /logs/a-1/\n/logs/a-1/index.html\n/logs/a-1/checkpoint\n/logs/\n//example.com/logs/a\n"; err != nil || string(out) != want {
		t.Errorf("got %v and\n%s", err, out)
	}
}

// SAM runs make in a copy of the tree that has no .git.
func TestArtifactsAreCompleteAndReproducible(t *testing.T) {
	root, tree := must.Root(t), t.TempDir()
	for _, dir := range []string{"functions", "internal"} {
		must.OK(t, os.CopyFS(filepath.Join(tree, dir), os.DirFS(filepath.Join(root, dir))))
	}
	for _, name := range []string{"go.mod", "go.sum", "Makefile", "template.yaml"} {
		must.Write(t, filepath.Join(tree, name), must.Read(t, root, name))
	}
	must.Write(t, filepath.Join(tree, "logs.yaml"), "logs: {shard: {kind: ct, origin: ct.example/logs/shard, writers: anyone, ct: {roots: ca/roots.pem}}}")
	must.Write(t, filepath.Join(tree, "ca/roots.pem"), string(testca.New("artifacts", time.Now()).RootPEM()))

	for _, function := range awstest.LoadTemplate(t, nil).OfType("AWS::Serverless::Function") {
		into := t.TempDir()
		out, err := build(tree, function, runtime.GOARCH, "logs.yaml", into)
		if must.OK(t, err); !strings.Contains(out, "warning: anyone may add") {
			t.Errorf("an open log drew no warning:\n%s", out)
		}
		var files []string
		must.OK(t, fs.WalkDir(os.DirFS(into), ".", func(path string, d fs.DirEntry, err error) error {
			// Lambda runs a function as another user than the files' owner.
			if info, _ := d.Info(); info.Mode().IsRegular() && info.Mode()&0o004 != 0 {
				files = append(files, path)
			}
			return err
		}))
		if got := fmt.Sprint(files); got != "[bootstrap ca/roots.pem logs.yaml]" {
			t.Errorf("%s has the readable files %s", function, got)
		}
		here := must.Read(t, artifact(t, function), "bootstrap")
		if there, _ := os.ReadFile(filepath.Join(into, "bootstrap")); !bytes.Equal(here, there) {
			t.Errorf("%s differs when it is built in another folder", function)
		}
	}

	must.Write(t, filepath.Join(tree, "bad.yaml"), "logs:\n  demo:\n    writers: anyone\n")
	if out, err := build(tree, awstest.AddEntry, runtime.GOARCH, "bad.yaml", t.TempDir()); err == nil || !strings.Contains(out, "bad.yaml:") {
		t.Errorf("a bad config gave %v\n%s", err, out)
	}

	// This stands in for the SAM CLI, and does what it would with the Makefile.
	bin := t.TempDir()
	sam := must.Write(t, filepath.Join(bin, "sam"), "#!/bin/sh\n[ $1 != build ] || exec make build-AddEntryFunction ARTIFACTS_DIR="+t.TempDir()+"\n")
	must.OK(t, os.Chmod(sam, 0o755))
	cloudFormation := must.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<DescribeStacksResponse><DescribeStacksResult><Stacks><member><StackStatus>UPDATE_COMPLETE</StackStatus><Parameters>
<member><ParameterKey>DomainName</ParameterKey><ParameterValue>other.example</ParameterValue></member>
<member><ParameterKey>ReadDomainName</ParameterKey><ParameterValue>ct.example</ParameterValue></member>
</Parameters></member></Stacks></DescribeStacksResult></DescribeStacksResponse>`)
	})
	deploy := exec.Command("make", "deploy")
	deploy.Dir, deploy.Env = tree, append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"),
		"AWS_ENDPOINT_URL="+cloudFormation, "AWS_ENDPOINT_URL_CLOUDFORMATION="+cloudFormation, "AWS_REGION="+awstest.Region, "AWS_PROFILE=",
		"AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull)
	if out, err := deploy.CombinedOutput(); err == nil || !bytes.Contains(out, []byte(`"other.example/logs/shard"`)) {
		t.Errorf("deploying a CT log off the live domain gave %v\n%s", err, out)
	}
}
