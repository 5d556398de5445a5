package sync

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"kpkg.dev/kpkg/pkgformat/sops"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// readFile returns the secret in a file or, if it isn't there, why. It may be called from any goroutine.
func (ref secretRef) readFile() (value []byte, missing string, err error) {
	name := ref.at.Beside(ref.File)
	data, err := ref.reader.readFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "there is no file " + name, nil
	}
	if err != nil {
		return nil, "", err
	}
	if sops.IsEncrypted(data) {
		plain, err := sops.Decrypt(name, data, ref.reader.keys)
		switch {
		case err != nil:
			return nil, "", err
		case ref.Key != "":
			return valueAt(name, plain.Documents, ref.Key)
		}
		data, err = binaryContent(name, plain.Documents)
		return withoutLineEnd(data), "", err
	}
	if err := sops.RefuseFile(name, data); err != nil {
		return nil, "", err
	}
	if ref.Key != "" {
		documents, err := yamldoc.ReadDocuments(name, data)
		if err != nil {
			return nil, "", err
		}
		return valueAt(name, documents, ref.Key)
	}
	if data = withoutLineEnd(data); sops.HoldsEncryptedValue(data) {
		return nil, "", fmt.Errorf("%s holds a value that SOPS has encrypted, and nothing to decrypt it with: write the value in, and run `sops encrypt -i` on the file", name)
	}
	return data, "", nil
}

// withoutLineEnd drops from a file of one line the line end that an editor adds, which is no part of a password.
func withoutLineEnd(data []byte) []byte {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(text) {
		return data
	}
	if line := bytes.TrimRight(text, "\r\n"); !bytes.Contains(line, []byte("\n")) {
		return line
	}
	return text
}

// binaryContent returns the bytes of a file that SOPS has encrypted as a whole.
func binaryContent(name string, documents []yamldoc.Document) ([]byte, error) {
	if len(documents) == 1 && slices.Equal(documents[0].Keys(), []string{"data"}) {
		if content, _ := documents[0].Member("data"); content.Node.Kind == yaml.ScalarNode {
			return []byte(content.Node.Value), nil
		}
	}
	return nil, fmt.Errorf("SOPS has encrypted %s value by value: choose one with `key`\n"+
		"For the whole file, encrypt it with `sops encrypt --input-type binary --output-type binary`", name)
}

// valueAt takes a key as it is at the top of the file, such as tls.key, or else as a path, such as db.password.
func valueAt(name string, documents []yamldoc.Document, key string) (value []byte, missing string, err error) {
	if len(documents) > 1 {
		return nil, "", fmt.Errorf("%s has several documents, and `key` is for a file with one", name)
	}
	path, rest, err := yamldoc.ParseKey(key)
	if err != nil || rest != "" {
		path = nil
	}
	for _, d := range documents {
		if d.Node.Kind != yaml.MappingNode {
			return nil, "", fmt.Errorf("%s must hold lines of key: value, for `key` to choose from", name)
		}
		for at, n := range yamldoc.Scalars(d.Node) {
			isTopKey := len(at) == 1 && at[0].Name == key
			if !isTopKey && !slices.Equal(at, path) {
				continue
			}
			place := yamldoc.SecretPlace{Name: key, TakesScalar: true, TakesAnyText: true}
			if err := errors.Join(d.Source().CheckSecret(place, n), sops.RefuseValues(d.Source(), n)); err != nil {
				return nil, "", err
			}
			if n.Value != "" && !yamldoc.IsNull(n) {
				return []byte(n.Value), "", nil
			}
		}
	}
	return nil, fmt.Sprintf("%s has no text or number at the key %s", name, key), nil
}
