package completion

import (
	"slices"
	"testing"
)

func TestChoicesCannotForgeTheProtocol(t *testing.T) {
	o := offer{choices: []choice{{"a\nb", ""}, {":0", ""}, {"\x1b]0;x", ""}, {"ok", "two\n:1 \x1b[31mlines"}}}
	if got, _ := o.matching(""); !slices.Equal(got, []string{"ok\ttwo :1 lines"}) {
		t.Errorf("got %q", got)
	}
}
