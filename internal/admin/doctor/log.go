package doctor

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/wait"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
)

// cacheLag is how long a cached checkpoint may trail the log, with some room.
const cacheLag = 4 * time.Second

const (
	noCheckpoint = "there is no valid checkpoint to go by"
	fixHalt      = "remove that cause, as docs/troubleshooting.md#halts describes; the queue is kept meanwhile"
	fixReadToken = "give the URL of the write side, and put a reader's token in KILN_READ_TOKEN or give --read-token-file"
	fixSequencer = "read the sequencer's log lines; on AWS, check that its schedule is enabled and that it isn't throttled"
)

func (e *exam) checkAbout(ctx context.Context) Finding {
	const fix = "check that the URL ends in /logs/NAME; a new stack publishes its logs within a minute or two"
	var err error
	if e.about, err = e.Source.About(ctx); errors.Is(err, client.ErrNotReader) {
		return failed(fixReadToken, "%v", err)
	} else if err != nil {
		return failed("start the server, or correct the URL", "%v", err)
	}
	if e.about.Origin == "" || len(e.about.Keys) == 0 {
		// A log that halts as it is created publishes nothing.
		if status, err := e.Source.Status(ctx, e.about); err == nil && status.State == "halted" {
			return failed(fixHalt, "the log has published nothing, and is halted: %s", status.Reason)
		}
		return failed(fix, "%s has no log.json with an origin and keys", e.Source.URL)
	}
	e.kind = e.Kinds[e.about.Kind]
	if e.kind.Format == nil {
		return failed("use a newer kiln", "the log is of the kind %.40q, which this program doesn't know", e.about.Kind)
	}
	if e.about.Private {
		if e.reads, err = e.Source.PrivateFiles(ctx); err != nil {
			return failed(fixReadToken, "%v", err)
		}
		e.writes = e.Source.URL
		return ok("%s, private and of kind %s, is read at %s", e.about.Origin, e.about.Kind, e.reads)
	}
	answer := e.get(ctx, e.Source.URL+"/log.json")
	e.reads, e.writes = strings.TrimSuffix(answer.url, "/log.json"), e.Source.URL
	if e.Source.URL == e.about.MonitoringURL {
		e.writes = e.about.SubmissionURL
	}
	return ok("%s, of kind %s, is read at %s", e.about.Origin, e.about.Kind, e.reads)
}

// verified fetches the checkpoint, and verifies it with the keys and witnesses
// that log.json names, and then with the user's policy.
func (e *exam) verified(ctx context.Context) (own, trusted policy.Verified, err error) {
	var text strings.Builder
	for _, key := range e.about.Keys {
		fmt.Fprintf(&text, "log %s\n", key)
	}
	for i, key := range e.about.Witnesses {
		fmt.Fprintf(&text, "witness w%d %s\n", i, key)
	}
	listed, err := policy.Parse("the keys in log.json", []byte(text.String()+"quorum none\n"))
	if err != nil {
		return own, trusted, err
	}
	if e.note, err = e.Source.Fetch(ctx, "checkpoint", nil); err != nil {
		return own, trusted, err
	}
	if own, err = listed.Verify(e.note, policy.Options{}); err != nil || e.Policy == nil {
		return own, own, err
	}
	trusted, err = e.Policy.Verify(e.note, e.PolicyOptions)
	return own, trusted, err
}

func (e *exam) checkSignature(ctx context.Context) Finding {
	own, trusted, err := e.verified(ctx)
	switch {
	case errors.Is(err, policy.ErrNoQuorum):
		return failed("check that this is the policy that the log's `witnesses:` names", "%v", err)
	case err != nil:
		return failed("compare the key with what `kiln keys` prints, and check that nothing but the sequencer writes or alters the checkpoint", "%v", err)
	case own.Kind != e.about.Kind && (own.Kind != "" || e.reader().HasHeaders()):
		return failed("check that nothing in front of the log alters its checkpoint or its log.json",
			"log.json gives the kind %.40q, and the checkpoint isn't signed as that, so clients won't read it as one", e.about.Kind)
	}
	e.checkpoint = &own
	whose := "which you gave"
	if e.Policy == nil {
		whose = "which the log itself named"
	}
	found := ok("size %d is signed by %s, %s", own.Tree.N, checkpoint.ShortKey(trusted.Signers[0]), whose)
	if len(e.about.Witnesses) > 0 {
		found.Detail += fmt.Sprintf(", and by %d of %d witnesses", len(own.Cosigners), len(e.about.Witnesses))
	}
	return found
}

func (e *exam) reader() client.TileReader {
	return e.Source.TileReader(e.kind.Format)
}

func (e *exam) checkTiles(ctx context.Context) Finding {
	if e.checkpoint == nil {
		return skipped(noCheckpoint)
	}
	tree := e.checkpoint.Tree
	if tree.N == 0 {
		return skipped("the log is empty")
	}
	leaf, err := e.reader().Leaf(ctx, tree, tree.N-1)
	if err != nil {
		return failed("run `kiln audit` to find all the damage, and restore those files from a backup or an earlier version", "%v", err)
	} else if leaf.Gone != nil {
		return ok("the last entry leads to the signed root, and was %s", client.DescribeGone(e.kind.Format, leaf.Gone))
	}
	return ok("the last entry leads to the signed root")
}

// covering returns a verified checkpoint of at least a size. If the read side
// serves none in time, it returns the last that it served.
func (e *exam) covering(ctx context.Context, size int64) (policy.Verified, error) {
	for deadline := time.Now().Add(cacheLag); ; wait.Unless(ctx, cacheLag/16, nil) {
		late := time.Now().After(deadline)
		if own, _, err := e.verified(ctx); err != nil || own.Tree.N >= size || late {
			return own, err
		}
	}
}

const (
	// maxQueueAge allows for a lost wake and a missed scheduled run.
	maxQueueAge = 3 * time.Minute
	// A timestamped log signs each minute, and a witnessed log every ten.
	// These allow for a few of each to be missed.
	maxTimestampAge   = 5 * time.Minute
	maxCosignatureAge = 30 * time.Minute
	maxClockSkew      = 2 * time.Minute
)

func (e *exam) checkState(ctx context.Context) Finding {
	status, err := e.Source.Status(ctx, e.about)
	if err != nil {
		return failed("give the URL of the write side, and check that its server or add-entry function runs", "%v", err)
	}
	e.status = &status
	switch {
	case status.State == "halted":
		return failed(fixHalt, "the log is halted: %s", status.Reason)
	case len(status.MissingWitnesses) > 0:
		return failed("check that they are up, and that they know the key that `kiln keys` prints",
			"the log publishes nothing until it has a quorum of witnesses, and lacks %s", strings.Join(status.MissingWitnesses, ", "))
	case status.Problem != "":
		return failed("docs/troubleshooting.md#problems says what to do", "the log is %s, with a problem: %s", status.State, status.Problem)
	case status.Bodies.Overdue() != nil:
		return failed("the entry for ErasureAlarm in docs/guides/operations.md says what to do", "%v", status.Bodies.Overdue())
	case status.Parked > 0:
		return warning("docs/troubleshooting.md#parked-tickets says how to look at them, and what to tell their writers", "the log is %s, with parked tickets that were never logged: %d", status.State, status.Parked)
	}
	return ok("the log is %s", status.State)
}

// checkFreshness can't go by the checkpoint's age alone: an idle log with no
// timestamps and no witnesses has no reason to sign again.
func (e *exam) checkFreshness(ctx context.Context) Finding {
	if e.checkpoint == nil {
		return skipped(noCheckpoint)
	}
	if e.status == nil {
		return skipped("the write side gave no status to go by")
	}
	behind := time.Duration(e.status.BehindSeconds) * time.Second
	if behind > maxQueueAge {
		return failed(fixSequencer, "the oldest queued ticket has waited for %s", behind)
	}
	served, err := e.covering(ctx, e.status.Size)
	if err != nil {
		return failed("run the doctor again, as the checkpoint was good a moment ago", "%v", err)
	}
	if served.Tree.N < e.status.Size {
		return failed("make every cache in front of the log honour the checkpoint's Cache-Control",
			"the log has size %d, and %s later its read side still serves size %d", e.status.Size, cacheLag, served.Tree.N)
	}

	at, limit := e.signedAt(served)
	age := e.Now().Sub(at).Round(time.Second)
	switch {
	case at.IsZero() || e.status.State == "frozen":
		return ok("the checkpoint is current, and the queue is %s behind", behind)
	case age > limit:
		return failed(fixSequencer, "the checkpoint was signed %s ago, and this log should sign well within %s", age, limit)
	case age < -maxClockSkew:
		return warning("check this machine's clock, and the signer's", "the checkpoint is dated %s in the future", -age)
	}
	return ok("the checkpoint was signed %s ago, and the queue is %s behind", max(age, 0), behind)
}

// signedAt returns the time that a checkpoint carries, if its log keeps one
// fresh, and how old that may get.
func (e *exam) signedAt(v policy.Verified) (at time.Time, limit time.Duration) {
	for _, key := range v.Signers {
		if e.kind.Keys.SignedAt != nil && e.kind.Keys.Owns(key) {
			return time.UnixMilli(e.kind.Keys.SignedAt(checkpoint.SignatureBy(key, e.note))), maxTimestampAge
		}
	}
	for _, c := range v.Cosigners {
		if c.Time.After(at) {
			at = c.Time
		}
	}
	return at, maxCosignatureAge
}

func (e *exam) checkRoundTrip(ctx context.Context) Finding {
	switch {
	case !e.RoundTrip:
		return skipped("--round-trip adds one entry, for good, and reads it back")
	case !e.kind.Bytes.Verbatim:
		return skipped("this log takes no made-up entry; try `kiln add` with a real one")
	case e.checkpoint == nil:
		return skipped(noCheckpoint)
	}
	writer, err := e.Source.Writer(e.about, client.FixedToken(e.Token))
	if err != nil {
		return failed("give the URL of the write side", "%v", err)
	}

	start := time.Now()
	entry := fmt.Appendf(nil, "kiln doctor %s", rand.Text())
	answer, err := writer.Post(ctx, e.kind.AddRoute, "application/octet-stream", entry)
	if client.IsUnauthorized(err) {
		return failed("put a writer's token in KILN_TOKEN, or give --token-file", "%v", err)
	} else if errors.Is(err, client.ErrPlainHTTP) {
		return failed("give the log's https URL", "%v", err)
	} else if err != nil {
		return failed("if the log is active, "+fixSequencer, "the entry was not acknowledged: %v", err)
	}
	acknowledged := time.Since(start)

	const fixProxy = "check that both sides belong to one log, and that nothing in front of them alters or caches what passes"
	index, err := strconv.ParseUint(string(answer), 10, 62)
	if err != nil {
		return failed(fixProxy, "add answered %.80q, which is not an index", answer)
	}
	served, err := e.covering(ctx, int64(index)+1)
	if err != nil {
		return failed(fixProxy, "%v", err)
	}
	leaf, err := e.reader().Leaf(ctx, served.Tree, int64(index))
	if err != nil {
		return failed(fixProxy, "add answered index %d, which can't be read back: %v", index, err)
	}
	if !bytes.Equal(leaf.Entry, entry) {
		return failed(fixProxy, "add answered index %d, but another entry is there", index)
	}
	return ok("entry %d was acknowledged in %s, and read back verified in %s", index, acknowledged.Round(time.Millisecond), time.Since(start).Round(time.Millisecond))
}
