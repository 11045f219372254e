//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/must"
)

// The Makefile's go run comes back to this binary, which spares a build.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "go" {
		os.Exit(m.Run())
	}
	if i := slices.Index(os.Args, "./internal/cmd/deploy"); i >= 0 {
		os.Args = os.Args[i:]
		main()
	}
}

// restored describes a stack whose parameters must never be reset.
const restored = `<StackStatus>UPDATE_COMPLETE</StackStatus>
<Parameters>
  <member><ParameterKey>DomainName</ParameterKey><ParameterValue>live.example</ParameterValue></member>
  <member><ParameterKey>ExistingBucket</ParameterKey><ParameterValue>old-bucket</ParameterValue></member>
  <member><ParameterKey>RequestBurst</ParameterKey><ParameterValue>8</ParameterValue></member>
</Parameters>
<Tags><member><Key>team</Key><Value>log keepers</Value></member></Tags>
<Outputs><member><OutputKey>SeedSecretArn</OutputKey></member></Outputs>`

// A clone is a folder to run make deploy in, and a stub of CloudFormation.
type clone struct {
	*testing.T
	dir string
	env []string
}

// newClone takes each stack's description, by name. An empty one can't be read.
func newClone(t *testing.T, stacks map[string]string) clone {
	if _, err := exec.LookPath("make"); err != nil {
		t.Skip("make isn't installed")
	}
	t.Parallel()
	url := must.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		refuse := func(code, message string) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", code, message)
		}
		asked, members := r.FormValue("StackName"), ""
		for name, description := range stacks {
			if asked == "" || asked == name {
				members += "<member><StackName>" + name + "</StackName>" + description + "</member>"
			}
		}
		switch description, exists := stacks[asked]; {
		case asked != "" && !exists:
			refuse("ValidationError", "Stack with id "+asked+" does not exist")
		case asked != "" && description == "":
			refuse("AccessDenied", "not for you")
		default:
			fmt.Fprint(w, "<DescribeStacksResponse><DescribeStacksResult><Stacks>"+members+"</Stacks></DescribeStacksResult></DescribeStacksResponse>")
		}
	})
	root, bin := must.Root(t), t.TempDir()
	must.OK(t, os.Symlink(must.Get(os.Executable()), filepath.Join(bin, "go")))
	must.OK(t, os.Symlink(must.Get(filepath.Abs("testdata/sam")), filepath.Join(bin, "sam")))
	dir := must.Dir(t, map[string][]byte{"Makefile": must.Read(t, root, "Makefile"), "template.yaml": must.Read(t, root, "template.yaml")})
	return clone{t, dir, []string{
		"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + dir, "GORACE=atexit_sleep_ms=0", "AWS_ENDPOINT_URL=" + url, "AWS_REGION=us-east-1",
		"AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "AWS_EC2_METADATA_DISABLED=true",
	}}
}

func (c clone) make(args ...string) (calls string, _ error) {
	c.Helper()
	must.Write(c, filepath.Join(c.dir, "calls"), "")
	cmd := exec.Command("make", append([]string{"--silent", "deploy"}, args...)...)
	cmd.Dir, cmd.Env = c.dir, c.env
	out, err := cmd.CombinedOutput()
	if calls = string(must.Read(c, c.dir, "calls")); err != nil {
		return calls, fmt.Errorf("%w: %s", err, out)
	}
	return calls + string(out), nil
}

// deploys checks that SAM's calls, or the output, hold each of the texts.
func (c clone) deploys(args []string, texts ...string) (calls string) {
	c.Helper()
	calls, err := c.make(args...)
	must.OK(c, err)
	for _, text := range append(texts, "[build][--build-in-source]\n[deploy]", "[--no-fail-on-empty-changeset]", "[--capabilities][CAPABILITY_IAM]") {
		if !strings.Contains(calls, text) || strings.Contains(calls, "--guided") {
			c.Fatalf("want %q, and no --guided, in:\n%s", text, calls)
		}
	}
	return calls
}

func (c clone) refuses(args []string, texts ...string) {
	c.Helper()
	calls, err := c.make(args...)
	if must.Fail(c, err, texts...); strings.Contains(calls, "[deploy]") {
		c.Errorf("it deployed all the same:\n%s", calls)
	}
}

func (c clone) save(name, text string) { must.Write(c, filepath.Join(c.dir, name), text) }

const keepsAll = "[--parameter-overrides][][--confirm-changeset]"

func TestASecondCloneKeepsALiveStacksValuesAndChecksItsDomain(t *testing.T) {
	c := newClone(t, map[string]string{"kiln": restored})
	c.deploys(nil, keepsAll, "domain=live.example config=logs.yaml", "[--stack-name][kiln][--region][us-east-1]", "[--resolve-s3]", `[--tags][team="log keepers"]`)
	c.deploys([]string{`PARAMETERS=DomainName="new.example"  AlarmTopicArn=`, "CONFIG=prod/logs.yaml", "CONFIRM=no"},
		`[--parameter-overrides][AlarmTopicArn="" DomainName="new.example"][--no-confirm-changeset]`,
		"domain=new.example config=prod/logs.yaml", `DomainName: "live.example" becomes "new.example"`)
	c.refuses([]string{"PARAMETERS=Domainname=a.example"}, "no parameter Domainname", "DomainName")
	c.refuses([]string{"PARAMETERS=DomainName a.example"}, "write Name=value")
	c.refuses([]string{"FAIL=build"}, "sam build")
}

func TestAFirstDeployNeedsNoAnswers(t *testing.T) {
	c := newClone(t, map[string]string{"other": "<StackStatus>CREATE_COMPLETE</StackStatus>", "declined": strings.Replace(
		strings.Replace(restored, "SeedSecretArn", "", 1), "UPDATE_COMPLETE", "REVIEW_IN_PROGRESS", 1)})
	c.deploys(nil, keepsAll, "domain= ", "[--resolve-s3]", `no stack "kiln" in us-east-1`)
	c.deploys([]string{"STACK=declined"}, "domain= ", `no stack "declined"`)
	c.deploys([]string{"STACK=new", "PARAMETERS=DomainName=first.example"}, "domain=first.example ", `[DomainName="first.example"]`)
	c.deploys(nil, "[--stack-name][kiln]") // None of those was created, so none is remembered.
	c.refuses([]string{"AWS_REGION="}, "REGION=")
}

func TestAStackOfAnotherNameIsFoundAndThenRemembered(t *testing.T) {
	c := newClone(t, map[string]string{"sam-app": restored})
	c.refuses(nil, "STACK=sam-app")
	c.deploys([]string{"STACK=sam-app", "REGION=eu-west-1"}, keepsAll)
	c.deploys(nil, keepsAll, "[--stack-name][sam-app][--region][eu-west-1]", "domain=live.example")
}

func TestAStackThatCannotBeReadIsNotTakenForANewOne(t *testing.T) {
	newClone(t, map[string]string{"kiln": ""}).refuses(nil, "not for you")
}

func TestValuesThatAGuidedDeploySavedNeverResetTheStack(t *testing.T) {
	c := newClone(t, map[string]string{"prod": restored})
	const guided = "\ufeffversion = 0.1\r\n[default.deploy.parameters]\r\nstack_name = \"prod\"\r\nregion = \"us-east-1\"\r\ns3_bucket = \"own\"\r\n"
	c.save("samconfig.toml", guided+`parameter_overrides = "RequestBurst=\"8\" ExistingBucket=\"\""`+"\r\n")
	c.refuses(nil, "samconfig.toml has parameter_overrides", "delete that setting", "PARAMETERS=")
	c.refuses([]string{"STACK=staging"}, "samconfig.toml has parameter_overrides")

	c.save("samconfig.toml", guided)
	if calls := c.deploys(nil, keepsAll, "[--stack-name][prod]", "domain=live.example"); strings.Contains(calls, "--resolve-s3") {
		t.Error("SAM refuses --resolve-s3 beside an s3_bucket")
	}
	c.deploys([]string{"STACK=staging"}, keepsAll, "domain= ")

	must.OK(t, os.Remove(filepath.Join(c.dir, "samconfig.toml")))
	c.save("samconfig.yaml", "default: {global: {parameters: {stack_name: prod}}, deploy: {parameters: {parameter_overrides: [RequestBurst=9]}}}")
	c.refuses(nil, "samconfig.yaml has parameter_overrides")
	c.save("samconfig.toml", "stack_name = prod")
	c.refuses(nil, "samconfig.toml: ")
}
