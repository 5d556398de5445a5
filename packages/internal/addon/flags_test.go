package addon

import (
	"slices"
	"strings"
	"testing"
)

func TestFlags(t *testing.T) {
	for _, test := range []struct {
		args, value string
		found       bool
		afterSet    string
	}{
		{"--a=1", "", false, "--a=1 --id=new"},
		{"--id-of=1", "", false, "--id-of=1 --id=new"},
		{"--id=x=y --a", "x=y", true, "--a --id=new"},
		{"--id x --a 1", "x", true, "--a 1 --id=new"},
		{"--id --a", "", true, "--a --id=new"},
		{"--id=x --id y", "y", true, "--id=new"},
	} {
		args := strings.Fields(test.args)
		value, found := Flag(args, "id")
		if value != test.value || found != test.found {
			t.Errorf("%s: got %q, %t", test.args, value, found)
		}
		if got := SetFlag(args, "id", "new"); !slices.Equal(got, strings.Fields(test.afterSet)) {
			t.Errorf("%s: became %v", test.args, got)
		}
		if !slices.Equal(args, strings.Fields(test.args)) {
			t.Errorf("%s: was changed in place", test.args)
		}
	}
}
