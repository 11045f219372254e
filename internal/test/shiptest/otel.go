package shiptest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// records is how many one run of the SDK emits, which takes it several batches.
const records = 300

// emit runs the guide's program with an exporter, "proto" or "http", and some more variables. It emits
// numbered records for a user, in place of its one.
func (l Trail) emit(exporter, user string, variables ...string) {
	dir := l.T.TempDir()
	must.OK(l.T, os.Symlink(filepath.Join(must.Root(l.T), "internal/test/shiptest/node/node_modules"), dir+"/node_modules"))
	must.Write(l.T, dir+"/emit.mjs", strings.NewReplacer(
		"otlp-proto", "otlp-"+exporter, `user: "ann"`, fmt.Sprintf("user: %q, id", user),
		"provider.getLogger", fmt.Sprintf("for (let id = 0; id < %d; id++) provider.getLogger", records),
	).Replace(l.example("LoggerProvider")))
	script := l.example("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT") + `env "$@" node emit.mjs`
	cmd := command("bash", append([]string{"-euc", script, "bash"}, variables...)...)
	cmd.Dir = dir
	logtest.Output(l.T, cmd)
}

// wantRecords checks that a search by an attribute finds just what emit sent, in order.
func (l Trail) wantRecords(user string) {
	l.T.Helper()
	var got, want []string
	for _, entry := range l.Read("search", "attributes.user="+user) {
		r := must.Decode[struct {
			Body, Time string
			Attributes struct{ ID int }
			Scope      struct{ Name string }
		}](l.T, []byte(entry))
		got = append(got, fmt.Sprintln(r.Attributes.ID, r.Body, r.Scope.Name, len(r.Time)))
	}
	for id := range records {
		want = append(want, fmt.Sprintln(id, "login audit", len("2027-01-15T09:30:00.123456789Z")))
	}
	l.Want(got, want)
}

// CheckSDK has each of Node's two exporters send records.
func (l Trail) CheckSDK() {
	size := l.Status().Size
	l.emit("proto", "ann")
	l.emit("proto", "bob", "OTEL_EXPORTER_OTLP_LOGS_COMPRESSION=gzip")
	l.emit("http", "cy")
	l.Await(size + 3*records)
	for _, user := range []string{"ann", "bob", "cy"} {
		l.wantRecords(user)
	}
}

// CheckCollector sends records through the collector, which it builds. outage is called before they are
// sent, and what it returns once the collector has them.
func (l Trail) CheckCollector(outage func() (end func())) {
	dir, address, size := l.T.TempDir(), must.FreeAddress(l.T), l.Status().Size
	logtest.Output(l.T, exec.Command("go", "build", "-C", must.Root(l.T)+"/internal/test/shiptest/collector", "-o", dir+"/collector"))
	config := strings.NewReplacer("127.0.0.1:4318", address, "/var/lib/otelcol", dir+"/queue").Replace(l.example("otlp_http:"))
	logtest.Background(l.T, command(dir+"/collector", "--config", must.Write(l.T, dir+"/config.yaml", config)))
	must.Eventually(l.T, "the collector listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	end := outage()
	l.emit("proto", "dee", "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT=http://"+address+"/v1/logs")
	end()
	l.Await(size + records)
	l.wantRecords("dee")
}
