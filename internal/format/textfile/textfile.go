// Package textfile decodes the text that people save by hand: config, policies,
// keys, roots and proofs. Entries never pass through it.
package textfile

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Clean undoes what editors do to text: it decodes UTF-16 that has a BOM, drops
// a BOM, and makes every line end LF.
func Clean(data []byte) []byte {
	// What can't be decoded becomes U+FFFD, so there is no error.
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// A function reads megabytes of roots as it starts, so spare it the copies.
	if bytes.IndexByte(data, '\r') < 0 {
		return data
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}

// A Block is a PEM block, with its type in upper case, and the line that it starts on.
type Block struct {
	pem.Block
	Line int
}

var (
	pemMarker = regexp.MustCompile(`-----((?i:BEGIN|END))\b ?([^\n-]*)(?:-----)?`)
	lineEnds  = strings.NewReplacer(`\n`, "\n", `\r`, "")
)

// Blocks returns the PEM blocks of a clean text. They may be indented, joined, or
// on one line, as a web form or JSON leaves them. A damaged block is an error:
// encoding/pem alone would skip it, and a root would go missing unseen.
func Blocks(text []byte) ([]Block, error) {
	var blocks []Block
	var open Block
	line, previous := 1, 0
	for _, at := range pemMarker.FindAllSubmatchIndex(text, -1) {
		between := text[previous:at[0]]
		line, previous = line+bytes.Count(between, []byte("\n")), at[1]
		begins := bytes.EqualFold(text[at[2]:at[3]], []byte("BEGIN"))
		if begins && open.Line != 0 {
			break
		}
		if begins {
			open.Line, open.Type = line, strings.ToUpper(string(text[at[4]:at[5]]))
			continue
		}
		if open.Line == 0 {
			return nil, fmt.Errorf("line %d: this END line has no -----BEGIN line above it; copy the block again, whole", line)
		}
		if err := open.decode(string(between)); err != nil {
			return nil, err
		}
		blocks, open = append(blocks, open), Block{}
	}
	if open.Line != 0 {
		return nil, fmt.Errorf("line %d: the block that starts here has no -----END line; copy it again, whole", open.Line)
	}
	return blocks, nil
}

// decode fills in a block from what is between its markers. Its error quotes
// nothing, as the block may be a private key.
func (b *Block) decode(body string) error {
	body = strings.TrimSpace(lineEnds.Replace(body))
	decoded, _ := pem.Decode([]byte("-----BEGIN X-----\n" + body + "\n\n-----END X-----"))
	if decoded == nil {
		what := "block"
		if strings.HasSuffix(b.Type, "CERTIFICATE") {
			what = "certificate"
		}
		return fmt.Errorf("line %d: the %s that starts here isn't valid base64; copy it again", b.Line, what)
	}
	b.Headers, b.Bytes = decoded.Headers, decoded.Bytes
	return nil
}
