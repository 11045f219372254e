package main

import (
	"bufio"
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestAnswersAreReadInEveryFraming(t *testing.T) {
	const next = "HTTP/1.1 503 Next\r\nContent-Length: 0\r\n\r\n"
	for text, want := range map[string]string{
		"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n42" + next:                                             "200 42, then 503",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n4\r\n1\r\n2\r\n0\r\nA: b\r\n\r\n" + next: "200 42, then 503",
		"HTTP/1.1 200 OK\r\nConnection: Close\r\nContent-Length: 2\r\n\r\n42" + next:                        "200 42",
		"HTTP/1.0 200 OK\r\n\r\n42":                            "200 42",
		"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n42":       "unexpected EOF",
		"HTTP/1.1 200 OK\r\n\r\n" + strings.Repeat("a", 2<<20): "the answer is over 1 MiB",
		"SSH-2.0\n": `the answer starts "SSH-2.0\n", which is no final HTTP/1.1 status`,
	} {
		var body bytes.Buffer
		r := bufio.NewReader(strings.NewReader(text))
		status, keep, err := readAnswer(r, &body)
		got := fmt.Sprint(status, " ", &body)
		if err != nil {
			got = err.Error()
		} else if keep {
			status, _, _ = readAnswer(r, &body)
			got += ", then " + strconv.Itoa(status)
		}
		if got != want {
			t.Errorf("%.60q: got %.80q, want %q", text, got, want)
		}
	}
}
