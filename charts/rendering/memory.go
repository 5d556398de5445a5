package rendering

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
)

const (
	memoryFormat = 1
	// maxMemoryBytes leaves room in the Secret that holds a memory.
	maxMemoryBytes = 768 << 10
	maxRetired     = 100
	// maxGoneBytes holds for all of Memory.Gone, and maxGoneText, which fits a private key, for one entry.
	maxGoneBytes = 256 << 10
	maxGoneText  = 4 << 10
	// minSecretText keeps the short random suffixes of names readable.
	minSecretText = 6
)

// Draws holds drawn values by their slot. Its first part, the group, names the template, the items of the loops around the call, and the call.
// After [SitesMark] it names the lines that led to the call, and how many like it came before.
type Draws map[string]Draw

// SitesMark ends a slot's group.
const SitesMark = " @"

// ClockSlot is the one slot of `now`.
const ClockSlot = "now"

// Draw is the result of one call of a function of chance or time.
type Draw struct {
	Func  string          `json:"func"`
	Value json.RawMessage `json:"value"`
	// Key is the key of a Secret that last held just this value, if there was one.
	Key Place `json:"key,omitempty"`
}

// text returns the value, if it is a string.
func (d Draw) text() (text string) {
	_ = json.Unmarshal(d.Value, &text) // any other value leaves it empty
	return text
}

func (d Draw) withText(text string) Draw {
	d.Value, _ = json.Marshal(text) // a string always encodes
	return d
}

// keyPair is the result of genCA and its like.
type keyPair struct{ Cert, Key string }

func (d Draw) keyPair() (pair keyPair) {
	_ = json.Unmarshal(d.Value, &pair) // any other value leaves it empty
	return pair
}

// Memory is what is kept of an instance's renderings.
type Memory struct {
	Format int           `json:"format"`
	Draws  Draws         `json:"draws,omitempty"`
	Pins   map[Place]Pin `json:"pins,omitempty"`
	// Last holds the slots that the latest change has used, in order.
	Last []string `json:"last,omitempty"`
	// Names maps the names that the draws give to those that an adopted release already had.
	Names map[string]string `json:"names,omitempty"`
	// Gone holds what Secrets' keys had when the chart stopped making them. Their data may have been kept, and they may return.
	Gone map[Place][]byte `json:"gone,omitempty"`
	// Retired holds secrets that have been replaced, so that a rollback's diff still hides them.
	Retired []string `json:"retired,omitempty"`
}

// ParseMemory reads a stored memory. No text is an empty one.
func ParseMemory(text string) (Memory, error) {
	memory := Memory{Format: memoryFormat, Draws: Draws{}, Pins: map[Place]Pin{}}
	if text == "" {
		return memory, nil
	}
	err := json.Unmarshal([]byte(text), &memory)
	if memory.Format > memoryFormat {
		return memory, fmt.Errorf("the chart's drawn values have format %d, and this kpkg reads up to %d: %w", memory.Format, memoryFormat, pkgformat.ErrNewerFormat)
	}
	if err != nil || memory.Draws == nil || memory.Pins == nil {
		return memory, fmt.Errorf("the chart's drawn values are damaged: %v", err)
	}
	return memory, nil
}

// Encode returns the memory as it is stored. It is empty if nothing was ever drawn.
func (m Memory) Encode() (string, error) {
	if len(m.Draws)+len(m.Pins)+len(m.Gone) == 0 {
		return "", nil
	}
	data, err := json.Marshal(m)
	if len(data) > maxMemoryBytes {
		return "", fmt.Errorf("the chart draws more random values and certificates than the limit of %d KiB", maxMemoryBytes>>10)
	}
	return string(data), err
}

// Secrets lists the texts that output must not show.
func (m Memory) Secrets() []string {
	secrets := slices.Clone(m.Retired)
	for slot, draw := range m.Draws {
		if slot != ClockSlot {
			// Charts often change a draw's case.
			text, pair := draw.text(), draw.keyPair()
			secrets = append(secrets, text, strings.ToLower(text), strings.ToUpper(text), pair.Cert, pair.Key)
		}
	}
	for _, pin := range m.Pins {
		secrets = slices.AppendSeq(append(secrets, string(pin.Text)), maps.Values(pin.Words))
	}
	return slices.DeleteFunc(secrets, func(text string) bool { return len(text) < minSecretText })
}

// put stores a draw, and retires the one that it replaces.
func (m *Memory) put(slot string, draw Draw) {
	if earlier := m.Draws[slot].text(); earlier != "" && earlier != draw.text() && !slices.Contains(m.Retired, earlier) {
		m.Retired = append(m.Retired, earlier)
		m.Retired = m.Retired[max(0, len(m.Retired)-maxRetired):]
	}
	m.Draws[slot] = draw
}

// noteGone keeps the keys of Secrets that were there earlier and are not rendered, and drops those that are back.
func (m *Memory) noteGone(earlier, rendered fields) {
	maps.DeleteFunc(m.Gone, func(place Place, _ []byte) bool { return earlier[place] != "" && rendered[place] != "" })
	size := 0
	for _, text := range m.Gone {
		size += len(text)
	}
	for _, place := range slices.Sorted(maps.Keys(earlier)) {
		text := earlier[place]
		grown := size + len(text) - len(m.Gone[place])
		if place.inSecret() && rendered[place] == "" && len(text) >= minTraceable && len(text) <= maxGoneText && grown <= maxGoneBytes {
			m.Gone, size = collect.With(m.Gone, place, []byte(text)), grown
		}
	}
}

// dropDueCertificates has certificates drawn again before they expire. Helm would have made new ones at any upgrade.
func (m *Memory) dropDueCertificates(now time.Time) {
	maps.DeleteFunc(m.Draws, func(_ string, draw Draw) bool { return isDue(draw.keyPair().Cert, now) })
	if slices.ContainsFunc(slices.Collect(maps.Values(m.Pins)), func(pin Pin) bool { return isDue(string(pin.Text), now) }) {
		m.dropPinnedCertificates()
		// With new ones the checksums over them change, and so restart the pods.
		maps.DeleteFunc(m.Draws, func(_ string, draw Draw) bool { return draw.keyPair().Cert != "" })
	}
}

// dropPinnedCertificates drops all or none, as one may have signed another, whose key a third holds.
func (m *Memory) dropPinnedCertificates() {
	maps.DeleteFunc(m.Pins, func(_ Place, pin Pin) bool { return pemOf(string(pin.Text)) != nil })
}

// pemOf returns the first PEM block of a text, which may be in base64, or nil.
func pemOf(text string) *pem.Block {
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
		text = string(decoded)
	}
	block, _ := pem.Decode([]byte(text))
	return block
}

// isDue reports whether a text is a certificate in the last third of its life.
func isDue(text string, now time.Time) bool {
	block := pemOf(text)
	if block == nil {
		return false
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	return err == nil && certificate.NotAfter.Sub(now) < certificate.NotAfter.Sub(certificate.NotBefore)/3
}
