package model

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kiln-log/kiln/internal/format/bodies"
	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/search"
	"github.com/kiln-log/kiln/internal/search/indexer"
	"github.com/kiln-log/kiln/internal/store"
)

const (
	eraserToken = "the eraser's token"
	// giveUpAfter is far longer than a follower's work should take.
	giveUpAfter = time.Hour
)

// privateEvents is a private events log with search.
func privateEvents() variety { return variety{settings: "kind: events, " + privateSearch()} }

// privateTrail is a private trail with search, a retention and an eraser.
func privateTrail() variety {
	return variety{settings: fmt.Sprintf(`kind: trail, retention: 400d, erasers: [{name: eraser, token_sha256: "%x"}], %s`, sha256.Sum256([]byte(eraserToken)), privateSearch())}
}

func privateSearch() string {
	return fmt.Sprintf(`readers: [{name: reader, token_sha256: "%064d"}], search: {fields: [user, action, id]}`, 1)
}

// mustPost returns an error unless the log "demo" answers with a 200.
func (s *stack) mustPost(route string, body []byte, token string) error {
	event := newEvent("/logs/demo/"+route, body)
	if token != "" {
		event.Headers["authorization"] = "Bearer " + token
	}
	status, text, err := s.send(event, len(body))
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s got %d: %s", route, status, text)
	}
	return err
}

// fill adds entries of JSON to the log "demo", a batch at a time.
func (s *stack) fill(entries int) (err error) {
	for sent := 0; err == nil && sent < entries; sent += kind.MaxTicketEntries {
		_, bundle := jsonEntries(min(entries-sent, kind.MaxTicketEntries), uint64(sent))
		err = s.mustPost("add-batch", bundle, "")
	}
	return err
}

// current returns the bucket's objects as they are now. It is free, and takes no time.
func (s *stack) current() (objects map[string]object) {
	s.cloud.locked(func() { objects = maps.Clone(s.cloud.bucket.objects) })
	return objects
}

// A watch looks for some bytes in the bucket's current objects.
type watch struct {
	*stack
	text []byte
	// holds remembers the answer for each ETag.
	holds map[string]bool
}

func (s *stack) watch(text []byte) watch { return watch{s, text, map[string]bool{}} }

// find returns the data of an object that has the bytes, or nil. A trail compresses none.
func (w watch) find() []byte {
	for key, o := range w.current() {
		holds, known := w.holds[key+o.etag]
		if !known {
			holds = bytes.Contains(o.data, w.text)
			w.holds[key+o.etag] = holds
		}
		if holds {
			return o.data
		}
	}
	return nil
}

// erased is how long each part of an entry outlived the request to erase it.
type erased struct{ body, terms time.Duration }

// erase fills a trail after a first entry, and erases that, which is then in the index's largest
// segment. It plays the schedule at its worst: a run starts just before the request, and the
// later ones come at the ends of their minutes. It must be on virtual time.
func (p platform) erase(ctx context.Context, entries int) (out erased, err error) {
	p.variety = privateTrail()
	s, err := p.deploy([]logSpec{{"demo", 4, false}}, warmth{})
	if err != nil {
		return out, err
	}
	defer s.invocations.Wait()
	s.sequence(lambda.Event{})
	secret := []byte(`{"user":"marked-user","action":"marked-action","id":"marked-id"}`)
	if err := errors.Join(s.mustPost("add", secret, ""), s.fill(entries-1), s.awaitIndex(entries)); err != nil {
		return out, err
	}
	watches := map[*time.Duration][]watch{&out.body: {s.watch(secret)}}
	file := watches[&out.body][0].find()
	records, ok := bodies.Decode(file, 256)
	if !ok {
		return out, errors.New("the entry's body is in no merged file")
	}
	watches[&out.body] = append(watches[&out.body], s.watch(records[0].Data[:bodies.SaltSize]))
	for _, field := range jsonFields() {
		key := search.KeyOf(kind.Term{Field: field, Value: "marked-" + field})
		if watches[&out.terms] = append(watches[&out.terms], s.watch(key[:])); s.watch(key[:]).find() == nil {
			return out, fmt.Errorf("the index never had the entry's %s", field)
		}
	}

	began := time.Now()
	s.invocations.Go(func() { s.sequence(lambda.Event{}) })
	var g errgroup.Group
	g.Go(func() error {
		return s.mustPost("erase", []byte(`{"indexes": [0], "reason": "the model"}`), eraserToken)
	})
	// A part that comes back counts from when it last went, so this goes on after both have.
	for second := 1; ctx.Err() == nil && time.Since(began) < min(max(out.body, out.terms)+10*time.Minute, giveUpAfter); second++ {
		for took, parts := range watches {
			for _, w := range parts {
				if w.find() != nil {
					*took = time.Duration(second) * time.Second
				}
			}
		}
		if time.Sleep(time.Second); second%60 == 0 && second > 60 {
			s.invocations.Go(func() { s.sequence(lambda.Event{}) })
		}
	}
	err = g.Wait()
	s.invocations.Wait()
	return out, errors.Join(err, errors.Join(s.failures...))
}

// awaitIndex runs the schedule until the index of the private log "demo" is merged at some
// size, and for some minutes more.
func (s *stack) awaitIndex(size int) error {
	for began := time.Now(); time.Since(began) < giveUpAfter; time.Sleep(time.Minute) {
		s.sequence(lambda.Event{})
		statement, _ := search.Parse(s.current()[store.FileKey("demo", true, search.StatementPath)].data)
		if statement.Tree.N == int64(size) && indexer.Merged(statement.Cover) {
			s.rest(0)
			return nil
		}
	}
	return errors.New("the index never caught up")
}

// flood sends the log "demo" one request over and over, at a rate for a span. It returns the bill
// of that and of the merges and clean-up that follow, and the bytes that the bucket is left with.
func (p platform) flood(v variety, route string, body []byte, rate float64, span time.Duration) (dollars float64, kept int, err error) {
	p.variety = v
	s, err := p.deploy([]logSpec{{"demo", 4, false}}, warmth{})
	if err != nil {
		return 0, 0, err
	}
	stored := func() (total int) {
		for _, o := range s.current() {
			total += len(o.data)
		}
		return total
	}
	s.sequence(lambda.Event{})
	_, idling := s.rest(20 * time.Minute)
	before := stored()
	var g errgroup.Group
	for range int(rate * span.Seconds()) {
		g.Go(func() error { return s.mustPost(route, body, "") })
		time.Sleep(seconds(1 / rate))
	}
	err = g.Wait()
	cleaning, _ := s.rest(0)
	return cleaning.dollars() - idling.dollars(), stored() - before, errors.Join(err, errors.Join(s.failures...))
}
