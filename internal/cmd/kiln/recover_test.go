package main

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/awstest"
	"github.com/kiln-log/kiln/internal/test/kmstest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestRecoverMendsAStackAndItsParkedTickets(t *testing.T) {
	const config = "logs:\n  a: {origin: example.com/a, writers: anyone, dedup: false}\n"
	ctx, template := t.Context(), awstest.LoadTemplate(t, nil)
	seed, err := logtest.Keys().Seed(ctx)
	must.OK(t, err)
	var secrets kmstest.Server
	secrets.PutSecret(template.Output("SeedSecretArn"), seed)
	backend := awstest.StartWith(t, template, map[string]http.Handler{
		"secretsmanager": &secrets,
		"cloudformation": awstest.DescribeStack(template, ""),
	})
	awstest.UseEndpoint(t, backend.URL)

	// The log grows on tables that the stack then no longer has.
	lost := memory.New()
	lost.Objects = backend.Store.Objects
	stack := logtest.Start(t, logtest.Options{Config: config, Store: lost})
	kilnWith(ctx, t, "one\ntwo\n", "add", stack.LogURL("a"), "--lines").printsExactly("0\n1\n")
	stack.Stop()
	var keys []string
	for i := range byte(2) {
		key := store.NewQueueKey(i, time.Now(), [8]byte{})
		must.OK(t, logstore.LogStore{Store: backend.Store, Name: "a"}.Enqueue(ctx, key, logstore.TicketID{i}, [][]byte{{'x', '0' + i}}))
		keys = append(keys, key.In(store.Parked).String())
	}
	path := scratchFile(t, "logs.yaml", config)
	recoverLog := func(args string) result {
		return kiln(t, append([]string{"recover", "--config", path, "--stack", "kiln"}, strings.Fields(args)...)...)
	}

	recoverLog("b").says(1, "no such log")
	recoverLog("a").prints("The head is missing", "park 2 queued tickets", "write a head of size 2", "Nothing was changed. --yes is refused until", "No ticket is parked")
	recoverLog("a --yes").says(1, "has said halted for 6m")
	halted := logstore.Status{Halt: &logstore.Halt{Since: time.Now().Add(-time.Hour).UnixMilli()}}
	must.OK(t, backend.Store.State.Swap(ctx, "a", store.Status, "", "1", halted.Encode()))
	recoverLog("a --yes").prints("Recovered", "2 tickets are parked", keys[0], keys[1])

	recoverLog("a --drop nonsense").says(2, "not a queue key")
	recoverLog("a --drop all").prints("Would drop " + keys[1])
	recoverLog("a --yes --drop " + keys[0]).printsExactly("Dropped " + keys[0] + "\n")
	recoverLog("a --yes --queue all").printsExactly("Queued " + keys[1] + "\n")

	stack = logtest.Start(t, logtest.Options{Config: config, Store: backend.Store})
	kilnWith(ctx, t, "three", "add", stack.LogURL("a")).printsExactly("3\n")
	kiln(t, "get", stack.LogURL("a"), "2", "--key", stack.Keys("a")[0]).printsExactly("x1")
}
