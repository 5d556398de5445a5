package secret

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// settings matches the start of one line of settings, such as "host=db port=5432" or "password: x".
	settings = regexp.MustCompile(`^[A-Za-z][\w. -]+(=[^\s;&,=]+[ ;&,]+[A-Za-z][\w. -]+=|: )`)
	// documentMarks are in no password.
	documentMarks = []string{"\n", "://", "@tcp(", "-----BEGIN "}

	// A field is known by the end of its key: "secretName" and "token_uri" hold no secret.
	passwordKeys  = []string{"pass", "password", "passwd", "passphrase", "pwd", "pw"}
	sensitiveKeys = append([]string{"secret", "token", "key", "auth", "credential", "credentials", "salt", "pin", "sig", "signature", "license", "licence"}, passwordKeys...)
	publicKeys    = []string{
		"name", "namespace", "host", "server", "service", "cluster", "context", "app", "instance", "user", "database", "db", "bucket", "region",
		"kind", "type", "version", "mode", "policy", "image", "path", "file", "dir", "ref",
	}
	// fillers stand where a password might, and are in too many messages to be masked.
	fillers = []string{"true", "false", "null", "none", "latest", "default", "password", "secret"}
)

// isDocument reports whether a secret has a structure, and so much in it that is ordinary: a file, JSON, a URL or a DSN.
// Those are read loosely, with no parser, as their formats are many and a mistake only moves a mask.
func isDocument(secret string) bool {
	isJSON := strings.ContainsAny(secret[:1], "{[") && strings.ContainsAny(secret[len(secret)-1:], "}]") && strings.ContainsAny(secret, `" `)
	isSettings := strings.ContainsAny(secret, ":=") && settings.MatchString(secret[:min(len(secret), maxDense)])
	return isJSON || isSettings || slices.ContainsFunc(documentMarks, func(mark string) bool { return strings.Contains(secret, mark) })
}

// addDocument adds the secrets in a document: first what it names as such, and then all that looks random.
func (f *forms) addDocument(document string, depth int) {
	var lines []string
	var block string
	for line := range strings.Lines(document) {
		line = strings.TrimSpace(line)
		switch {
		case isPEMBoundary(line) && strings.HasPrefix(line, "-----BEGIN"):
			block = line
		case isPEMBoundary(line):
			block = ""
		case block == "":
			f.addLogins(line, depth)
			f.addFields(line, depth)
			lines = append(lines, line)
		case !strings.Contains(block, "CERTIFICATE") && !strings.Contains(block, "PUBLIC"):
			// Keys have short runs in common with each other, and certificates long ones.
			f.addBulk(line)
			if len(line) >= minSecretText && len(line) < minBulkRun {
				f.derived = append(f.derived, line)
			}
		}
	}
	for _, line := range lines {
		f.addTokens(line, depth)
	}
}

// addLogins adds the passwords in a line's URLs, and in a DSN of the form user:password@tcp(host).
func (f *forms) addLogins(line string, depth int) {
	if login, _, ok := strings.Cut(line, "@tcp("); ok {
		user, password, _ := strings.Cut(login[strings.LastIndexAny(login, ` "'`)+1:], ":")
		f.addPassword(password, user, depth)
	}
	for _, rest := range strings.Split(line, "://")[1:] {
		rest = rest[:prefixLength(rest, func(c byte) bool { return c != ' ' && c != '"' })]
		at := strings.LastIndexByte(rest, '@')
		if at < 0 {
			continue
		}
		user, password, _ := strings.Cut(rest[:at], ":")
		f.addPassword(password, user, depth)
		if plain, err := url.PathUnescape(password); err == nil && plain != password {
			f.addPassword(plain, user, depth)
		}
	}
}

// addPassword leaves out one that is the user's name, as that is shown all over.
func (f *forms) addPassword(password, user string, depth int) {
	if password != user && !slices.Contains(fillers, strings.ToLower(password)) {
		f.addInner(password, depth)
	}
}

// addFields adds the values of a line's fields, which are written as in JSON, YAML, INI, dotenv or a query.
func (f *forms) addFields(line string, depth int) {
	for isFirst := true; ; isFirst = false {
		at := strings.IndexAny(line, ":=")
		if at < 0 {
			return
		}
		key := strings.TrimRight(line[:at], `"' `)
		key = key[strings.LastIndexAny(key, "\"' \t,;&?{/")+1:]
		line = strings.TrimLeft(line[at+1:], " \t")
		value, length, isQuoted := cutValue(line)
		switch {
		case isQuoted:
		case strings.HasPrefix(line, "//"):
			// The host and port of a URL are no field, but its query has some.
			line = line[prefixLength(line, func(c byte) bool { return !strings.ContainsRune("? \t", rune(c)) }):]
			continue
		case strings.Contains(value, "://"):
			continue
		case isFirst && isSensitive(key) && length > 0 && !strings.Contains(line[length:], "="):
			// Being the only one on its line, it may have spaces and commas.
			whole, _, _ := strings.Cut(line, " #")
			whole = strings.TrimSpace(whole)
			if isWord(value) && strings.HasPrefix(whole, value+" ") {
				value = "" // the first word of a phrase is no secret
			}
			f.addField(key, whole, depth)
		}
		f.addField(key, value, depth)
		line = line[length:]
	}
}

// cutValue returns the value that begins a text, and how many bytes it takes there.
func cutValue(text string) (value string, length int, isQuoted bool) {
	if text == "" || text[0] == '{' || text[0] == '[' {
		return "", 0, false
	}
	if quote := text[0]; quote == '"' || quote == '\'' {
		for at := 1; at < len(text); at++ {
			switch {
			case quote == '"' && text[at] == '\\', quote == '\'' && strings.HasPrefix(text[at:], "''"):
				at++
			case text[at] == quote:
				return unquote(text[:at+1]), at + 1, true
			}
		}
	}
	length = prefixLength(text, func(c byte) bool { return !strings.ContainsRune(" \t,;&}", rune(c)) })
	return text[:length], length, false
}

func unquote(quoted string) string {
	value := quoted[1 : len(quoted)-1]
	if quoted[0] == '\'' {
		return strings.ReplaceAll(value, "''", "'")
	}
	if strings.Contains(value, `\`) {
		_ = json.Unmarshal([]byte(quoted), &value) // what is not JSON stays as it is written
	}
	return value
}

func (f *forms) addField(key, value string, depth int) {
	switch {
	case len(value) < minSecretText || depth == 0:
	case endsIn(key, passwordKeys):
		f.addPassword(value, "", depth)
	case isSensitive(key) && strings.Contains(value, "\n"):
		f.addInner(value, depth)
	case isDocument(value):
		f.addDocument(value, depth-1)
	case slices.Contains(fillers, value) || isAddress(value):
	case isSensitive(key) && isWord(value):
		f.alone = append(f.alone, value)
	case isSensitive(key):
		f.addInner(value, depth)
	case len(value) < minRun || consistsOf(value, isLetter) || endsIn(key, publicKeys):
	case isName(value):
		f.alone = append(f.alone, value)
	default:
		f.derived = append(f.derived, value)
	}
}

func isSensitive(key string) bool { return endsIn(key, sensitiveKeys) }

func endsIn(key string, ends []string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc(ends, func(end string) bool { return strings.HasSuffix(key, end) })
}

// addTokens adds what looks random in a line, but for host names.
func (f *forms) addTokens(line string, depth int) {
	isSeparator := func(r rune) bool { return r > 'z' || (!isAlphanumeric(byte(r)) && !strings.ContainsRune("+/_-.", r)) }
	for token := range strings.FieldsFuncSeq(line, isSeparator) {
		if len(token) < minRun {
			continue
		}
		if host, path, _ := strings.Cut(strings.TrimPrefix(token, "//"), "/"); isAddress(host) || strings.HasPrefix(token, "//") {
			token = path
		}
		if len(token) < minRun || !hasRandomWord(token) {
			continue
		}
		if len(token) > f.dense && len(token) < minBulkRun {
			f.derived = append(f.derived, token)
		}
		f.addCredential(token)
		if decoded, ok := decodeText(token); ok {
			f.addInner(decoded, depth)
		}
	}
}
