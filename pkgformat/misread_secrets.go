package pkgformat

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// secretPlace is a place in a file that holds a secret, or a map or list of them.
type secretPlace struct {
	name string
	// takesScalar says that a value could stand where a comment does, and takesAnyText that " #" could be part of one.
	takesScalar, takesAnyText bool
}

// checkIfSecret is checkSecret for a setting's value, if the schema marks that as secret.
func (o origin) checkIfSecret(s shape, at keyPath, n *yaml.Node) error {
	if !s.secret || o.misread[n] == readAsWritten {
		return nil
	}
	untyped := len(s.types()) == 0
	return o.checkSecret(secretPlace{
		name:         at.String(),
		takesScalar:  untyped || s.scalar() || s.is("string"),
		takesAnyText: untyped || (s.is("string") && !s.base64()),
	}, n)
}

// checkSecret refuses a secret that YAML may have dropped or cut short. No error holds any of the value.
func (o origin) checkSecret(place secretPlace, n *yaml.Node) error {
	var problem string
	switch m := o.misread[n]; {
	case m == readAsAnchor:
		problem = "YAML reads its start as an anchor: quote it"
	case m == readAsTag:
		problem = "YAML reads its start as a tag: quote it"
	case m == readAsComment && place.takesScalar:
		problem = "YAML reads it as a comment: quote it, or write null for no value"
	case m == cutAtComment && place.takesAnyText:
		problem = "YAML reads the rest of its line as a comment: quote it, and leave any real comment outside the quotes"
	case m == readAsBlock:
		problem = "YAML reads it as the start of a block, which is empty: quote it"
	case m == cutAtComma:
		problem = "YAML ends it at a comma: quote it"
	default:
		return nil
	}
	return errorAt(o.file, n.Line, "the secret %s would be lost or changed, as %s", place.name, problem)
}

// checkEntry refuses an entry of a map that has no colon. Its key may be a secret, so the error names only the map.
func (o origin) checkEntry(mapName string, key, value *yaml.Node) error {
	if o.misread[value] != readAsKey {
		return nil
	}
	return errorAt(o.file, key.Line, `an entry of %s has no value: write it as key: "value", with a space after the colon`, cmp.Or(mapName, "the values"))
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
	if value == nil || (field != "data" && field != "stringData") {
		return nil
	}
	source := d.origin()
	if value.Kind != yaml.MappingNode {
		place := secretPlace{name: strings.Replace(path, "/", ".", 1), takesScalar: isEntry, takesAnyText: field == "stringData"}
		return source.checkSecret(place, value)
	}
	for key, entry := range pairs(value) {
		if err := cmp.Or(source.checkEntry(path, key, entry), d.checkSecretField(path+"/"+key.Value, entry)); err != nil {
			return err
		}
	}
	return nil
}
