package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"golang.org/x/sync/errgroup"

	"github.com/kiln-log/kiln/internal/core/wait"
)

// shippedEntries is a multiple of what the clients send at a time.
const shippedEntries = 20 * batchClients * batchSize

// shippers holds the routes that answer early to add-batch, by what a trail publishes.
func (s *suite) shippers(ctx context.Context) (rows []row, err error) {
	for _, size := range []int{entrySize, 300} {
		lines, logs := shippedBatch(size)
		protobuf, _ := new(plog.ProtoMarshaler).MarshalLogs(logs) // Neither fails for valid logs.
		text, _ := new(plog.JSONMarshaler).MarshalLogs(logs)
		medians, err := alternate(
			s.shipperTurn(ctx, "add-batch", "application/x-ndjson", lines), s.shipperTurn(ctx, "ingest", "application/x-ndjson", lines),
			s.shipperTurn(ctx, "v1/logs", "application/x-protobuf", protobuf), s.shipperTurn(ctx, "v1/logs", "application/json", text))
		if err != nil {
			return rows, err
		}
		for i, name := range []string{"`ingest`", "OTLP as protobuf", "OTLP as JSON"} {
			got, batches, share := medians[i+1].rate, medians[0].rate, []float64{90, 50, 50}[i]
			rows = append(rows, judge(fmt.Sprintf("%s, events of %d bytes", name, size), fmt.Sprintf("%.0f/s (%.0f%%)", got, 100*got/batches),
				fmt.Sprintf("%.0f%% of `add-batch`'s %.0f/s", share, batches), 100*got >= share*batches))
		}
	}
	return rows, nil
}

// shippedBatch returns events of about some size as they are logged, both as lines and as OTLP.
func shippedBatch(size int) (lines []byte, logs plog.Logs) {
	logs = plog.NewLogs()
	resource := logs.ResourceLogs().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", "shop")
	records := resource.ScopeLogs().AppendEmpty().LogRecords()
	for i := range batchSize {
		filler := strings.Repeat(rand.Text(), size/10)
		lines = fmt.Appendf(lines, "{\"note\":%q}\n", filler[:size-len(`{"note":""}`)])
		r := records.AppendEmpty()
		r.SetTimestamp(pcommon.NewTimestampFromTime(time.Now()))
		r.SetSeverityNumber(plog.SeverityNumberInfo)
		r.SetTraceID(pcommon.TraceID([]byte(filler)))
		r.Attributes().PutStr("user", fmt.Sprint("u", i))
		r.Attributes().PutStr("action", "login")
		r.Body().SetStr(filler[:size-215])
	}
	return lines, logs
}

// shipperTurn sends one batch many times, and counts until a checkpoint covers them all.
func (s *suite) shipperTurn(ctx context.Context, route, media string, body []byte) turn {
	return func() (f figures, err error) {
		err = s.withConfig(plainTrail, func(l *log) error {
			target, err := url.Parse(l.url + "/" + route)
			if err != nil {
				return err
			}
			began := time.Now()
			clients, sending := errgroup.WithContext(ctx)
			for range batchClients {
				clients.Go(func() error {
					post := connect(sending, target, http.Header{"Content-Type": {media}})
					for range shippedEntries / batchClients / batchSize {
						if status, answer, err := post(body); err != nil || status > http.StatusAccepted {
							return errors.Join(fmt.Errorf("%s answered %d %.200s", route, status, answer), err)
						}
					}
					return nil
				})
			}
			err = clients.Wait()
			published, _ := l.sizes()
			for ; err == nil && published < shippedEntries && time.Since(began) < patience; published, _ = l.sizes() {
				err = wait.For(ctx, 5*time.Millisecond)
			}
			if f.rate = shippedEntries / time.Since(began).Seconds(); err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, "%s as %s: %.0f entries/s\n", route, media, f.rate)
			l.Kill()
			out, err := exec.CommandContext(ctx, s.kiln, "audit", l.file(""), "--key", l.key, "--json").CombinedOutput()
			if err != nil || !strings.Contains(string(out), fmt.Sprintf(`"checked":%d,`, shippedEntries)) {
				return fmt.Errorf("the audit of %d entries says %.500s", shippedEntries, out)
			}
			return nil
		})
		return f, err
	}
}
