// Package ct is the kind for Certificate Transparency: a log that takes
// submissions by RFC 6962 and is read by c2sp.org/static-ct-api.
//
// A chain is validated once, when it is submitted, and queued with all that its
// leaf needs. From then on it is only bytes: sequencing parses no X.509 and
// reads no setting, so a round replays alike whatever the roots are by then.
//
// A submission goes from routes.go through chain.go, which decides whether to take
// it, to entry.go and leaf.go, and sign.go makes its SCT. Readers use leaf.go and
// check.go. Both sides read certificates with cert.go, and not with
// crypto/x509, which refuses some that CAs really sign.
package ct

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/metrics"
)

const (
	// freezeAfter is how long a shard takes submissions after its window ends.
	freezeAfter = 7 * 24 * time.Hour
	// mergeDelay is the Maximum Merge Delay that the log declares, in seconds.
	// The real delay is zero, but the schema wants more, and Chrome allows 60.
	mergeDelay = 60
)

var (
	rootsMetric    = metrics.Metric{Name: "ct_roots", Help: "Roots that the log accepts.", Type: metrics.Gauge}
	refusalsMetric = metrics.Metric{Name: "ct_refusals", Help: "Chains refused.", Type: metrics.Counter, Label: "reason"}
)

type log struct {
	Format
	// roots parses its file at the first call, since a function may start cold with
	// many files of hundreds of roots each.
	roots func() (rootSet, error)
	// A leaf's notAfter must be in [start, limit). A zero end is open.
	start, limit      time.Time
	rejectExpired     bool
	requireServerAuth bool
}

var _ interface {
	kind.Attester
	kind.Placer
	kind.Publisher
	kind.Reporter
} = (*log)(nil)

// New builds the kind for one log.
func New(settings *config.Log, s *config.Section) kind.Kind {
	s.Require("roots", "roots.pem")
	accepted := config.File(s, "roots", func(name string, text []byte) func() (rootSet, error) {
		load := sync.OnceValues(func() (rootSet, error) { return readRoots(text) })
		s.Verify("roots", func() error {
			if _, err := load(); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
		return load
	})
	l := &log{
		Format:            NewFormat(),
		roots:             accepted,
		start:             s.Time("not_after_start"),
		limit:             s.Time("not_after_limit"),
		rejectExpired:     s.Bool("reject_expired", false),
		requireServerAuth: s.Bool("require_server_auth", false),
	}
	if !l.limit.IsZero() && !l.start.Before(l.limit) {
		s.Errorf("not_after_limit", "would accept no certificate; make not_after_limit later than not_after_start")
	}
	settings.Dedup = settings.Dedup || !s.Outer().Has("dedup")
	if !settings.Dedup {
		s.Outer().Errorf("dedup", "is a ct log, which gives a repeated certificate its first SCT; remove `dedup: false`")
	}
	if s.Outer().Has("max_entry_bytes") {
		s.Outer().Errorf("max_entry_bytes", "is a ct log, whose limit is fixed at %d bytes a request; remove max_entry_bytes", maxBody)
	}
	if strings.HasSuffix(settings.Origin, "/") {
		s.Outer().Errorf("origin", "is a ct log, whose origin is its submission URL with no scheme and no final /; remove the /")
	}
	return l
}

func (l *log) Traits() kind.Traits {
	traits := kind.Traits{Algorithm: checkpoint.P256, FixedKey: true, Timestamped: true}
	if !l.limit.IsZero() {
		traits.FreezeAt = l.limit.Add(freezeAfter)
	}
	return traits
}

func (l *log) Report(m metrics.Recorder) {
	// A roots file that can't be read accepts nothing, and so counts as 0.
	set, _ := l.roots()
	m.Record(rootsMetric, float64(len(set.byFingerprint)))
}

// CheckPlace implements [kind.Placer], by the rule of c2sp.org/static-ct-api.
func (*log) CheckPlace(origin, url string) error {
	if origin != url {
		return fmt.Errorf("a ct log's origin is its URL without the scheme, so at this domain it must be %q", url)
	}
	return nil
}

// Files returns log.v3.json, the metadata that Chrome asks of a log.
func (l *log) Files(about kind.About, key checkpoint.Key) ([]kind.File, error) {
	// The schema has no open window, so give the last time that X.509 can write.
	limit := l.limit
	if limit.IsZero() {
		limit = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	}
	data, err := json.MarshalIndent(map[string]any{
		"description":       about.Origin,
		"key":               key.Public(),
		"log_id":            logID(key.Public()),
		"mmd":               mergeDelay,
		"submission_url":    about.SubmissionURL + "/",
		"monitoring_url":    about.MonitoringURL + "/",
		"temporal_interval": map[string]time.Time{"start_inclusive": l.start, "end_exclusive": limit},
	}, "", "  ")
	return []kind.File{{Path: "log.v3.json", Data: append(data, '\n')}}, err
}
