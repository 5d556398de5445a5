package secret

import (
	"regexp"
	"strings"
)

// minLongName is the shortest run of whole words that may give a passphrase away. A shorter one is likelier an object's name.
const minLongName = 16

// address matches a host name, an e-mail address, an image, a host with a port, an IP address or an absolute path.
var address = regexp.MustCompile(`^(([\w.+-]+@)?([a-z0-9-]+\.)+[a-z]{2,}(:\d+)?(/\S*)?|[a-z][a-z0-9./-]*:(\d{1,5}|v?\d+\.[\w.-]+)|(\d+\.){3}\d+([:/]\d+)?|(/[\w.-]+)+/?)$`)

func isAddress(text string) bool {
	return len(text) <= maxDense && strings.ContainsAny(text, ".:/") && address.MatchString(text)
}

// credential is a password, a token or a key: text of which even a part is secret.
type credential struct {
	text string
	// minRun is the shortest such part.
	minRun int
}

// isGivenAway reports whether a run of the credential, which text has too, is to be masked there.
// It is unless it reads as words, which people use in passwords and names alike.
func (c credential) isGivenAway(run span, text string, inText span) bool {
	if run.to-run.from < c.minRun {
		return false
	}
	// One character at each end is shared by chance, as the colon of "postgres:" is.
	if !isAlphanumeric(c.text[run.from]) {
		run.from, inText.from = run.from+1, inText.from+1
	}
	if !isAlphanumeric(c.text[run.to-1]) {
		run.to, inText.to = run.to-1, inText.to-1
	}
	shared := c.text[run.from:run.to]
	switch {
	case len(shared) >= minBulkRun || !isName(shared):
		return true
	case isRandom(wordAt(c.text, run.from)) || isRandom(wordAt(c.text, run.to-1)):
		return true
	case isWord(shared):
		return false
	case len(shared) == len(c.text) || (len(shared) >= minLongName && len(shared)*3 >= len(c.text)*2):
		return true
	}
	// No name ends in the middle of a word, so a template has cut it there.
	cutsStart := splitsWord(c.text, run.from) && !splitsWord(text, inText.from)
	cutsEnd := splitsWord(c.text, run.to) && !splitsWord(text, inText.to)
	return cutsStart || cutsEnd
}

// isName reports whether text is words with separators between, each in lower case, in upper case or capitalised.
func isName(text string) bool {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("-_./ ", r) }) {
		isCapitalised := isLetter(word[0]) && consistsOf(word[1:], isLower)
		if !isCapitalised && !consistsOf(word, isUpper) {
			return false
		}
	}
	return true
}

// isWord reports whether text could be one ordinary word.
func isWord(text string) bool {
	return len(text) < minSecretLine && consistsOf(text, isLetter) && isName(text)
}

// isRandom reports whether letters and digits look drawn, not written: they alternate, or the case does, or there are too many for a word.
func isRandom(word string) bool {
	const minRandom, maxWritten = 6, 23
	var upper, lower, changes int
	for i := range len(word) {
		switch {
		case isUpper(word[i]):
			upper++
		case isLower(word[i]):
			lower++
		}
		if i > 0 && isLetter(word[i]) != isLetter(word[i-1]) {
			changes++
		}
	}
	isMixed := upper > 0 && lower > 1
	isCamelCase := isMixed && changes == 0
	switch {
	case len(word) < minRandom:
		return false
	case changes >= 3 || (len(word) > maxWritten && !isCamelCase):
		return true
	}
	return isMixed && len(word) >= minSecretLine && upper*3 >= len(word)
}

func hasRandomWord(text string) bool {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r > 'z' || !isAlphanumeric(byte(r)) }) {
		if isRandom(word) {
			return true
		}
	}
	return false
}

// wordAt returns the letters and digits around an offset, as far as is needed to judge them.
func wordAt(text string, at int) string {
	from, to := at, at
	for from > max(0, at-minBulkRun) && isAlphanumeric(text[from-1]) {
		from--
	}
	for to < min(len(text), at+minBulkRun) && isAlphanumeric(text[to]) {
		to++
	}
	return text[from:to]
}

// splitsWord reports whether an offset lies between two letters.
func splitsWord(text string, at int) bool {
	return at > 0 && at < len(text) && isLetter(text[at-1]) && isLetter(text[at])
}

func consistsOf(text string, is func(byte) bool) bool { return prefixLength(text, is) == len(text) }

func prefixLength(text string, is func(byte) bool) (length int) {
	for length < len(text) && is(text[length]) {
		length++
	}
	return length
}

func isLower(c byte) bool        { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool       { return isLower(c) || isUpper(c) }
func isAlphanumeric(c byte) bool { return isLetter(c) || ('0' <= c && c <= '9') }

func fold(c byte) byte {
	if isUpper(c) {
		return c + 'a' - 'A'
	}
	return c
}
