// Package shallow lets a JSON decoder, which stops at a depth of 10,000, find its way past an event
// that is nested deeper. Otherwise one such event would cost all the others of its batch.
package shallow

import (
	"bytes"
	"slices"
)

// MaxDepth is the most arrays and objects that a value may lie within.
const MaxDepth = 5000

// Copy returns nil unless some text is nested too deeply. It then returns a copy, with the same offsets, in which
// each array or object at that depth is empty.
func Copy(text []byte) (shallow []byte) {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= MaxDepth {
		return nil
	}
	depth, start, inString := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == '[' || c == '{':
			if depth++; depth == MaxDepth+1 {
				start = i + 1
			}
		case c == ']' || c == '}':
			if depth--; depth != MaxDepth {
				continue
			}
			if shallow == nil {
				shallow = slices.Clone(text)
			}
			for j := start; j < i; j++ {
				shallow[j] = ' '
			}
		}
	}
	return shallow
}
