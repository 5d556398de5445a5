package pkgvalues

import (
	"strings"
	"testing"
)

func TestForStop(t *testing.T) {
	parse := func(text string) *Schema {
		schema, err := ParseSchema([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return schema
	}
	stop := parse(`{"properties":{"both":{},"old":{},"mode":{"enum":["a","b"]},"group":{"properties":{"both":{},"old":{}}}}}`)
	last := parse(`{"properties":{"both":{},"new":{},"mode":{"enum":["b","c"]},"group":{"properties":{"both":{},"new":{}}}}}`)
	for _, c := range []struct{ name, start, wanted, want, postponed string }{
		{"a setting of both", `{"both":1}`, `{"both":2}`, `{"both":2}`, ""},
		{"one that is unset", `{"both":1}`, `{}`, `{}`, ""},
		{"one that is renamed", `{"old":1}`, `{"new":1}`, `{"old":1}`, "new"},
		{"the same in a group", `{"group":{"old":1}}`, `{"group":{"new":1,"both":2}}`, `{"group":{"both":2,"old":1}}`, "group.new"},
		{"a group that is dropped", `{"group":{"old":1,"both":1}}`, `{}`, `{"group":{"old":1}}`, ""},
		{"one that neither has", `{"older":1}`, `{}`, `{}`, ""},
		{"a value that the stop refuses", `{"mode":"a"}`, `{"mode":"c"}`, `{"mode":"a"}`, "mode"},
		{"the same with no earlier one", `{}`, `{"mode":"c"}`, `{}`, "mode"},
	} {
		got, postponed, err := stop.ForStop([]byte(c.start), []byte(c.wanted), last)
		if err != nil || string(got) != c.want || strings.Join(postponed, " ") != c.postponed {
			t.Errorf("%s: got %s, %q, %v", c.name, got, postponed, err)
		}
	}
}
