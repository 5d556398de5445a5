package pkgvalues

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestOnlySafeFilesAreSplitOff(t *testing.T) {
	schema, err := ParseSchema(json.RawMessage(`{"properties":{"word":{},"web":{"properties":{"site":{"x-kpkg-files":true}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for files, fits := range map[string]bool{
		`"a/b.html":"aGk=",".well-known/x":""`: true,
		`"../up":"aGk="`:                       false,
		`"a/../../up":"aGk="`:                  false,
		`"/etc/up":"aGk="`:                     false,
		`"..\\up":"aGk="`:                      false,
		`"c:up":"aGk="`:                        false,
		`"a\nb":"aGk="`:                        false,
		`"":"aGk="`:                            false,
		`".git/config":""`:                     false,
		`"a":"aGk=","a/b":"aGk="`:              false,
		`"A/x":"aGk=","a/y":"aGk="`:            false,
		`"a":"aG\nk="`:                         false,
		`"a":null`:                             false,
	} {
		values := fmt.Sprintf(`{"web":{"site":{%s}},"word":1}`, files)
		rest, sets, err := schema.SplitFiles(json.RawMessage(values))
		if err != nil || len(sets) != 1 || sets[0].Key != "web.site" {
			t.Fatalf("%s gave %v, %v", files, sets, err)
		}
		switch set := sets[0]; {
		case fits && (string(rest) != `{"word":1}` || string(set.Files["a/b.html"]) != "hi" || len(set.Files) != 2):
			t.Errorf("%s gave %s and %v", files, rest, set)
		case !fits && (string(rest) != values || set.Files != nil || set.Unfit == nil):
			t.Errorf("%s must stay in the values, and gave %s and %v", files, rest, set)
		}
	}
}
