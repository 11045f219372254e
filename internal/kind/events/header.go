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
	maxHeader  = len(beforeTime+kind.TimeLayout+"\n"+beforeWriter+"\n"+beforeIdentity+" \n\n") + maxName + maxIssuer + maxSubject
	// This doesn't compile unless the largest event fits a bundle.
	_ = uint(tiles.MaxEntry - maxHeader - maxBody)
)

// checkSender refuses a value that could break its line, or overfill the header.
func checkSender(s kind.Sender) error {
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

// appendTime adds a header's first two lines to b.
func appendTime(b []byte, timestamp int64) []byte {
	return append(time.UnixMilli(timestamp).UTC().AppendFormat(append(b, beforeTime...), kind.TimeLayout), '\n')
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

// cutLine takes the value of a line off the start of some text, if it is there.
func cutLine(text []byte, prefix string) (value string, rest []byte, found bool) {
	after, found := bytes.CutPrefix(text, []byte(prefix))
	if !found {
		return "", text, false
	}
	line, rest, found := bytes.Cut(after, []byte("\n"))
	return string(line), rest, found
}

// cutSender is the inverse of [senderLines], and returns what follows them.
func cutSender(entry []byte) (s kind.Sender, body []byte, ok bool) {
	name, rest, named := cutLine(entry, beforeWriter)
	identity, rest, identified := cutLine(rest, beforeIdentity)
	issuer, subject, spaced := strings.Cut(identity, " ")
	body, ended := bytes.CutPrefix(rest, []byte("\n"))
	s = kind.Sender{Name: name, Issuer: issuer, Subject: subject}
	// A line that is there must have its value, or a sender would have two spellings.
	nameAgrees := named == (name != "")
	identityAgrees := identified == (spaced && issuer != "")
	return s, body, ended && nameAgrees && identityAgrees && checkSender(s) == nil
}

// cutHeader reads the header at the start of a leaf, in its one spelling.
func cutHeader(leaf []byte) (a kind.Attribution, body []byte, ok bool) {
	text, rest, _ := cutLine(leaf, beforeTime)
	at, err := time.Parse(kind.TimeLayout, text)
	sender, body, ok := cutSender(rest)
	if err != nil || !ok || at.Format(kind.TimeLayout) != text {
		return kind.Attribution{}, leaf, false
	}
	return kind.Attribution{Time: at, Sender: sender}, body, true
}

func looksLikeEvent(leaf []byte) bool { return bytes.HasPrefix(leaf, []byte(beforeTime)) }
