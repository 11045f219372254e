//go:build e2e

// Package witness tests a log against an outside witness, torchwood's litewitness,
// and the witness of kiln serve against outside logs.
package witness

import (
	"crypto/ed25519"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/transparency-dev/formats/log"
	formats "github.com/transparency-dev/formats/note"
	outside "github.com/transparency-dev/formats/witness"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

const origin = "example.com/witnessed"

func command(t *testing.T, stdin, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stdin = strings.NewReader(stdin)
	return logtest.Output(t, cmd)
}

// serveAgent serves a new key on an ssh-agent socket of the test's own.
func serveAgent(t *testing.T) (socket, fingerprint string) {
	public, private, _ := ed25519.GenerateKey(nil)
	ring := agent.NewKeyring()
	must.OK(t, ring.Add(agent.AddedKey{PrivateKey: private}))
	// t.TempDir can be longer than a socket's path may be.
	dir := must.Get(os.MkdirTemp("", "agent"))
	listener := must.Get(net.Listen("unix", filepath.Join(dir, "socket")))
	t.Cleanup(func() { listener.Close(); os.RemoveAll(dir) })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_ = agent.ServeAgent(ring, conn) // It ends when the witness does.
			}()
		}
	}()
	return listener.Addr().String(), ssh.FingerprintSHA256(must.Get(ssh.NewPublicKey(public)))
}

func TestLitewitnessCosignsAGrowingLog(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	command(t, "", "go", "build", "-o", dir, "filippo.io/torchwood/cmd/litewitness", "filippo.io/torchwood/cmd/witnessctl", "github.com/kiln-log/kiln/internal/cmd/kiln")

	socket, fingerprint := serveAgent(t)
	address := must.FreeAddress(t)
	var witnessKey []byte
	startWitness := func() (stop func()) {
		cmd := exec.Command(in("litewitness"), "-name", "witness.example", "-db", in("db"), "-ssh-agent", socket, "-key", fingerprint, "-listen", address)
		cmd.Stderr = t.Output()
		must.OK(t, cmd.Start())
		stop = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		t.Cleanup(stop)
		must.Eventually(t, "litewitness", func() bool {
			witnessKey = regexp.MustCompile(`witness\.example\+\S+`).Find(logtest.At(t, "http://"+address).Get("/").Body)
			return witnessKey != nil
		})
		return stop
	}
	stopWitness := startWitness()
	policy := fmt.Sprintf("witness lite %s http://%s\nquorum lite\n", witnessKey, address)
	must.Write(t, in("witnesses.policy"), policy)

	stack := logtest.New(t, logtest.Options{Config: logtest.Demo, Dir: dir})
	deploy := func(keys string) {
		stack.Stop()
		stack.Options.Config = fmt.Sprintf("logs: {log: {origin: %s, writers: anyone, witnesses: witnesses.policy, post_quantum: true, keys: %s}}", origin, keys)
		stack = logtest.Start(t, stack.Options)
	}
	// printed returns the newest key that `kiln keys` gives for a witness's operator.
	printed := func() string {
		found := regexp.MustCompile(`vkey (\S+)`).FindAllStringSubmatch(command(t, "", in("kiln"), "keys", "--for-witness", stack.LogURL("log")), -1)
		return found[len(found)-1][1]
	}
	var size int
	var logKey string
	cosigned := func() bool {
		signed := stack.Get("log/checkpoint").Body
		c, _, _, err := log.ParseCheckpoint(signed, origin, must.Get(formats.NewVerifier(logKey)))
		if err == nil && !must.Get(outside.ParsePolicy([]byte(policy))).Satisfied(signed) {
			t.Fatalf("published with no quorum:\n%s", signed)
		}
		return err == nil && c.Size == uint64(size)
	}
	grow := func(n int) {
		t.Helper()
		var lines strings.Builder
		for range n {
			fmt.Fprintln(&lines, size)
			size++
		}
		command(t, lines.String(), in("kiln"), "add", stack.LogURL("log"), "--lines")
		if !cosigned() {
			t.Fatalf("no checkpoint of size %d", size)
		}
	}

	deploy("[{derived: 1}]")
	logKey = printed()
	must.Write(t, in("list"), "logs/v0\nvkey "+logKey+"\nqpd 86400\ncontact nobody\n")
	command(t, "", in("witnessctl"), "pull-logs", "-db", in("db"), "-source", in("list"))
	must.Eventually(t, "the empty tree to be cosigned", cosigned)
	for _, n := range []int{1, 1, 254, 1, 1000} {
		grow(n)
	}

	// While the witness is away, an entry waits.
	stopWitness()
	stack.Post("log/add", "waiting", logtest.Async).Want(http.StatusAccepted)
	must.Eventually(t, "a missed quorum", func() bool { return stack.Get("log/status").Check(http.StatusOK, `"lite"`) == nil })
	if !cosigned() {
		t.Fatal("the checkpoint moved")
	}
	startWitness()
	size++
	must.Eventually(t, "the log to catch up", cosigned)

	deploy("[{derived: 1}, {derived: 2}]")
	grow(3)
	oldKey := logKey
	logKey = printed()
	command(t, "", in("witnessctl"), "add-key", "-db", in("db"), "-origin", origin, "-key", logKey)
	deploy("[{derived: 1, retired: true}, {derived: 2}]")
	command(t, "", in("witnessctl"), "del-key", "-db", in("db"), "-origin", origin, "-key", oldKey)
	grow(3)

	if held := command(t, "", in("witnessctl"), "list-logs", "-db", in("db")); !strings.Contains(held, `"size":`+strconv.Itoa(size)+",") {
		t.Errorf("the log is at %d, and the witness holds %s", size, held)
	}
	must.Write(t, in("readers.policy"), "log "+logKey+"\n"+policy)
	must.Write(t, in("entry"), "waiting")
	must.Write(t, in("proof"), command(t, "", in("kiln"), "prove", stack.LogURL("log"), in("entry")))
	command(t, "", in("kiln"), "verify", in("entry"), "--proof", in("proof"), "--policy", in("readers.policy"), "--max-age", "1h")
	must.Write(t, in("log.vkey"), command(t, "", in("kiln"), "keys", stack.LogURL("log")))
	command(t, "", in("kiln"), "audit", stack.LogURL("log"), "--policy", in("witnesses.policy"), "--key", in("log.vkey"), "--max-age", "1h")
}
