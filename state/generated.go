package state

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Generated holds an instance's generated secrets. They have a Secret of their
// own, outside the record, so that neither a rollback nor `forget` loses them.
type Generated struct {
	Values map[string]string

	key             Key
	resourceVersion string
}

// GeneratedID names the Secret that holds an instance's generated secrets.
func GeneratedID(key Key) ObjectID {
	return ObjectID{Kind: "Secret", Namespace: key.Namespace, Name: headName(key.Name) + ".generated"}
}

// LoadGenerated reads an instance's generated secrets, of which there may be none.
func (s *Store) LoadGenerated(ctx context.Context, key Key) (*Generated, error) {
	secret, err := s.secrets(key.Namespace).get(ctx, GeneratedID(key).Name)
	if err != nil {
		return nil, readError(key.Namespace, err)
	}
	generated := &Generated{Values: map[string]string{}, key: key}
	if secret != nil {
		generated.resourceVersion = secret.ResourceVersion
		for name, value := range secret.Data {
			generated.Values[name] = string(value)
		}
	}
	return generated, nil
}

// SaveGenerated writes generated secrets, if nobody else has since they were read.
func (s *Store) SaveGenerated(ctx context.Context, g *Generated) error {
	secret := &corev1.Secret{ObjectMeta: recordMeta(g.key, GeneratedID(g.key).Name, generatedRecord), Type: recordType, StringData: g.Values}
	written, err := s.putSecret(ctx, secret, g.resourceVersion, firstFormat)
	if err != nil {
		return fmt.Errorf("saving the generated secrets of %s: %w", g.key.Name, err)
	}
	g.resourceVersion = written.ResourceVersion
	return nil
}

// DeleteGenerated deletes an instance's generated secrets for good.
func (s *Store) DeleteGenerated(ctx context.Context, key Key) error {
	return s.secrets(key.Namespace).delete(ctx, GeneratedID(key).Name, "")
}
