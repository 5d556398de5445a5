package fault

import (
	"errors"
	"testing"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

func TestAnErrorIsPlacedAtItsValue(t *testing.T) {
	log := Log{Paths: []string{"base.yaml", "prod.yaml"}}
	for i, text := range []string{
		"- name: web\n  values:\n    size: 1\n    limits: {cpu: 1}\n- {name: web, namespace: b, values: {size: 2}}\n",
		"- {name: db, values: {size: 3}}\n- {name: web, values: {limits: {cpu: 2}}}\n- {name: web, namespace: b, values: {size: 4}}\n",
	} {
		documents, err := yamldoc.ReadDocuments(log.Paths[i], []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		for _, item := range documents[0].Items() {
			log.Note(item, nil)
		}
	}
	for text, want := range map[string]string{
		"app 1.0.0: size must be even":       "base.yaml:3: app 1.0.0: size must be even",
		"app 1.0.0: limits.cpu: too many":    "prod.yaml:2: app 1.0.0: limits.cpu: too many",
		"app 1.0.0: prod.yaml:9: no such":    "prod.yaml:9: app 1.0.0: no such",
		"the program failed, at other.go:7:": "base.yaml:1: the program failed, at other.go:7:",
	} {
		got := log.PlaceValue(Position{"web", "base.yaml", 1}, "a", pkgformat.Manifest{Name: "app", Version: "1.0.0"}, errors.New(text))
		if got.Error() != want {
			t.Errorf("got %q, want %q", got.Error(), want)
		}
	}
}
