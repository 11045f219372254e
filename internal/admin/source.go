package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/core/sequencer"
	"github.com/kiln-log/kiln/internal/format/checkpoint"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/witness"
)

// A Source is a log's old home, or a copy of it.
type Source struct {
	// Size is the operator's word for the last size that the log ever signed.
	Size  int64
	Fetch client.Fetch
	// Folder means that it is a local folder, and not a URL.
	Folder bool
	// Private means that it asked for a reader's token.
	Private bool
	// TraceOfKiln says why a source with no log.json may be a Kiln log, if anything does.
	TraceOfKiln string
	// OldHomeLost is the operator's word that a Kiln log's old home can't be sealed, and
	// will never run again.
	OldHomeLost bool
	// Status asks the old home how the log is, and returns nil if no Kiln answers.
	Status func(context.Context, kind.About) (*kind.Status, error)
	// Kind is what a client knows of the config's kind.
	Kind kind.Client
}

// NewSource returns the source for a log that a client has opened. The caller adds what
// only the operator can say: the size, and whether the old home is lost.
func NewSource(ctx context.Context, old *client.Target, k kind.Client) Source {
	s := Source{Fetch: old.Fetch, Folder: old.URL == "", Private: old.AskedForToken(), Status: old.HomeStatus, Kind: k}
	if old.About.Origin == "" {
		s.TraceOfKiln = old.TraceOfKiln(ctx)
	}
	return s
}

// Assurances are what shows, besides the operator's word, that the old home has stopped.
type Assurances struct {
	// Kiln means that the old home runs Kiln, or may. Unless it is Sealed at the source's
	// size, the operator has said that it is lost.
	Kiln, Sealed bool
	// Witnesses have all seen no further, or were excused.
	Witnesses []witness.SeenSize
}

func (p *Import) reader() client.TileReader {
	return client.TileReader{Fetch: p.source.Fetch, Format: p.log.Config.Kind, TryWider: p.source.Folder, Known: p.removals}
}

// readAbout returns the source's log.json. A damaged one is an error, as it may have said that the log is private.
func (p *Import) readAbout(ctx context.Context) (about kind.About, err error) {
	text, err := p.source.Fetch(ctx, logstore.AboutFile, nil)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return about, nil
	case err != nil:
		return about, err
	case json.Unmarshal(text, &about) != nil:
		return about, errors.New("the source's log.json is damaged, and it records the log's privacy and retired keys; copy it again")
	}
	return about, nil
}

func (p *Import) readNote(ctx context.Context) (client.Checkpoint, error) {
	note, err := p.source.Fetch(ctx, logstore.CheckpointFile, nil)
	if errors.Is(err, fs.ErrNotExist) {
		return client.Checkpoint{}, fmt.Errorf("the source has no checkpoint (%w); give the URL or folder that holds `checkpoint` and `tile`, and finish any `kiln copy` into it", err)
	} else if err != nil {
		return client.Checkpoint{}, err
	}
	c, err := client.Unsigned(note)
	switch origin := p.log.Config.Origin; {
	case err != nil:
		return c, fmt.Errorf("the source's checkpoint is damaged: %w", err)
	case c.Origin != origin:
		return c, fmt.Errorf("the source's origin is %.255q, and the config's is %q; a log keeps its origin when it moves", c.Origin, origin)
	case c.Tree.N < p.source.Size:
		return c, fmt.Errorf("the source has size %d, and --size says %d, so it is stale; copy the log again", c.Tree.N, p.source.Size)
	case c.Tree.N > p.source.Size:
		return c, fmt.Errorf("the source has size %d, and --size says only %d; make sure that the old home has stopped, and give its last size", c.Tree.N, p.source.Size)
	}
	return c, nil
}

// readSource checks the source's checkpoint and log.json against the config.
func (p *Import) readSource(ctx context.Context) (err error) {
	c := p.log.Config
	if p.about, err = p.readAbout(ctx); err != nil {
		return err
	}
	if p.last, err = p.readNote(ctx); err != nil {
		return err
	}
	hasAbout := p.about.Origin != ""
	switch private := p.about.Private || p.source.Private; {
	case hasAbout && p.about.Origin != c.Origin:
		return fmt.Errorf("the source's log.json is that of another log, %.255q; copy it again", p.about.Origin)
	case private && !c.Private():
		return errors.New("the log is private, and its config here lists no readers; that can never change, so add them")
	case hasAbout && !private && c.Private():
		return errors.New("the log is public, and its config here lists readers; what was published can't be taken back, so remove them")
	case p.last.Tree.N == 0 && p.last.Tree != (tiles.Edge{}).Tree():
		return errors.New("the source's checkpoint has size 0, and not the empty tree's root")
	}
	for _, key := range p.about.RetiredKeys {
		if retired, err := policy.ForKeys(key); err != nil || retired.Logs[0].Origin != c.Origin {
			return fmt.Errorf("the source's log.json lists %.100q as retired, which is no key of this log; copy it again", key)
		}
	}
	if p.ImportedKeys, err = sequencer.ImportKeys(ctx, c, p.log.Keys, policy.SignedBy(p.last.Note), p.about); err != nil {
		return err
	}
	if p.last.Verified, err = policy.VerifyWith(p.last.Note, p.Keys...); err != nil {
		return fmt.Errorf("the source's checkpoint is bad: %w", err)
	}
	for _, key := range p.Keys {
		if k := p.source.Kind; k.Keys.SignedAt != nil && k.Keys.Owns(key) {
			p.timestamp = max(p.timestamp, k.Keys.SignedAt(checkpoint.SignatureBy(key, p.last.Note)))
		}
	}
	if trace := p.traceOfKiln(); trace != "" && p.source.Folder && !c.Private() {
		return fmt.Errorf("the source has no log.json, so it may be private, and its config here lists no readers. It looks like a Kiln log, as %s. Put its log.json back, or list readers. If you are sure that the log is public, write a log.json that holds {\"origin\": %q}", trace, c.Origin)
	}
	return p.checkKind()
}

// traceOfKiln says why the source may be a Kiln log that has lost its log.json.
func (p *Import) traceOfKiln() string {
	switch {
	case p.about.Origin != "":
		return ""
	case p.last.Kind != "":
		return "its key has signed its kind"
	}
	return p.source.TraceOfKiln
}

func (p *Import) checkKind() error {
	want := p.log.Config.KindName
	for _, stated := range []string{p.last.Kind, p.about.Kind} {
		if stated != "" && stated != want {
			return fmt.Errorf("the log's kind is %.40q, and its config here says %q; that can never change, so put it right", stated, want)
		}
	}
	// The key would vouch for who and when in entries that any writer could have made up.
	if p.reader().HasHeaders() && p.last.Kind == "" {
		return fmt.Errorf("the log's key has never signed that its kind is %s; import it as %s", want, kind.Default)
	}
	return nil
}

// checkOldHome refuses a Kiln log unless it is sealed at the source's size, or lost.
func (p *Import) checkOldHome(ctx context.Context) (a Assurances, err error) {
	size := p.source.Size
	if sealed := p.about.SealedSize; sealed != nil && *sealed > size {
		return a, fmt.Errorf("the log was sealed at size %d, and the source has only %d, so it is stale; copy the log again", *sealed, size)
	}
	home, err := p.source.Status(ctx, p.about)
	if err != nil {
		return a, fmt.Errorf("the old home's status can't be read: %w", err)
	}
	// A seal at a smaller size is that of an earlier home, and vouches for nothing.
	a.Kiln, a.Sealed = p.about.Origin != "" || p.traceOfKiln() != "" || home != nil, p.about.SealedAt(size)
	switch {
	case home == nil:
	case !home.Sealed && home.State != "halted":
		return a, fmt.Errorf("the old home's status says %.20s, so it may still sign; freeze the log there, and run `kiln seal`", home.State)
	case home.Size > size:
		return a, fmt.Errorf("the old home has size %d, so the source is stale; copy the log again", home.Size)
	case home.Size < size:
		// The log has had another home since, or this one has lost its checkpoint.
	case home.Sealed:
		a.Sealed = true
	case size > 0 && !p.Resumed:
		// At size 0, or on a resumed import, the halted log may be the new home, which awaits its import at the old address.
		return a, errors.New("the old home is only halted, and resumes by itself once the cause is gone; repair it and run `kiln seal`, or stop it for good and give --old-home-lost")
	}
	if !a.Kiln || a.Sealed || p.source.OldHomeLost {
		return a, nil
	}
	why := fmt.Sprintf("the source's log.json shows no seal at size %d", size)
	if p.about.Origin == "" {
		why = fmt.Sprintf("the source has no log.json to show a seal, and looks like a Kiln log, as %s", cmp.Or(p.traceOfKiln(), "it gives a status"))
	}
	return a, fmt.Errorf("%s, so the old home may still sign. Run `kiln seal --yes` there, even if it is sealed already, and copy the log again. If that home is gone for good, give --old-home-lost", why)
}

// checkStopped looks for any sign that the log has signed, or may yet sign, a larger
// tree than the source's.
func (p *Import) checkStopped(ctx context.Context) (a Assurances, err error) {
	size := p.source.Size
	if a, err = p.checkOldHome(ctx); err != nil {
		return a, err
	}
	beyond, err := p.reader().FindBundleBeyond(ctx, size)
	if beyond != "" {
		return a, fmt.Errorf("the source's %s lies beyond size %d, and may have been signed; let the old home publish it, and stop it again", beyond, size)
	} else if err != nil {
		return a, err
	}
	if p.source.Folder {
		if note, err := p.source.Fetch(ctx, client.NextCheckpointPath, nil); err == nil && !bytes.Equal(note, p.last.Note) {
			return a, errors.New("a `kiln copy` into the source was cut short, so it is stale; run that again")
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return a, fmt.Errorf("checking whether the source is an unfinished copy: %w", err)
		}
	}
	a.Witnesses, err = p.log.askWitnesses(ctx, p.last.Note, size)
	return a, err
}

// checkStillStopped is checkStopped, for a source whose checkpoint was read long ago.
func (p *Import) checkStillStopped(ctx context.Context) error {
	now, err := p.readNote(ctx)
	if err != nil {
		return err
	}
	if now.Tree != p.last.Tree {
		return fmt.Errorf("the source now shows another tree of size %d", now.Tree.N)
	}
	_, err = p.checkStopped(ctx)
	return err
}
