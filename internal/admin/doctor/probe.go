package doctor

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// probeOrigin is the page that the probes say they come from. Nothing is sent to it.
const probeOrigin = "https://doctor.invalid"

// An answer is the head of a response.
type answer struct {
	// url is where it came from, after any redirect.
	url    string
	status int
	header http.Header
}

// A sender makes a request once.
type sender func(*http.Request) (*http.Response, error)

// get asks for a file, as a reader.
func (e *exam) get(ctx context.Context, url string) answer {
	return e.probe(ctx, e.asReader(true), http.MethodGet, url, http.Header{})
}

// ask calls a route of the write side, as a reader.
func (e *exam) ask(ctx context.Context, route string) answer {
	return e.probe(ctx, e.asReader(false), http.MethodGet, e.writes+route, http.Header{})
}

func (e *exam) asReader(forFile bool) sender {
	if !e.about.Private {
		return http.DefaultClient.Do
	}
	return func(r *http.Request) (*http.Response, error) { return e.Source.Probe(r, forFile) }
}

// probe makes one request, as a page of another origin would. It doesn't retry,
// since any answer is a finding. Once a request has got none, e.unanswered says
// why, and the rest of the check's probes give empty answers.
func (e *exam) probe(ctx context.Context, send sender, method, url string, header http.Header) answer {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if e.unanswered = cmp.Or(e.unanswered, err); e.unanswered != nil {
		return answer{}
	}
	request.Header = header
	header.Set("Origin", probeOrigin)
	response, err := send(request)
	e.unanswered = err
	if err != nil {
		return answer{}
	}
	defer response.Body.Close()
	from, _, _ := strings.Cut(response.Request.URL.String(), "?") // The query may hold a pass.
	return answer{from, response.StatusCode, response.Header}
}

// probing returns a check that fails if one of its probes gets no answer,
// whatever it made of the empty one.
func (e *exam) probing(run check) check {
	return func(ctx context.Context) Finding {
		e.unanswered = nil
		if found := run(ctx); e.unanswered == nil {
			return found
		}
		return failed(fixReach, "%v", e.unanswered)
	}
}

// list returns the comma-separated items of a header, in lower case.
func (a answer) list(name string) []string {
	return strings.FieldsFunc(strings.ToLower(strings.Join(a.header.Values(name), ",")), func(r rune) bool { return r == ',' || r == ' ' })
}

// lifetime returns the shortest and the longest time for which Cache-Control
// lets a browser or a shared cache reuse the answer, if it says.
func (a answer) lifetime() (shortest, longest time.Duration, stated bool) {
	var ages []time.Duration
	for _, directive := range a.list("Cache-Control") {
		switch name, value, _ := strings.Cut(directive, "="); name {
		case "no-store", "no-cache":
			return 0, 0, true
		case "max-age", "s-maxage":
			if seconds, err := strconv.ParseUint(strings.Trim(value, `"`), 10, 32); err == nil {
				ages = append(ages, time.Duration(seconds)*time.Second)
			}
		}
	}
	if len(ages) == 0 {
		return 0, 0, false
	}
	return slices.Min(ages), slices.Max(ages), true
}

// age returns for how long a cache says that it has held the answer.
func (a answer) age() time.Duration {
	seconds, _ := strconv.ParseUint(a.header.Get("Age"), 10, 32) // No Age is an age of 0.
	return time.Duration(seconds) * time.Second
}

func (a answer) allowsAnyOrigin() bool {
	allowed := a.header.Values("Access-Control-Allow-Origin")
	return len(allowed) == 1 && (allowed[0] == "*" || allowed[0] == probeOrigin)
}

// lacks returns those of the header names that a CORS header doesn't list. A
// wildcard stands for every name but Authorization.
func (a answer) lacks(corsHeader string, names ...string) []string {
	listed := a.list(corsHeader)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		byWildcard := slices.Contains(listed, "*") && name != "authorization"
		return byWildcard || slices.Contains(listed, name)
	})
}
