package rendering

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"kpkg.dev/kpkg/internal/collect"
)

type objectName struct{ kind, name string }

func namesOf(objects []json.RawMessage) []objectName {
	names := make([]objectName, len(objects))
	for i, encoded := range objects {
		var head struct {
			Kind     string
			Metadata struct{ Name string }
		}
		_ = json.Unmarshal(encoded, &head) // a bad object has no name
		names[i] = objectName{head.Kind, head.Metadata.Name}
	}
	return names
}

// recoverNames gives the objects whose names are drawn those that they have in the Helm release, and returns the result with them.
func (s Settler) recoverNames(memory *Memory, result Result) (Result, error) {
	ours, helms := namesOf(result.Objects), namesOf(s.Helms)
	unmatched := slices.DeleteFunc(slices.Clone(helms), func(name objectName) bool { return slices.Contains(ours, name) })
	if len(unmatched) == 0 {
		return result, nil
	}
	probe, err := s.Render(s.allAnew())
	probed := namesOf(probe.Objects)
	if err != nil || len(probed) != len(ours) {
		return result, err
	}
	for i, own := range ours {
		// A Job of an upgrade is meant to be a new one.
		if own == probed[i] || slices.Contains(helms, own) || own.kind == "Job" && !s.SameInput {
			continue
		}
		alike := patternOf(own.name, probed[i].name)
		matches := slices.DeleteFunc(slices.Clone(unmatched), func(name objectName) bool { return name.kind != own.kind || !alike.MatchString(name.name) })
		switch {
		case len(matches) == 0:
		case !s.SameInput:
			return result, fmt.Errorf("the chart draws the name of %s/%s, and an upgrade would replace that\nTake the release over at its own version and values first", own.kind, matches[0].name)
		case len(matches) > 1:
			return result, fmt.Errorf("the chart draws the names of %s/%s and %[1]s/%[3]s, and nothing tells which is which\nFix them in the chart, or leave the release to Helm", own.kind, matches[0].name, matches[1].name)
		default:
			memory.Names = collect.With(memory.Names, own.name, matches[0].name)
		}
	}
	return s.render(memory)
}

// patternOf matches the names that differ from two others only in the words in which those differ.
func patternOf(a, b string) *regexp.Regexp {
	words, others := strings.Split(a, "-"), strings.Split(b, "-")
	for i, word := range words {
		words[i] = regexp.QuoteMeta(word)
		if i >= len(others) || word != others[i] {
			words[i] = "[^-]*"
		}
	}
	return regexp.MustCompile("^" + strings.Join(words, "-") + "$")
}

// renamed returns a rendering with the recovered names in place of the drawn ones.
func (m *Memory) renamed(result Result) Result {
	// One name may be the start of another.
	for _, drawn := range slices.Backward(slices.Sorted(maps.Keys(m.Names))) {
		for _, objects := range [][]json.RawMessage{result.Objects, result.Hooks} {
			for i, encoded := range objects {
				objects[i] = bytes.ReplaceAll(encoded, []byte(drawn), []byte(m.Names[drawn]))
			}
		}
		result.Notes = strings.ReplaceAll(result.Notes, drawn, m.Names[drawn])
	}
	return result
}

// Changes lists the keys of Secrets and ConfigMaps to which a take-over would give another value.
type Changes struct {
	// Overwritten holds those of Secrets whose live value is not Helm's, so that nothing else has it.
	Overwritten []Place
	// RenderedOtherwise holds those that are as Helm wrote them.
	RenderedOtherwise []Place
}

// Compare takes a release's objects as Helm rendered them, as they are live, and as they are rendered now.
func Compare(helms, live, rendered []json.RawMessage, namespace string) (changes Changes) {
	written, found, wanted := fieldsOf(helms, namespace), fieldsOf(live, namespace), fieldsOf(rendered, namespace)
	for _, place := range slices.Sorted(maps.Keys(wanted)) {
		helmsText, isHelms := written[place]
		switch {
		case !place.inData() || !isHelms || found[place] == "" || found[place] == wanted[place]:
		case found[place] == helmsText:
			changes.RenderedOtherwise = append(changes.RenderedOtherwise, place)
		case place.inSecret():
			changes.Overwritten = append(changes.Overwritten, place)
		}
	}
	return changes
}
