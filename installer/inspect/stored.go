package inspect

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

// Stored is what an installed revision was given. It gives that out only without its secrets.
type Stored struct {
	rel     *instance.Release
	secrets *secret.Redactor
}

// PublicPatch is a patch with [patch.Placeholder] in its secret fields.
type PublicPatch struct {
	state.Patch
	// Hidden lists those fields, with no values.
	Hidden []patch.Field
}

// Stored reads what the installed revision was given. The installer learns the instance's secrets, so
// read all instances first: then a secret of one is found where another repeats it.
func (in Inspector) Stored(ctx context.Context, key state.Key) (Stored, error) {
	inst, err := in.Store.Read(ctx, key)
	if err != nil {
		return Stored{}, in.Store.Redactor.Error(err)
	}
	if inst.Current == nil {
		return Stored{}, installed.NotInstalledError(key)
	}
	for _, p := range inst.Current.Input.Patches {
		in.Store.Redactor.Add(instance.FieldTexts(p, func(f patch.Field) bool { return f.SecretData })...)
	}
	if len(inst.Current.Output.Secrets)+len(inst.Record.Bindings) > 0 {
		_, err = inst.Secrets.Exists(ctx)
	}
	return Stored{inst.Current, in.Store.Redactor}, in.Store.Redactor.Error(err)
}

// Values returns the values less those that are or hold a secret, and the keys of those.
func (s Stored) Values() (public json.RawMessage, hidden []string, err error) {
	return s.rel.Schema.SplitSecrets(s.rel.Input.Values, s.rel.Marks(), s.secrets.Holds)
}

// Relations returns the other namespaces that it serves, and the providers that the user has chosen for it.
func (s Stored) Relations() (state.Consent, state.Choices) {
	return s.rel.Input.Serves, s.rel.Input.Use
}

// Integers returns the keys of the numbers that a chart sees as integers.
func (s Stored) Integers() []string { return s.rel.Input.Integers }

// Patches returns the patches less a Secret's data, and any other field that is or holds a secret.
func (s Stored) Patches() ([]PublicPatch, error) {
	public := make([]PublicPatch, len(s.rel.Input.Patches))
	for i, p := range s.rel.Input.Patches {
		placeholders := map[string]json.RawMessage{}
		for _, field := range patch.Fields(p) {
			secret := field.SecretData || slices.Contains(p.Secret, field.Pointer) || s.secrets.Holds(field.Text())
			if secret && field.Text() != "" {
				field.Value = field.Blank()
				placeholders[field.Pointer], public[i].Hidden = field.Value, append(public[i].Hidden, field)
			}
		}
		var err error
		public[i].Patch, err = patch.WithValues(p, placeholders)
		if err != nil {
			return nil, s.secrets.Error(err)
		}
		if s.secrets.HoldsLong(string(public[i].Body)) {
			return nil, s.secrets.Error(fmt.Errorf("the patch from %s has a secret in a key or a path, where no variable can stand in\nDrop it with --unpatch, or write the secret in it only as a value", p.File))
		}
	}
	return public, nil
}
