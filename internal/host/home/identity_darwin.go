package home

import (
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"
)

// identify leaves out the inode numbers of FUSE and SMB, which a remount may change.
func identify(path string) (id identity, err error) {
	var file unix.Stat_t
	var volume unix.Statfs_t
	if err := unix.Stat(path, &file); err != nil {
		return id, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	if unix.Statfs(path, &volume) == nil {
		if name := unix.ByteSliceToString(volume.Fstypename[:]); name != "smbfs" && !strings.Contains(name, "fuse") {
			id.Inode = file.Ino
		}
	}
	id.Born = max(file.Btim.Nano(), 0)
	return id, nil
}
