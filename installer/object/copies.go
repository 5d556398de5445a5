package object

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/hooks/protocol/bindingname"
	"kpkg.dev/kpkg/state"
)

// A dependent in another namespace gets a copy of each Secret of its binding, which belongs to the provider.
// That is all the reach that a provider has there, and the rules in this file hold it to that, whatever its record says.

// CopyPlace lets a provider have, in a namespace, the Secrets whose names contain that of a remote dependent's binding.
type CopyPlace struct{ Namespace, Dependent string }

// MayBeCopy reports whether an object is outside the scope's namespace, and named as a copy is.
func (s Scope) MayBeCopy(id ID) bool {
	return KindOf(id) == KindSecret && id.Namespace != s.Namespace && bindingname.HasRemote(id.Name)
}

// ReachesCopy reports whether an object is a copy that the instance may have.
func (s Scope) ReachesCopy(id ID) bool {
	return s.MayBeCopy(id) && slices.ContainsFunc(s.Copies, func(place CopyPlace) bool {
		return place.Namespace == id.Namespace && strings.Contains(id.Name, place.Dependent)
	})
}

// CheckCopy refuses a copy that is more than data. A label, an annotation or a type could make a controller act on it, or fill it.
func (s Scope) CheckCopy(obj *Object) error {
	if s.ReachesCluster() || !s.ReachesCopy(IDOf(obj)) {
		return nil
	}
	metadata, _ := obj.Object["metadata"].(map[string]any)
	if len(metadata) != 2 || Field[corev1.SecretType](obj, "type") == corev1.SecretTypeServiceAccountToken {
		return fmt.Errorf("%s in namespace %s is refused: a dependent's copy of a Secret holds only data", IDOf(obj), obj.GetNamespace())
	}
	return nil
}

// CopiesOf returns what a binding's dependent gets of some objects. That is nothing if it is in the provider's namespace.
// The error is for a Secret that can't be copied, and comes with the copies of the others.
func CopiesOf(binding state.Binding, objects []json.RawMessage) (copies []json.RawMessage, refusal error) {
	if binding.Remote == nil {
		return nil, nil
	}
	decoded, err := DecodeStored(objects)
	if err != nil {
		return nil, err
	}
	for _, obj := range decoded {
		if !Is(obj, KindSecret) {
			continue
		}
		if !strings.Contains(obj.GetName(), binding.Dependent) {
			refusal = fmt.Errorf("%s can't go to namespace %s, as its name doesn't contain the binding's, %s\nThe provider's package must name a binding's Secrets after Binding.Dependent",
				IDOf(obj), binding.Remote.Namespace, binding.Dependent)
			continue
		}
		content := map[string]any{"apiVersion": "v1", "kind": KindSecret, "metadata": map[string]any{"name": obj.GetName(), "namespace": binding.Remote.Namespace}}
		for _, field := range []string{"type", "data"} {
			if value, isSet := obj.Object[field]; isSet {
				content[field] = value
			}
		}
		encoded, err := json.Marshal(content)
		if err != nil {
			return nil, err
		}
		copies = append(copies, encoded)
	}
	return copies, refusal
}
