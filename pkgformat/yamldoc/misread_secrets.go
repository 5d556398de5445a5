package yamldoc

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// SecretPlace is a place in a file that holds a secret, or a map or list of them.
type SecretPlace struct {
	Name string
	// TakesScalar says that a value could stand where a comment does, and TakesAnyText that " #" could be part of one.
	TakesScalar, TakesAnyText bool
}

// Misread reports whether YAML may have taken part of a scalar for syntax.
func (s Source) Misread(n *yaml.Node) bool { return s.misread[n] != readAsWritten }

// CheckSecret refuses a secret that YAML may have dropped or cut short. No error holds any of the value.
func (s Source) CheckSecret(place SecretPlace, n *yaml.Node) error {
	var problem string
	switch m := s.misread[n]; {
	case m == readAsAnchor:
		problem = "YAML reads its start as an anchor: quote it"
	case m == readAsTag:
		problem = "YAML reads its start as a tag: quote it"
	case m == readAsComment && place.TakesScalar:
		problem = "YAML reads it as a comment: quote it, or write null for no value"
	case m == cutAtComment && place.TakesAnyText:
		problem = "YAML reads the rest of its line as a comment: quote it, and leave any real comment outside the quotes"
	case m == readAsBlock:
		problem = "YAML reads it as the start of a block, which is empty: quote it"
	case m == cutAtComma:
		problem = "YAML ends it at a comma: quote it"
	default:
		return nil
	}
	return errorAt(s.file, n.Line, "the secret %s would be lost or changed, as %s", place.Name, problem)
}

// CheckEntry refuses an entry of a map that has no colon. Its key may be a secret, so the error names only the map.
func (s Source) CheckEntry(mapName string, key, value *yaml.Node) error {
	if s.misread[value] != readAsKey {
		return nil
	}
	return errorAt(s.file, key.Line, `an entry of %s has no value: write it as key: "value", with a space after the colon`, cmp.Or(mapName, "the values"))
}

// CheckSecretData refuses a patch for a Secret, strategic or JSON, if YAML may have dropped or cut short any of its data.
func (d Document) CheckSecretData() error {
	if d.Node.Kind == yaml.MappingNode {
		return cmp.Or(d.checkSecretField("data", member(d.Node, "data")), d.checkSecretField("stringData", member(d.Node, "stringData")))
	}
	for _, operation := range d.Node.Content {
		path := member(operation, "path")
		if path == nil {
			continue
		}
		if err := d.checkSecretField(strings.TrimPrefix(path.Value, "/"), member(operation, "value")); err != nil {
			return err
		}
	}
	return nil
}

// checkSecretField checks the value, which may be nil, for a slash-separated path in a Secret.
func (d Document) checkSecretField(path string, value *yaml.Node) error {
	field, _, isEntry := strings.Cut(path, "/")
	holdsData := field == "data" || field == "stringData"
	if value == nil || !holdsData {
		return nil
	}
	source := d.Source()
	if value.Kind != yaml.MappingNode {
		place := SecretPlace{Name: strings.Replace(path, "/", ".", 1), TakesScalar: isEntry, TakesAnyText: field == "stringData"}
		return source.CheckSecret(place, value)
	}
	for key, entry := range Pairs(value) {
		if err := cmp.Or(source.CheckEntry(path, key, entry), d.checkSecretField(path+"/"+key.Value, entry)); err != nil {
			return err
		}
	}
	return nil
}
