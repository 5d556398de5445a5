// Package secret keeps an instance's generated secrets, and hides all known secrets in text.
package secret

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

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

// Redactor hides known secrets, and what templates usually make of them. Its zero value is ready to use.
//
// [Redactor.Text] is for display, and errs towards hiding. To decide what to withhold or refuse, ask [Redactor.Holds].
type Redactor struct {
	mu    sync.Mutex
	known map[string]bool
	// pending has the secrets that are not yet in the index. Many commands never search.
	pending []string
	index   *index
}

// Add makes values known as secrets.
func (r *Redactor) Add(secrets ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known == nil {
		r.known = map[string]bool{}
	}
	for _, secret := range secrets {
		if secret != "" && !r.known[secret] {
			r.known[secret] = true
			r.pending = append(r.pending, secret)
		}
	}
}

// current returns the index of all secrets so far. It never changes, so searches need no lock.
func (r *Redactor) current() *index {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.index == nil {
		r.index = &index{}
	}
	if len(r.pending) > 0 {
		var found forms
		for _, secret := range r.pending {
			found.addSecret(secret)
		}
		r.index, r.pending = r.index.with(&found), nil
	}
	return r.index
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

// Text returns text with each known secret masked, also where it is there in part, in another case or encoded.
func (r *Redactor) Text(text string) string {
	index := r.current()
	if index.verbatim.has(text) || index.derived.has(text) || index.alone.has(text) {
		return Mask
	}
	return masked(text, findEncoded(text, index.findAll, encodings, maxEncodings))
}

// Keys masks a map's keys in place, but for short words such as "password", which are there by chance.
// Keys that come out alike are numbered, so that no entry is lost.
func (r *Redactor) Keys(fields map[string]any) {
	index := r.current()
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		spans := slices.DeleteFunc(findEncoded(key, index.findAll, encodings, maxEncodings), func(s span) bool {
			found := key[s.from:s.to]
			return len(found) < minRun || (len(found) < minSecretLine && isName(found))
		})
		if len(spans) == 0 {
			continue
		}
		shown := masked(key, spans)
		free := shown
		for n := 2; ; n++ {
			if _, taken := fields[free]; !taken {
				break
			}
			free = fmt.Sprintf("%s (%d)", shown, n)
		}
		fields[free] = fields[key]
		delete(fields, key)
	}
}

// Holds reports whether text repeats a secret or one of its lines: plain, escaped or in base64.
// A part or another case doesn't count, as ordinary input may share those with a secret.
func (r *Redactor) Holds(text string) bool {
	return r.current().verbatim.has(text) || r.holds(text, minSecretText)
}

// HoldsLong is [Redactor.Holds] for secrets that are too long to be there by chance, as a word such as "password" may be.
func (r *Redactor) HoldsLong(text string) bool { return r.holds(text, minSecretLine) }

func (r *Redactor) holds(text string, length int) bool {
	spans := findEncoded(text, r.current().verbatim.find, []*encoding{base64Digits}, 1)
	return slices.ContainsFunc(spans, func(s span) bool { return s.to-s.from >= length })
}

// masked replaces the spans of a text. Those that overlap or touch become one mask, and no character is cut in two.
func masked(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	done := 0
	for i, s := range spans {
		for s.from > done && !utf8.RuneStart(text[s.from]) {
			s.from--
		}
		if i == 0 || s.from > done {
			out.WriteString(text[done:s.from])
			out.WriteString(Mask)
		}
		done = max(done, s.to)
		for done < len(text) && !utf8.RuneStart(text[done]) {
			done++
		}
	}
	out.WriteString(text[done:])
	return out.String()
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
