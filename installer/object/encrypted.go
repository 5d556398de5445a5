package object

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"kpkg.dev/kpkg/pkgformat/sops"
)

// HoldsCiphertext reports whether a Secret or a ConfigMap has, as one of its values, a value or a whole file that is still encrypted.
func HoldsCiphertext(obj *Object) bool {
	isSecret := Is(obj, KindSecret)
	if !isSecret && !Is(obj, KindConfigMap) {
		return false
	}
	for _, field := range []string{"data", "stringData", "binaryData"} {
		for name, value := range Field[map[string]string](obj, field) {
			content := []byte(value)
			if field == "binaryData" || (field == "data" && isSecret) {
				content, _ = base64.StdEncoding.DecodeString(value) // the server refuses what isn't base64
			}
			if sops.IsEncryptedValue(value) || sops.IsEncryptedValue(string(content)) || sops.RefuseFile(name, content) != nil {
				return true
			}
		}
	}
	return false
}

// RefuseCiphertext returns an error for the first of a chart's objects for which [HoldsCiphertext] is true.
func RefuseCiphertext(rendered []json.RawMessage) error {
	for _, data := range rendered {
		if !bytes.Contains(data, []byte(`"Secret"`)) && !bytes.Contains(data, []byte(`"ConfigMap"`)) {
			continue
		}
		if obj, err := Decode(data); err == nil && HoldsCiphertext(obj) {
			return fmt.Errorf("the chart would put what %w into %s as it stands\nGive it as a value, from a file that a sync decrypts: under valuesFiles or secrets", sops.ErrEncrypted, IDOf(obj))
		}
	}
	return nil
}
