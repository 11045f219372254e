package model

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestTheBillCountsTheTagsAndTheBackupsThatTheStackAsksFor(t *testing.T) {
	p, key := templatePlatform(t), store.PublicKey("demo", "checkpoint")
	synctest.Test(t, func(t *testing.T) {
		logs := []logSpec{{"demo", 1, true}}
		o, err := p.run(t.Context(), scenario{logs: logs, flows: []flow{{logs: logs, rate: 2, batch: 1}}, span: 5 * time.Second})
		must.OK(t, err)
		var tags float64
		for c, units := range o.bill {
			if c.name == "S3 tags" {
				tags = c.price * units
			}
		}
		// The first checkpoint came before the span.
		checkpoint := o.objects[key]
		tagMonths := float64(checkpoint.versions-1) * daysKept(t, key, checkpoint.tags) * float64(24*time.Hour) / float64(month)
		if want := tagMonths * 0.0065 / 10_000; want == 0 || math.Abs(tags/want-1) > 0.001 {
			t.Errorf("tags cost $%g, want $%g", tags, want)
		}

		before := o.storage()
		o.recordBytes += gigabyte
		if more := o.storage() - before; math.Abs(more-(0.25+0.20)) > 0.001 {
			t.Errorf("a GB of records costs $%.2f a month, which isn't its storage and its backups", more)
		}
	})
}
