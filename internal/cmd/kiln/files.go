package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

// stdinName stands for the standard input, among files.
const stdinName = "-"

// openInput opens a file, or the standard input. Reading ends with the command's
// context, even if it is waiting for a terminal or a pipe.
func openInput(cmd *cobra.Command, name string) (io.ReadCloser, error) {
	source := io.NopCloser(cmd.InOrStdin())
	if name != stdinName {
		f, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		source = f
	}
	r, w := io.Pipe()
	ctx := cmd.Context()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		defer source.Close()
		// The wrapper hides WriteTo, which would use a smaller buffer.
		_, err := io.CopyBuffer(w, struct{ io.Reader }{source}, make([]byte, 256<<10))
		w.CloseWithError(err)
	}()
	return r, nil
}

// saveFile writes or replaces a file that holds no secret, whole or not at all.
func saveFile(path string, data []byte) error { return saveFileAs(path, data, 0o644) }

// saveFileAs is saveFile with a mode. The umask narrows that, and so does the mode of a
// file that is replaced.
func saveFileAs(path string, data []byte, mode fs.FileMode) error {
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

// createFile writes a file that must not exist yet.
func createFile(path string, data []byte, mode fs.FileMode) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; remove it, or name another file", path)
	} else if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
