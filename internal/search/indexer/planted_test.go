package indexer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/admin"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/must"
)

// plantProgress stores a record with a good checksum, as whoever can write to the table could.
func (r *rig) plantProgress(text string) {
	_, version, err := r.Store.State.Get(r.Context(), "demo", "search")
	must.OK(r, err)
	must.Get(r.Stored().WriteProgress(r.Context(), "search", version, json.RawMessage(text)))
}

// fewDeletes fails a test that deletes more files at once than a segment can have.
type fewDeletes struct {
	store.Objects
	t *testing.T
}

func (o fewDeletes) Delete(ctx context.Context, keys []string) error {
	if len(keys) > logstore.ListPage+2*search.MaxPairs/search.PagePairs {
		o.t.Errorf("%d files were deleted at once", len(keys))
	}
	return o.Objects.Delete(ctx, keys)
}

func TestAPlantedRecordOfProgressCrashesNothing(t *testing.T) {
	for name, fields := range map[string]string{
		"a page before the first": `"scrub_page": -1`,
		"a vast old segment":      `"superseded": [{"Start": 0, "End": 7, "Pairs": 100000000}]`,
		"a vast draft":            `"repair": {"Start": 0, "End": 8192, "draft": [{"Rules": RULES, "Start": 0, "End": 5, "Pairs": 100000000}]}`,
		"a draft of other fields": `"repair": {"Start": 0, "End": 8192, "draft": [{"Rules": "search/v1-0000000000000000/", "Start": 0, "End": 4096}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			scheduled(t, func(r *rig) {
				r.Store.Objects = fewDeletes{r.Store.Objects, r.T}
				r.deploy(byUser)
				r.add(8192)
				r.tick(time.Minute)
				rules := fmt.Sprintf("%q", r.statement().Cover[0].Rules)
				r.plantProgress(strings.ReplaceAll(`{"rules": RULES, `+fields+`}`, "RULES", rules))
				r.add(1)
				r.tick(time.Minute, 11*time.Minute)
				r.wantTrue(r.size)
				r.wantTidy()
				if strings.Contains(r.said.String(), "failed") {
					r.Error(r.said.String())
				}
			})
		})
	}
}

func TestASealedLogKeepsItsSegmentsWhileItsStatementIsLostOrDamaged(t *testing.T) {
	for name, spoil := range map[string]func(*rig){
		"lost":    func(r *rig) { r.Remove(statement) },
		"damaged": func(r *rig) { r.Overwrite(statement, []byte("damage")) },
	} {
		t.Run(name, func(t *testing.T) {
			scheduled(t, func(r *rig) {
				r.deploy(byUser)
				r.add(10)
				r.deploy(byUser + "    frozen: true\n")
				r.tick(time.Minute)
				seal := must.Get(admin.ExamineSeal(r.Context(), admin.StoredLog{Config: r.stack.Log("demo"), Store: r.Store, Now: time.Now}))
				_, _, err := seal.Apply(r.Context())
				must.OK(r, err)
				good := r.Object(statement)
				r.plantProgress(fmt.Sprintf(`{"rules": %q, "sweep_since": 1}`, r.statement().Cover[0].Rules))
				spoil(r)
				r.tick(time.Hour)

				// Nothing would build them again, so putting the statement back must be enough.
				r.spy.Take()
				if r.follow(); slices.ContainsFunc(r.spy.Take(), func(call string) bool { return !strings.HasPrefix(call, "State.Get") }) {
					r.Error("the log never comes to rest")
				}
				r.Overwrite(statement, good)
				r.wantTrue(10)
			})
		})
	}
}

func TestAnOldStatementThatIsPutBackLeadsToAWholeIndex(t *testing.T) {
	scheduled(t, func(r *rig) {
		r.deploy(byUser)
		r.add(4100)
		r.tick(time.Minute)
		old := r.Object(statement)
		r.add(4100)
		// By then none of its files is left.
		r.tick(time.Minute, 6*time.Minute)
		r.Overwrite(statement, old)
		r.tick(time.Hour, time.Hour)
		r.wantTrue(8200)
		r.wantTidy()
	})
}
