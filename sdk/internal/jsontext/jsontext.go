// Package jsontext quotes and unquotes JSON strings, with the results of encoding/json.
// A program that calls json.Marshal and json.Unmarshal for that is 400 KB larger.
package jsontext

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The characters that have an escape of one letter, and those letters.
const escaped, letters = "\"\\\b\f\n\r\t", `"\bfnrt`

// AppendQuote appends text as a JSON string. Bytes that aren't UTF-8 become U+FFFD.
func AppendQuote(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	for i, r := range text {
		switch {
		case r == '"', r == '\\', r < ' ' && strings.IndexByte(escaped, byte(r)) >= 0:
			out = append(out, '\\', letters[strings.IndexByte(escaped, byte(r))])
		case r < ' ', r == '<', r == '>', r == '&', r == '\u2028', r == '\u2029',
			r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd"):
			out = append(out, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		case r < utf8.RuneSelf:
			out = append(out, byte(r))
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return append(out, '"')
}

var errNotAString = errors.New("not a JSON string")

// Unquote returns the contents of a JSON string. Half of a surrogate pair becomes U+FFFD.
func Unquote(token []byte) ([]byte, error) {
	if len(token) < 2 || token[0] != '"' || token[len(token)-1] != '"' {
		return nil, errNotAString
	}
	out := make([]byte, 0, len(token))
	for rest := token[1 : len(token)-1]; len(rest) > 0; {
		switch c := rest[0]; {
		case c < ' ' || c == '"':
			return nil, errNotAString
		case c != '\\':
			out, rest = append(out, c), rest[1:]
		default:
			r, size := unescape(rest)
			if size == 0 {
				return nil, errNotAString
			}
			out, rest = utf8.AppendRune(out, r), rest[size:]
		}
	}
	return out, nil
}

// unescape reads the escape at the start of text. Its size is 0 if there is none.
func unescape(text []byte) (r rune, size int) {
	if len(text) < 2 {
		return 0, 0
	}
	if text[1] == '/' {
		return '/', 2
	}
	i := strings.IndexByte(letters, text[1])
	if i >= 0 {
		return rune(escaped[i]), 2
	}
	first, ok := codeUnit(text)
	if !ok {
		return 0, 0
	}
	second, _ := codeUnit(text[codeUnitSize:])
	pair := utf16.DecodeRune(first, second)
	if pair != utf8.RuneError {
		return pair, 2 * codeUnitSize
	}
	return first, codeUnitSize
}

const codeUnitSize = len(`\u0000`)

func codeUnit(text []byte) (rune, bool) {
	if len(text) < codeUnitSize || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(string(text[2:codeUnitSize]), 16, 16)
	return rune(n), err == nil
}
