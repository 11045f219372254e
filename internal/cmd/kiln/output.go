package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kiln-log/kiln/internal/kind"
)

// isTerminal reports whether a command's stdin, stdout or stderr is a terminal.
func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// escape makes untrusted text safe on one line of a terminal. Control
// characters, invisible ones and bytes that aren't UTF-8 become Go escapes.
func escape(text string) string { return escapeBut(text, "") }

// escapeLines is escape for text whose line ends and tabs are kept.
func escapeLines(text string) string { return escapeBut(text, "\n\t") }

func escapeBut(text, kept string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case unicode.IsPrint(r), strings.ContainsRune(kept, r):
			b.WriteString(text[:size])
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
		text = text[size:]
	}
	return b.String()
}

// jsonFlag adds --json to a command.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as JSON")
}

// printJSON writes a value as one line of JSON that is safe on a terminal.
func printJSON(w io.Writer, value any) error {
	encoded, err := kind.JSON(value)
	if err != nil {
		return err
	}
	// The encoder leaves DEL, the C1 controls and direction marks as they are.
	line := make([]byte, 0, len(encoded.Body))
	for _, r := range string(encoded.Body) {
		if r == '\n' || unicode.IsPrint(r) {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	_, err = w.Write(line)
	return err
}

// count returns a number with its noun, such as "1 entry" or "70,000 entries".
func count(n int64, one, many string) string { return english.Plural(int(n), one, many) }

// printField prints a named value on a line of its own, unless the value is empty.
func printField(w io.Writer, name string, value any) {
	if text := fmt.Sprint(value); text != "" {
		fmt.Fprintf(w, "  %-10s %s\n", name, escape(text))
	}
}
