package main

import (
	"errors"
	"regexp"
	"strings"
	"time"
)

// An age is a flag's duration, which may start with weeks and days.
type age time.Duration

var (
	longUnit = regexp.MustCompile(`^([0-9.]+)([wd])`)
	capitalM = regexp.MustCompile(`[0-9.]M`)

	errAmbiguousAge = errors.New("M could mean minutes or months; write minutes as in 6m, and months in days, as in 180d")
)

func (a *age) Set(text string) error {
	if capitalM.MatchString(text) {
		return errAmbiguousAge
	}
	wrong := errors.New("write a number and a unit (w, d, h, m or s), such as 30d or 1d12h, of at most 290 years")
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "" {
		return wrong
	}
	var total time.Duration
	for rest := text; rest != ""; {
		// Go has no unit above the hour, so a week or a day is read as an hour, and scaled.
		part, hours := rest, time.Duration(1)
		if m := longUnit.FindStringSubmatch(rest); m != nil {
			part, hours, rest = m[1]+"h", map[string]time.Duration{"w": 7 * 24, "d": 24}[m[2]], rest[len(m[0]):]
		} else {
			rest = ""
		}
		d, err := time.ParseDuration(part)
		overflows, minusInside := d > (maxAge-total)/hours, d < 0 && part != text
		if err != nil || overflows || minusInside {
			return wrong
		}
		total += d * hours
	}
	*a = age(total)
	return nil
}

const maxAge = time.Duration(1<<63 - 1)

func (a *age) String() string {
	if *a == 0 {
		return ""
	}
	return time.Duration(*a).String()
}

func (*age) Type() string { return "duration" }
