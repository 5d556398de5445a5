// Package yamlsafe writes JSON that means the same to a YAML parser, such as the one
// with which the API server reads an apply.
package yamlsafe

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"
)

// JSON is json.Marshal, but also escapes the characters that YAML would refuse or fold into a space.
func JSON[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return Escape(text), nil
}

// Escape does the same for JSON that encoding/json wrote. It may return text itself.
func Escape(text []byte) []byte {
	var escaped []byte
	copied := 0
	for at, b := range text {
		if b < firstMisread {
			continue
		}
		if r, size := utf8.DecodeRune(text[at:]); misread(r) {
			escaped = fmt.Appendf(append(escaped, text[copied:at]...), `\u%04x`, r)
			copied = at + size
		}
	}
	if escaped == nil {
		return text
	}
	return append(escaped, text[copied:]...)
}

const firstMisread = 0x7f

// misread leaves out what encoding/json escapes by itself: C0 controls, U+2028 and U+2029.
func misread(r rune) bool {
	return r >= firstMisread && (r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff)
}
