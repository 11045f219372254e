package doctor

import (
	"context"
	"errors"
	"fmt"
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
	fixHalt      = "remove that cause, as docs/guides/operations.md describes; the queue is kept meanwhile"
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
		if status, err := e.askStatus(ctx); err == nil && status.State == "halted" {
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
	if e.unanswered != nil {
		return failed(fix, "%v", e.unanswered)
	}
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
	case own.Kind != e.about.Kind && (own.Kind != "" || e.reader().Attributes()):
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

func (e *exam) reader() client.Log {
	return e.Source.Log(e.kind.Format)
}

func (e *exam) checkTiles(ctx context.Context) Finding {
	if e.checkpoint == nil {
		return skipped(noCheckpoint)
	}
	tree := e.checkpoint.Tree
	if tree.N == 0 {
		return skipped("the log is empty")
	}
	if _, err := e.reader().Leaf(ctx, tree, tree.N-1); err != nil {
		return failed("run `kiln audit` to find all the damage, and restore those files from a backup or an earlier version", "%v", err)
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
