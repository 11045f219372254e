package home

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
)

const (
	markerFormat = 1

	copyReason = "the data folder is a copy, and signing in two places would fork its logs; " +
		"if the original will never run again and this copy is up to date, run `kiln adopt`"
	witnessReason = "its data folder is a copy, which may have missed later cosignatures; " +
		"if the folder is no older than the original, its operator can run `kiln adopt --moved`"
)

// An identity is what a filesystem says of a file that a copy of it doesn't share. A
// field is zero if the filesystem doesn't report it.
type identity struct {
	Inode uint64 `json:"inode,omitempty"`
	// Born is the birth time, in nanoseconds since 1970.
	Born int64 `json:"born,omitempty"`
}

// differs compares only what both have.
func (a identity) differs(b identity) bool {
	return a.Inode != 0 && b.Inode != 0 && a.Inode != b.Inode || a.Born != 0 && b.Born != 0 && a.Born != b.Born
}

// A marker is a file that records its own identity, and that of its folder. A copy of
// the folder has other ones. The marker is replaced by a new file whenever the folder is
// used, so an old one that is restored in place doesn't match either.
type marker struct {
	Format int      `json:"format"`
	File   identity `json:"file"`
	Folder identity `json:"folder"`
	// Copy is set until the folder is adopted, and StaleWitness until its operator has
	// said that it is no older than the original.
	Copy         bool `json:"copy,omitempty"`
	StaleWitness bool `json:"stale_witness,omitempty"`
	// Config is what the folder has been served under, or empty if that is unknown.
	Config ServedUnder `json:"config,omitempty"`
}

// ServedUnder is the kind of config that a data folder's logs have run with.
type ServedUnder string

const (
	// OnlyTheDemo is a config that is open to anyone.
	OnlyTheDemo ServedUnder = "demo"
	// AConfigFile is any other.
	AConfigFile ServedUnder = "file"
)

// databaseMarker is a second marker, for a restore of the databases alone. It goes
// with them when they are lost, which is a matter for recovery.
const databaseMarker = local.DatabasesPath + "/home"

// readMarkers returns a folder's marker, which is zero if there is none. Copy is set if
// either marker is damaged, or doesn't match.
func readMarkers(data string) (marker, error) {
	m, err := readMarker(filepath.Join(data, local.MarkerPath))
	second, secondErr := readMarker(filepath.Join(data, databaseMarker))
	m.Copy = m.Copy || second.Copy
	return m, errors.Join(err, secondErr)
}

func readMarker(path string) (m marker, err error) {
	text, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return m, nil
	case err != nil:
		return m, err
	case json.Unmarshal(text, &m) != nil || m.Format < 1:
		return marker{Format: markerFormat, Copy: true}, nil
	case m.Format > markerFormat:
		return m, fmt.Errorf("%s has format %d, and this kiln reads formats up to %d; run a newer kiln", path, m.Format, markerFormat)
	}
	file, fileErr := identify(path)
	folder, folderErr := identify(filepath.Dir(path))
	m.Copy = m.Copy || m.File.differs(file) || m.Folder.differs(folder)
	return m, errors.Join(fileErr, folderErr)
}

// write replaces both of a folder's markers. The first says all that is known, so a
// crash between the two can't make a copy pass.
func (m marker) write(data string) error {
	if err := m.writeAt(data, local.MarkerPath); err != nil {
		return err
	}
	return marker{}.writeAt(data, databaseMarker)
}

// writeAt replaces one marker by a new file, whole or not at all.
func (m marker) writeAt(data, name string) error {
	path, temps := filepath.Join(data, name), filepath.Join(data, local.TempPath)
	if err := os.MkdirAll(temps, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(temps, "marker-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	var fileErr, folderErr error
	m.Format = markerFormat
	m.File, fileErr = identify(f.Name())
	m.Folder, folderErr = identify(filepath.Dir(path))
	_ = f.Chmod(0o644) // The server must be able to read what root has adopted.
	if err := errors.Join(fileErr, folderErr, json.NewEncoder(f).Encode(m), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	return store.SyncDir(filepath.Dir(path))
}

// A FolderGuard knows whether a data folder may sign. It is safe for concurrent use.
type FolderGuard struct {
	data string

	mu     sync.Mutex
	marker marker
}

// ReadFolderGuard looks at a data folder, and changes nothing.
func ReadFolderGuard(data string) (*FolderGuard, error) {
	m, err := readMarkers(data)
	if m.Format == 0 {
		// A marker is written before a seed's record, and the databases before any log's
		// files. A folder that has the later without the earlier was put together by hand.
		m.Copy = m.Copy || local.Has(data, store.SeedsPrefix, databaseMarker) || holdsLogs(data) && !local.Has(data, local.QueuePath)
	}
	return &FolderGuard{data: data, marker: m}, err
}

func holdsLogs(data string) bool {
	return local.Has(data, store.PublicPrefix+"logs", store.WitnessPrefix, store.RestrictedPrefix, store.BornPrefix)
}

// AllowsDemo reports whether the demo's config may stand in for the folder's own. If it
// isn't known what the folder's logs were served under, only the default folder does.
func (g *FolderGuard) AllowsDemo(isDefault bool) bool {
	config := g.current().Config
	return config == OnlyTheDemo || config == "" && (isDefault || !holdsLogs(g.data))
}

// current reads the marker again while it halts something, as kiln adopt may have
// replaced it.
func (g *FolderGuard) current() marker {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.marker.Copy || g.marker.StaleWitness {
		if m, err := readMarkers(g.data); err == nil && m.Format != 0 {
			g.marker = m
		}
	}
	return g.marker
}

// LogsHalt returns why no log may sign here, or nothing if they may.
func (g *FolderGuard) LogsHalt() string {
	if g.current().Copy {
		return copyReason
	}
	return ""
}

// WitnessHalt returns why the witness may not cosign here, or nothing if it may.
func (g *FolderGuard) WitnessHalt() string {
	if m := g.current(); m.Copy || m.StaleWitness {
		return witnessReason
	}
	return ""
}

// Adopt makes a copy the only home of its logs, and with moved, of its witness.
func (g *FolderGuard) Adopt(_ context.Context, moved bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	// A copy is no newer than its original, whose witness may have been stale itself.
	g.marker.StaleWitness = !moved || g.marker.Copy && g.marker.StaleWitness
	g.marker.Copy = false
	return g.marker.write(g.data)
}

// Renew replaces the markers, so that no earlier copy of them matches, and records a
// config that the folder is being served under, if one is given.
func (g *FolderGuard) Renew(config ServedUnder) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	m, err := readMarkers(g.data)
	if err != nil {
		return err
	} else if m.Format != 0 {
		g.marker = m
	}
	if config != "" && g.marker.Config != AConfigFile {
		g.marker.Config = config
	}
	return g.marker.write(g.data)
}
