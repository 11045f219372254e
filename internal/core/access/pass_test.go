package access_test

import (
	"testing"
	"time"

	"github.com/kiln-log/kiln/internal/core/access"
)

func TestAPassAdmitsToItsOwnLogUntilItExpires(t *testing.T) {
	key, signed := access.PassKey("key"), time.Unix(1_800_000_000, 0)
	pass := key.Sign("audit", signed)
	for age, want := range map[time.Duration]bool{0: true, 4*time.Minute - time.Second: true, 4 * time.Minute: false, 24 * time.Hour: false} {
		if got := key.Admits("audit", pass, signed.Add(age)); got != want {
			t.Errorf("after %v, the pass admits: %t", age, got)
		}
	}
	if key.Admits("other", pass, signed) || access.PassKey("other").Admits("audit", pass, signed) {
		t.Error("the pass admits to another log, or under another key")
	}
}
