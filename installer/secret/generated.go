package secret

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
	referencePrefix = "kpkg-secret-"
	// DefaultLength is for a secret that a program asks for with no length.
	DefaultLength   = 32
	minSecretLength = 8
	maxSecretLength = 1024
)

var (
	referencePattern  = regexp.MustCompile(referencePrefix + "[0-9a-f]{24}")
	secretNamePattern = regexp.MustCompile(`^[a-zA-Z0-9][-._a-zA-Z0-9]{0,127}$`)
)

// Store keeps generated secrets between commands.
type Store interface {
	LoadGenerated(ctx context.Context, key state.Key) (*state.Generated, error)
	SaveGenerated(ctx context.Context, generated *state.Generated) error
	DeleteGenerated(ctx context.Context, key state.Key) error
}

// NewGenerated returns an instance's generated secrets, which are read on first need. The redactor is told each value.
func NewGenerated(store Store, key state.Key, redactor *Redactor) *Generated {
	return &Generated{store: store, redactor: redactor, key: key, values: map[string]string{}, unsaved: map[string]string{}, recovered: map[string]bool{}}
}

// Generated holds an instance's generated secrets. Programs and records see only references to them.
type Generated struct {
	store    Store
	redactor *Redactor
	key      state.Key

	mu     sync.Mutex
	stored *state.Generated
	// actual is what the cluster has, while stored has values that are only assumed.
	actual *state.Generated
	// values maps the references that are in use to their values.
	values map[string]string
	// unsaved holds, by name, the values that the cluster doesn't have yet.
	unsaved map[string]string
	// recovered holds the names of those that are not new, but were found in live Secrets.
	recovered map[string]bool
}

// Reference returns the text that stands for a secret. It is the same on every run, and nothing that a user would type.
func (g *Generated) Reference(name string) string { return Reference(g.key, name) }

// Reference is [Generated.Reference] for any instance.
func Reference(key state.Key, name string) string {
	sum := sha256.Sum256([]byte(key.String() + "/" + name))
	return referencePrefix + hex.EncodeToString(sum[:12])
}

// load reads the stored values once. The caller holds g.mu.
func (g *Generated) load(ctx context.Context) error {
	if g.stored != nil {
		return nil
	}
	stored, err := g.store.LoadGenerated(ctx, g.key)
	if err != nil {
		return err
	}
	g.stored = stored
	for name, value := range stored.Values {
		g.learn(name, value)
	}
	return nil
}

// Exists reports whether the cluster holds any generated secret of the instance.
func (g *Generated) Exists(ctx context.Context) (bool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.load(ctx); err != nil {
		return false, err
	}
	return len(g.stored.Values) > 0, nil
}

// Lacking returns those of the secrets whose values are neither stored nor recovered.
func (g *Generated) Lacking(ctx context.Context, specs ...state.SecretSpec) ([]state.SecretSpec, error) {
	if len(specs) == 0 {
		return nil, nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.load(ctx); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(specs), func(spec state.SecretSpec) bool {
		return g.stored.Values[spec.Name] != "" || g.recovered[spec.Name]
	}), nil
}

// New returns, sorted, the secrets whose values are new and not yet stored.
func (g *Generated) New() []state.SecretSpec {
	g.mu.Lock()
	defer g.mu.Unlock()
	var specs []state.SecretSpec
	for _, name := range slices.Sorted(maps.Keys(g.unsaved)) {
		if !g.recovered[name] && name != ChartMemory {
			specs = append(specs, state.SecretSpec{Name: name, Length: len(g.unsaved[name])})
		}
	}
	return specs
}

// Recover gives a secret the value that a live Secret holds, to be stored with the next save.
func (g *Generated) Recover(name, value string) {
	g.Stage(name, value)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unsaved[name], g.recovered[name] = value, true
}

// IsRecovered reports whether a value was found in a live Secret, and is not stored yet.
func (g *Generated) IsRecovered(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.recovered[name]
}

// Known maps the references of the stored and recovered secrets to their values, and lists their names.
func (g *Generated) Known() (values map[string]string, names []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	values = map[string]string{}
	for name := range g.recovered {
		values[g.Reference(name)] = g.unsaved[name]
	}
	if g.stored != nil {
		for name, value := range g.stored.Values {
			values[g.Reference(name)], names = value, append(names, name)
		}
	}
	return values, names
}

// Use makes a secret's reference resolvable, and reports whether its value has yet to be stored.
func (g *Generated) Use(ctx context.Context, spec state.SecretSpec) (unsaved bool, err error) {
	if !secretNamePattern.MatchString(spec.Name) || spec.Length < minSecretLength || spec.Length > maxSecretLength {
		return false, fmt.Errorf("can't generate the secret %q: it needs a name of letters, digits and -._, and a length from %d to %d",
			spec.Name, minSecretLength, maxSecretLength)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.load(ctx); err != nil {
		return false, err
	}
	value := g.stored.Values[spec.Name]
	stored := value != ""
	if !stored {
		if g.unsaved[spec.Name] == "" {
			g.unsaved[spec.Name] = g.Generate(spec.Length)
		}
		value = g.unsaved[spec.Name]
	}
	if reference := g.Reference(spec.Name); g.values[reference] == "" {
		g.values[reference] = value
	}
	return !stored, nil
}

// Generate returns a new random value, and stores nothing.
func (g *Generated) Generate(length int) string {
	var text strings.Builder
	for text.Len() < length {
		text.WriteString(rand.Text())
	}
	value := text.String()[:length]
	g.redactor.Add(value)
	return value
}

// Stage makes a secret's reference resolve to a value that is not stored.
func (g *Generated) Stage(name, value string) {
	g.redactor.Add(value)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.values[g.Reference(name)] = value
}

// Unstage makes every reference resolve to its stored value again.
func (g *Generated) Unstage() {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.values)
	if g.actual != nil {
		g.stored, g.actual = g.actual, nil
	}
}

// Save stores the new values, and the renewed ones. If it fails, they still count as unsaved.
func (g *Generated) Save(ctx context.Context, renewed map[string]string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.unsaved)+len(renewed) == 0 {
		return nil
	}
	if err := g.load(ctx); err != nil {
		return err
	}
	next := *g.stored
	next.Values = maps.Clone(next.Values)
	maps.Copy(next.Values, g.unsaved)
	maps.Copy(next.Values, renewed)
	if err := g.store.SaveGenerated(ctx, &next); err != nil {
		return err
	}
	g.stored = &next
	clear(g.unsaved)
	clear(g.recovered)
	return nil
}

// Delete deletes for good the secrets whose names start with prefix.
func (g *Generated) Delete(ctx context.Context, prefix string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.load(ctx); err != nil {
		return err
	}
	maps.DeleteFunc(g.stored.Values, func(name, _ string) bool { return strings.HasPrefix(name, prefix) })
	if len(g.stored.Values) == 0 {
		g.stored = nil
		return g.store.DeleteGenerated(ctx, g.key)
	}
	return g.store.SaveGenerated(ctx, g.stored)
}

// Fill replaces the references in text with their values.
func (g *Generated) Fill(text string) string {
	if !strings.Contains(text, referencePrefix) {
		return text
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return referencePattern.ReplaceAllStringFunc(text, func(reference string) string {
		if value, ok := g.values[reference]; ok {
			return value
		}
		return reference
	})
}

// Mentions reports whether any of the texts holds a reference.
func (g *Generated) Mentions(texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return g.Fill(text) != text })
}

// FillSecret gives a Secret new data, with the references replaced. The redactor learns what looks sensitive in it.
func (g *Generated) FillSecret(secret *object.Object) {
	filled := map[string]any{}
	for key, value := range object.Field[map[string][]byte](secret, "data") {
		filled[key] = base64.StdEncoding.EncodeToString([]byte(g.Fill(string(value))))
	}
	secret.Object["data"] = filled
	g.redactor.AddSecret(secret, false)
}

// BindingPrefix starts the names of the generated secrets of a dependent's binding.
func BindingPrefix(dependent string) string { return "binding." + dependent + "." }

// DependentOf returns the dependent whose binding a generated secret is of, if it is of one.
func DependentOf(name string) (string, bool) {
	rest, isBinding := strings.CutPrefix(name, "binding.")
	dependent, _, hasName := strings.Cut(rest, ".")
	return dependent, isBinding && hasName
}

// StoringWork is how a plan lists, and a run reports, the storing of a generated secret.
func StoringWork(name string, recovered bool) string {
	if name == ChartMemory {
		return "save the chart's random values and timestamps, so that upgrades reuse them"
	}
	if recovered {
		return "recover the secret " + name + " from the live Secrets"
	}
	return "generate the secret " + name
}
