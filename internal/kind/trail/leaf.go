package trail

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/kiln-log/kiln/internal/kind"
	"github.com/kiln-log/kiln/internal/kind/events"
)

const (
	label      = "kiln-trail/"
	beforeTime = label + "v1\ntime "

	beforeWriter, beforeErase, beforeExpire, beforeBody = "writer ", "erase ", "expire ", "body "
)

// A parsedLeaf is what the lines of a leaf say.
type parsedLeaf struct {
	time       time.Time
	writer     string
	removes    *kind.Removal
	commitment tlog.Hash
}

// cutStamp reads a leaf's first lines, which are all that a receipt has of it.
func cutStamp(leaf []byte) (t parsedLeaf, rest []byte, ok bool) {
	t.time, rest, ok = events.CutTime(leaf, beforeTime)
	writer, rest, named := events.CutLine(rest, beforeWriter)
	t.writer = writer
	return t, rest, ok && named == (writer != "") && events.CheckSender(kind.Sender{Name: writer}) == nil
}

// cutLeaf reads the leaf at the start of some bytes, in its one spelling.
func cutLeaf(leaf []byte) (t parsedLeaf, rest []byte, ok bool) {
	t, rest, ok = cutStamp(leaf)
	if line, after, found := events.CutLine(rest, beforeErase); found {
		t.removes, rest = parseErasure(line), after
		ok = ok && t.removes != nil && t.writer != ""
	} else if line, after, found := events.CutLine(rest, beforeExpire); found {
		t.removes, rest = parseExpiry(line), after
		ok = ok && t.removes != nil && t.writer == ""
	}
	encoded, rest, ended := bytes.Cut(rest, []byte("\n"))
	encoded, isBody := bytes.CutPrefix(encoded, []byte(beforeBody))
	var sum [tlog.HashSize + 1]byte
	if !ok || !ended || !isBody || len(encoded) != base64.StdEncoding.EncodedLen(tlog.HashSize) {
		return parsedLeaf{}, leaf, false
	} else if n, err := strictBase64.Decode(sum[:], encoded); err != nil || n != tlog.HashSize {
		return parsedLeaf{}, leaf, false
	}
	t.commitment = tlog.Hash(sum[:tlog.HashSize])
	return t, rest, true
}

var strictBase64 = base64.StdEncoding.Strict()

// parseErasure returns nil unless the ranges rise, and no two could be joined.
func parseErasure(line string) *kind.Removal {
	r, count := new(kind.Removal), int64(0)
	for word := range strings.SplitSeq(line, " ") {
		next, ok := kind.ParseRange(word)
		if count += next.End - next.Start; !ok || len(r.Ranges) == kind.MaxErasedRanges || count > kind.MaxErased || len(r.Ranges) > 0 && next.Start <= r.End() {
			return nil
		}
		r.Ranges = append(r.Ranges, next)
	}
	if kind.FormatRanges(r.Ranges) != line {
		return nil
	}
	return r
}

func expiryLine(below int64, retention string) string {
	return fmt.Sprintf("%d after %s", below, retention)
}

func parseExpiry(line string) *kind.Removal {
	index, written, _ := strings.Cut(line, " after ")
	below, err := strconv.ParseUint(index, 10, 60)
	retention, ok := parseRetention(written)
	if err != nil || !ok || expiryLine(int64(below), written) != line {
		return nil
	}
	return &kind.Removal{Ranges: []kind.Range{{End: int64(below)}}, Retention: retention, Written: written}
}

var retentionForm = regexp.MustCompile(`^([1-9]\d{0,9})([shdy])$`)

// A year has 366 days, so that no body goes before its anniversary.
const day, year, maxRetention = 24 * time.Hour, 366 * day, 100 * year

func parseRetention(written string) (time.Duration, bool) {
	match := retentionForm.FindStringSubmatch(written)
	if match == nil {
		return 0, false
	}
	n, _ := strconv.ParseInt(match[1], 10, 64)
	unit := map[string]time.Duration{"s": time.Second, "h": time.Hour, "d": day, "y": year}[match[2]]
	return time.Duration(n) * unit, n <= int64(maxRetention/unit)
}
