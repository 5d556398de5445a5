package pkgformat

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
)

func TestCheckJSON(t *testing.T) {
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	for _, text := range []string{list("0", MaxJSONLength), list(`"\",\\"`, MaxJSONLength), `"` + list("0", 2*MaxJSONLength), strings.Repeat("]", 1e6)} {
		if err := CheckJSON([]byte(text)); err != nil {
			t.Errorf("%.20s: %v", text, err)
		}
	}
	expect.Error(t, CheckJSON([]byte(list(`"\\"`, MaxJSONLength+1))), "longer than the limit of 500000")
	expect.Error(t, CheckJSON([]byte(list(list("0", 1000), MaxJSONItems/1000))), "more than the limit of 8000000")
}
