package model

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	estimate "github.com/kiln-log/kiln/internal/host/bill"
	"github.com/kiln-log/kiln/internal/kind/kinds"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestTheEstimateOfTheWorstDayCoversTheModelsBill(t *testing.T) {
	long(t)
	rate := newAccount(t).rate
	if rate != estimate.RequestsPerSecond {
		t.Errorf("the template's throttle is %v, and the estimate's %v", rate, estimate.RequestsPerSecond)
	}
	const span = 6 * time.Second
	for _, batch := range []int{1, 200} {
		for _, dedup := range []bool{true, false} {
			text := fmt.Appendf(nil, "logs: {demo: {origin: example.com/demo, writers: anyone, dedup: %t, max_batch_entries: %d, max_entry_bytes: %d}}", dedup, batch, entryBytes)
			worst := estimate.WorstDay(must.Get(config.Parse("logs.yaml", text, kinds.All())).Logs[0])
			p, logs := templatePlatform(t), []logSpec{{"demo", 4, dedup}}
			synctest.Test(t, func(t *testing.T) {
				o, err := p.run(t.Context(), scenario{logs: logs, flows: []flow{{logs: logs, rate: rate * float64(batch), batch: batch}}, span: span})
				must.OK(t, err)
				day := o.bill.dollars() * float64(24*time.Hour/span)
				t.Logf("batches of %d, dedup %t: modelled $%.2f, estimated $%.2f", batch, dedup, day, worst.Dollars)
				if day > worst.Dollars || day < worst.Dollars/5 {
					t.Error("the estimate is too low, or far too high")
				}
				// Receipts expire, and with batches they are a small part of the records.
				if kept := o.storage() * float64(24*time.Hour/span); batch > 1 && math.Abs(worst.Monthly/kept-1) > 0.15 {
					t.Errorf("keeping the day is modelled at $%.2f a month, and estimated at $%.2f", kept, worst.Monthly)
				}
			})
		}
	}
}

func TestTheWorstDayCountsAThrottleForEachRoute(t *testing.T) {
	routes := func(parameters map[string]string) int {
		return len(awstest.LoadTemplate(t, parameters).OfType("AWS::ApiGatewayV2::Route"))
	}
	if plain, all := routes(nil), routes(map[string]string{"Witness": "true", "PrivateLogs": "true", "CtLogs": "true"}); plain != 1 || all != 2 {
		t.Errorf("a stack has from %d to %d routes, and the estimate counts the logs' and the witness's", plain, all)
	}
	row := fmt.Sprintf("sent to the witness as well | up to $%.0f more", math.Ceil(estimate.WitnessDay))
	if !strings.Contains(string(must.Read(t, must.Root(t), "docs/guides/deploy.md")), row) {
		t.Errorf("the guide lacks %q", row)
	}
}
