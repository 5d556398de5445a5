package instance

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/state"
)

// MarkedSecrets returns the texts of the values and patch fields that were given as secrets.
func MarkedSecrets(schema *pkgvalues.Schema, input state.Input) []string {
	texts := schema.MarkedValues(input.Values, input.Secret)
	for _, p := range input.Patches {
		if len(p.Secret) > 0 {
			texts = append(texts, FieldTexts(p, func(f patch.Field) bool { return slices.Contains(p.Secret, f.Pointer) })...)
		}
	}
	return texts
}

// FieldTexts returns the texts of the fields that match. A Secret's data is listed decoded too.
func FieldTexts(p state.Patch, match func(patch.Field) bool) []string {
	var texts []string
	for _, field := range patch.Fields(p) {
		if !match(field) {
			continue
		}
		texts = append(texts, field.Text())
		decoded, err := base64.StdEncoding.DecodeString(field.Text())
		if err == nil && field.SecretData {
			texts = append(texts, string(decoded))
		}
	}
	return texts
}

// mayHoldSecrets reports whether a package has secret settings, or its instance was given secrets.
func mayHoldSecrets(rel *Release) bool {
	input := rel.Input
	markedPatch := slices.ContainsFunc(input.Patches, func(p state.Patch) bool { return len(p.Secret) > 0 })
	return markedPatch || rel.Schema.HoldsChartValues() || len(input.Secret) > 0 || bytes.Contains(input.Metadata.Schema, []byte(`"x-kpkg-secret"`))
}

// Settings returns a release's values for display. A secret is masked where another value repeats it, too.
func (rel *Release) Settings(redactor *secret.Redactor) []pkgvalues.Setting {
	settings := rel.Schema.DisplayMarked(rel.Input.Values, rel.Marks())
	for i, setting := range settings {
		if setting.Value != pkgvalues.Masked {
			settings[i].Value = redactor.Text(setting.Value)
		}
	}
	return settings
}

// minSecretValue keeps short words, which a Secret may hold by chance, readable.
const minSecretValue = 8

// Marks returns the keys of the values that are secret though no schema says so:
// those that were given as secrets, and those that a stored chart has put in a Secret and nowhere else.
func (rel *Release) Marks() pkgvalues.Marks {
	if !rel.Schema.HoldsChartValues() || rel.Output.Chart == nil {
		return rel.Input.Secret
	}
	inSecrets, elsewhere := rendering.Texts(slices.Concat(rel.Output.Objects, rel.Output.Chart.Hooks))
	return slices.Concat(rel.Input.Secret, rel.Schema.MarkTexts(rel.Input.Values, func(text string) bool {
		text = strings.TrimSpace(text)
		return len(text) >= minSecretValue && strings.Contains(inSecrets, text) && !strings.Contains(elsewhere, text)
	}))
}

// AddSecretsTo tells a redactor the secrets in a stored release's values, patches and objects.
func (rel *Release) AddSecretsTo(redactor *secret.Redactor) error {
	redactor.Add(rel.Schema.MarkedValues(rel.Input.Values, rel.Marks())...)
	for _, p := range rel.Input.Patches {
		redactor.Add(FieldTexts(p, func(f patch.Field) bool { return f.SecretData })...)
	}
	ids, err := rel.IDs()
	if err != nil {
		return err
	}
	for i, id := range ids {
		if object.KindOf(id) != object.KindSecret {
			continue
		}
		if manifest, err := object.Decode(rel.Output.Objects[i]); err == nil {
			redactor.AddSecret(manifest, false)
		}
	}
	return nil
}
