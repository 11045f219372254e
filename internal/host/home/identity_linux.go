package home

import (
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"
)

// identify leaves out the inode numbers of FUSE and SMB, which a remount may change.
func identify(path string) (id identity, err error) {
	var file unix.Stat_t
	var volume unix.Statfs_t
	if err := unix.Stat(path, &file); err != nil {
		return id, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	unstable := []uint32{unix.FUSE_SUPER_MAGIC, unix.SMB_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC}
	if unix.Statfs(path, &volume) == nil && !slices.Contains(unstable, uint32(volume.Type)) {
		id.Inode = file.Ino
	}
	var more unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &more) == nil && more.Mask&unix.STATX_BTIME != 0 {
		id.Born = more.Btime.Sec*1e9 + int64(more.Btime.Nsec)
	}
	return id, nil
}
