package installer

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

const (
	referencePrefix     = "kpkg-secret-"
	defaultSecretLength = 32
	minSecretLength     = 8
	maxSecretLength     = 1024
)

var (
	referencePattern  = regexp.MustCompile(referencePrefix + "[0-9a-f]{24}")
	secretNamePattern = regexp.MustCompile(`^[a-zA-Z0-9][-._a-zA-Z0-9]{0,127}$`)
)

// vault holds an instance's generated secrets. Programs and records see only references to them.
type vault struct {
	in  *Installer
	key state.Key

	mu     sync.Mutex
	stored *state.Generated
	// values maps the references that are in use to their values.
	values map[string]string
	// unsaved holds, by name, the values that the cluster doesn't have yet.
	unsaved map[string]string
	// recovered holds the names of those that are not new, but were found in live Secrets.
	recovered map[string]bool
}

func (in *Installer) newVault(key state.Key) *vault {
	return &vault{in: in, key: key, values: map[string]string{}, unsaved: map[string]string{}, recovered: map[string]bool{}}
}

// reference is the same on every run, and no text that a user would type.
func (v *vault) reference(name string) string {
	sum := sha256.Sum256([]byte(v.key.String() + "/" + name))
	return referencePrefix + hex.EncodeToString(sum[:12])
}

// load reads the stored values once. The caller holds v.mu.
func (v *vault) load(ctx context.Context) error {
	if v.stored != nil {
		return nil
	}
	var err error
	if v.stored, err = v.in.store.LoadGenerated(ctx, v.key); err != nil {
		return err
	}
	for _, value := range v.stored.Values {
		v.in.secrets.add(value)
	}
	return nil
}

// exists reports whether the cluster holds any generated secret of the instance.
func (v *vault) exists(ctx context.Context) (bool, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.load(ctx); err != nil {
		return false, err
	}
	return len(v.stored.Values) > 0, nil
}

// lacking returns those of the secrets whose values are neither stored nor recovered.
func (v *vault) lacking(ctx context.Context, specs ...state.SecretSpec) ([]state.SecretSpec, error) {
	if len(specs) == 0 {
		return nil, nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.load(ctx); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(specs), func(spec state.SecretSpec) bool {
		return v.stored.Values[spec.Name] != "" || v.recovered[spec.Name]
	}), nil
}

// invented returns, sorted, the secrets whose values are new and not yet stored.
func (v *vault) invented() []state.SecretSpec {
	v.mu.Lock()
	defer v.mu.Unlock()
	var specs []state.SecretSpec
	for _, name := range slices.Sorted(maps.Keys(v.unsaved)) {
		if !v.recovered[name] {
			specs = append(specs, state.SecretSpec{Name: name, Length: len(v.unsaved[name])})
		}
	}
	return specs
}

// recover gives a secret the value that a live Secret holds, to be stored with the next save.
func (v *vault) recover(name, value string) {
	v.stage(name, value)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.unsaved[name], v.recovered[name] = value, true
}

func (v *vault) isRecovered(name string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.recovered[name]
}

// known maps the references of the stored and recovered secrets to their values, and lists their names.
func (v *vault) known() (values map[string]string, names []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	values = map[string]string{}
	for name := range v.recovered {
		values[v.reference(name)] = v.unsaved[name]
	}
	if v.stored != nil {
		for name, value := range v.stored.Values {
			values[v.reference(name)], names = value, append(names, name)
		}
	}
	return values, names
}

// use makes a secret's reference resolvable, and reports whether its value has yet to be stored.
func (v *vault) use(ctx context.Context, spec state.SecretSpec) (unsaved bool, err error) {
	if !secretNamePattern.MatchString(spec.Name) || spec.Length < minSecretLength || spec.Length > maxSecretLength {
		return false, fmt.Errorf("can't generate the secret %q: it needs a name of letters, digits and -._, and a length from %d to %d",
			spec.Name, minSecretLength, maxSecretLength)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.load(ctx); err != nil {
		return false, err
	}
	value := v.stored.Values[spec.Name]
	stored := value != ""
	if !stored {
		if v.unsaved[spec.Name] == "" {
			v.unsaved[spec.Name] = v.generate(spec.Length)
		}
		value = v.unsaved[spec.Name]
	}
	if reference := v.reference(spec.Name); v.values[reference] == "" {
		v.values[reference] = value
	}
	return !stored, nil
}

func (v *vault) generate(length int) string {
	var text strings.Builder
	for text.Len() < length {
		text.WriteString(rand.Text())
	}
	value := text.String()[:length]
	v.in.secrets.add(value)
	return value
}

// stage makes a secret's reference resolve to a value that is not stored.
func (v *vault) stage(name, value string) {
	v.in.secrets.add(value)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.values[v.reference(name)] = value
}

// unstage makes every reference resolve to its stored value again.
func (v *vault) unstage() {
	v.mu.Lock()
	defer v.mu.Unlock()
	clear(v.values)
}

// save stores the new values, and the renewed ones.
func (v *vault) save(ctx context.Context, renewed map[string]string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.unsaved)+len(renewed) == 0 {
		return nil
	}
	if err := v.load(ctx); err != nil {
		return err
	}
	for _, values := range []map[string]string{v.unsaved, renewed} {
		for name, value := range values {
			v.stored.Values[name] = value
		}
	}
	clear(v.unsaved)
	clear(v.recovered)
	return v.in.store.SaveGenerated(ctx, v.stored)
}

// delete deletes for good the secrets whose names start with prefix.
func (v *vault) delete(ctx context.Context, prefix string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.load(ctx); err != nil {
		return err
	}
	maps.DeleteFunc(v.stored.Values, func(name, _ string) bool { return strings.HasPrefix(name, prefix) })
	if len(v.stored.Values) == 0 {
		v.stored = nil
		return v.in.store.DeleteGenerated(ctx, v.key)
	}
	return v.in.store.SaveGenerated(ctx, v.stored)
}

// fill replaces the references in text with their values.
func (v *vault) fill(text string) string {
	if !strings.Contains(text, referencePrefix) {
		return text
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return referencePattern.ReplaceAllStringFunc(text, func(reference string) string {
		if value, ok := v.values[reference]; ok {
			return value
		}
		return reference
	})
}

// mentions reports whether any of the texts holds a reference.
func (v *vault) mentions(texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return v.fill(text) != text })
}

// fillSecret returns a Secret's data with the references replaced.
func (v *vault) fillSecret(secret *object.Object) map[string]any {
	filled := map[string]any{}
	for key, value := range object.Field[map[string][]byte](secret, "data") {
		filled[key] = base64.StdEncoding.EncodeToString([]byte(v.fill(string(value))))
	}
	return filled
}
