package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAMonitorFailsOnceAnEntryThatItHasSeenIsChangedOrDeleted(t *testing.T) {
	l, state := folderlog.New(t).Grow(800, folderlog.Numbered), t.TempDir()+"/state"
	monitor := func(more ...string) result {
		return kiln(t, append([]string{"audit", l.Dir, "--key", l.Key, "--state", state}, more...)...)
	}
	monitor().prints("800 entries")
	for _, path := range []string{"tile/entries/001", "tile/entries/003.p/32", "tile/0/001"} {
		sound := l.Read(path)
		l.Flip(path, 5)
		monitor().says(1, path)
		l.Remove(path)
		monitor().says(1, path, "missing")
		l.Write(path, sound)
	}
	l.Grow(810, folderlog.Numbered)
	monitor().prints("10 new entries", "all 800 old entries")

	l.Remove("tile/entries/000")
	monitor().says(1, "--from 256")
	monitor("--from", "256").prints("all 554 old entries from index 256 on")
}

func TestAMonitorReads256MiBOfOldEntriesARunAndSaysWhich(t *testing.T) {
	t.Parallel()
	large := make([]byte, 65535)
	l, state := folderlog.New(t).Grow(18*256, func(int64) []byte { return large }), t.TempDir()+"/state"
	monitor := func(more ...string) result {
		return kiln(t, append([]string{"audit", l.Dir, "--key", l.Key, "--state", state}, more...)...)
	}
	// A bare checkpoint is a state too.
	must.Write(t, state, string(l.Read("checkpoint")))
	undo := l.Flip("tile/entries/017", 9)
	monitor().prints("0 new entries", "4,096 of 4,608 old entries (256.1 MiB): 0 to 4095.", "other 512")
	monitor().says(1, "bad entry 4352")
	monitor().says(1, "bad entry 4352")
	undo()
	var report struct {
		Reread struct {
			Entries, Of, Bytes int64
			Ranges             []struct{ Start, End int64 }
		}
	}
	monitor("--json").decode(&report)
	if got, want := fmt.Sprint(report.Reread), fmt.Sprintf("{4096 4608 %d [{4096 4608} {0 3584}]}", 4096*(2+65535+32)); got != want {
		t.Errorf("the report is %s, want %s", got, want)
	}
}

func TestAnAuditsStateIsReadAsSavedOrRefusedUntouched(t *testing.T) {
	l, state := folderlog.New(t).Grow(3, folderlog.Numbered), t.TempDir()+"/state"
	monitor := func() result { return kiln(t, "audit", l.Dir, "--key", l.Key, "--state", state) }
	monitor().prints()
	kept := fileText(t, state)
	must.Write(t, state, "\ufeff"+strings.ReplaceAll(kept, "\n", "\r\n"))
	monitor().prints("all 3 old entries")
	for text, want := range map[string]string{
		strings.Replace(kept, "v1", "v2", 1):          "newer Kiln",
		strings.Replace(kept, "next 0", "next -1", 1): "damaged",
		strings.Replace(kept, "end 0", "end x", 1):    "damaged",
		"": "can't be used",
	} {
		must.Write(t, state, text)
		if monitor().says(1, want); fileText(t, state) != text {
			t.Errorf("a state that was refused with %q was changed", want)
		}
	}
	lock := must.Get(openStateFile(state))
	defer lock.Close()
	monitor().says(1, "another run is using")
}
