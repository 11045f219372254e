package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/policy"
)

const (
	// A place's file is this header, and then the checkpoint.
	placeLabel   = "kiln tail state v"
	placeHeader  = placeLabel + "%d\nnext %d\n\n"
	placeVersion = 1
	// saveEvery is the most reading that a crash makes tail do again.
	saveEvery = time.Second
)

// A place is how far tail has come. With no path, it isn't kept.
type place struct {
	path string
	// seen is the newest checkpoint, which every later one must extend.
	seen client.Checkpoint
	// next is the first entry that hasn't been taken, or -1 if that is yet to choose.
	next int64

	// saved is the size and the index in the file, which was written at savedAt.
	saved   [2]int64
	savedAt time.Time
}

// open locks the file, and takes the place in it, if there is one.
func (p *place) open(trust client.Trust) (unlock func(), err error) {
	if p.path == "" {
		return func() {}, nil
	}
	lock, err := lockState(p.path)
	if err != nil {
		return nil, err
	}
	p.saved = [2]int64{-1, -1}
	if err := p.read(trust); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, lock.Close())
	}
	return func() { _ = lock.Close() }, nil // The lock ends with the process anyway.
}

func (p *place) read(trust client.Trust) error {
	text, err := config.ReadText(p.path, 2*policy.MaxNoteBytes)
	if err != nil {
		return err
	}
	var version int
	_, err = fmt.Sscanf(string(text), placeHeader, &version, &p.next)
	note, whole := bytes.CutPrefix(text, fmt.Appendf(nil, placeHeader, placeVersion, p.next))
	switch {
	case version > placeVersion:
		return fmt.Errorf("%s was written by a newer Kiln; upgrade this one", p.path)
	case err != nil || !whole || p.next < 0:
		return fmt.Errorf("%s isn't a place that tail kept; give --state a file of its own, or remove this one to start afresh", p.path)
	}
	p.seen, err = trustKept(p.path, note, trust)
	p.saved = [2]int64{p.seen.Tree.N, p.next}
	return err
}

// trustKept checks the checkpoint in a monitor's state.
func trustKept(path string, note []byte, trust client.Trust) (client.Checkpoint, error) {
	c, err := trust.Kept(note)
	if err != nil {
		return c, fmt.Errorf("the state in %s can't be used: %w\nIf the log has changed its key, get a new key file from `kiln keys`, which lists the retired ones. To start afresh, remove the file", path, err)
	}
	return c, nil
}

// pass moves the place on, and saves it now and then.
func (p *place) pass(next int64) error {
	p.next = next
	if time.Since(p.savedAt) < saveEvery {
		return nil
	}
	return p.save()
}

func (p *place) save() error {
	now := [2]int64{p.seen.Tree.N, p.next}
	if p.path == "" || p.seen.Note == nil || now == p.saved {
		return nil
	}
	p.saved, p.savedAt = now, time.Now()
	return saveState(p.path, append(fmt.Appendf(nil, placeHeader, placeVersion, p.next), p.seen.Note...))
}

// explain keeps the evidence of a conflict, and says what to do about a pruned log.
func (p *place) explain(err error) error {
	if pruned, ok := errors.AsType[*client.Pruned](err); ok {
		return fmt.Errorf("%w. So tail can't go on from its place; keep %s, and start another state with --from %d", err, p.path, pruned.First)
	}
	return keepEvidence(p.path, err)
}
