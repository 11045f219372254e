package server

import (
	"fmt"
	"io"
	"path"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/store/local"
)

// ReserveForCopy refuses a copy of a log into a data folder's own files, where it would
// write behind the back of a sequencer or a witness. The exception is a restore: the
// place of a log that the folder has run, while no server has the folder open. No server
// can open it until the lock is closed. The lock is nil if dir is in no data folder.
func ReserveForCopy(dir string, private bool) (lock io.Closer, err error) {
	data, key, err := local.Locate(dir)
	// A link or a mount can hide the data folder. Only a log's own files have its explorer.
	if data == "" && has(dir, logstore.Page) && has(dir, logstore.About) && !has(dir, ".kiln-copy") {
		return nil, fmt.Errorf("%s has a log's explorer, so it may be a running server's own folder; name another, or if it is only a copy, delete its %s", dir, logstore.Page)
	} else if data == "" {
		return nil, err
	}
	refuse := func(why string) error {
		return fmt.Errorf("%s is in the data folder %s, %s; name a folder outside it", dir, data, why)
	}
	name := path.Base(key)
	own, other := store.FileKey(name, private, ""), store.FileKey(name, !private, "")
	switch key += "/"; {
	case key == other && private:
		return nil, refuse("where anyone may read it, and the source is private or has lost its log.json")
	case key != own && key != other:
		return nil, refuse("and isn't the folder of one of its logs")
	case key == other, has(data, other+logstore.Checkpoint):
		return nil, refuse("where a log of that name would differ from the source in privacy")
	case !has(data, store.BornKey(name), own+logstore.Checkpoint):
		return nil, refuse("which has never run a log of that name (`kiln import` brings one in)")
	}
	if lock, err = local.Lock(data); err != nil {
		return nil, fmt.Errorf("%s is in the data folder %s: %w; name a folder outside it, or stop its server if you are restoring the log", dir, data, err)
	}
	return lock, nil
}
