// Package clustertest runs a real PostgreSQL, PgBouncer and S3 server on loopback, for tests and
// benchmarks. It needs what .ci/tools installs. Whatever fails here panics.
package clustertest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/kiln-log/kiln/internal/test/must"
)

// Password is every database's. No output of Kiln's may hold it.
const Password = "correct-horse-battery"

// scratch returns a folder that the servers' user can write to.
func scratch(c must.Cleaner) string {
	dir := must.Get(os.MkdirTemp("", "kiln-cluster-"))
	c.Cleanup(func() { _ = os.RemoveAll(dir) })
	must.Get(0, os.Chmod(dir, 0o777))
	return dir
}

func run(cmd *exec.Cmd) string {
	out, err := cmd.CombinedOutput()
	if err != nil {
		panic(fmt.Sprintf("%s: %v (.ci/tools installs it)\n%s", cmd, err, out))
	}
	return string(out)
}

// listening starts a server, and returns what kills it once it listens.
func listening(cmd *exec.Cmd, port string) (kill func()) {
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	must.Get(0, cmd.Start())
	kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	for range 1000 {
		if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
			conn.Close()
			return kill
		}
		time.Sleep(20 * time.Millisecond)
	}
	kill()
	panic(fmt.Sprintf("%s doesn't listen:\n%s", cmd, &out))
}

// A Postgres is one server.
type Postgres struct {
	must.Cleaner
	dir, port string
}

// command returns one of PostgreSQL's programs, which refuse to run as root.
func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(found) > 0 {
		name = found[len(found)-1]
	}
	if args = append([]string{name}, args...); os.Geteuid() == 0 {
		args = append([]string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"}, args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = p.dir, []string{"PATH=" + os.Getenv("PATH"), "PGHOST=127.0.0.1", "PGPORT=" + p.port, "PGUSER=kiln", "PGPASSWORD=" + Password}
	return cmd
}

func newPostgres(c must.Cleaner) *Postgres {
	p := &Postgres{c, scratch(c), must.FreePort(c)}
	c.Cleanup(func() { _ = p.control("stop", "--mode=immediate").Run() })
	return p
}

// StartPostgres starts a new server, with some more lines of config.
func StartPostgres(c must.Cleaner, settings ...string) *Postgres {
	p := newPostgres(c)
	must.Get(0, os.WriteFile(p.dir+"/password", []byte(Password), 0o644))
	run(p.command("initdb", "-D", "data", "--username=kiln", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--encoding=UTF8"))
	config := must.Get(os.OpenFile(p.dir+"/data/postgresql.conf", os.O_APPEND|os.O_WRONLY, 0))
	defer config.Close()
	must.Get(fmt.Fprintln(config, strings.Join(append(settings, "listen_addresses = '127.0.0.1'", "unix_socket_directories = ''"), "\n")))
	p.Start()
	return p
}

func (p *Postgres) control(args ...string) *exec.Cmd {
	return p.command("pg_ctl", append([]string{"-D", "data", "--wait", "--log=log"}, args...)...)
}

// Start starts a server that has stopped.
func (p *Postgres) Start() { run(p.control("start")) }

// Crash stops the server at once, with no checkpoint.
func (p *Postgres) Crash() { run(p.control("stop", "--mode=immediate")) }

// Standby starts another server, which follows this one until it is promoted.
func (p *Postgres) Standby() *Postgres {
	standby := newPostgres(p.Cleaner)
	run(p.command("pg_basebackup", "-D", standby.dir+"/data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"))
	standby.Start()
	return standby
}

// Promote makes a standby a primary.
func (p *Postgres) Promote() { run(p.control("promote")) }

// Set changes a setting of a running server.
func (p *Postgres) Set(name, value string) {
	p.Query("postgres", fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	p.Query("postgres", "SELECT pg_reload_conf()")
}

// Address returns the server's host and port.
func (p *Postgres) Address() string { return "127.0.0.1:" + p.port }

// URL returns that of a database, at whichever of some addresses has the primary.
func URL(database string, addresses ...string) string {
	return fmt.Sprintf("postgres://kiln:%s@%s/%s?sslmode=disable", Password, strings.Join(addresses, ","), database)
}

// Query runs a statement, and returns its first value as text, if it has one.
func (p *Postgres) Query(database, sql string) string {
	ctx := context.Background()
	conn := must.Get(pgx.Connect(ctx, URL(database, p.Address())))
	defer conn.Close(ctx)
	if rows := must.Get(conn.PgConn().Exec(ctx, sql).ReadAll())[0].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

// NewDatabase returns the name of an empty database.
func (p *Postgres) NewDatabase() string {
	name := "kiln_" + strings.ToLower(rand.Text())
	p.Query("postgres", "CREATE DATABASE "+name)
	return name
}

// Dump backs a database up, and returns what restores that over any database, while it is in use.
func (p *Postgres) Dump(database string) (restore func(into string)) {
	file := rand.Text()
	run(p.command("pg_dump", "--format=custom", "--file="+file, database))
	return func(into string) {
		run(p.command("pg_restore", "--clean", "--if-exists", "--single-transaction", "--dbname="+into, file))
	}
}

// DumpSQL returns a database as statements that [Postgres.Query] can run. It leaves out
// comments, psql's commands and settings, which depend on the version of the server.
func (p *Postgres) DumpSQL(database string) string {
	dump := run(p.command("pg_dump", "--inserts", "--no-owner", "--no-privileges", database))
	return regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog\.set_config.*|)\n`).ReplaceAllString(dump, "")
}

// A Bouncer is PgBouncer, which lends a server's connection for one transaction at a time.
type Bouncer struct {
	dir, port string
	cmd       *exec.Cmd
}

// StartBouncer starts one in front of a server.
func StartBouncer(p *Postgres) *Bouncer {
	b := &Bouncer{dir: scratch(p), port: must.FreePort(p)}
	must.Get(0, os.WriteFile(b.dir+"/users", fmt.Appendf(nil, "%q %q\n", "kiln", Password), 0o644))
	b.configure(p)
	if b.cmd = exec.Command("pgbouncer", b.dir+"/ini"); os.Geteuid() == 0 {
		b.cmd.Args = append(b.cmd.Args, "--user=nobody")
	}
	p.Cleanup(listening(b.cmd, b.port))
	return b
}

func (b *Bouncer) configure(p *Postgres) {
	must.Get(0, os.WriteFile(b.dir+"/ini", fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s/users
pool_mode = transaction
server_login_retry = 1
max_client_conn = 200
`, p.port, b.port, b.dir), 0o644))
}

// MoveTo has the bouncer use another server, as after a failover.
func (b *Bouncer) MoveTo(p *Postgres) {
	b.configure(p)
	run(exec.Command("kill", "-HUP", fmt.Sprint(b.cmd.Process.Pid)))
}

// Address returns the bouncer's host and port.
func (b *Bouncer) Address() string { return "127.0.0.1:" + b.port }
