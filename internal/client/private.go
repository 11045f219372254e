package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// ErrNotReader means that a log wants a reader's token, and got none that it takes.
var ErrNotReader = errors.New("the log wants a reader's token")

// maxPassLife bounds for how long a pass is used, whatever the log says.
const maxPassLife = time.Hour

// UseTokens gives the source what a private log asks for. Either may be nil, and
// both go only to the host of the source's URL. The writer's opens only log.json.
// Call it before any request.
func (s *Source) UseTokens(reader, writer *Token) {
	s.readerToken, s.writerToken = reader, writer
	if reader != nil {
		s.pass = &Token{issue: s.askForPass, isPass: true}
	}
}

// download gets a file. A log that answers 401 is private, and from then on its
// files come from where its pass says.
func (s *Source) download(ctx context.Context, path string, buf []byte) (reply, error) {
	c := call{url: *s.reads.Load() + "/" + path, limit: limitFor(path), buf: buf, patience: readPatience}
	if s.passURL.Load() == nil {
		r, err := s.caller.do(ctx, c)
		switch {
		case !IsUnauthorized(err):
			return r, err
		case path == "log.json" && s.writerToken != nil:
			c.url, c.token = s.URL+"/"+path, s.writerToken
			return s.caller.do(ctx, c)
		case s.pass == nil:
			return r, marked{err, ErrNotReader}
		}
	}
	files, err := s.PrivateFiles(ctx)
	if err != nil {
		return reply{}, err
	}
	c.url, c.token = files+"/"+path, s.pass
	r, err := s.caller.do(ctx, c)
	if s.pass.refusedBy(err) {
		// Its status is hidden, as a 403 would count as a missing file.
		err = fmt.Errorf("the log's read side refuses the passes that its write side gives (%s); its operator should check that both have the same key and the right time", err.Error())
	}
	return r, err
}

// PrivateFiles returns the URL at which a private log's files are, for a pass.
func (s *Source) PrivateFiles(ctx context.Context) (string, error) {
	if s.pass == nil {
		return "", ErrNotReader
	}
	s.pass.replace("")
	if _, err := s.pass.get(ctx); err != nil {
		return "", cmp.Or[error](ctx.Err(), &tokenError{cause: err})
	}
	return *s.passURL.Load(), nil
}

func (s *Source) askForPass(ctx context.Context) (issued, error) {
	asked := time.Now()
	s.readerToken.replace("")
	r, err := s.asReader(ctx, call{url: s.URL + "/pass", limit: maxFileBytes, patience: readPatience})
	if err != nil {
		return issued{}, err
	}
	var answer struct {
		URL, Pass string
		ExpiresIn float64 `json:"expires_in"`
	}
	if json.Unmarshal(r.body, &answer) != nil || answer.Pass == "" || answer.ExpiresIn <= 0 {
		return issued{}, fmt.Errorf("%s/pass did not answer as a private Kiln log does; check the URL", s.URL)
	}
	files, err := s.resolveFiles(answer.URL)
	if err != nil {
		return issued{}, err
	}
	s.passURL.Store(&files)
	life := time.Duration(min(answer.ExpiresIn, maxPassLife.Seconds()) * float64(time.Second))
	return issued{value: answer.Pass, renewAt: halfway(asked, life)}, nil
}

// resolveFiles checks the URL that comes with a pass.
func (s *Source) resolveFiles(location string) (string, error) {
	if strings.HasPrefix(location, "/") {
		// A server doesn't know of the prefix that a proxy gives it.
		if strings.HasSuffix(s.URL, location) {
			return s.URL, nil
		}
		location = site(s.URL) + location
	}
	files, err := parseURL(location)
	if err != nil {
		return "", fmt.Errorf("%s/pass gave no URL to read from; check that it is a Kiln log", s.URL)
	}
	if strings.HasPrefix(s.URL, "https:") && !strings.HasPrefix(files, "https:") {
		return "", fmt.Errorf("%s/pass says to read from %s, where the pass would go unencrypted; its operator should give it an https URL", s.URL, files)
	}
	return files, nil
}

// asReader calls a route of the write side that a private log keeps for its readers.
func (s *Source) asReader(ctx context.Context, c call) (reply, error) {
	if site(c.url) == site(s.URL) {
		c.token = s.readerToken
	}
	r, err := s.caller.do(ctx, c)
	if IsUnauthorized(err) {
		err = marked{err, ErrNotReader}
	}
	return r, err
}

// Probe sends a request once, with no retry, as a private log's reader: for a file
// with the pass, and otherwise with the token. The caller closes the body.
func (s *Source) Probe(r *http.Request, forFile bool) (*http.Response, error) {
	files, err := s.PrivateFiles(r.Context())
	if err != nil {
		return nil, err
	}
	token, base := s.readerToken, s.URL
	if forFile {
		token, base = s.pass, files
	}
	what := r.Method + " " + r.URL.String()
	if !strings.HasPrefix(r.URL.String(), base+"/") {
		return nil, fmt.Errorf("%s is not below %s, so it gets no token", r.URL, base)
	}
	secret, err := token.get(r.Context())
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	token.attach(r, secret.value)
	response, err := s.caller.client.Do(r)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("%s: %w", what, redacted{failure.Err, secret.value})
	}
	return response, err
}

// HasReaderToken reports whether the source was given one.
func (s *Source) HasReaderToken() bool { return s.pass != nil }
