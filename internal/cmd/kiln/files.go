package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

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
