package rendering

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
)

// releaseName matches the one template that values commonly hold in a Secret's name.
var releaseName = regexp.MustCompile(`{{-?\s*\$?\.Release\.Name\s*-?}}`)

// NamesIn returns the texts in a decoded set of values that could name an object.
func NamesIn(values any, release string) []string {
	names := map[string]bool{}
	editValue("", values, func(_ Place, text string) string {
		if len(text) <= 300 {
			names[releaseName.ReplaceAllLiteralString(text, release)] = true
		}
		return text
	})
	return slices.Collect(maps.Keys(names))
}

// InputDigest identifies a chart with its values. Whether a number is an integer doesn't count.
func InputDigest(request Request) string {
	sums := map[string]string{"": CanonicalValues(request.Values)}
	for name, data := range request.Files {
		sums[name] = digestOf(string(data))
	}
	encoded, _ := json.Marshal(sums) // strings always encode
	return digestOf(string(encoded))
}

// CanonicalValues returns the same text for any two spellings of one set of values.
func CanonicalValues(values json.RawMessage) string {
	var decoded map[string]any
	if json.Unmarshal(values, &decoded) != nil || len(decoded) == 0 {
		return "{}"
	}
	encoded, _ := json.Marshal(decoded) // it was just decoded
	return string(encoded)
}
