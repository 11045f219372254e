//go:build e2e

package serve

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kiln-log/kiln/internal/test/cosigntest"
	"github.com/kiln-log/kiln/internal/test/logtest"
	"github.com/kiln-log/kiln/internal/test/must"
)

// The databases set aside up to 140 MB of each disk.
func aSmallDisk(t *testing.T, binary, _ string) {
	for name, c := range map[string]struct {
		limits string
		test   func(smallDisk)
	}{
		"LargeSingleAddsNeverFillIt":            {"size=256m", func(d smallDisk) { d.takesSingly(largest(0, 70)) }},
		"SmallAddsNeverUseUpItsInodes":          {"size=256m,nr_inodes=200", func(d smallDisk) { d.takesSingly(logtest.Numbered(0, 150)) }},
		"WithFewInodesLeftEntriesAreRefused":    {"size=256m,nr_inodes=200", withFewInodesLeftEntriesAreRefused},
		"WhenFullItIsCleanedUpWithNoRound":      {"size=256m", func(d smallDisk) { whenFullItIsCleanedUp(d, false) }},
		"WhenFullItIsCleanedUpAtStart":          {"size=256m", func(d smallDisk) { whenFullItIsCleanedUp(d, true) }},
		"WhenFullTheLogShowsAProblem":           {"size=256m", whenFullTheLogShowsAProblem},
		"WhenFullAWitnessShowsAProblem":         {"size=256m", func(d smallDisk) { d.stalledWitness().site.Get("/metrics").Is(http.StatusOK, `kiln_problem{log=""} 1`) }},
		"WhenFullItStopsCleanlyAndLosesNothing": {"size=256m", whenFullItStopsCleanly},
		"SpilledBodiesLeaveRoomToPublish":       {"size=192m", spilledBodiesLeaveRoomToPublish},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := smallDisk{T: t, binary: binary, dir: must.Dir(t, map[string][]byte{"logs.yaml": []byte(config)}), root: mountTmpfs(t, c.limits)}
			must.OK(t, os.Mkdir(filepath.Join(d.root, "data"), 0o755))
			must.OK(t, os.Symlink(filepath.Join(d.root, "data"), filepath.Join(d.dir, ".kiln")))
			c.test(d)
		})
	}
}

// mountTmpfs returns the path of a new filesystem with some limits. It is mounted in
// the namespaces of a child process, so it needs no privilege, and ends with the
// test however that ends.
func mountTmpfs(t *testing.T, limits string) string {
	point := must.Get(filepath.EvalSymlinks(t.TempDir()))
	holder := exec.Command("unshare", "--user", "--map-root-user", "--mount",
		"sh", "-c", `mount -t tmpfs -o "$0" tmpfs "$1" && echo mounted && exec cat`, limits, point)
	var stderr bytes.Buffer
	holder.Stderr = &stderr
	stdin, stdout := must.Get(holder.StdinPipe()), must.Get(holder.StdoutPipe())
	if err := holder.Start(); err != nil {
		t.Skipf("a small disk needs the unshare of util-linux: %v", err)
	}
	if !bufio.NewScanner(stdout).Scan() {
		err := holder.Wait()
		t.Skipf("this system lets no user mount a tmpfs in a namespace: %v: %s", err, &stderr)
	}
	t.Cleanup(func() { _, _ = stdin.Close(), holder.Wait() })
	return fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, point)
}

// A smallDisk is a folder to serve from, whose data is on the filesystem at root.
type smallDisk struct {
	*testing.T
	binary, dir, root string
}

// serve shows what the process said if the test fails.
func (d smallDisk) serve() *logtest.Process {
	d.Helper()
	p := logtest.ServeFor(d.T, d.binary, d.dir)
	d.Cleanup(func() {
		if d.Failed() {
			room, inodes := d.free()
			d.Logf("%d KiB and %d inodes are free, and kiln serve said:\n%.1000s", room>>10, inodes, p.Kill())
		}
	})
	return p
}

func (d smallDisk) free() (room, inodes uint64) {
	var stat syscall.Statfs_t
	must.OK(d, syscall.Statfs(d.root, &stat))
	return stat.Bavail * uint64(stat.Bsize), stat.Ffree
}

// fill takes the room that is free now, as another program would, and none that
// clean-up then makes.
func (d smallDisk) fill() {
	other := must.Get(os.Create(filepath.Join(d.root, "other")))
	defer other.Close()
	must.Eventually(d, "the disk is filled", func() bool {
		room, _ := d.free()
		return syscall.Fallocate(int(other.Fd()), 0, 0, int64(room)) == nil
	})
}

// takesSingly gives each entry a round of its own, in the log "plain".
func (d smallDisk) takesSingly(entries []string) *logtest.Process {
	p := d.serve()
	for i, entry := range entries {
		if err := logtest.At(d, p.URLs["plain"]).Post("add", entry).Check(http.StatusOK); err != nil {
			d.Fatalf("entry %d of %d: %v", i+1, len(entries), err)
		}
	}
	wantLogged(d.T, p, "plain", entries)
	return p
}

// awaitStatus posts an entry to a log until it gets a status.
func awaitStatus(log logtest.Client, what string, status int) {
	log.T.Helper()
	must.Eventually(log.T, what, func() bool { return log.Post("add", what).Status == status })
}

func withFewInodesLeftEntriesAreRefused(d smallDisk) {
	d.serve().Kill()
	// A start needs some of the twenty, and the rest are less than the reserve.
	others := filepath.Join(d.root, "others")
	for _, inodes := d.free(); inodes > 20; _, inodes = d.free() {
		must.Write(d, filepath.Join(others, strconv.FormatUint(inodes, 10)), "")
	}
	log := logtest.At(d, d.serve().URLs["plain"])
	log.Post("add", "refused", logtest.Async).Want(http.StatusServiceUnavailable, "disk is full")
	must.OK(d, os.RemoveAll(others))
	awaitStatus(log, "entries are taken again", http.StatusOK)
}

func whenFullItIsCleanedUp(d smallDisk, atStart bool) {
	// These leave 51 MiB of bundles. Writing resumes only if that is over the reserve of 32.
	p := d.takesSingly(largest(0, 40))
	// Two more rounds fill the tile and take both of the head's trees past it.
	for _, batch := range [][]string{logtest.Numbered(40, 257), {"last"}} {
		logtest.At(d, p.URLs["plain"]).Post("add-batch", logtest.Bundle(batch...), logtest.Binary).Want(http.StatusOK)
	}
	if atStart {
		p.Kill()
	}
	if held := partialBundles(d.dir); held < 48<<20 {
		d.Fatalf("only %d MiB are left to clean up, so this shows nothing", held>>20)
	}
	d.fill()
	if atStart {
		p = d.serve()
	}
	must.Eventually(d, "the superseded bundles are gone", func() bool { return partialBundles(d.dir) == 0 })
	awaitStatus(logtest.At(d, p.URLs["plain"]), "entries are taken again", http.StatusOK)
}

func whenFullTheLogShowsAProblem(d smallDisk) {
	url := d.takesSingly([]string{"first"}).URLs["plain"]
	log := logtest.At(d, url)
	d.fill()
	must.Eventually(d, "entries are refused", func() bool {
		return log.Post("add", "refused", logtest.Async).Status == http.StatusServiceUnavailable
	})
	log.Get("status").Is(http.StatusOK, `"state":"active"`, `"problem":"the disk is full`)
	for _, command := range []string{"status", "doctor"} {
		if out, err := exec.Command(d.binary, command, url).CombinedOutput(); err == nil || !bytes.Contains(out, []byte("the disk is full")) {
			d.Errorf("kiln %s gave the error %v, and said:\n%s", command, err, out)
		}
	}
}

type stalled struct {
	*logtest.Process
	site logtest.Client
}

// stalledWitness returns a server that has logged one entry, and whose database waits
// for room. No reserve holds back a witness's records, so they use up the last page.
func (d smallDisk) stalledWitness() stalled {
	logs := make([]cosigntest.Log, 20)
	for i := range logs {
		logs[i] = cosigntest.NewLog(fmt.Sprint("example.com/other", i))
	}
	must.Write(d, filepath.Join(d.dir, "logs.list"), cosigntest.List(logs...))
	must.Write(d, filepath.Join(d.dir, "logs.yaml"), paced("plain")+"witness: {name: example.com/witness, logs: logs.list}")
	// On a disk with under two reserves free, the databases set nothing aside.
	other := must.Get(os.Create(filepath.Join(d.root, "other")))
	must.OK(d, syscall.Fallocate(int(other.Fd()), 0, 0, 200<<20))
	must.OK(d, other.Close())
	p := d.takesSingly([]string{"first"})
	must.OK(d, os.Rename(other.Name(), other.Name()+".old"))
	d.fill()
	site := logtest.At(d, strings.TrimSuffix(p.URLs["plain"], "/logs/plain"))
	for _, log := range logs {
		site.Post("/witness/add-checkpoint", log.Add(0, 5)).Want(http.StatusServiceUnavailable)
	}
	return stalled{p, site}
}

func whenFullItStopsCleanly(d smallDisk) {
	p := d.stalledWitness()
	must.OK(d, p.Stop(syscall.SIGTERM))
	if said := p.Kill(); !strings.Contains(said, "writes wait until there is room") {
		d.Fatalf("no write was waiting, so this shows nothing:\n%s", said)
	}
	must.OK(d, os.Remove(filepath.Join(d.root, "other.old")))
	wantLogged(d.T, d.serve(), "plain", []string{"first"})
}

func spilledBodiesLeaveRoomToPublish(d smallDisk) {
	const batch = 16
	logs, accepted := []string{"a", "b", "c"}, map[string][]string{}
	must.Write(d, filepath.Join(d.dir, "logs.yaml"), paced(logs...))
	p := d.serve()
	for _, log := range logs {
		accepted[log] = []string{"first"}
		logtest.At(d, p.URLs[log]).Post("add", "first").Gives("0")
	}
	for n := 0; ; n++ {
		log, entries := logs[n%len(logs)], largest(n*batch, (n+1)*batch)
		a := logtest.At(d, p.URLs[log]).Post("add-batch", logtest.Bundle(entries...), logtest.Binary, logtest.Async)
		if a.Status != http.StatusAccepted {
			a.Want(http.StatusServiceUnavailable, "disk is full")
			if d.Logf("%d batches of 1 MiB were accepted", n); n < len(logs) {
				d.Fatal("that is too few to show anything")
			}
			break
		}
		accepted[log] = slices.Concat(accepted[log], entries)
	}
	p.Kill()
	unpace(d.T, d.dir)
	p = d.serve()
	for _, log := range logs {
		awaitSize(d.T, p, log, len(accepted[log]))
		wantLogged(d.T, p, log, accepted[log])
	}
}
