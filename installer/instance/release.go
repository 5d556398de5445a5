package instance

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Release is a package with the values that an instance gives it.
type Release struct {
	state.Release
	// Stored says that it is from a record. Only then are Relations and Output set.
	Stored    bool
	Relations state.Relations
	Input     state.Input
	Output    state.Output
	Schema    *pkgvalues.Schema
	// Config is the schema's defaults under the values.
	Config json.RawMessage
	// NamedProviders lists the dependencies whose provider the command has named, or has left to kpkg in so many words.
	NamedProviders []string
	// secretNames returns the Secrets that Config names.
	secretNames func() []string

	mu  sync.Mutex
	pkg *registry.Package
}

// NewRelease gives a package the stored values and patches, under the overrides. The redactor is told the secrets among them.
func NewRelease(pkg *registry.Package, stored state.Input, overrides Overrides, redactor *secret.Redactor) (*Release, error) {
	earlier := stored
	if overrides.Whole {
		stored = state.Input{}
	}
	patches, err := overrides.patchesOver(stored.Patches)
	if err != nil {
		return nil, err
	}
	rel := &Release{
		Release: state.Release{Package: pkg.Name, Version: pkg.Version, Release: pkg.Release, Digest: pkg.Digest, Origin: pkg.Origin},
		Input:   state.Input{Metadata: pkg.Metadata, Values: stored.Values, Integers: stored.Integers, Patches: patches, Secret: stored.Secret},
		pkg:     pkg,
	}
	rel.Input.Use, rel.NamedProviders = overrides.UseOver(stored.Use), overrides.namedProviders(earlier.Use)
	rel.Input.Serves, err = overrides.servesOver(stored.Serves)
	if err == nil {
		err = rel.configure(overrides.Values, redactor)
	}
	if err == nil && overrides.Whole && rel.Schema.IsChart() {
		err = rel.keepIntegers(earlier)
	}
	return rel, err
}

func (rel *Release) configure(edits []pkgvalues.Edit, redactor *secret.Redactor) error {
	var err error
	rel.Schema, err = pkgvalues.ParseSchema(rel.Input.Metadata.Schema)
	switch {
	case err != nil:
	case rel.Schema.IsChart():
		err = rel.configureChart(edits)
	default:
		err = rel.configureProgram(edits)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", rel.Package, rel.Version, err)
	}
	rel.secretNames = sync.OnceValue(func() []string { return rel.Schema.SecretNames(rel.Config) })
	redactor.Add(rel.Schema.SecretValues(rel.Config)...)
	redactor.Add(MarkedSecrets(rel.Schema, rel.Input)...)
	return nil
}

func (rel *Release) configureProgram(edits []pkgvalues.Edit) (err error) {
	if !rel.Stored {
		rel.Input.Values, err = rel.Schema.Edit(rel.Input.Values, edits)
	}
	if err == nil {
		rel.Config, err = rel.Schema.Resolve(rel.Input.Values)
	}
	return err
}

// Open returns the release's package. For a stored release it calls find, until that has succeeded once.
func (rel *Release) Open(find func() (*registry.Package, error)) (*registry.Package, error) {
	rel.mu.Lock()
	defer rel.mu.Unlock()
	if rel.pkg != nil {
		return rel.pkg, nil
	}
	pkg, err := find()
	if err == nil {
		rel.pkg = pkg
	}
	return pkg, err
}

// Opened returns the release's package, or nil if nothing has needed it yet.
func (rel *Release) Opened() *registry.Package {
	rel.mu.Lock()
	defer rel.mu.Unlock()
	return rel.pkg
}

// Manifest returns the package's kpkg.yaml.
func (rel *Release) Manifest() pkgformat.Manifest { return rel.Input.Metadata.Manifest }

// Build returns the release as an index would list it.
func (rel *Release) Build() repoindex.Build {
	return repoindex.Build{Manifest: rel.Manifest(), Digest: rel.Digest, Origin: rel.Origin}
}

// Handles reports whether the program has an entry point.
func (rel *Release) Handles(entry protocol.Entry) bool {
	return rel.Input.Metadata.Handles(string(entry))
}

// GivenSecrets names the Secrets of others that the release may use.
func (rel *Release) GivenSecrets() []string {
	return slices.Concat(rel.Input.Metadata.Permissions.Secrets, rel.secretNames())
}

// FullVersion returns the version with its release number. It is empty for a nil release.
func (rel *Release) FullVersion() string {
	if rel == nil {
		return ""
	}
	return rel.Input.Metadata.FullVersion()
}

// Previous describes the release to the program that follows it. It is nil for a nil release.
func (rel *Release) Previous() *protocol.Previous {
	if rel == nil {
		return nil
	}
	return &protocol.Previous{Version: rel.Version, Config: rel.Config}
}

// IDs returns the identities of a stored release's objects. A nil release has none.
func (rel *Release) IDs() ([]object.ID, error) {
	if rel == nil {
		return nil, nil
	}
	return object.DecodeIDs(rel.Output.Objects)
}

// SameAs reports whether two releases have the same build and input. It is false if either is nil.
func (rel *Release) SameAs(other *Release) bool {
	if rel == nil || other == nil {
		return false
	}
	sameRelations := slices.Equal(rel.Input.Serves, other.Input.Serves) && maps.Equal(rel.Input.Use, other.Input.Use)
	return sameRelations && SameBuild(rel.Release, other.Release) && object.SameJSON(rel.Input.Values, other.Input.Values) && rel.SamePatches(other)
}

// SamePatches reports whether two releases have the same patches.
func (rel *Release) SamePatches(other *Release) bool {
	return slices.EqualFunc(rel.Input.Patches, other.Input.Patches, func(p, q state.Patch) bool {
		return p.File == q.File && p.Target == q.Target && p.Adds == q.Adds && object.SameJSON(p.Body, q.Body)
	})
}

// SameSource reports whether two releases have one origin. All files count as one, since a path differs between machines.
func (rel *Release) SameSource(other *Release) bool {
	bothLocal := IsLocal(rel.Release) && IsLocal(other.Release)
	return bothLocal || rel.Origin == other.Origin
}

// SameBuild reports whether two releases are the same package. A base package's digest
// changes with each build of kpkg, so its version and release number decide.
func SameBuild(a, b state.Release) bool {
	if a.Origin.Repository == repoindex.Base {
		a.Digest = b.Digest
	}
	return a.Digest == b.Digest && a.Version == b.Version && a.Release == b.Release
}

// IsLocal reports whether a release came from a file or a folder.
func IsLocal(rel state.Release) bool {
	return rel.Origin.Local()
}
