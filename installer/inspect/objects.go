package inspect

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

// Objects returns the manifests of an instance's installed revision, with its Secrets' data and every known secret masked.
func (in Inspector) Objects(ctx context.Context, key state.Key) ([]*object.Object, error) {
	inst, err := in.Store.Read(ctx, key)
	switch {
	case err != nil:
		return nil, in.Store.Redactor.Error(err)
	case inst.Current == nil && inst.Present():
		return nil, fmt.Errorf("%s has no installed revision, as its first change is unfinished\nSee what that has made with `kpkg status %[1]s%s`", key.Name, key.NamespaceFlag())
	case inst.Current == nil:
		return nil, installed.NotInstalledError(key)
	}
	if err := in.learnAllSecrets(ctx, &inst, inst.Current); err != nil {
		return nil, in.Store.Redactor.Error(err)
	}
	objects, err := object.DecodeStored(inst.Current.Output.Objects)
	for _, obj := range objects {
		maskObject(obj, in.Store.Redactor)
	}
	return objects, in.Store.Redactor.Error(err)
}

// learnAllSecrets tells the redactor of the secrets that a release's values, objects and pods may repeat.
func (in Inspector) learnAllSecrets(ctx context.Context, inst *instance.Instance, rel *instance.Release) error {
	redactor := in.Store.Redactor
	if err := rel.AddSecretsTo(redactor); err != nil {
		return err
	}
	return inst.LearnSecrets(ctx, in.Client, rel, redactor)
}

func maskObject(obj *object.Object, redactor *secret.Redactor) {
	// It would repeat the whole object, in a form that nothing below looks into.
	unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	for name, data := range object.Field[map[string][]byte](obj, "binaryData") {
		if redactor.Text(string(data)) != string(data) {
			_ = unstructured.SetNestedField(obj.Object, secret.Mask, "binaryData", name) // it was just read as a map
		}
	}
	isSecret := object.Is(obj, object.KindSecret)
	for name, field := range obj.Object {
		entries, _ := field.(map[string]any)
		switch {
		case isSecret && slices.Contains([]string{"data", "stringData"}, name):
			for key := range entries {
				entries[key] = secret.Mask
			}
		case name != "apiVersion" && name != "kind":
			obj.Object[name] = maskValue(field, redactor)
		}
	}
}

// maskValue works on values, since YAML's quoting and folding could hide a secret from a search of the text.
func maskValue(value any, redactor *secret.Redactor) any {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			value[key] = maskValue(field, redactor)
		}
		redactor.Keys(value)
	case []any:
		for i, item := range value {
			value[i] = maskValue(item, redactor)
		}
	case string:
		return redactor.Text(value)
	case int64, float64:
		if redactor.Text(fmt.Sprint(value)) == secret.Mask {
			return secret.Mask
		}
	}
	return value
}
