package sops

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// dotenvAgeField matches the names under which SOPS flattens its list of age keys.
var dotenvAgeField = regexp.MustCompile(`^sops_age__list_(\d+)__map_(enc|recipient)$`)

// dotenvAsYAML rewrites an encrypted dotenv file as SOPS would have written the same values in YAML.
func dotenvAsYAML(text string) ([]byte, error) {
	root := &yaml.Node{Kind: yaml.MappingNode}
	var meta metadata
	ageKeys := map[string]int{}
	for line := range strings.Lines(text) {
		name, value, isPair := strings.Cut(strings.TrimRight(line, "\r\n"), "=")
		value = strings.ReplaceAll(value, `\n`, "\n")
		ageField := dotenvAgeField.FindStringSubmatch(name)
		switch {
		case !isPair || strings.HasPrefix(name, "#"):
		case ageField != nil:
			if _, known := ageKeys[ageField[1]]; !known {
				ageKeys[ageField[1]], meta.Age = len(meta.Age), append(meta.Age, wrappedKey{})
			}
			if key := &meta.Age[ageKeys[ageField[1]]]; ageField[2] == "enc" {
				key.Enc = value
			} else {
				key.Recipient = value
			}
		case name == "sops_mac":
			meta.MAC = value
		case name == "sops_lastmodified":
			meta.LastModified = value
		case name == "sops_mac_only_encrypted":
			meta.MACOnlyEncrypted = value == "true"
		case !strings.HasPrefix(name, "sops_"):
			root.Content = append(root.Content, textNode(name), textNode(value))
		}
	}
	var encoded yaml.Node
	if err := encoded.Encode(meta); err != nil {
		return nil, err
	}
	root.Content = append(root.Content, textNode(metadataKey), &encoded)
	return yaml.Marshal(root)
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: text}
}
