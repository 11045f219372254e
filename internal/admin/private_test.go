package admin_test

import (
	"strings"
	"testing"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/store"
	"github.com/kiln-log/kiln/internal/test/memory"
	"github.com/kiln-log/kiln/internal/test/must"
)

const public = "    dedup: true\n"

var private = public + "    readers: [{name: auditor, token_sha256: " + strings.Repeat("ab", 32) + "}]\n"

func TestAChangeOfPrivacyHaltsAndIsNotRecovered(t *testing.T) {
	losses := map[string]func(*site){
		"nothing":  func(*site) {},
		"the head": func(s *site) { s.Store.State = memory.New().State },
		"the head and every born record": func(s *site) {
			objects := s.Store.Objects
			s.Store = memory.New()
			s.Store.Objects = objects
			s.Remove(store.BornKey("demo"))
		},
	}
	for lost, lose := range losses {
		for says, change := range map[string][2]string{"the log is private": {private, public}, "the log is public": {public, private}} {
			t.Run(says+" and has lost "+lost, func(t *testing.T) {
				s := newSite(t, memory.New(), change[0])
				lose(s)
				s.settings = change[1]
				err := s.sequence()
				if must.Fail(t, err, says); !logstore.IsHalt(err) {
					t.Errorf("that is no halt: %v", err)
				}
				_, err = s.examine(s.log())
				must.Fail(t, err, "nothing was changed", says)
				if keys := s.Keys(store.FileKey("demo", change[1] == private, "")); len(keys) > 0 {
					t.Errorf("the log has written %q", keys)
				}
			})
		}
	}
}

func TestAPrivateLogIsRecoveredAsPrivate(t *testing.T) {
	s := newSite(t, memory.New(), private)
	s.Store.State, s.Store.Records = memory.New().State, memory.New().Records
	s.recover()
	repeat, next := s.enqueue(0, 7, 8), s.enqueue(0, 300, 301)
	must.OK(t, s.sequence())
	head := must.Get(s.Stored().ReadHead(t.Context()))
	if keys := s.Keys(store.PublicPrefix); !head.Private || len(keys) > 0 || s.firstIndex(repeat) != 7 || s.firstIndex(next) != 300 {
		t.Errorf("the head is %+v, and the public files are %q", head, keys)
	}
}
