// Package secret keeps an instance's generated secrets, and hides all known secrets in text.
package secret

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/message"
)

const (
	// Mask stands in for a secret.
	Mask = "***"
	// minSecretText is the shortest secret that is looked for inside other text.
	// Masking shorter ones would garble the text, and so give them away.
	minSecretText = 4
	// minSecretLine is the same for one line of a secret that has several.
	minSecretLine = 12

	maxProgramText = 8 << 10
	maxCommandLine = 60
)

var sensitiveKey = regexp.MustCompile(`(?i)pass|secret|token|key|cred|auth|private`)

// Redactor hides known secret values, plain or encoded. Its zero value is ready to use.
type Redactor struct {
	mu       sync.Mutex
	forms    map[string]bool
	replacer *strings.Replacer
}

// Add makes values known as secrets.
func (r *Redactor) Add(secrets ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.forms == nil {
		r.forms = map[string]bool{}
	}
	for _, secret := range secrets {
		if secret == "" || r.forms[secret] {
			continue
		}
		r.replacer = nil
		for _, form := range formsOf(secret) {
			r.forms[form] = true
		}
	}
}

func formsOf(secret string) []string {
	quoted, _ := json.Marshal(secret) // a string always encodes
	forms := []string{
		secret, strings.TrimSpace(secret), string(quoted[1 : len(quoted)-1]), url.QueryEscape(secret), url.PathEscape(secret),
		base64.StdEncoding.EncodeToString([]byte(secret)), strings.ReplaceAll(secret, "'", "''"), // as YAML quotes it
	}
	// Go and YAML escape otherwise than JSON does, and a chart prints a long number as 1.2345678e+07.
	inGo := strconv.Quote(secret)
	forms = append(forms, inGo[1:len(inGo)-1])
	if number, err := strconv.ParseFloat(secret, 64); err == nil && strings.Contains(fmt.Sprint(number), "e+") {
		forms = append(forms, fmt.Sprint(number), base64.StdEncoding.EncodeToString(fmt.Append(nil, number)))
	}
	if address, err := url.Parse(secret); err == nil {
		if password, _ := address.User.Password(); len(password) >= minSecretLine {
			forms = append(forms, password)
		}
	}
	// Within longer text a secret has three encodings, by its offset. Each has a
	// core that its neighbours don't affect.
	for skip := range min(3, len(secret)) {
		if core := secret[skip:]; len(core) >= 6 {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(core[:len(core)/3*3])))
		}
	}
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if len(line) >= minSecretLine {
			forms = append(forms, line)
		}
	}
	return forms
}

// AddSecret learns a Secret's values: all, or only those whose keys sound
// sensitive. Secrets also hold host and user names, which messages need.
func (r *Redactor) AddSecret(secret *object.Object, all bool) {
	for key, value := range object.Field[map[string][]byte](secret, "data") {
		sensitive := all || sensitiveKey.MatchString(key)
		if sensitive && len(value) <= 1<<16 {
			r.Add(string(value))
		}
	}
}

// Text returns text with each known secret masked.
func (r *Redactor) Text(text string) string {
	r.mu.Lock()
	if text != "" && r.forms[text] {
		r.mu.Unlock()
		return Mask
	}
	if r.replacer == nil {
		var pairs []string
		for _, form := range slices.SortedFunc(maps.Keys(r.forms), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
			if len(form) >= minSecretText {
				pairs = append(pairs, form, Mask)
			}
		}
		r.replacer = strings.NewReplacer(pairs...)
	}
	replacer := r.replacer
	r.mu.Unlock()
	return replacer.Replace(text)
}

// HoldsLong reports whether text holds a secret that is too long to be there by chance, as a word such as "password" may be.
func (r *Redactor) HoldsLong(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for form := range r.forms {
		if len(form) >= minSecretLine && strings.Contains(text, form) {
			return true
		}
	}
	return false
}

// Error returns err with its secrets hidden. It is nil if err is.
func (r *Redactor) Error(err error) error {
	if err == nil {
		return nil
	}
	return message.Reword(err, r.Text(err.Error()))
}

// Shorten hides secrets and then cuts the text. In the other order, a secret that is cut in two would show.
func (r *Redactor) Shorten(text string, limit int) string {
	return message.Shorten(r.Text(text), limit)
}

// Clean hides the secrets in a program's or a pod's text, and bounds its length.
func (r *Redactor) Clean(text string) string { return r.Shorten(text, maxProgramText) }

// CommandLine returns a command on one short line, with its secrets hidden.
func (r *Redactor) CommandLine(command []string) string {
	words := strings.Fields(r.Text(strings.Join(command, " ")))
	return message.Shorten(strings.Join(words, " "), maxCommandLine)
}
