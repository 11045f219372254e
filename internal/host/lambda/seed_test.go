package lambda_test

import (
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

func TestAStackStartsAfreshOnlyWithSeedsThatItMade(t *testing.T) {
	for own, parameters := range map[bool]map[string]string{
		true:  withWitness,
		false: {"Witness": "true", "ExistingBucket": "empty-bucket", "ExistingSeedSecretArn": importedARN, "ExistingWitnessSecretArn": importedARN + "2"},
	} {
		template := awstest.LoadTemplate(t, parameters)
		b := awstest.StartWith(t, template, nil)
		madeHere := func(function string) bool { return template.Environment(function)["KILN_SEED_MADE_HERE"] == "true" }

		st := b.StoreAs(awstest.Sequencer)
		c, env := logtest.Setup(t, logtest.Options{Config: logtest.Demo, Store: st, Keys: logtest.Keys().KeptIn(logstore.LogSeeds(st.Objects), madeHere(awstest.Sequencer))})
		if _, err := sequencer.Load(t.Context(), c.Logs[0], env); own {
			must.OK(t, err)
		} else {
			must.Fail(t, err, "halted", "the seed comes from other storage")
		}

		st, log := b.StoreAs(awstest.Witness), cosigntest.NewLog("example.com/log")
		witness := logtest.Client{T: t, Below: "/witness/", Handler: must.Get(cosigner.New(t.Context(), cosigner.Options{
			Config: &config.Witness{Name: "example.com/witness", Logs: must.Get(policy.ParseList("list", []byte(cosigntest.List(log))))},
			Keys:   logtest.Keys().KeptIn(logstore.WitnessSeeds(st.Objects), madeHere(awstest.Witness)), Store: st,
			Logger: slog.New(slog.DiscardHandler), Now: time.Now,
		}))}
		if answer := witness.Post("add-checkpoint", log.Add(0, 3)); own {
			answer.Is(http.StatusOK)
		} else {
			answer.Is(http.StatusServiceUnavailable, "its seed comes from other storage")
		}
		if denied := b.Denied(); len(denied) > 0 {
			t.Errorf("denied: %q", denied)
		}
	}
}
