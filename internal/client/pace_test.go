package client

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A trickle is a transport whose responses bring some bytes each second.
type trickle struct{ status, perSecond, seconds int }

func (s trickle) RoundTrip(r *http.Request) (*http.Response, error) {
	body, w := io.Pipe()
	go func() {
		for range s.seconds {
			select {
			case <-r.Context().Done():
				w.CloseWithError(r.Context().Err())
				return
			case <-time.After(time.Second):
				_, _ = w.Write(make([]byte, s.perSecond))
			}
		}
		w.Close()
	}()
	return &http.Response{StatusCode: s.status, Body: body, ContentLength: -1, Request: r}, nil
}

func TestOnlyAResponseThatIsTooSlowIsGivenUp(t *testing.T) {
	for name, c := range map[string]struct {
		trickle
		says           string
		outage, warned bool
	}{
		"quick":           {trickle{200, 10, 3}, "", false, false},
		"slow and steady": {trickle{200, 4 << 10, 100}, "", false, true},
		"dripping":        {trickle{200, 1 << 10, 1000}, "under 16 KiB in 10s", true, true},
		"endless":         {trickle{200, 4 << 10, 1000}, "complete after 3m", true, true},
		"busy":            {trickle{503, 0, 0}, "503", true, true},
		"refused":         {trickle{401, 0, 0}, "401", false, false},
		"too large":       {trickle{200, 2 << 20, 1}, "too large", false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			warned := false
			caller := newCaller(func(error) { warned = true })
			caller.client.Transport = c.trickle
			_, err := caller.do(t.Context(), call{url: "http://127.0.0.1/checkpoint", limit: maxFileBytes, patience: readPatience})
			if (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) || errors.Is(err, ErrUnavailable) != c.outage || warned != c.warned {
				t.Errorf("%s: got %v, and warned is %v", name, err, warned)
			}
		})
	}
}
