package kube

import (
	"unicode/utf8"

	"kpkg.dev/kpkg/sdk/k8s"
)

// Data is a ConfigMap or a Secret: a container can mount it, or take one key or all as variables.
type Data interface {
	Volume
	// Key refers to one value, for EnvFrom.
	Key(name string) EnvSource

	envFromSource() k8s.EnvFromSource
}

// ExistingConfigMap is a ConfigMap that the workload doesn't bring along. A change to it doesn't roll the pods.
func ExistingConfigMap(name string) Data { return configMapName(name) }

// ExistingSecret is the same for a Secret.
func ExistingSecret(name string) Data { return secretName(name) }

type configMapName string

func (n configMapName) Volume() k8s.Volume {
	return k8s.Volume{Name: Name("config", string(n)), ConfigMap: &k8s.ConfigMapVolumeSource{Name: string(n)}}
}

func (n configMapName) Key(name string) EnvSource {
	return key{source: k8s.EnvVarSource{ConfigMapKeyRef: &k8s.ConfigMapKeySelector{Name: string(n), Key: name}}}
}

func (n configMapName) envFromSource() k8s.EnvFromSource {
	return k8s.EnvFromSource{ConfigMapRef: &k8s.ConfigMapEnvSource{Name: string(n)}}
}

type secretName string

func (n secretName) Volume() k8s.Volume {
	return k8s.Volume{Name: Name("secret", string(n)), Secret: &k8s.SecretVolumeSource{SecretName: string(n)}}
}

func (n secretName) Key(name string) EnvSource {
	return key{source: k8s.EnvVarSource{SecretKeyRef: &k8s.SecretKeySelector{Name: string(n), Key: name}}}
}

func (n secretName) envFromSource() k8s.EnvFromSource {
	return k8s.EnvFromSource{SecretRef: &k8s.SecretEnvSource{Name: string(n)}}
}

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
func (m *ConfigMap) Key(name string) EnvSource { return key{m, m.name().Key(name).EnvVarSource()} }

// Volume has a file for each key.
func (m *ConfigMap) Volume() k8s.Volume { return m.name().Volume() }

func (m *ConfigMap) envFromSource() k8s.EnvFromSource { return m.name().envFromSource() }

func (m *ConfigMap) name() configMapName { return configMapName(m.Object.Metadata.Name) }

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
func (s *Secret) Key(name string) EnvSource { return key{s, s.name().Key(name).EnvVarSource()} }

// Volume has a file for each key.
func (s *Secret) Volume() k8s.Volume { return s.name().Volume() }

func (s *Secret) envFromSource() k8s.EnvFromSource { return s.name().envFromSource() }

func (s *Secret) name() secretName { return secretName(s.Object.Metadata.Name) }

// Ref names the Secret.
func (s *Secret) Ref() k8s.Ref { return s.Object.Ref() }

// Objects returns the Secret.
func (s *Secret) Objects() ([]any, error) { return []any{s.Object}, nil }

type key struct {
	owner  group
	source k8s.EnvVarSource
}

func (k key) EnvVarSource() k8s.EnvVarSource { return k.source }
