package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kiln-log/kiln/internal/client/load"
)

const turns = 5

// A turn measures one contestant once, on a new log. It leaves nothing running, as a
// log may go on working long after its last answer.
type turn func() (figures, error)

// figures are those of a turn, or each one's middle value over a contestant's turns.
type figures struct {
	rate     float64
	p50, p99 time.Duration
	// failed counts the requests that got no 200, in all the turns.
	failed int64
}

func figuresOf(r *load.Result, err error) (figures, error) {
	if err != nil {
		return figures{}, err
	}
	f := figures{rate: r.Rate(), p50: r.Latency(0.5), p99: r.Latency(0.99)}
	for _, count := range r.Errors {
		f.failed += count
	}
	return f, nil
}

func (m figures) String() string {
	text := fmt.Sprintf("%.0f/s, p50 %s, p99 %s", m.rate, milliseconds(m.p50), milliseconds(m.p99))
	if m.failed > 0 {
		text += fmt.Sprintf(", %d failed", m.failed)
	}
	return text
}

// alternate has contestants take turns, so that whatever else the machine does falls
// on them all. It returns each one's medians.
func alternate(contestants ...turn) ([]figures, error) {
	type series struct {
		rates      []float64
		p50s, p99s []time.Duration
	}
	all, medians := make([]series, len(contestants)), make([]figures, len(contestants))
	for n := range turns {
		for offset := range contestants {
			i := (n + offset) % len(contestants)
			f, err := contestants[i]()
			if err != nil {
				return nil, err
			}
			s := &all[i]
			s.rates, s.p50s, s.p99s = append(s.rates, f.rate), append(s.p50s, f.p50), append(s.p99s, f.p99)
			medians[i].failed += f.failed
		}
	}
	for i, s := range all {
		medians[i].rate, medians[i].p50, medians[i].p99 = middle(s.rates), middle(s.p50s), middle(s.p99s)
	}
	return medians, nil
}

func middle[T float64 | time.Duration](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func (s *suite) kilnTurn(ctx context.Context, kiln, config string, plan load.Load) turn {
	return func() (f figures, err error) {
		err = s.withBinary(kiln, config, func(l *log) error {
			f, err = figuresOf(l.measure(ctx, plan))
			return err
		})
		return f, err
	}
}
