package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/host/stack"
	"github.com/kiln-log/kiln/internal/kind/kinds"
)

// checkConfig refuses to deploy a private log or a witness to a stack that lacks its parts.
// A timestamped log works with no timer, and only draws a warning.
func checkConfig(parameters map[string]string) error {
	c, err := config.Load(cmp.Or(os.Getenv("CONFIG"), "logs.yaml"), kinds.All())
	if err != nil {
		return nil //nolint:nilerr // The build reports a config's mistakes, and fails.
	}
	if c.Witness != nil && parameters["Witness"] != "true" {
		return errors.New("the config has a witness, and the stack would have no function for it; run make deploy PARAMETERS=Witness=true")
	}
	for _, log := range c.Logs {
		if log.Private() && parameters["PrivateLogs"] != "true" {
			return fmt.Errorf("log %q is private, and the stack would have no read side for it; run make deploy PARAMETERS=PrivateLogs=true", log.Name)
		}
		if log.Kind.Traits().Timestamped && !log.FrozenAt(time.Now()) && parameters["CtLogs"] != "true" {
			fmt.Printf("warning: while log %q is idle, its checkpoint can get older than a minute; run make deploy PARAMETERS=CtLogs=true\n", log.Name)
		}
	}
	return nil
}

// checkWitnessSeed keeps the witness's seed its own, and beside its state. The
// template's rules can't: they see neither the live stack nor its outputs.
func checkWitnessSeed(live stack.Description, parameters map[string]string) error {
	current, existing := live.Outputs["WitnessSecretArn"], parameters["ExistingWitnessSecretArn"]
	if parameters["Witness"] != "true" {
		if current != "" {
			fmt.Printf("This removes the witness, and keeps its seed and its state. To bring it back, give Witness=true ExistingWitnessSecretArn=%s\n", current)
		}
		return nil
	}
	logSecrets := append(strings.Split(parameters["KeySecretArns"], ","), parameters["ExistingSeedSecretArn"], live.Outputs["SeedSecretArn"])
	isShared := func(arn string) bool { return arn != "" && slices.Contains(logSecrets, arn) }
	bucket := parameters["ExistingBucket"]
	switch {
	case isShared(existing) || isShared(current):
		return errors.New("the witness would share a secret with the logs; ExistingWitnessSecretArn must be the witness's own, and KeySecretArns must leave that out")
	case live.Status == "" && existing != "" && bucket == "":
		return errors.New("with a new bucket the witness would forget what it has cosigned, and could cosign a fork; give the ExistingBucket that goes with ExistingWitnessSecretArn")
	case current != "" && bucket != live.Parameters["ExistingBucket"] && bucket != live.Outputs["BucketName"]:
		return fmt.Errorf("the witness could cosign a fork, as its state is in the bucket %s and a copy may be behind; keep ExistingBucket=%[1]s, or first remove the witness with Witness=false", live.Outputs["BucketName"])
	case existing == "" && current != "" && live.Parameters["ExistingWitnessSecretArn"] != "":
		return fmt.Errorf("the witness would get a new seed, and stop for every log that it has cosigned; keep ExistingWitnessSecretArn=%s", current)
	}
	return nil
}
