//go:build unix && !linux && !darwin

package home

import (
	"os"
	"syscall"
)

func identify(path string) (identity, error) {
	info, err := os.Stat(path)
	if err != nil {
		return identity{}, err
	}
	return identity{Inode: uint64(info.Sys().(*syscall.Stat_t).Ino)}, nil
}
