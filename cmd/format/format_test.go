package format

import (
	"bytes"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/cmd/terminal"
)

func TestDataKeepsEveryCharacter(t *testing.T) {
	const text = "שלום\u200f \u202e \u0085 \u009b \x7f \ufffe \uffff \x1b[31m 🙂"
	for _, f := range []Output{"json", "yaml"} {
		var out bytes.Buffer
		if err := Emit(terminal.NewScreen(&out), f, []string{text}); err != nil {
			t.Fatal(f, err)
		}
		var read []string
		if err := yaml.Unmarshal(out.Bytes(), &read); err != nil || len(read) != 1 || read[0] != text {
			t.Errorf("%s reads back as %q (%v)", f, read, err)
		}

		out.Reset()
		tty := terminal.NewScreen(&out)
		tty.Terminal = true
		if err := Emit(tty, f, []string{text}); err != nil || strings.ContainsFunc(out.String(), terminal.Harmful) {
			t.Errorf("as %s, a terminal gets %q (%v)", f, out.String(), err)
		}
	}
}
