package home

import (
	"os"

	"golang.org/x/sys/windows"
)

// identify leaves out the creation time, which NTFS hands on to a file that takes
// another's name, and the file numbers of a network drive.
func identify(path string) (id identity, err error) {
	f, err := os.Open(path)
	if err != nil {
		return id, err
	}
	defer f.Close()
	var info windows.ByHandleFileInformation
	var remote [180]byte // A FILE_REMOTE_PROTOCOL_INFO, which only a remote file has.
	handle := windows.Handle(f.Fd())
	isRemote := windows.GetFileInformationByHandleEx(handle, windows.FileRemoteProtocolInfo, &remote[0], uint32(len(remote))) == nil
	if !isRemote && windows.GetFileInformationByHandle(handle, &info) == nil {
		id.Inode = uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow)
	}
	return id, nil
}
