package state

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"kpkg.dev/kpkg/pkgformat"
)

// Consent lists the other namespaces whose instances may depend on a provider. In each entry, * stands for any text.
type Consent []string

// Admits reports whether another namespace is let in.
func (c Consent) Admits(namespace string) bool {
	return slices.ContainsFunc(c, func(pattern string) bool {
		matches, _ := path.Match(pattern, namespace) // a bad pattern matches nothing
		return matches
	})
}

// Validate checks each entry.
func (c Consent) Validate() error {
	for _, pattern := range c {
		if ValidateNamespace(strings.ReplaceAll(pattern, "*", "a")) != nil {
			return fmt.Errorf("%.70q is not a namespace: write one like team-a, a pattern like 'team-*', or '*' for all", pattern)
		}
	}
	return nil
}

// ValidateNamespace checks a namespace's name.
func ValidateNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%.70q is not a namespace's name: use up to 63 lower-case letters, digits and hyphens", name)
	}
	return nil
}

// Choices maps the names of an instance's dependencies to the providers that the user has chosen: NAMESPACE/NAME, or NAME for one beside it.
type Choices map[string]string

// Keys returns the providers, for an instance whose objects are in a namespace.
func (c Choices) Keys(namespace string) map[string]Key {
	keys := map[string]Key{}
	for name, provider := range c {
		keys[name] = ParseKey(provider, namespace)
	}
	return keys
}

// Validate checks each entry. An empty provider is valid, and stands for no choice.
func (c Choices) Validate() error {
	for name, provider := range c {
		key := ParseKey(provider, "default")
		err := pkgformat.ValidateRelationName(name)
		if provider != "" {
			err = cmp.Or(err, ValidateNamespace(key.Namespace), pkgformat.ValidateInstanceName(key.Name))
		}
		if err != nil {
			return fmt.Errorf("%.60s=%.130s: %w", name, provider, err)
		}
	}
	return nil
}

// ParseKey is the inverse of [Key.From], for a namespaced instance.
func ParseKey(text, namespace string) Key {
	if other, name, hasNamespace := strings.Cut(text, "/"); hasNamespace {
		return Key{other, name}
	}
	return Key{namespace, text}
}
