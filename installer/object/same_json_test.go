package object

import "testing"

func TestSameJSONIgnoresOnlyWhatStoringChanges(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{`{"a":"<&>"}`, `{"a":"\u003c\u0026\u003e"}`, true},
		{"{\"a\":\"\u2028\"}", `{"a":"\u2028"}`, true},
		{"{\"a\": [1,\n2]}", `{"a":[1,2]}`, true},
		{`{"a":1} `, `{"a":1}`, true},
		{`{"a":"x y"}`, `{"a":"xy"}`, false},
		{`{"a":"<x"}`, `{"a":"\u003cy"}`, false},
		{`{"a":1}`, `{"a":2}`, false},
		{`1`, `12`, false},
	} {
		if SameJSON([]byte(c.a), []byte(c.b)) != c.same || SameJSON([]byte(c.b), []byte(c.a)) != c.same {
			t.Errorf("%s and %s: want %t", c.a, c.b, c.same)
		}
	}
}
