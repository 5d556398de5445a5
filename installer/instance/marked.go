package instance

import (
	"bytes"
	"encoding/base64"
	"slices"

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
	return markedPatch || rel.Schema.IsChart() || len(input.Secret) > 0 || bytes.Contains(input.Metadata.Schema, []byte(`"x-kpkg-secret"`))
}

// Settings returns a release's values for display. A secret is masked where another value repeats it, too.
func (rel *Release) Settings(redactor *secret.Redactor) []pkgvalues.Setting {
	settings := rel.Schema.DisplayMarked(rel.Input.Values, rel.Input.Secret)
	for i, setting := range settings {
		if setting.Value != pkgvalues.Masked {
			settings[i].Value = redactor.Text(setting.Value)
		}
	}
	return settings
}
