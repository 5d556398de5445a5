package rendering

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Settler renders a chart so that its drawn values are those that the instance already has.
//
// A slot alone would not do: a new version of the chart may draw in another order or another file, and
// a release that Helm made has no slots at all. So the objects themselves decide, and the memory follows them.
type Settler struct {
	Namespace string
	Now       time.Time
	// Render renders with the given draws.
	Render func(Draws) (Result, error)
	// RenderFirst, if set, renders as Render would if none of the release's objects existed yet.
	RenderFirst func(Draws) (Result, error)
	// Earlier returns, as they were before, those of the rendered objects that the instance has had.
	Earlier func(Result) ([]json.RawMessage, error)
	// SameInput says that those were rendered from the same chart and values, so that only draws can explain a difference.
	SameInput bool
	// Repeats says that the installed revision has the same input, patches included. What the chart doesn't render of its objects is then the user's.
	Repeats bool
	// Adopts says that they are not kpkg's, so that the memory has none of their draws.
	Adopts bool
	// SameChart says that they were rendered from the same chart, perhaps with other values.
	SameChart bool
	// Helms holds the objects of the Helm release that is being taken over, as Helm rendered them.
	Helms []json.RawMessage
}

// Settle returns the rendering, and brings the memory up to date. Called again, it returns the same and changes nothing.
func (s Settler) Settle(memory *Memory) (Result, error) {
	result, err := s.settle(memory)
	if err == nil && len(result.Draws) > 0 {
		memory.noteKeys(s.fields(result))
	}
	if err == nil && !s.Repeats {
		memory.Last = result.Slots
	}
	return result, err
}

func (s Settler) settle(memory *Memory) (Result, error) {
	memory.dropDueCertificates(s.Now)
	result, err := s.render(memory)
	if err == nil && len(s.Helms) > 0 && len(result.Draws) > 0 {
		result, err = s.recoverNames(memory, result)
	}
	if err != nil {
		return result, err
	}
	nothingDrawn := len(result.Draws) == 0 && s.RenderFirst == nil
	if nothingDrawn && s.Repeats {
		return memory.pinned(result, s.Namespace), nil
	}
	objects, err := s.Earlier(result)
	if err != nil {
		return result, err
	}
	if !s.Repeats {
		memory.noteGone(fieldsOf(mayBeSecrets(slices.Concat(s.Helms, objects)), s.Namespace), fieldsOf(mayBeSecrets(result.all()), s.Namespace))
	}
	if nothingDrawn {
		return memory.pinned(result, s.Namespace), nil
	}
	earlier := fieldsOf(objects, s.Namespace)
	for place, text := range memory.Gone {
		earlier[place] = cmp.Or(earlier[place], string(text))
	}
	if pinned := memory.pinned(result, s.Namespace); len(earlier) == 0 || s.fields(pinned).areAllIn(earlier) {
		return pinned, nil
	}

	changed, err := s.recoverPasswords(memory, result.Draws, earlier)
	if err == nil && changed {
		result, err = s.render(memory)
	}
	if err != nil {
		return result, err
	}
	rendered := s.fields(result)
	moved := s.movedKeys(memory, rendered, earlier)
	if s.SameInput || s.Adopts || len(moved) > 0 {
		err = s.pinDifferences(memory, rendered, earlier, moved)
	}
	return memory.pinned(result, s.Namespace), err
}

func (s Settler) fields(result Result) fields { return fieldsOf(result.all(), s.Namespace) }

// allAnew has everything drawn again. Every part of its date and time differs from now.
func (s Settler) allAnew() Draws {
	later, _ := json.Marshal(s.Now.AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second))
	return Draws{ClockSlot: {Func: "now", Value: later}}
}

// noteKeys ties each password to the key of a Secret that holds it.
func (m *Memory) noteKeys(rendered fields) {
	keyOf := map[string]Place{}
	for place, text := range rendered {
		if place.inSecret() && place > keyOf[text] {
			keyOf[text] = place
		}
	}
	for slot, draw := range m.Draws {
		if key := keyOf[draw.text()]; key != "" && draw.isPassword() {
			draw.Key = key
			m.Draws[slot] = draw
		}
	}
}

// recoverPasswords gives each password the value that its fields had. It reports whether any has changed.
func (s Settler) recoverPasswords(memory *Memory, used Draws, earlier fields) (changed bool, err error) {
	if !slices.ContainsFunc(slices.Collect(maps.Values(used)), Draw.isPassword) {
		return false, nil
	}
	others := maps.Clone(memory.Draws)
	maps.DeleteFunc(others, func(_ string, draw Draw) bool { return draw.isPassword() })
	probe, err := s.Render(others)
	if err != nil {
		return false, err
	}
	probed := s.fields(probe)
	found, landed := traceInAnyCase(probe.Draws, probed, earlier)
	taken := slices.Collect(maps.Values(found))
	// If other values have moved a password to another slot, the slots are those of a list, such as one of users.
	listChanged := s.SameChart && slices.ContainsFunc(slices.Collect(maps.Keys(found)), func(slot string) bool {
		kept := memory.Draws[slot].text()
		return found[slot] != kept && earlier.mention(kept)
	})
	for _, slot := range slices.Sorted(maps.Keys(probe.Draws)) {
		key := memory.Draws[slot].Key
		keyHasGone := s.SameChart && key != "" && probed[key] == "" && probed.haveObject(key.object())
		fresh, kept, value := probe.Draws[slot], memory.Draws[slot].text(), found[slot]
		switch {
		case !fresh.isPassword() || kept == "":
			continue
		case value != "" && utf8.ValidString(value):
			// If the field has more than the password, a patch or a program has added that, and will again.
			if strings.Contains(strings.ToLower(value), strings.ToLower(kept)) {
				continue
			}
			memory.put(slot, fresh.withText(value))
		case slices.Contains(taken, kept), landed[slot] && (probed.mention(kept) || keyHasGone || listChanged && earlier.mention(kept)):
			// A new password has come to an old one's slot.
			memory.put(slot, fresh)
		default:
			continue
		}
		changed = true
	}
	return changed, nil
}

// movedKeys returns the keys of Secrets that would get what another key of their Secret had, as when a list of hashed passwords changes.
// In another version of the chart, one that takes the place of a key which has gone is that key under a new name.
func (s Settler) movedKeys(memory *Memory, rendered, earlier fields) (moved []Place) {
	holders := map[string][]Place{}
	for place, text := range earlier {
		if place.inSecret() && rendered[place] != text && (s.SameChart || rendered[place] != "") {
			holders[text] = append(holders[text], place)
		}
	}
	for place, text := range rendered {
		beside := func(holder Place) bool { return holder.object() == place.object() }
		pin, pinned := memory.Pins[place]
		settled := earlier[place] == text || pin.Instead == digestOf(text)
		// One that has moved before may now get a draw that no key has shown.
		if place.inSecret() && !settled && (pinned || slices.ContainsFunc(holders[text], beside)) {
			moved = append(moved, place)
		}
	}
	return moved
}

// pinDifferences pins the fields that differ from their earlier state, and that depend on a draw. A new key among moved gets a new draw.
func (s Settler) pinDifferences(memory *Memory, rendered, earlier fields, moved []Place) error {
	differing := maps.Clone(rendered)
	maps.DeleteFunc(differing, func(place Place, text string) bool {
		former, had := earlier[place]
		return !had && !slices.Contains(moved, place) || former == text || memory.Pins[place].Instead == digestOf(text)
	})
	if len(differing) == 0 {
		return nil
	}
	anew := s.allAnew()
	probe, err := s.Render(anew)
	if err != nil {
		return err
	}
	probes := []fields{s.fields(probe)}
	if s.RenderFirst != nil {
		// Some charts refuse an upgrade that finds no Secret. Their checksums were then made from one that was found.
		if first, err := s.RenderFirst(anew); err == nil {
			probes = append(probes, s.fields(first))
		}
	}
	maps.DeleteFunc(differing, func(place Place, text string) bool {
		return !slices.ContainsFunc(probes, func(probe fields) bool { return probe[place] != text })
	})
	if !s.SameInput {
		// A field that holds more than a draw may have changed with the input, as a certificate does with a host name.
		maps.DeleteFunc(differing, func(place Place, text string) bool { return !place.inSecret() || shareAPart(text, probes[0][place]) })
	}
	for place := range differing {
		if isDue(earlier[place], s.Now) {
			return nil // the new certificates are to take effect, with their checksums
		}
	}
	for place, text := range differing {
		kept, had := earlier[place]
		if !had {
			kept = probes[0][place]
		}
		memory.Pins[place] = newPin(text, kept)
	}
	return nil
}

// shareAPart reports whether two texts have a word in the same position, or start or end alike for longer than random ones would.
func shareAPart(a, b string) bool {
	aWords, bWords := word.FindAllString(a, -1), word.FindAllString(b, -1)
	for i := range min(len(aWords), len(bWords)) {
		if aWords[i] == bWords[i] {
			return true
		}
	}
	return len(a) < minTraceable || strings.HasPrefix(b, a[:minTraceable]) || strings.HasSuffix(b, a[len(a)-minTraceable:])
}
