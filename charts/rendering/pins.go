package rendering

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"kpkg.dev/kpkg/internal/collect"
)

// word matches what a hash or a password within a configuration or a URL may be.
var word = regexp.MustCompile(`[A-Za-z0-9+/._$-]+`)

// Pin keeps a field as an earlier rendering had it, whose draws can't be told from it: a checksum, a hash or a certificate.
type Pin struct {
	// Instead is the digest of the text that the pin replaces. Once the chart renders another, only Words has an effect.
	Instead string `json:"instead"`
	Text    []byte `json:"text"`
	// Words pins, by their digests, the words in which the two texts differ. They hold when the rest of the field changes.
	Words map[string]string `json:"words,omitempty"`
}

func newPin(rendered, kept string) Pin {
	pin := Pin{Instead: digestOf(rendered), Text: []byte(kept)}
	// A certificate is kept whole, or not at all.
	if strings.Contains(kept, "-----BEGIN ") || !slices.Equal(word.Split(rendered, -1), word.Split(kept, -1)) {
		return pin
	}
	keptWords := word.FindAllString(kept, -1)
	for i, drawn := range word.FindAllString(rendered, -1) {
		if drawn != keptWords[i] && drawn != rendered && len(drawn) >= minTraceable {
			pin.Words = collect.With(pin.Words, digestOf(drawn), keptWords[i])
		}
	}
	return pin
}

// over returns what a field gets in place of its rendered text.
func (p Pin) over(rendered string) string {
	switch {
	case p.Instead == digestOf(rendered):
		return string(p.Text)
	case len(p.Words) == 0:
		return rendered
	}
	return word.ReplaceAllStringFunc(rendered, func(drawn string) string { return cmp.Or(p.Words[digestOf(drawn)], drawn) })
}

func digestOf(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

// pinned returns a rendering with the pins in force.
func (m *Memory) pinned(result Result, namespace string) Result {
	if len(m.Pins) == 0 {
		return result
	}
	for place, text := range fieldsOf(result.all(), namespace) {
		if pin, has := m.Pins[place]; has && pin.Instead != digestOf(text) && pemOf(string(pin.Text)) != nil {
			m.dropPinnedCertificates()
		}
	}
	apply := func(objects []json.RawMessage) (edited []json.RawMessage) {
		for _, encoded := range objects {
			edited = append(edited, editFields(encoded, namespace, func(place Place, text string) string {
				if pin, has := m.Pins[place]; has {
					return pin.over(text)
				}
				return text
			}))
		}
		return edited
	}
	result.Objects, result.Hooks = apply(result.Objects), apply(result.Hooks)
	return result
}
