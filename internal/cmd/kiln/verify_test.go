package main

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/kiln-log/kiln/internal/client"
	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/test/folderlog"
	"github.com/kiln-log/kiln/internal/test/must"
)

func TestAnAgeLimitOfZeroIsRefused(t *testing.T) {
	l := folderlog.New(t)
	policy := scratchFile(t, "policy", fmt.Sprintf("log %s\nquorum none\n", l.Key))
	for _, age := range []string{"0", "0s", "0d", "0w0h"} {
		kiln(t, "audit", l.Dir, "--policy", policy, "--max-age", age).says(2, "--max-age", "more than 0")
	}
}

func TestACopyFromBeforeARotationIsReadWithTheOldKeyAlone(t *testing.T) {
	old := folderlog.New(t).Grow(1, folderlog.Numbered)
	_, current, err := note.GenerateKey(rand.Reader, folderlog.Origin)
	must.OK(t, err)
	keys := scratchFile(t, "keys", current+"\n"+client.RetiredLabel+old.Key)
	kiln(t, "audit", old.Dir, "--key", keys).says(1, "only a retired key", "give that key alone with --key")
	kiln(t, "audit", old.Dir, "--key", old.Key).prints("1 entry")
}

func TestFilesAroundTheLimitsOfAnEntryAndOfTheBufferAreVerified(t *testing.T) {
	t.Parallel()
	url, key := startDemoLog(t, "writers: anyone")
	largest := scratchFile(t, "largest", strings.Repeat("x", tiles.MaxEntry))
	kiln(t, "add", url, largest, "--proof").prints()
	kiln(t, "verify", largest, "--key", key).prints()
	longer := scratchFile(t, "longer", strings.Repeat("x", tiles.MaxEntry)+"\n")
	kiln(t, "verify", longer, "--key", key, "--proof", largest+proofSuffix).says(1, "only a final newline differs")
	for size := 4*tiles.MaxEntry - 3; size <= 4*tiles.MaxEntry+1; size++ {
		body := strings.Repeat("x", size)
		file := scratchFile(t, "file", body)
		kiln(t, "add", url, file, "--digest", "--proof").prints()
		kiln(t, "verify", file, "--key", key, "--json").prints(fmt.Sprintf("%x", sha256.Sum256([]byte(body))))
		kiln(t, "verify", scratchFile(t, "file", body+"\r\n"), "--key", key, "--proof", file+proofSuffix).says(1, "without this file's final newline")
	}
}
