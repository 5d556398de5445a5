package secret

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

const (
	lettersAndDigits = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	// generatedAlphabet is that of rand.Text.
	generatedAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
)

// matchSecrets finds the values that references have in filled, which was made from template. It returns nil if the two don't fit.
//
// Lengths has the references that are wanted, with the lengths that they were asked for in. Where the template
// has only one of them, its value may have any length. Known has the values of the others.
func matchSecrets(template, filled string, lengths map[string]int, known map[string]string) map[string]string {
	template = referencePattern.ReplaceAllStringFunc(template, func(reference string) string {
		if value := known[reference]; value != "" && lengths[reference] == 0 {
			return value
		}
		return reference
	})
	references, literals := referencePattern.FindAllString(template, -1), referencePattern.Split(template, -1)
	if len(references) == 0 {
		return nil
	}
	lengthOf := func(reference string) int { return lengths[reference] }
	if len(sets.New(references...)) == 1 && lengths[references[0]] > 0 {
		lengthOf = func(string) int { return (len(filled) - len(strings.Join(literals, ""))) / len(references) }
	}
	values, rest := map[string]string{}, filled
	for i, reference := range references {
		var fits bool
		rest, fits = strings.CutPrefix(rest, literals[i])
		length := lengthOf(reference)
		if !fits || length < 1 || length > len(rest) {
			return nil
		}
		value := rest[:length]
		contradictsEarlier := values[reference] != "" && values[reference] != value
		// Programs put these values in URLs and commands, on the promise that they have only letters and digits.
		if strings.Trim(value, lettersAndDigits) != "" || contradictsEarlier {
			return nil
		}
		values[reference], rest = value, rest[length:]
	}
	if rest != literals[len(references)] {
		return nil
	}
	return values
}

// looksGenerated reports whether kpkg could have made a value, as opposed to a person.
func looksGenerated(value string, length int) bool {
	return len(value) == length && strings.Trim(value, generatedAlphabet) == ""
}

// Copy is a Secret as it was applied, with references, and as it is now.
type Copy struct{ Template, Live *object.Object }

// Find returns, by name, the values of wanted secrets that the copies agree on.
// One that kpkg could have generated outweighs a hand edit; with strict, no other counts at all.
func (g *Generated) Find(wanted []state.SecretSpec, copies []Copy, strict bool) map[string]string {
	lengths, candidates := map[string]int{}, map[string][]string{}
	for _, spec := range wanted {
		lengths[g.Reference(spec.Name)] = spec.Length
	}
	known, _ := g.Known()
	for _, c := range copies {
		live := object.Field[map[string][]byte](c.Live, "data")
		for key, template := range object.Field[map[string][]byte](c.Template, "data") {
			for reference, value := range matchSecrets(string(template), string(live[key]), lengths, known) {
				candidates[reference] = collect.Union(candidates[reference], []string{value})
			}
		}
	}
	found := map[string]string{}
	for _, spec := range wanted {
		values := candidates[g.Reference(spec.Name)]
		if strict || len(values) > 1 {
			values = slices.DeleteFunc(values, func(value string) bool { return !looksGenerated(value, spec.Length) })
		}
		if len(values) == 1 {
			found[spec.Name] = values[0]
		}
	}
	return found
}
