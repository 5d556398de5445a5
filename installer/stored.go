package installer

import (
	"context"
	"encoding/json"
	"slices"

	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/state"
)

// Stored is what an installed revision was given. It gives that out only without its secrets.
type Stored struct {
	rel     *release
	secrets *redactor
}

// PublicPatch is a patch with [patch.Placeholder] in its secret fields.
type PublicPatch struct {
	state.Patch
	// Hidden lists those fields, with no values.
	Hidden []patch.Field
}

// Stored reads what the installed revision was given. The installer learns the instance's secrets, so
// read all instances first: then a secret of one is found where another repeats it.
func (in *Installer) Stored(ctx context.Context, key state.Key) (Stored, error) {
	m, err := in.read(ctx, key)
	if err != nil {
		return Stored{}, in.secrets.error(err)
	}
	if m.current == nil {
		return Stored{}, notInstalledError(key)
	}
	for _, p := range m.current.input.Patches {
		in.secrets.add(fieldTexts(p, func(f patch.Field) bool { return f.SecretData })...)
	}
	if len(m.current.output.Secrets)+len(m.record.Bindings) > 0 {
		_, err = m.vault.exists(ctx)
	}
	return Stored{m.current, &in.secrets}, in.secrets.error(err)
}

func (s Stored) holdsSecret(text string) bool { return s.secrets.text(text) != text }

// Values returns the values less those that are or hold a secret, and the keys of those.
func (s Stored) Values() (public json.RawMessage, hidden []string, err error) {
	return s.rel.schema.SplitSecrets(s.rel.input.Values, s.rel.input.Secret, s.holdsSecret)
}

// Patches returns the patches less a Secret's data, and any other field that is or holds a secret.
func (s Stored) Patches() ([]PublicPatch, error) {
	public := make([]PublicPatch, len(s.rel.input.Patches))
	for i, p := range s.rel.input.Patches {
		placeholders := map[string]json.RawMessage{}
		for _, field := range patch.Fields(p) {
			secret := field.SecretData || slices.Contains(p.Secret, field.Pointer) || s.holdsSecret(field.Text())
			if secret && field.Text() != "" {
				field.Value = field.Blank()
				placeholders[field.Pointer], public[i].Hidden = field.Value, append(public[i].Hidden, field)
			}
		}
		var err error
		public[i].Patch, err = patch.WithValues(p, placeholders)
		if err != nil {
			return nil, s.secrets.error(err)
		}
	}
	return public, nil
}
