package kube

import (
	"unicode/utf8"

	"kpkg.dev/kpkg/sdk/k8s"
)

// ConfigMap is data for pods, as files or variables. A change rolls the pods that use it.
type ConfigMap struct {
	Object *k8s.ConfigMap
}

// NewConfigMap returns an empty ConfigMap.
func NewConfigMap(name string) *ConfigMap {
	return &ConfigMap{Object: &k8s.ConfigMap{Metadata: k8s.ObjectMeta{Name: name}}}
}

// Set stores a value, which is kept byte for byte even if it isn't UTF-8.
func (m *ConfigMap) Set(key, value string) *ConfigMap {
	if !utf8.ValidString(value) {
		return m.SetBytes(key, []byte(value))
	}
	if m.Object.Data == nil {
		m.Object.Data = map[string]string{}
	}
	m.Object.Data[key] = value
	delete(m.Object.BinaryData, key)
	return m
}

// SetBytes stores a binary value, which can be a file but not a variable.
func (m *ConfigMap) SetBytes(key string, value []byte) *ConfigMap {
	if m.Object.BinaryData == nil {
		m.Object.BinaryData = map[string][]byte{}
	}
	m.Object.BinaryData[key] = value
	delete(m.Object.Data, key)
	return m
}

// Key refers to one value, for EnvFrom.
func (m *ConfigMap) Key(name string) EnvSource {
	return key{m, k8s.EnvVarSource{ConfigMapKeyRef: &k8s.ConfigMapKeySelector{Name: m.Object.Metadata.Name, Key: name}}}
}

// Volume has a file for each key.
func (m *ConfigMap) Volume() k8s.Volume {
	name := m.Object.Metadata.Name
	return k8s.Volume{Name: Name("config", name), ConfigMap: &k8s.ConfigMapVolumeSource{Name: name}}
}

// Ref names the ConfigMap.
func (m *ConfigMap) Ref() k8s.Ref { return m.Object.Ref() }

// Objects returns the ConfigMap.
func (m *ConfigMap) Objects() ([]any, error) { return []any{m.Object}, nil }

// Secret is like [ConfigMap], for what must stay private. Renewing a generated secret
// doesn't change its reference, so that alone doesn't roll the pods.
type Secret struct {
	Object *k8s.Secret
}

// NewSecret returns an empty Secret.
func NewSecret(name string) *Secret {
	return &Secret{Object: &k8s.Secret{Metadata: k8s.ObjectMeta{Name: name}}}
}

// Set stores a value, which may hold references to generated secrets.
func (s *Secret) Set(key, value string) *Secret {
	if s.Object.Data == nil {
		s.Object.Data = map[string][]byte{}
	}
	s.Object.Data[key] = []byte(value)
	return s
}

// Key refers to one value, for EnvFrom.
func (s *Secret) Key(name string) EnvSource {
	return key{s, k8s.EnvVarSource{SecretKeyRef: &k8s.SecretKeySelector{Name: s.Object.Metadata.Name, Key: name}}}
}

// Volume has a file for each key.
func (s *Secret) Volume() k8s.Volume { return ExistingSecret(s.Object.Metadata.Name).Volume() }

// Ref names the Secret.
func (s *Secret) Ref() k8s.Ref { return s.Object.Ref() }

// Objects returns the Secret.
func (s *Secret) Objects() ([]any, error) { return []any{s.Object}, nil }

type key struct {
	owner  group
	source k8s.EnvVarSource
}

func (k key) EnvVarSource() k8s.EnvVarSource { return k.source }
