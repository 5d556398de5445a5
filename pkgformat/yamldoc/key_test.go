package yamldoc

import (
	"slices"
	"testing"
)

func FuzzKey(f *testing.F) {
	for _, arg := range []string{"a.b[0].c=1", `labels["a]b"]=`, `a\.b=[c]`, "a['b']=", "[=]", "a[\xff]"} {
		f.Add(arg)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		path, rest, err := ParseKey(arg)
		if err != nil {
			return
		}
		again, left, err := ParseKey(path.String() + rest)
		if err != nil || left != rest || !slices.EqualFunc(path, again, func(a, b Segment) bool { return a.Name == b.Name }) {
			t.Errorf("%#v is written %s, which reads as %#v and %q, %v", path, path, again, left, err)
		}
	})
}
