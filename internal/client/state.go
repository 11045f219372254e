package client

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/format/policy"
	"github.com/kiln-log/kiln/internal/store"
)

// maxStateBytes leaves room for the largest checkpoint and a header.
const maxStateBytes = 2 * policy.MaxNoteBytes

// ErrNotPlainFile means that a state's path names a folder, a device or a pipe.
var ErrNotPlainFile = errors.New("a state needs a plain file")

// A StateFile is where a run keeps its progress for the next one. It is locked while it
// is open, as a second run would do the same work again.
type StateFile struct {
	Path string
	// Text is what the file held when it was opened. Existed is false on a first run.
	Text    []byte
	Existed bool

	lock *flock.Flock
}

// OpenState locks and reads a state file, which need not exist yet. The lock is on
// path+".lock", and ends with [StateFile.Close] or with the process.
func OpenState(path string) (*StateFile, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%w, and %s isn't one", ErrNotPlainFile, path)
	}
	lock := flock.New(path+".lock", flock.SetPermissions(0o666))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("can't keep a state in %s: %w", path, err)
	} else if !locked {
		return nil, fmt.Errorf("another run is using %s; wait until it ends", path)
	}
	text, err := config.ReadText(path, maxStateBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, lock.Close())
	}
	return &StateFile{Path: path, Text: text, Existed: err == nil, lock: lock}, nil
}

// Save replaces the file. It syncs the folder too, so that a power cut can't bring back
// an earlier state.
func (f *StateFile) Save(text []byte) error {
	if err := SaveFile(f.Path, text, 0o644); err != nil {
		return err
	}
	return store.SyncDir(filepath.Dir(f.Path))
}

// Close lets another run use the file.
func (f *StateFile) Close() error { return f.lock.Close() }

// SaveFile writes or replaces a file, whole or not at all. The umask narrows its mode,
// and so does the mode of a file that is replaced.
func SaveFile(path string, data []byte, mode fs.FileMode) error {
	if old, err := os.Stat(path); err == nil {
		mode &= old.Mode().Perm() | 0o600
	}
	f, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".kiln-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("can't write %s: %w", path, errors.Unwrap(err)) // Without the temporary name.
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
