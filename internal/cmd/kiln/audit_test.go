package main

import (
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/test/folderlog"
)

func TestAnAuditSaysWhenTheKindIsNotAuthenticated(t *testing.T) {
	l := folderlog.New(t).Grow(1, folderlog.Numbered)
	kiln(t, "audit", l.Dir, "--key", l.Key).prints("bytes (not authenticated)")
	if r := kiln(t, "audit", l.Dir, "--key", l.Key, "--kind", "bytes").prints("OK"); strings.Contains(r.stdout, "authenticated") {
		t.Errorf("with the kind given, the audit says %s", r.stdout)
	}
}
