package model

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/kiln-log/kiln/internal/core/logstore"
	"github.com/kiln-log/kiln/internal/host/lambda"
	"github.com/kiln-log/kiln/internal/store"
)

// A drill has the sequencer drain a queue, to find what one sort of work costs.
type drill struct {
	name  string
	sort  int
	dedup bool
	// Each of the wakes finds so many tickets, of so many entries.
	wakes, tickets, entries int
}

func drills() []drill {
	return []drill{
		{"One entry from idle", perCall, true, 40, 1, 1},
		{"Batches, dedup off", perBucketByte, false, 3, 30, 1000},
		{"Batches", perItem, true, 2, 20, 1000},
		{"Single adds", perTableByte, true, 2, 2500, 1},
	}
}

// A sample is the work of a drill, and the real CPU that it took.
type sample struct {
	drill
	work work
	cpu  time.Duration
}

func (s sample) count() int { return s.wakes * s.tickets * s.entries }

// measure runs a drill. clock gives the CPU time of the whole process, which must
// be doing nothing else, on one thread at a time. The stand-ins' part is left out.
func (d drill) measure(ctx context.Context, clock func() time.Duration) (sample, error) {
	const name = "drill"
	s, err := platform{}.deploy([]logSpec{{name, 16, d.dedup}}, warmth{1e6, 1e6})
	if err != nil {
		return sample{}, err
	}
	m := &machine{cloud: s.cloud, share: 1}
	manager := s.startSequencer(m).manager
	if err := manager.RunScheduled(ctx); err != nil {
		return sample{}, err
	}
	q := logstore.LogStore{Store: newStore(&machine{cloud: s.cloud, share: 1}), Name: name}
	m.done, s.cloud.cpuClock = work{}, clock
	var cpu time.Duration
	for wake := range d.wakes {
		for i := range d.tickets {
			n := uint64(wake*d.tickets + i)
			var id logstore.TicketID
			binary.BigEndian.PutUint64(id[:], n)
			entries, _ := newEntries(d.entries, n)
			if err := q.Enqueue(ctx, store.NewQueueKey(uint8(n%16), time.Now(), [8]byte(id[:])), id, entries); err != nil {
				return sample{}, err
			}
		}
		before := clock() - s.cloud.cpu
		if err := manager.RunWoken(ctx, name); err != nil {
			return sample{}, err
		}
		cpu += clock() - s.cloud.cpu - before
	}
	result := sample{d, m.done, cpu}
	size, err := newLedger(s.config.Logs[0], s.cloud).audit(ctx)
	if err == nil && size != int64(result.count()) {
		err = fmt.Errorf("%d of %d entries were logged", size, result.count())
	}
	return result, err
}

// measureEvents returns the seconds of CPU that add-entry takes, for each byte of
// a request, to decode its event.
func measureEvents(ctx context.Context, clock func() time.Duration) (float64, error) {
	const turns = 20
	_, body := newEntries(1000, 0)
	payload, err := json.Marshal(newEvent("/", body))
	began := clock()
	for i := 0; i < turns && err == nil; i++ {
		var event lambda.Request
		unreadable := json.Unmarshal(payload, &event)
		_, err = lambda.Serve(ctx, http.NotFoundHandler(), &event)
		err = errors.Join(unreadable, err)
	}
	return (clock() - began).Seconds() / float64(turns*len(body)), err
}

// fit returns the costs that explain the samples. Each sort of work takes what
// the others leave of its own drill's time, again and again until that settles.
func fit(samples []sample) (c costs) {
	for range 100 {
		for _, s := range samples {
			c[s.sort] = 0
			c[s.sort] = max(s.cpu.Seconds()-c.of(s.work), 0) / s.work[s.sort]
		}
	}
	return c
}
