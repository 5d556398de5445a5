package installer

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"kpkg.dev/kpkg/installer/object"
)

const (
	mask = "***"
	// minSecretText is the shortest secret that is looked for inside other text.
	// Masking shorter ones would garble the text, and so give them away.
	minSecretText = 4
	// minSecretLine is the same for one line of a secret that has several.
	minSecretLine = 12
)

var sensitiveKey = regexp.MustCompile(`(?i)pass|secret|token|key|cred|auth|private`)

// redactor hides known secret values, plain or encoded. Its zero value is ready to use.
type redactor struct {
	mu       sync.Mutex
	forms    map[string]bool
	replacer *strings.Replacer
}

func (r *redactor) add(secrets ...string) {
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
		base64.StdEncoding.EncodeToString([]byte(secret)),
	}
	// Within longer text a secret has three encodings, by its offset. Each has a
	// core that its neighbours don't affect.
	for skip := range min(3, len(secret)) {
		if core := secret[skip:]; len(core) >= 6 {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(core[:len(core)/3*3])))
		}
	}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= minSecretLine {
			forms = append(forms, line)
		}
	}
	return forms
}

// addSecret learns a Secret's values: all, or only those whose keys sound
// sensitive. Secrets also hold host and user names, which messages need.
func (r *redactor) addSecret(secret *object.Object, all bool) {
	for key, value := range object.Field[map[string][]byte](secret, "data") {
		if len(value) <= 1<<16 && (all || sensitiveKey.MatchString(key)) {
			r.add(string(value))
		}
	}
}

func (r *redactor) text(text string) string {
	r.mu.Lock()
	if text != "" && r.forms[text] {
		r.mu.Unlock()
		return mask
	}
	if r.replacer == nil {
		var pairs []string
		for _, form := range slices.SortedFunc(maps.Keys(r.forms), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
			if len(form) >= minSecretText {
				pairs = append(pairs, form, mask)
			}
		}
		r.replacer = strings.NewReplacer(pairs...)
	}
	replacer := r.replacer
	r.mu.Unlock()
	return replacer.Replace(text)
}

func (r *redactor) error(err error) error {
	if err == nil {
		return nil
	}
	return &reworded{r.text(err.Error()), err}
}

// reworded keeps its cause for errors.Is, and never prints it.
type reworded struct {
	text  string
	cause error
}

func (e *reworded) Error() string { return e.text }

func (e *reworded) Unwrap() error { return e.cause }

// learnSecrets tells the redactor of the secrets that an instance's pods may print.
func (in *Installer) learnSecrets(ctx context.Context, m *member, rel *release) error {
	if m.record.Pending != nil || m.latest != nil && len(m.latest.output.Secrets) > 0 {
		if _, err := m.vault.exists(ctx); err != nil {
			return err
		}
	}
	for _, name := range rel.givenSecrets() {
		if name == "" || object.CheckPathSegments(name) != nil {
			continue
		}
		// One that is missing or unreadable shows when it is used.
		if secret, err := in.Cluster.Get(ctx, object.Secrets, m.namespace, name); err == nil && secret != nil {
			in.secrets.addSecret(secret, true)
		}
	}
	return nil
}

// givenSecrets names the Secrets of others that the release may use.
func (rel *release) givenSecrets() []string {
	return slices.Concat(rel.input.Metadata.Permissions.Secrets, rel.schema.SecretNames(rel.config))
}
