package local

import (
	"io"
	"io/fs"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kiln-log/kiln/internal/test/must"
)

// unlockable is a filesystem on which the lock file can't be created.
type unlockable struct {
	vfs.FS
	cause error
}

func (u unlockable) Lock(name string) (io.Closer, error) {
	return nil, &fs.PathError{Op: "open", Path: name, Err: u.cause}
}

func TestAdviceOnAFolderThatCannotBeWrittenFitsTheCause(t *testing.T) {
	for cause, want := range map[error]string{syscall.EROFS: "mount the filesystem for writing", syscall.ENOSPC: "make room", syscall.EACCES: "owner"} {
		_, err := open(unlockable{vfs.NewMem(), cause}, "data", quiet(), hooks)
		must.Fail(t, err, want)
	}
}
