package server

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/witness/cosigner"
)

// addWitness puts the config's witness, if it has one, in front of r's other routes.
// A cosigner keeps nothing in memory, so those of two configs can overlap.
func (s *server) addWitness(ctx context.Context, r *running, keys cosigner.KeySource) (err error) {
	if r.config.Witness == nil {
		return nil
	}
	if old := s.current.Load(); old != nil && old.config.Witness != nil && old.config.Witness.Name != r.config.Witness.Name {
		return fmt.Errorf("the witness is named %q, and under another name it would have other keys; put the name back, or restart if it has cosigned nothing yet", old.config.Witness.Name)
	}
	r.witness, err = cosigner.New(ctx, cosigner.Options{
		Config: r.config.Witness, Keys: keys, Store: s.env.Store, Halt: s.WitnessHalt, ReadsAt: s.ReadURL,
		Health: &s.witnessHealth, Metrics: s.sink, Logger: s.Logger, Now: time.Now,
	})
	if err != nil {
		return err
	}
	// A rate shows a counter's first event only if it has seen it at zero.
	for _, m := range cosigner.Metrics() {
		s.sink.Record(m, "", "", 0)
	}
	witness, others := s.sink.Counting(r.witness), r.handler
	r.handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if strings.HasPrefix(req.URL.Path+"/", cosigner.Path+"/") {
			witness.ServeHTTP(w, req)
		} else {
			others.ServeHTTP(w, req)
		}
	})
	return nil
}
