package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/witness"
)

// An Adoption is how far a log has come in a copy of its storage, for the operator to
// judge whether the copy is up to date.
type Adoption struct {
	Name string
	Size int64
	// LastRound is zero if the copy has no head.
	LastRound time.Time
	Sealed    bool
	// Witnesses have all seen no further than Size, or were excused.
	Witnesses []witness.SeenSize
}

// ExamineCopy returns how far each of a config's logs has come in a copy of its storage,
// and fails for any that can't go on. A witness that is excused needn't answer.
func ExamineCopy(ctx context.Context, c *config.Config, stored store.Store, excused func(witness string) bool) (logs []*Adoption, err error) {
	if err := checkAllConfigured(ctx, c, stored); err != nil {
		return nil, err
	}
	for _, settings := range c.Logs {
		l := StoredLog{Config: settings, Store: stored, HTTP: &http.Client{}}
		for _, w := range cmp.Or(settings.Witnesses, &policy.Policy{}).Witnesses {
			if excused(w.Name) {
				l.Excused = append(l.Excused, w.Name)
			}
		}
		if a, refused := examineAdoption(ctx, l); refused != nil {
			err = errors.Join(err, fmt.Errorf("log %q: %w", settings.Name, refused))
		} else if a != nil {
			logs = append(logs, a)
		}
	}
	return logs, err
}

// examineAdoption refuses if going on from a copy is known to fork the log. It reads only
// the store's objects and state. It returns nil for a log that can't start here by itself.
func examineAdoption(ctx context.Context, l StoredLog) (*Adoption, error) {
	published, err := l.stored().ReadCheckpoint(ctx)
	if err != nil {
		return nil, err
	}
	head, err := l.stored().ReadHead(ctx)
	if err != nil && !errors.Is(err, logstore.ErrDamaged) {
		return nil, err
	}
	a := &Adoption{Name: l.Config.Name, Size: max(published.Tree.N, head.After.Size)}
	switch absent := head.Version == "" && published.ETag == ""; {
	case absent && (l.Config.Imported || l.Config.Inception != ""):
		return nil, nil
	case absent:
		return nil, errors.New("the copy doesn't hold it, and would start it again from nothing; take it out of the config, and if the original never ran it, add it back afterwards")
	case head.Origin != "":
		if err := head.CheckIdentity(l.Config); err != nil {
			return nil, reason(err)
		}
		a.LastRound = time.UnixMilli(head.Timestamp)
	}
	claim, err := l.stored().ReadClaim(ctx, l.Config.Origin)
	if a.Sealed = head.Sealed || claim.Sealed != nil; a.Sealed || err != nil {
		return a, err
	}
	// A copy from before the seal may have been given the sealed log's files.
	if err := l.CheckUnsealed(ctx); err != nil {
		return nil, err
	}
	a.Witnesses, err = l.askWitnesses(ctx, published.Note, a.Size)
	return a, err
}

// checkAllConfigured fails if storage holds a log that could sign again and that a config
// lacks. Only a log's config names its witnesses.
func checkAllConfigured(ctx context.Context, c *config.Config, stored store.Store) error {
	born, err := stored.Objects.List(ctx, store.BornPrefix, "", math.MaxInt)
	for _, record := range born {
		name := strings.TrimPrefix(record.Key, store.BornPrefix)
		if _, err := c.Log(name); err == nil {
			continue
		}
		if head, _ := (logstore.LogStore{Store: stored, Name: name}).ReadHead(ctx); !head.Sealed {
			return fmt.Errorf("the copy holds the log %q, and the config lacks it; name the folder's own config, and add any log that was removed from it, with `frozen: true`", name)
		}
	}
	return err
}
