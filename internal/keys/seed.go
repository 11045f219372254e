package keys

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/kiln-log/kiln/internal/config"
	"github.com/kiln-log/kiln/internal/store"
)

// seedHeader starts a seed file. The seed follows, in hex.
const seedHeader = "kiln-seed-v1"

// NewSeed returns a random seed.
func NewSeed() []byte {
	seed := make([]byte, MinSeedBytes)
	rand.Read(seed)
	return seed
}

// ReadSeed returns the seed in a file. If there is none, the error wraps [os.ErrNotExist].
func ReadSeed(path string) ([]byte, error) {
	text, err := config.ReadText(path, maxKeyBytes)
	if err != nil {
		return nil, fmt.Errorf("reading the seed: %w", err)
	}
	fields := strings.Fields(string(text))
	if len(fields) > 0 && fields[0] != seedHeader && strings.HasPrefix(fields[0], "kiln-seed-v") {
		return nil, fmt.Errorf("%s has a format that this Kiln doesn't know; run the release that wrote it", path)
	}
	if len(fields) == 2 && fields[0] == seedHeader {
		if seed, err := hex.DecodeString(fields[1]); err == nil && len(seed) >= MinSeedBytes {
			return seed, nil
		}
	}
	return nil, fmt.Errorf("%s is damaged, or is not a seed; restore it from a backup, as the logs' keys are derived from it", path)
}

// WriteSeed makes a seed's file appear whole or not at all. It never replaces a file,
// however damaged.
func WriteSeed(path string, seed []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, ".seed-*") // Its mode is 0600.
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = fmt.Fprintf(f, "%s\n%x\n", seedHeader, seed)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link never replaces its target.
	if err := os.Link(f.Name(), path); err != nil {
		return err
	}
	// The folder may be as new as the file.
	return errors.Join(store.SyncDir(dir), store.SyncDir(filepath.Dir(dir)))
}
