package yamlsafe

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"unicode"

	"sigs.k8s.io/yaml"
)

func TestEveryCharacterReadsBack(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector: see make test")
	}
	const perKey = 32 // YAML limits the length of a key
	for first := rune(0); first <= unicode.MaxRune; first += perKey {
		var text strings.Builder
		for r := first; r < first+perKey; r++ {
			text.WriteString(" " + string(r) + " ")
		}
		want := map[string]string{text.String(): text.String()}
		encoded, err := JSON(want)
		if err != nil {
			t.Fatal(err)
		}
		var asJSON, asYAML map[string]string
		if err := json.Unmarshal(encoded, &asJSON); err != nil || !maps.Equal(asJSON, want) {
			t.Errorf("from %U, JSON reads %+q (%v)", first, asJSON, err)
		}
		if err := yaml.Unmarshal(encoded, &asYAML); err != nil || !maps.Equal(asYAML, want) {
			t.Errorf("from %U, YAML reads %+q (%v)", first, asYAML, err)
		}
	}
}
