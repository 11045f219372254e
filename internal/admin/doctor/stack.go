package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/store"
)

// minConcurrency is the least that leaves room for waiting writers. Lambda
// also refuses any reservation that would leave less than this unreserved.
const minConcurrency = 100

// CheckConcurrency checks a stack's account. read returns how many Lambda instances it
// may run at once, and how many of those the functions without a reservation share.
func (r *Report) CheckConcurrency(ctx context.Context, subject string, read func(context.Context) (limit, unreserved int, err error)) {
	r.run(ctx, subject, "concurrency", func(ctx context.Context) Finding {
		limit, unreserved, err := read(ctx)
		if err != nil {
			return failed("allow lambda:GetAccountSettings to whoever runs the doctor", "%v", err)
		}
		if unreserved < minConcurrency {
			return warning(`raise Lambda's "Concurrent executions" in Service Quotas, and then set the stack's SequencerConcurrency`,
				"the account may run %d instances, %d of them unreserved; each waiting writer holds one, so a burst can starve the sequencer", limit, unreserved)
		}
		return ok("the account may run %d instances, %d of them unreserved", limit, unreserved)
	})
}

// ListLogs returns the URLs of a stack's public logs. Each private log in its bucket
// takes a token of its own, so those are reported as skipped.
func (r *Report) ListLogs(ctx context.Context, site string, bucket store.Objects) []string {
	report := func(name string, f Finding) { r.run(ctx, site, name, func(context.Context) Finding { return f }) }
	urls, err := admin.LogURLs(ctx, site)
	if err != nil {
		report("logs", failed("read the add-entry function's log lines; with a custom domain, check its DNS record", "%v", err))
	}
	root := store.RestrictedPrefix + store.RestrictedPath("")
	for after := ""; ; {
		listed, err := bucket.List(ctx, root, after, 1)
		if err != nil {
			report("private logs", failed("allow s3:ListBucket to whoever runs the doctor", "%v", err))
		}
		if err != nil || len(listed) == 0 {
			return urls
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(listed[0].Key, root), "/")
		report("private log", skipped(fmt.Sprintf("to check it, run kiln doctor %s/logs/%s --read-token-file FILE", site, name)))
		// No file's name sorts after a tilde.
		after = max(root+name+"/~", listed[0].Key)
	}
}
