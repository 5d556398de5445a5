package secret

import "strings"

// maxEncodings is how many encodings may lie within each other, as the login does in a registry's Secret.
const maxEncodings = 2

// encoding writes bytes as digits of so many bits each.
type encoding struct {
	bits int
	// step is the distance between the bits of a digit at which a byte may begin.
	step int
	// values has each digit's value plus one, and zero for other characters.
	values [256]byte
}

const (
	upperLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	lowerLetters = "abcdefghijklmnopqrstuvwxyz"
)

var (
	base64Digits = newEncoding(6, 2, upperLetters+lowerLetters+"0123456789+/", upperLetters+lowerLetters+"0123456789-_")
	encodings    = []*encoding{
		base64Digits,
		newEncoding(5, 1, upperLetters+"234567", lowerLetters+"234567"),
		newEncoding(4, 4, "0123456789ABCDEF", "0123456789abcdef"),
	}
)

func newEncoding(bits, step int, alphabets ...string) *encoding {
	e := &encoding{bits: bits, step: step}
	for _, alphabet := range alphabets {
		for i := range len(alphabet) {
			e.values[alphabet[i]] = byte(i + 1)
		}
	}
	return e
}

// findEncoded returns what find finds in text, and every digit that carries a bit of what it finds in the text's decoded runs.
//
// It decodes the text, since the secrets can't be encoded ahead: any part of one may be there, beside anything.
// A run may have been cut or joined anywhere, which rules out the standard decoders.
func findEncoded(text string, find func(string) []span, encodings []*encoding, depth int) []span {
	spans := find(text)
	if depth == 0 {
		return spans
	}
	for _, e := range encodings {
		for at := 0; at < len(text); {
			end, digits := e.run(text, at)
			if digits*e.bits >= minSecretText*8 {
				for shift := 0; shift < 8; shift += e.step {
					decoded := e.decode(text[at:end], shift)
					if found := findEncoded(decoded, find, encodings, depth-1); len(found) > 0 {
						spans = append(spans, e.locate(text, span{at, end}, shift, found)...)
					}
				}
			}
			at = end + 1
		}
	}
	return spans
}

// run returns the end and the number of the digits that begin at an offset. They may be wrapped, and indented.
func (e *encoding) run(text string, at int) (end, digits int) {
	end = at
	for at < len(text) {
		switch {
		case e.values[text[at]] != 0:
			at++
			end, digits = at, digits+1
		case digits > 0 && (text[at] == '\n' || text[at] == '\r'):
			at = len(text) - len(strings.TrimLeft(text[at:], "\r\n\t "))
		default:
			return end, digits
		}
	}
	return end, digits
}

// decode returns the whole bytes that a run has after its first shift bits.
func (e *encoding) decode(run string, shift int) string {
	var decoded strings.Builder
	decoded.Grow(len(run) * e.bits / 8)
	held, count := uint(0), -shift
	for i := range len(run) {
		value := e.values[run[i]]
		if value == 0 {
			continue
		}
		held, count = held<<e.bits|uint(value-1), count+e.bits
		if count >= 8 {
			count -= 8
			decoded.WriteByte(byte(held >> count & 0xff))
		}
	}
	return decoded.String()
}

// locate turns spans of a run's decoded bytes into spans of the text.
func (e *encoding) locate(text string, run span, shift int, found []span) []span {
	var offsets []int
	for at := run.from; at < run.to; at++ {
		if e.values[text[at]] != 0 {
			offsets = append(offsets, at)
		}
	}
	size := (len(offsets)*e.bits - shift) / 8
	for i, s := range found {
		first, last := (shift+s.from*8)/e.bits, (shift+s.to*8-1)/e.bits
		found[i] = span{offsets[first], offsets[last] + 1}
		// Where a run was cut, the digit at its edge makes no whole byte, yet has bits of the next one. Padding tells a length.
		if s.from == 0 {
			found[i].from = run.from
		}
		if s.to == size {
			found[i].to = len(text) - len(strings.TrimLeft(text[run.to:], "="))
		}
	}
	return found
}
