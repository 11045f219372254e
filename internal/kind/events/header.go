package events

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/kiln-log/kiln/internal/format/tiles"
	"github.com/kiln-log/kiln/internal/kind"
)

const (
	beforeTime     = "kiln-event/v1\ntime "
	beforeWriter   = "writer "
	beforeIdentity = "identity "

	maxBody    = 64_000
	maxName    = 128
	maxIssuer  = 255
	maxSubject = 1024
	// MaxSender is the most that a header needs to name a sender.
	MaxSender = len(beforeWriter+"\n"+beforeIdentity+" \n\n") + maxName + maxIssuer + maxSubject
	maxHeader = len(beforeTime+kind.TimeLayout+"\n") + MaxSender
	// This doesn't compile unless the largest event fits a bundle.
	_ = uint(tiles.MaxEntry - maxHeader - maxBody)
)

// CheckSender refuses a value that could break its line, or overfill the header.
func CheckSender(s kind.Sender) error {
	switch {
	case len(s.Name) > maxName || !fitsALine(s.Name):
		return fmt.Errorf("a name must be one line of at most %d bytes, with no control character", maxName)
	case len(s.Issuer) > maxIssuer || !fitsALine(s.Issuer) || strings.Contains(s.Issuer, " "):
		return fmt.Errorf("an issuer must be one word of at most %d bytes, with no control character", maxIssuer)
	case len(s.Subject) > maxSubject || !fitsALine(s.Subject):
		return fmt.Errorf("a subject must be one line of at most %d bytes, with no control character", maxSubject)
	case s.Issuer != "" && s.Name == "", s.Subject != "" && s.Issuer == "":
		return errors.New("an identity needs a writer and an issuer")
	}
	return nil
}

// fitsALine goes by lists that no version of Unicode changes, as a round must
// replay alike in every release.
func fitsALine(value string) bool {
	breaks := func(r rune) bool { return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' }
	return utf8.ValidString(value) && !strings.ContainsFunc(value, breaks)
}

// AppendTime adds a header's first two lines to b, given all that comes before the time.
func AppendTime(b []byte, prefix string, timestamp int64) []byte {
	return append(time.UnixMilli(timestamp).UTC().AppendFormat(append(b, prefix...), kind.TimeLayout), '\n')
}

// CutTime is the inverse of [AppendTime], and returns what follows.
func CutTime(text []byte, prefix string) (at time.Time, rest []byte, ok bool) {
	line, rest, _ := CutLine(text, prefix)
	at, err := time.Parse(kind.TimeLayout, line)
	var space [len(kind.TimeLayout)]byte
	return at, rest, err == nil && string(at.AppendFormat(space[:0], kind.TimeLayout)) == line
}

// senderLines returns the rest of a header, with the blank line that ends it.
func senderLines(s kind.Sender) (lines string) {
	if s.Name != "" {
		lines += beforeWriter + s.Name + "\n"
	}
	if s.Issuer != "" {
		lines += beforeIdentity + s.Identity() + "\n"
	}
	return lines + "\n"
}

// CutLine takes the value of a line off the start of some text, if it is there.
func CutLine(text []byte, prefix string) (value string, rest []byte, found bool) {
	after, found := bytes.CutPrefix(text, []byte(prefix))
	if !found {
		return "", text, false
	}
	line, rest, found := bytes.Cut(after, []byte("\n"))
	return string(line), rest, found
}

// cutSender is the inverse of [senderLines], and returns what follows them.
func cutSender(entry []byte) (s kind.Sender, body []byte, ok bool) {
	name, rest, named := CutLine(entry, beforeWriter)
	identity, rest, identified := CutLine(rest, beforeIdentity)
	issuer, subject, spaced := strings.Cut(identity, " ")
	body, ended := bytes.CutPrefix(rest, []byte("\n"))
	s = kind.Sender{Name: name, Issuer: issuer, Subject: subject}
	// A line that is there must have its value, or a sender would have two spellings.
	nameAgrees := named == (name != "")
	identityAgrees := identified == (spaced && issuer != "")
	return s, body, ended && nameAgrees && identityAgrees && CheckSender(s) == nil
}

// cutHeader reads the header at the start of a leaf, in its one spelling.
func cutHeader(leaf []byte) (a kind.Attribution, body []byte, ok bool) {
	at, rest, dated := CutTime(leaf, beforeTime)
	sender, body, ok := cutSender(rest)
	if !dated || !ok {
		return kind.Attribution{}, leaf, false
	}
	return kind.Attribution{Time: at, Sender: sender}, body, true
}

func looksLikeEvent(leaf []byte) bool { return bytes.HasPrefix(leaf, []byte(beforeTime)) }
