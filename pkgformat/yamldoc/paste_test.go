package yamldoc

import (
	"strings"
	"testing"
)

func TestPastedFilesNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\na: 1\n```\n":    "v.yaml:1: not valid YAML: it has a Markdown code fence",
		"a: 1\nb:\u00a02\nc: 3\n": "v.yaml:2: not valid YAML: it has a no-break space",
	} {
		if _, err := ReadDocuments("v.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
