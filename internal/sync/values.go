package sync

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/pkgformat/sops"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// decryptedValue is a setting that a file had encrypted. It is a secret, wherever it stands.
type decryptedValue struct {
	key  yamldoc.KeyPath
	text string
}

func (e *entry) layValues(values yamldoc.Document) error {
	if values.Node == nil {
		return nil
	}
	for key, value := range yamldoc.Scalars(values.Node) {
		if e.reader.decrypted[value] {
			e.decrypted = append(e.decrypted, decryptedValue{key, value.Value})
		}
	}
	edit, err := pkgvalues.FromDocument(values)
	if err == nil {
		e.values = append(e.values, edit)
	}
	return err
}

func (e *entry) layValuesFiles(files yamldoc.Document) error {
	if files.Node != nil && files.Node.Kind != yaml.SequenceNode {
		return files.Errorf("valuesFiles must be a list of files, such as [values.yaml]")
	}
	return eachItem(files, "valuesFiles", maxItems, func(item yamldoc.Document) error {
		if item.Node.Kind != yaml.ScalarNode || item.Node.Value == "" {
			return item.Errorf("an item of valuesFiles must be the path of a file")
		}
		return e.deferring(inNamedFile(e.layValuesFile(item)))
	})
}

func (e *entry) layValuesFile(path yamldoc.Document) error {
	name := path.Beside(path.Node.Value)
	data, err := e.reader.readFile(name)
	if err := cmp.Or(err, refuseBlank(name, data)); err != nil {
		return path.Errorf("%w", err)
	}
	if !sops.IsEncrypted(data) {
		edit, err := pkgvalues.FromFile(name, data)
		if err == nil {
			e.values = append(e.values, edit)
		}
		return err
	}
	documents, err := e.reader.parse(name, data)
	if errors.Is(err, sops.ErrNoKey) {
		e.lockedKeys = append(e.lockedKeys, sops.ValueKeys(data)...)
	}
	for i := 0; err == nil && i < len(documents); i++ {
		err = e.layValues(documents[i])
	}
	return err
}

func (e *entry) layIntegers(integers, values yamldoc.Document) error {
	if integers.Node == nil {
		return nil
	}
	var keys []string
	if json.Unmarshal(integers.JSON, &keys) != nil {
		return integers.Errorf("integers must be a list of keys, such as [limits.maxBytes]")
	}
	edit, err := pkgvalues.AsIntegers(keys, values.JSON)
	if err != nil {
		return integers.Errorf("%w", err)
	}
	e.values = append(e.values, edit)
	return nil
}

// eachMember visits the settings in a mapping, in the order of the file.
func eachMember(members yamldoc.Document, example string, visit func(key string, value yamldoc.Document) error) error {
	if members.Node == nil {
		return nil
	}
	if members.Node.Kind != yaml.MappingNode {
		return members.Errorf("expected lines such as `%s`", example)
	}
	for _, key := range members.Keys() {
		value, _ := members.Member(key)
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

func (e *entry) layFiles(files yamldoc.Document) error {
	return eachMember(files, "site: ./public", func(key string, value yamldoc.Document) error {
		if value.Node.Kind != yaml.ScalarNode || value.Node.Value == "" {
			return value.Errorf("files.%s must be the path of a file or a folder", key)
		}
		path, err := e.reader.onDisk(value.Beside(value.Node.Value))
		if err != nil {
			return inNamedFile(value.Errorf("files.%s: %w", key, err))
		}
		edit, err := pkgvalues.SetPath(key, path)
		if err != nil {
			return inNamedFile(value.Errorf("files.%s", strings.TrimPrefix(e.reader.named(err).Error(), "--set-file ")))
		}
		e.values = append(e.values, edit)
		return nil
	})
}
