// Package yamlsafe writes JSON that means the same to a YAML parser, such as the one
// with which the API server reads an apply.
package yamlsafe

import (
	"bytes"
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

// Escape does the same for JSON that encoding/json wrote.
func Escape(text []byte) []byte {
	var escaped []byte
	for {
		at := bytes.IndexFunc(text, misread)
		if at < 0 {
			return append(escaped, text...)
		}
		r, size := utf8.DecodeRune(text[at:])
		escaped = fmt.Appendf(append(escaped, text[:at]...), `\u%04x`, r)
		text = text[at+size:]
	}
}

// misread leaves out what encoding/json escapes by itself: C0 controls, U+2028 and U+2029.
func misread(r rune) bool {
	return r >= 0x7f && (r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff)
}
