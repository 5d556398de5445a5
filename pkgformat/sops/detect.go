// Package sops decrypts the files that SOPS has encrypted to age keys, and recognises those that must not be used as they stand.
// SOPS's own library would bring every cloud's SDK into the binary. It is not for import.
package sops

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// ErrEncrypted is wrapped by each refusal of what is still encrypted.
var ErrEncrypted = errors.New("is encrypted")

const (
	metadataKey = "sops"
	valueMark   = "ENC[AES256_GCM,"
)

var (
	encryptedValue = regexp.MustCompile(`^ENC\[AES256_GCM,data:([^,]*),iv:([^,]+),tag:([^,]+),type:(\w+)\]$`)
	// documentStart matches how SOPS begins YAML and JSON, and how Git begins a conflict.
	documentStart = regexp.MustCompile(`\A\s*(#ENC\[|<{7} |\{|[-\w."]+:)`)
	// These find the MAC of a file in YAML or JSON, in dotenv's form, and in INI's.
	documentMAC = regexp.MustCompile(`\bmac"?:\s*["']?ENC\[AES256_GCM,`)
	dotenvMAC   = regexp.MustCompile(`(?m)^sops_mac=ENC\[AES256_GCM,`)
	iniMAC      = regexp.MustCompile(`(?ms)^\[sops\]\s.*^mac\s*= ENC\[AES256_GCM,`)
)

// otherTools maps how the files of other tools start to the tools' names.
var otherTools = map[string]string{
	"age-encryption.org/v1\n": "age", "-----BEGIN AGE ENCRYPTED FILE-----": "age", "\x00GITCRYPT\x00": "git-crypt", "$ANSIBLE_VAULT;": "Ansible Vault",
}

// IsEncryptedValue reports whether a text is one value as SOPS writes it.
func IsEncryptedValue(text string) bool { return encryptedValue.MatchString(text) }

// HoldsEncryptedValue reports whether such a value, or the start of one, is anywhere in a text.
func HoldsEncryptedValue(text []byte) bool { return bytes.Contains(text, []byte(valueMark)) }

// IsEncrypted reports whether SOPS has written a file. A page that only quotes one is not encrypted.
func IsEncrypted(data []byte) bool {
	text, err := yamldoc.DecodeText("", data)
	if err != nil || !HoldsEncryptedValue(text) {
		return false
	}
	if dotenvMAC.Match(text) || iniMAC.Match(text) {
		return true
	}
	if !documentMAC.Match(text) {
		return false
	}
	roots, _, err := yamldoc.ReadNodes("", text)
	if err != nil {
		return documentStart.Match(text) // it is damaged, as by a merge conflict
	}
	return slices.ContainsFunc(roots, func(root *yaml.Node) bool { return metadataIndex(root) >= 0 })
}

// metadataIndex returns the place of the key of SOPS's metadata in a document's content, or -1.
func metadataIndex(root *yaml.Node) int {
	for i := 0; root.Kind == yaml.MappingNode && i+1 < len(root.Content); i += 2 {
		if root.Content[i].Value == metadataKey && root.Content[i+1].Kind == yaml.MappingNode {
			return i
		}
	}
	return -1
}

// ValueKeys lists the places of the values in an encrypted file of YAML or JSON, which can be read with no key.
func ValueKeys(data []byte) []string {
	roots, _, _ := yamldoc.ReadNodes("", data) // another form has none
	var keys []string
	for _, root := range roots {
		for key := range yamldoc.Scalars(root) {
			if len(key) > 0 && key[0].Name != metadataKey {
				keys = append(keys, key.String())
			}
		}
	}
	return keys
}

// RefuseFile returns an error for a file that is encrypted, and would be used as it stands.
func RefuseFile(file string, data []byte) error {
	for start, tool := range otherTools {
		if bytes.HasPrefix(data, []byte(start)) {
			return fmt.Errorf("%s %w with %s, and would be used as it stands\nDecrypt it first. A sync decrypts only what SOPS has encrypted", file, ErrEncrypted, tool)
		}
	}
	if IsEncrypted(data) {
		return fmt.Errorf("%s %w with SOPS, and would be used as it stands\n"+
			"Decrypt it first, with `sops decrypt`. A sync does that for the files under valuesFiles, secrets, patches and objects", file, ErrEncrypted)
	}
	return nil
}

// RefuseValues returns an error if a value within a node is still encrypted, as when it was pasted from another file.
func RefuseValues(source yamldoc.Source, n *yaml.Node) error {
	for key, value := range yamldoc.Scalars(n) {
		if IsEncryptedValue(value.Value) {
			return source.Errorf(value.Line, "%s %w with SOPS, and the file lacks the metadata to decrypt it\nWrite the value in, and encrypt the whole file with `sops encrypt`", key, ErrEncrypted)
		}
	}
	return nil
}
