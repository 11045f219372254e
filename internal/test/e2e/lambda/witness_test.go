//go:build e2e

package lambda

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// target returns the function that the template's routes give a request to.
func (s *stack) target(r *http.Request) *host {
	prefix, greedy := strings.CutSuffix(s.template.Properties("WitnessRoute").At("RouteKey").String(), "{proxy+}")
	if greedy && strings.HasPrefix("ANY "+r.URL.Path, prefix) {
		return s.witness
	}
	return s.addEntry
}

// runWitness builds the witness with a config that has nothing else, and that list.
func (s *stack) runWitness(t *testing.T, list string) {
	config := must.Dir(t, map[string][]byte{"logs.yaml": []byte("witness: {name: example.com/witness, logs: lists/logs.list}"), "lists/logs.list": []byte(list)})
	s.witness = s.newHost(t, awstest.Witness)
	s.witness.dir = t.TempDir()
	_, err := build(must.Root(t), awstest.Witness, runtime.GOARCH, filepath.Join(config, "logs.yaml"), s.witness.dir)
	must.OK(t, err)
	must.OK(t, os.RemoveAll(config))
	seed := rand.Text() + rand.Text()
	s.vault.PutSecret(s.template.Output("WitnessSecretArn"), []byte(seed))
	t.Cleanup(func() {
		s.witness.close()
		for _, l := range s.witness.logged("") {
			if strings.Contains(l.Text, seed) {
				t.Error("a log line holds the witness's seed")
			} else if t.Failed() {
				t.Log(l.Text)
			}
		}
	})
}

func TestTheWitnessFunction(t *testing.T) {
	tessera, asked, raced := cosigntest.NewLog("example.com/tessera"), cosigntest.NewLog("example.com/asked"), cosigntest.NewLog("example.com/raced")
	failed := cosigntest.NewLog("example.com/failed")
	s := startWith(t, map[string]string{"Witness": "true"}, nil)
	s.runWitness(t, cosigntest.List(tessera, asked, raced, failed))
	url := strings.Replace(s.template.Output("WitnessURL"), s.template.Output("WriteURL"), s.client.URL, 1)
	witness, monitor := logtest.At(t, url), logtest.At(t, s.readURL+"/witness")
	alarms := func() int {
		return len(slices.DeleteFunc(s.witness.logged("metrics"), func(l line) bool { return !strings.Contains(l.Text, `{"Name":"witness_ahead"}`) }))
	}

	monitor.Get(tessera.Hash() + "/checkpoint").Is(http.StatusNotFound)
	t.Run("cosigns Tessera", func(t *testing.T) { cosigntest.Tessera(t, url, monitor, tessera) })
	t.Run("suits the outside client", func(t *testing.T) { cosigntest.Client(t, url, asked) })
	if n := alarms(); n > 0 {
		t.Errorf("honest logs raised %d alarms", n)
	}
	witness.Get(tessera.Hash() + "/checkpoint").Gives(string(monitor.Get(tessera.Hash() + "/checkpoint").Want(http.StatusOK)))
	s.post(dedupLog, "add", "the stack's own logs go on").Is(http.StatusOK)

	// Each racer has an instance of its own, and only storage between them.
	witness.Post("add-checkpoint", raced.Add(0, 5)).Is(http.StatusOK)
	cosigntest.RaceOnce(t, witness, monitor, raced, 5)
	must.Eventually(t, "the fork raises the alarm", func() bool { return alarms() > 0 })
	if kept := must.Get(s.Store.Objects.List(t.Context(), store.EvidenceKey(raced.Hash(), "conflict"), "", 9)); len(kept) != 1 {
		t.Errorf("the evidence is %v", kept)
	}

	t.Run("raises ProblemAlarm when it can't write", func(t *testing.T) {
		series := fmt.Sprintf(`{"Name":%q}`, s.template.Properties("ProblemAlarm").At("MetricName"))
		raised := func() bool {
			return slices.ContainsFunc(s.witness.logged("metrics"), func(l line) bool { return strings.Contains(l.Text, series) })
		}
		if raised() {
			t.Error("it was raised while storage was well")
		}
		s.witness.cool()
		s.SetFault(func(c awstest.Call) awstest.Fault {
			if c.Operation == "PutObject" {
				return awstest.ServerError
			}
			return awstest.NoFault
		})
		defer s.SetFault(nil)
		for range 3 {
			witness.Post("add-checkpoint", failed.Add(0, 5)).Is(http.StatusServiceUnavailable)
		}
		must.Eventually(t, "the alarm is raised", raised)
	})

	must.OK(t, s.Store.Objects.Delete(t.Context(), []string{store.WitnessKey(raced.Hash())}))
	s.witness.cool()
	witness.Post("add-checkpoint", raced.Add(0, 5)).Is(http.StatusServiceUnavailable, "is missing")
}

func TestTheLargestListFitsTheWitnessFunction(t *testing.T) {
	var list strings.Builder
	log := cosigntest.NewLog("example.com/last")
	list.WriteString(cosigntest.List(log))
	for i := range 99_999 {
		fmt.Fprintf(&list, "vkey %s\norigin example.com/logs/%d\nqpd 24\ncontact ops@example.com\n", log.VerifierKey, i)
	}
	s := startWith(t, map[string]string{"Witness": "true"}, nil)
	s.runWitness(t, list.String())
	logtest.At(t, s.client.URL).Post("witness/add-checkpoint", log.Add(0, 5)).Is(http.StatusOK)
	var limit float64
	must.Get(fmt.Sscan(s.template.Properties(awstest.Witness).At("MemorySize").String(), &limit))
	peak := s.witness.peakMiB(t)
	if t.Logf("with a list of %d bytes the witness peaked at %.0f MiB of %.0f", list.Len(), peak, limit); peak > limit-20 {
		t.Error("that leaves too little")
	}
}
