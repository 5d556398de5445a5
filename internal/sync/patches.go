package sync

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/state"
)

// patchSecret says where the value of a patch's field is.
type patchSecret struct {
	secretRef
	// patch is an index of the entry's patches.
	patch int
	field patch.Field
}

// layPatches takes, besides the entries of a kustomization's patches, the bare names of files.
func (e *entry) layPatches(patches yamldoc.Document) error {
	return eachItem(patches, "patches", maxItems, func(item yamldoc.Document) error {
		item, secrets, err := cutSecrets(item)
		if err != nil {
			return err
		}
		read := e.reader.track(item)
		found, err := read.patches(item)
		if err != nil {
			return e.deferring(err)
		}
		if secrets.Node != nil && len(found) != 1 {
			return secrets.Errorf("these secrets are for one patch, and here are %d: list each by itself", len(found))
		}
		for _, p := range found {
			// Stored patches are grouped by their file, which must not reorder these.
			p.File = filepath.Base(item.File)
			if err := e.addPatch(item, p, secrets, read); err != nil {
				return err
			}
		}
		return nil
	})
}

// layObjects takes the names of files, objects, and objects under `object` with `secrets` beside them.
func (e *entry) layObjects(objects yamldoc.Document) error {
	return eachItem(objects, "objects", maxItems, func(item yamldoc.Document) error {
		e.addsObjects = true
		var secrets yamldoc.Document
		if inner, wrapped := item.Member("object"); wrapped {
			secrets, _ = item.Member("secrets")
			item = inner
		}
		read := e.reader.track(item)
		found, err := read.objects(item)
		for _, p := range found {
			p.File = filepath.Base(item.File)
			err = cmp.Or(err, e.addPatch(item, p, secrets, read))
		}
		return e.deferring(err)
	})
}

// patchReader reads one item of `patches` or `objects`, and notes the texts that were encrypted in it or in its files.
type patchReader struct {
	*reader
	texts map[string]bool
	// whole says that it holds a patch as one text, which was encrypted.
	whole bool
}

func (r *reader) track(item yamldoc.Document) *patchReader {
	tracked := &patchReader{reader: r, texts: map[string]bool{}}
	tracked.note(item)
	return tracked
}

func (r *patchReader) note(d yamldoc.Document) {
	for key, value := range yamldoc.Scalars(d.Node) {
		if r.decrypted[value] {
			r.texts[value.Value] = true
			r.whole = r.whole || (len(key) > 0 && key[len(key)-1].Name == "patch")
		}
	}
}

func (r *patchReader) load(from yamldoc.Document, path string) ([]yamldoc.Document, error) {
	documents, err := r.reader.load(from, path)
	for _, d := range documents {
		r.note(d)
	}
	return documents, err
}

func (r *patchReader) objects(item yamldoc.Document) ([]state.Patch, error) {
	if item.Node.Kind != yaml.ScalarNode {
		added, err := patch.ObjectFrom(item)
		return []state.Patch{added}, err
	}
	documents, err := r.load(item, item.Node.Value)
	if err != nil {
		return nil, item.Errorf("%w", err)
	}
	return patch.ObjectsFrom(item.Beside(item.Node.Value), documents)
}

func (r *patchReader) patches(item yamldoc.Document) ([]state.Patch, error) {
	if item.Node.Kind != yaml.ScalarNode {
		return patch.FromDocument(item, r.load)
	}
	documents, err := r.load(item, item.Node.Value)
	if err != nil {
		return nil, item.Errorf("%w", err)
	}
	return patch.FromDocuments(item.Beside(item.Node.Value), documents, r.load)
}

// wasEncrypted leaves out the type and the labels of a Secret, which SOPS encrypts unless it is told not to.
func (r *patchReader) wasEncrypted(p state.Patch, field patch.Field) bool {
	describesSecret := p.Target.Kind == "Secret" && !field.SecretData
	return (r.whole || r.texts[field.Text()]) && !describesSecret
}

// cutSecrets takes `secrets` from beside a `patch` or a `path`. Elsewhere it is a field of an object, as of a ServiceAccount.
func cutSecrets(item yamldoc.Document) (rest, secrets yamldoc.Document, err error) {
	secrets, given := item.Member("secrets")
	_, inline := item.Member("patch")
	_, inFile := item.Member("path")
	hasBody := inline || inFile
	if !given || !hasBody {
		return item, yamldoc.Document{}, nil
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(item.JSON, &members); err != nil {
		return item, secrets, err
	}
	delete(members, "secrets")
	item.JSON, err = json.Marshal(members)
	return item, secrets, err
}

func (e *entry) addPatch(item yamldoc.Document, p state.Patch, secrets yamldoc.Document, read *patchReader) error {
	fields := patch.Fields(p)
	err := eachMember(secrets, "/stringData/password: {env: VARIABLE}", func(pointer string, value yamldoc.Document) error {
		i := slices.IndexFunc(fields, func(f patch.Field) bool { return f.Pointer == pointer })
		if i < 0 {
			return value.Errorf("the patch has no value at %s for the secret to replace\n"+
				"Write %s there, and name it by its place in the patch, as in /stringData/password or /0/value", pointer, patch.Placeholder)
		}
		ref, err := e.reader.secretRef(pointer, value)
		p.Secret, e.patchSecrets = append(p.Secret, pointer), append(e.patchSecrets, patchSecret{ref, len(e.patches), fields[i]})
		return err
	})
	if err != nil {
		return err
	}
	for _, field := range fields {
		if field.Text() == patch.Placeholder && !slices.Contains(p.Secret, field.Pointer) {
			return item.Errorf("the patch has %s at %s, and nothing says where that is\nBeside the patch, write `secrets: {%[2]s: {env: VARIABLE}}`", patch.Placeholder, field.Pointer)
		}
		if read.wasEncrypted(p, field) && !slices.Contains(p.Secret, field.Pointer) {
			p.Secret, e.hidden = append(p.Secret, field.Pointer), append(e.hidden, field.Text())
		}
	}
	slices.Sort(p.Secret)
	e.patches = append(e.patches, p)
	return nil
}

// givePatchSecrets reads the secrets of an entry's patches into its instance.
func (e *entry) givePatchSecrets(ctx context.Context, cluster *kube.Cluster, namespace string, instance *reconcile.DesiredInstance) error {
	for _, secret := range e.patchSecrets {
		value, kept, err := secret.resolve(ctx, cluster, namespace)
		if err != nil {
			return err
		}
		if kept != "" {
			field := reconcile.KeptField{Patch: secret.patch, Pointer: secret.field.Pointer, Missing: secret.nothingToKeep(kept, e.name)}
			instance.KeepInPatches = append(instance.KeepInPatches, field)
			continue
		}
		instance.Hidden = append(instance.Hidden, string(value))
		encoded, err := secret.encode(value)
		if err != nil {
			return err
		}
		instance.Patches[secret.patch], err = patch.WithValues(instance.Patches[secret.patch], map[string]json.RawMessage{secret.field.Pointer: encoded})
		if err != nil {
			return secret.at.Errorf("the secret %s can't be put into its patch", secret.setting)
		}
	}
	return nil
}

// encode returns a secret as its field takes it.
func (s patchSecret) encode(value []byte) (json.RawMessage, error) {
	switch {
	case s.field.IsNumber():
		var number json.Number
		if json.Unmarshal([]byte(strings.TrimSpace(string(value))), &number) != nil || number == "" {
			return nil, s.at.Errorf("the secret %s replaces a number, and is not one: for text, write %s in the patch", s.setting, patch.Placeholder)
		}
		return json.Marshal(number)
	case s.field.Base64:
		return json.Marshal(base64.StdEncoding.EncodeToString(value))
	case !utf8.Valid(value):
		return nil, s.at.Errorf("the secret %s is not UTF-8 text: give binary data under the `data` of a patch for a Secret", s.setting)
	}
	return json.Marshal(string(value))
}
