package sequencer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/kind"
)

// configDigest changes whenever a log must be loaded to take up a change: of its
// config, its URLs or the explorer.
func configDigest(log *config.Log, env Env) string {
	h := sha256.New()
	fmt.Fprintf(h, "%x %q %q\n", log.Digest, env.SubmissionBase, env.MonitoringBase)
	if env.Page != nil {
		h.Write(env.Page(kind.About{}))
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// describe publishes log.json, the explorer and the kind's own files.
func (op *Operation) describe(ctx context.Context) error {
	about := kind.About{
		Origin:        op.head.Origin,
		Kind:          op.head.Kind,
		Keys:          op.keys.active(op.head).verifierKeys(),
		RetiredKeys:   op.head.RetiredKeys,
		SubmissionURL: op.env.SubmissionBase + "/logs/" + op.log.Name,
		MonitoringURL: op.env.MonitoringBase + "/logs/" + op.log.Name,
	}
	if about.Private = op.head.Private; about.Private {
		// Its readers start at the write side, which gives them their passes.
		about.MonitoringURL = about.SubmissionURL
	}
	if op.log.MaxBatchEntries < kind.MaxTicketEntries {
		about.MaxBatchEntries = op.log.MaxBatchEntries
	}
	if op.log.Witnesses != nil {
		for _, w := range op.log.Witnesses.Witnesses {
			about.Witnesses = append(about.Witnesses, w.VerifierKey)
			about.WitnessNames = append(about.WitnessNames, w.Name)
		}
	}
	var files []kind.File
	if op.env.Page != nil && !about.Private {
		files = append(files, kind.File{Path: logstore.Page, Data: op.env.Page(about)})
	}
	if publisher, ok := op.log.Kind.(kind.Publisher); ok {
		own, err := publisher.Files(about, op.keys.mainKey(op.head))
		if err != nil {
			return err
		}
		files = append(files, own...)
	}
	writes := []func() error{func() error { return op.stored.RewriteAbout(ctx, about) }}
	for _, file := range files {
		writes = append(writes, func() error { return op.stored.Rewrite(ctx, file) })
	}
	return all(writes...)
}
