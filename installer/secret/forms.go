package secret

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxDense is how many bytes of one secret's credentials are found by their shortest parts. The rest is bulk.
	maxDense = 512
	// maxNesting bounds how deep secrets are looked for in secrets, such as a login in base64 in JSON in base64.
	maxNesting = 5
)

// forms is what to look for in text, to find some secrets.
type forms struct {
	// verbatim has the secrets themselves, their escaped spellings and their lines.
	verbatim []string
	// derived has what templates make of them: other cases, fields and decoded text.
	derived []string
	// alone has those of the latter that may be ordinary words, and so count only as the whole of a text.
	alone       []string
	credentials []credential

	// dense is what the current secret has left of maxDense.
	dense int
}

func (f *forms) addSecret(secret string) {
	f.verbatim = appendLines(append(f.verbatim, spellings(secret)...), secret)
	f.verbatim = append(f.verbatim, strings.TrimSpace(secret))
	if len(secret) < minSecretText {
		// It is too short to be looked for in decoded text.
		f.verbatim = append(f.verbatim, base64.StdEncoding.EncodeToString([]byte(secret)))
	}
	// A chart prints a long number as 1.2345678e+07.
	if number, err := strconv.ParseFloat(secret, 64); err == nil && strings.Contains(fmt.Sprint(number), "e+") {
		f.verbatim = append(f.verbatim, fmt.Sprint(number))
	}
	if address, err := url.Parse(secret); err == nil {
		if password, _ := address.User.Password(); len(password) >= minSecretLine {
			f.verbatim = append(f.verbatim, password)
		}
	}
	f.dense = maxDense
	f.derive(strings.TrimSpace(secret), maxNesting)
}

// spellings returns text as it is, and as JSON, Go, YAML and URLs escape it.
func spellings(text string) []string {
	all := []string{text}
	if consistsOf(text, isAlphanumeric) {
		return all
	}
	inJSON, _ := json.Marshal(text) // a string always encodes
	inGo := strconv.Quote(text)
	for _, spelling := range []string{
		string(inJSON[1 : len(inJSON)-1]), inGo[1 : len(inGo)-1], strings.ReplaceAll(text, "'", "''"), url.QueryEscape(text), url.PathEscape(text),
	} {
		if !slices.Contains(all, spelling) {
			all = append(all, spelling)
		}
	}
	return all
}

// appendLines appends the lines of a secret that are long enough to be its own. They are what is left of it after indent.
func appendLines(lines []string, secret string) []string {
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if len(line) >= minSecretLine && !isPEMBoundary(line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func isPEMBoundary(line string) bool {
	label := strings.Trim(line, "-")
	isMarked := strings.HasPrefix(line, "-----BEGIN ") || strings.HasPrefix(line, "-----END ")
	return isMarked && strings.HasSuffix(line, "-----") && !strings.Contains(label, "-----")
}

// addInner adds a secret that was found in another.
func (f *forms) addInner(secret string, depth int) {
	secret = strings.TrimSpace(secret)
	if len(secret) < minSecretText || depth == 0 {
		return
	}
	f.derived = appendLines(append(f.derived, secret), secret)
	if len(secret) <= f.dense {
		f.derived = append(f.derived, spellings(secret)[1:]...)
	}
	f.derive(secret, depth-1)
}

// derive adds what a template may make of a secret.
func (f *forms) derive(secret string, depth int) {
	if len(secret) < minSecretText {
		return
	}
	if len(secret) <= f.dense {
		f.addCases(secret)
	}
	if decoded, ok := decodeText(secret); ok {
		f.addInner(decoded, depth)
	}
	if isDocument(secret) || isAddress(secret) {
		f.addDocument(secret, depth)
		return
	}
	f.addCredential(secret)
	// It may be one setting, or a user's name and password.
	if key, value, ok := strings.Cut(secret, "="); ok && isSensitive(key) {
		f.addField(key, value, depth)
	}
	if user, password, ok := strings.Cut(secret, ":"); ok && !strings.Contains(user, " ") {
		f.addPassword(password, user, depth)
	}
	if scheme, login, ok := strings.Cut(secret, " "); ok && (scheme == "Basic" || scheme == "Bearer") {
		f.addInner(login, depth)
	}
}

// addCases covers what a search for runs doesn't: a secret that is too short for that, or is no credential.
func (f *forms) addCases(secret string) {
	upper, lower := strings.ToUpper(secret), strings.ToLower(secret)
	if isWord(secret) {
		// The password "postgres" must not hide POSTGRES_DB.
		f.alone = append(f.alone, upper, lower)
		return
	}
	_, first := utf8.DecodeRuneInString(secret)
	f.derived = append(f.derived, upper, lower, strings.ToUpper(secret[:first])+secret[first:])
}

func (f *forms) addCredential(text string) {
	if len(text) < minRun {
		return
	}
	if len(text) > maxDense && f.dense == maxDense {
		// Its start is what trunc leaves.
		f.credentials = append(f.credentials, credential{text[:maxDense], minRun})
		f.dense = 0
	}
	if len(text) > f.dense {
		f.addBulk(text)
		return
	}
	f.dense -= len(text)
	// Its base64 is among them, since that can't be decoded once its case has changed.
	variants := append(spellings(text), base64.RawStdEncoding.EncodeToString([]byte(text)))
	if utf8.ValidString(text) && utf8.RuneCountInString(text) < len(text) {
		variants = append(variants, strings.ToUpper(text), strings.ToLower(text)) // a search folds only ASCII
	}
	for _, variant := range variants {
		// The variants of a name would not read as one, and so its ordinary words would be masked.
		if len(variant) >= minRun && (variant == text || !isName(text)) {
			f.credentials = append(f.credentials, credential{variant, minRun})
		}
	}
}

func (f *forms) addBulk(text string) {
	if len(text) >= minBulkRun {
		f.credentials = append(f.credentials, credential{text, minBulkRun})
	}
}

// decodeText returns the text of which a secret is the base64, in either alphabet.
func decodeText(secret string) (string, bool) {
	digits := strings.TrimRight(secret, "=")
	if end, _ := base64Digits.run(digits, 0); end < len(digits) {
		return "", false
	}
	decoded := base64Digits.decode(digits, 0)
	isBinary := strings.ContainsFunc(decoded, func(r rune) bool { return r == utf8.RuneError || (unicode.IsControl(r) && !unicode.IsSpace(r)) })
	return decoded, !isBinary
}
