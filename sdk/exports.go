package sdk

import (
	"encoding/json"
	"fmt"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/k8s"
)

// Export publishes a value to dependents, and to the instance's later runs.
// Exports are not secret: export a [SecretKey] instead of a password.
func (c *Context) Export(name string, value any) error {
	data, err := codec.Marshal(value)
	if err != nil {
		return fmt.Errorf("export %s: %w", name, err)
	}
	return c.send(protocol.Request{Export: &protocol.Export{Name: name, Value: data}})
}

// Exported returns what the instance exported before this run. It outlasts a removal without --purge.
func (c *Context) Exported() Exports { return Exports{c: c, owner: c.Name, data: c.exports} }

// Bind asks a dependency from kpkg.yaml for what it provides.
// The error is [ErrNotFound] for a recommendation or a suggestion that isn't installed.
func (c *Context) Bind(requirement string) (Exports, error) { return c.bind(requirement, nil) }

// BindWith is [Context.Bind] with a request, which the provider reads with [ReadRequest]. The provider keeps it,
// and binds again when it changes. It may hold no secret, and at most 64 KiB of JSON.
func (c *Context) BindWith(requirement string, request any) (Exports, error) {
	data, err := codec.Marshal(request)
	if err != nil {
		return Exports{c: c, owner: requirement}, fmt.Errorf("the request for %s: %w", requirement, err)
	}
	return c.bind(requirement, data)
}

func (c *Context) bind(requirement string, request json.RawMessage) (Exports, error) {
	reply, err := c.call(protocol.Request{Bind: &protocol.Bind{Requirement: requirement, Request: request}})
	return Exports{c: c, owner: requirement, data: reply.Exports}, err
}

// ReadRequest decodes what a dependent gave to [Context.BindWith]. If it gave nothing, into stays as it is.
func ReadRequest(binding Binding, into any) error {
	if err := decodeIfSet(binding.Request, into); err != nil {
		return fmt.Errorf("the request of %s: %w", binding.Instance, err)
	}
	return nil
}

// Exports are the values that an instance has published.
type Exports struct {
	c     *Context
	owner string
	data  json.RawMessage
}

// Get reads one export. The error is [ErrNotFound] if there is none of that name.
func (e Exports) Get(name string, into any) error {
	var values map[string]json.RawMessage
	err := decodeIfSet(e.data, &values)
	if value, ok := values[name]; ok {
		err = codec.Unmarshal(value, into)
	} else if err == nil {
		err = ErrNotFound
	}
	if err != nil {
		return fmt.Errorf("export %q of %s: %w", name, e.owner, err)
	}
	return nil
}

// Decode reads all exports into a struct, with a field for each name.
func (e Exports) Decode(into any) error {
	if err := decodeIfSet(e.data, into); err != nil {
		return fmt.Errorf("exports of %s: %w", e.owner, err)
	}
	return nil
}

// Secret returns an export that is a [SecretKey]. If there is none, the run fails.
func (e Exports) Secret(name string) SecretKey {
	var key SecretKey
	err := e.Get(name, &key)
	if err == nil && (key.Secret == "" || key.Key == "") {
		err = fmt.Errorf("export %q of %s doesn't name a key of a Secret", name, e.owner)
	}
	_ = e.c.fail(err)
	return key
}

// SecretKey names one value in a Secret of the instance's namespace.
type SecretKey struct {
	Secret string `json:"secret"`
	Key    string `json:"key"`
}

// EnvVarSource lets a container take the value as an environment variable.
func (k SecretKey) EnvVarSource() k8s.EnvVarSource {
	return k8s.EnvVarSource{SecretKeyRef: &k8s.SecretKeySelector{Name: k.Secret, Key: k.Key}}
}
