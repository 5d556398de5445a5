// Package pkgformat defines what a package is made of: kpkg.yaml, and the layout of its OCI artifact.
// It and the packages under it are part of kpkg's implementation, and are not for import by other modules.
package pkgformat

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/hooks/protocol"
)

// ManifestFile is the name of the file that makes a folder a package.
const ManifestFile = "kpkg.yaml"

// NamespacePlaceholder stands for the instance's namespace in a package's manifests.
const NamespacePlaceholder = "${KPKG_NAMESPACE}"

// MaxNameLength leaves room for suffixes within Kubernetes' 63 characters.
const MaxNameLength = 40

// maxInstanceNameLength is that of a Helm release's name.
const maxInstanceNameLength = 53

const maxVersionLength = 100

// Scope says how far a package reaches.
type Scope string

// The scopes.
const (
	ScopeNamespace Scope = "namespace"
	ScopeCluster   Scope = "cluster"
)

// Runtime says how a package's program is run.
type Runtime string

// The runtimes.
const (
	RuntimeWASM   Runtime = "wasm"
	RuntimeNative Runtime = "native"
	// RuntimeChart and RuntimeManifests have a Helm chart, or plain objects, in place of a program.
	RuntimeChart     Runtime = "chart"
	RuntimeManifests Runtime = "manifests"
)

// Declarative reports whether a package holds no code of its own. Its reach then follows from its objects, and is not declared.
func (r Runtime) Declarative() bool { return r == RuntimeChart || r == RuntimeManifests }

// Format returns the oldest format, of an artifact or an index, that can hold such a package.
func (r Runtime) Format() int {
	if r.Declarative() {
		return 2
	}
	return 1
}

// Manifest is the content of kpkg.yaml.
type Manifest struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Release     int    `json:"release"`
	Summary     string `json:"summary,omitempty"`
	Description string `json:"description,omitempty"`
	License     string `json:"license,omitempty"`
	Homepage    string `json:"homepage,omitempty"`
	// Keywords are other names by which people look for the package. Nothing is installed by one.
	Keywords []string `json:"keywords,omitempty"`
	Scope    Scope    `json:"scope"`
	// SeveralInstances lets a cluster have more than one instance of a cluster-scoped package.
	SeveralInstances bool              `json:"severalInstances,omitempty"`
	Runtime          Runtime           `json:"runtime"`
	Kubernetes       string            `json:"kubernetes,omitempty"`
	Requires         map[string]string `json:"requires,omitempty"`
	Recommends       map[string]string `json:"recommends,omitempty"`
	// Optional holds what is required only if the program asks for it.
	Optional map[string]string `json:"optional,omitempty"`
	// Suggests holds what the program may bind to if it is there. It is never brought, and may be removed.
	Suggests    map[string]string `json:"suggests,omitempty"`
	Provides    map[string]string `json:"provides,omitempty"`
	Conflicts   map[string]string `json:"conflicts,omitempty"`
	UpgradeFrom string            `json:"upgradeFrom,omitempty"`
	// UpgradeThrough holds ranges: an instance that is older than one must first run a release within it.
	UpgradeThrough []string `json:"upgradeThrough,omitempty"`
	// OneWay holds versions: going from below one to it or above can't be taken back in place.
	OneWay      []string    `json:"oneWay,omitempty"`
	Permissions Permissions `json:"permissions,omitzero"`
	// Program, Chart and Manifests name what the source folder has in place of Go source: a WASI module, a chart, or
	// plain YAML or a kustomization. At most one is set, and none is part of the artifact.
	Program   string `json:"-"`
	Chart     string `json:"-"`
	Manifests string `json:"-"`
}

// Permissions is what a package asks for beyond the ordinary namespaced kinds.
type Permissions struct {
	// Read and Write list kinds: "Kind" for the core group, else "Kind.group".
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
	Exec  bool     `json:"exec,omitempty"`
	// Secrets names the Secrets of others that the package may use.
	Secrets []string `json:"secrets,omitempty"`
}

var (
	namePattern   = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)
	kindPattern   = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
	secretPattern = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`)
)

// CheckInstanceName refuses a name that only a chart or manifests may be installed under: programs make their objects' names from it.
func (m Manifest) CheckInstanceName(name string) error {
	if m.Runtime.Declarative() {
		return nil
	}
	return ValidateName(name)
}

// ValidateInstanceName allows what Helm does for a release, but for dots. See also [Manifest.CheckInstanceName].
func ValidateInstanceName(name string) error {
	switch {
	case len(name) > maxInstanceNameLength:
		return fmt.Errorf("the name %.60q is longer than %d characters", name, maxInstanceNameLength)
	case !secretPattern.MatchString(name) || strings.Contains(name, "."):
		return fmt.Errorf("%q is not a valid name: use lower-case letters, digits and '-', not starting or ending with '-'", name)
	}
	return nil
}

// ValidateName checks the name of a package, or of a program's instance.
func ValidateName(name string) error {
	switch {
	case name == "":
		return errors.New("a name can't be empty")
	case len(name) > MaxNameLength:
		return fmt.Errorf("the name %.60q is longer than %d characters", name, MaxNameLength)
	case !namePattern.MatchString(name):
		return fmt.Errorf("%q is not a valid name: use lower-case letters, digits and '-', starting with a letter and not ending with '-'", name)
	}
	return nil
}

// IsAPIGroup reports whether a name in a relation stands for an API group, such as cert-manager.io.
func IsAPIGroup(name string) bool { return strings.Contains(name, ".") }

// ValidateRelationName checks what can be required or provided: a package, a capability or an API group.
func ValidateRelationName(name string) error {
	if IsAPIGroup(name) && len(name) <= 253 && secretPattern.MatchString(name) {
		return nil
	}
	return ValidateName(name)
}

// ValidateRange checks a range of versions, such as "^1.2" or ">=15 <18".
func ValidateRange(text string) error {
	if _, err := semver.NewConstraint(text); err != nil || strings.TrimSpace(text) == "" {
		return fmt.Errorf(`%.60q is not a version range: write one like "1.2.3", "^1.2", ">=15" or "*"`, text)
	}
	return nil
}

func validateVersion(text string) error {
	if _, err := semver.NewVersion(text); err != nil || text[0] == 'v' || len(text) > maxVersionLength {
		return fmt.Errorf("%.60q is not a semantic version: write one like 1.2.3 or 1.2.3-rc.1", text)
	}
	return nil
}

// fieldError lets ParseManifest find the line of a fault.
type fieldError struct {
	field string
	err   error
}

func (e *fieldError) Error() string { return e.field + ": " + e.err.Error() }

// Validator checks many manifests, and checks a name, a version or a range that they share only once. The zero value is ready.
type Validator struct{ passed map[checkedText]bool }

type checkedText struct{ what, text string }

// once returns check, but for the texts that have passed it.
func (v *Validator) once(what string, check func(string) error) func(string) error {
	return func(text string) error {
		if v.passed[checkedText{what, text}] {
			return nil
		}
		if v.passed == nil {
			v.passed = map[checkedText]bool{}
		}
		err := check(text)
		v.passed[checkedText{what, text}] = err == nil
		return err
	}
}

// Validate checks a manifest whose defaults are filled in.
func (m Manifest) Validate() error { return new(Validator).Validate(m) }

// Validate is [Manifest.Validate].
func (v *Validator) Validate(m Manifest) error {
	checkName, checkRelationName := v.once("name", ValidateName), v.once("relation", ValidateRelationName)
	checkVersion, checkRange := v.once("version", validateVersion), v.once("range", ValidateRange)
	var first error
	check := func(field string, err error) {
		if err != nil && first == nil {
			first = &fieldError{field, err}
		}
	}
	check("name", checkName(m.Name))
	check("version", checkVersion(m.Version))
	// A chart or a folder that is installed as it is has no release number.
	unnumbered := m.Release == 0 && m.Runtime.Declarative()
	if m.Release < 1 && !unnumbered {
		check("release", errors.New("must be 1 or more"))
	}
	if m.Scope != ScopeNamespace && m.Scope != ScopeCluster {
		check("scope", fmt.Errorf("must be namespace or cluster, not %.60q", m.Scope))
	}
	if m.SeveralInstances && m.Scope == ScopeNamespace {
		check("severalInstances", errors.New("is for scope: cluster, as any other package may have several instances anyway"))
	}
	if m.Runtime != RuntimeWASM && m.Runtime != RuntimeNative && !m.Runtime.Declarative() {
		check("runtime", fmt.Errorf("must be wasm or native, not %.60q", m.Runtime))
	}
	if m.Kubernetes != "" {
		check("kubernetes", checkRange(m.Kubernetes))
	}
	if m.UpgradeFrom != "" {
		check("upgradeFrom", checkRange(m.UpgradeFrom))
	}
	rules := func(field string, entries []string, validate func(string) error) {
		if len(entries) > maxListEntries {
			check(field, fmt.Errorf("has more than %d entries", maxListEntries))
			return
		}
		for _, entry := range entries {
			check(field, validate(entry))
		}
	}
	rules("upgradeThrough", m.UpgradeThrough, v.once("stop", validateStop))
	rules("oneWay", m.OneWay, checkVersion)
	rules("keywords", m.Keywords, checkName)
	relation := func(field string, entries map[string]string, validate func(string) error) {
		if len(entries) == 0 {
			return // most are, and sorting allocates
		}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			if err := checkRelationName(name); err != nil {
				check(field, err)
			}
			check(field+"."+name, validate(entries[name]))
		}
	}
	relation("requires", m.Requires, checkRange)
	relation("recommends", m.Recommends, checkRange)
	relation("optional", m.Optional, checkRange)
	for _, name := range slices.Sorted(maps.Keys(m.Optional)) {
		if m.Requires[name]+m.Recommends[name] != "" {
			check("optional."+name, errors.New("is also required or recommended: keep one of the two"))
		}
	}
	relation("suggests", m.Suggests, checkRange)
	for _, name := range slices.Sorted(maps.Keys(m.Suggests)) {
		if m.Requires[name]+m.Recommends[name]+m.Optional[name] != "" {
			check("suggests."+name, errors.New("is also required, recommended or optional: keep one of the two"))
		}
	}
	relation("conflicts", m.Conflicts, checkRange)
	relation("provides", m.Provides, checkVersion)
	list := func(field string, entries []string, pattern *regexp.Regexp, want string) {
		for _, entry := range entries {
			if !pattern.MatchString(entry) {
				check(field, fmt.Errorf("%.60q is not %s", entry, want))
			}
		}
	}
	const kind = "a kind: write one like Node or ClusterRole.rbac.authorization.k8s.io"
	list("permissions.read", m.Permissions.Read, kindPattern, kind)
	list("permissions.write", m.Permissions.Write, kindPattern, kind)
	list("permissions.secrets", m.Permissions.Secrets, secretPattern, "the name of a Secret")
	return first
}

// RangeOf returns the versions that the package takes of a dependency, of whichever sort. It is empty if the name is not one.
func (m Manifest) RangeOf(name string) string {
	return cmp.Or(m.Requires[name], m.Recommends[name], m.Optional[name], m.Suggests[name])
}

// WithOptions makes recommendations of the manifests' optional dependencies, since any of them may come to be asked for.
func WithOptions(manifests []Manifest) []Manifest {
	for i, manifest := range manifests {
		if len(manifest.Optional) > 0 {
			manifests[i].Recommends = maps.Clone(manifest.Optional)
			maps.Copy(manifests[i].Recommends, manifest.Recommends)
		}
	}
	return manifests
}

// Options returns what a program requires only if it asks: its optional dependencies, and the two that any route's certificate needs.
func (m Manifest) Options() map[string]string {
	options := map[string]string{}
	for _, name := range []string{protocol.IngressDependency, protocol.CertManagerDependency} {
		if !m.Runtime.Declarative() && m.RangeOf(name) == "" {
			options[name] = "*"
		}
	}
	maps.Copy(options, m.Optional)
	return options
}
