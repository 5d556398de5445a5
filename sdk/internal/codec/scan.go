package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"kpkg.dev/kpkg/sdk/internal/jsontext"
)

// scanner finds where values start and end. It reads what the host wrote, so it
// refuses what it can't follow, but doesn't validate what it skips.
type scanner struct {
	data []byte
	pos  int
}

func (s *scanner) malformed() error { return fmt.Errorf("malformed JSON at byte %d", s.pos) }

// peek returns the next byte that isn't white space, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' {
			return c
		}
	}
	return 0
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

// quoted returns the next string with its quotes, and whether it has escapes.
func (s *scanner) quoted() (token []byte, escaped bool, err error) {
	if s.peek() != '"' {
		return nil, false, s.malformed()
	}
	for i := s.pos + 1; i < len(s.data); i += 2 {
		i += plainPrefix(s.data[i:])
		if i < len(s.data) && s.data[i] == '"' {
			token, s.pos = s.data[s.pos:i+1], i+1
			return token, escaped, nil
		}
		escaped = true
	}
	return nil, false, s.malformed()
}

// ones and highs have the lowest and the highest bit of each byte set.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// quotesAndBackslashes sets the high bit of the first such byte in a word, and of none before it.
func quotesAndBackslashes(word uint64) uint64 {
	quote, backslash := word^(ones*'"'), word^(ones*'\\')
	return ((quote-ones)&^quote | (backslash-ones)&^backslash) & highs
}

// plainPrefix counts the bytes before the first quote or backslash. Most of a
// large message is inside strings, so it tests eight bytes at a time.
func plainPrefix(data []byte) int {
	rest := data
	for len(rest) >= 8 {
		if quotesAndBackslashes(binary.LittleEndian.Uint64(rest)) != 0 {
			break
		}
		rest = rest[8:]
	}
	n := len(data) - len(rest)
	for n < len(data) && data[n] != '"' && data[n] != '\\' {
		n++
	}
	return n
}

// text returns the contents of the next string. They may share memory with the input.
func (s *scanner) text() ([]byte, error) {
	token, escaped, err := s.quoted()
	if err != nil {
		return nil, err
	}
	if !escaped {
		return token[1 : len(token)-1], nil
	}
	return jsontext.Unquote(token)
}

// skip passes over the next value and returns it.
func (s *scanner) skip() ([]byte, error) {
	s.peek()
	start := s.pos
	for depth := 0; ; {
		switch s.peek() {
		case 0:
			return nil, s.malformed()
		case '"':
			if _, _, err := s.quoted(); err != nil {
				return nil, err
			}
		case '{', '[':
			depth++
			s.pos++
		case '}', ']':
			depth--
			s.pos++
		case ',', ':':
			if depth == 0 {
				return nil, s.malformed()
			}
			s.pos++
		default:
			for s.pos < len(s.data) && s.data[s.pos] > ' ' && bytes.IndexByte(delimiters, s.data[s.pos]) < 0 {
				s.pos++
			}
		}
		if depth < 0 {
			return nil, s.malformed()
		}
		if depth == 0 {
			return s.data[start:s.pos:s.pos], nil
		}
	}
}

var delimiters = []byte(`,:"{}[]`)

// sequence calls each for every item of the array or object that starts here.
func (s *scanner) sequence(end byte, each func() error) error {
	s.pos++
	if s.accept(end) {
		return nil
	}
	for {
		if err := each(); err != nil {
			return err
		}
		if s.accept(end) {
			return nil
		}
		if !s.accept(',') {
			return s.malformed()
		}
	}
}

// members calls each with the scanner at the value of every member of an object.
func (s *scanner) members(each func(name string) error) error {
	return s.sequence('}', func() error {
		name, err := s.text()
		if err != nil {
			return err
		}
		if !s.accept(':') {
			return s.malformed()
		}
		if err := each(string(name)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}
