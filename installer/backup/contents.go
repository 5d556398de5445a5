// Package backup saves instances, with their data, in an archive, and describes what such an archive holds.
package backup

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"time"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// Format is the newest version of [Contents] that this package reads.
const Format = sharedFormat

// A backup has firstFormat unless it holds bindings across namespaces, which an older kpkg would restore wrongly.
const (
	firstFormat  = 1
	sharedFormat = 2
)

const (
	contentsEntry    = "backup.json"
	maxContentsBytes = 256 << 20
)

// Contents is an archive's entry backup.json.
type Contents struct {
	Format int       `json:"format"`
	ID     string    `json:"id"`
	Time   time.Time `json:"time"`
	// Namespace is the one that the backup was made in.
	Namespace string      `json:"namespace"`
	Instances []*Instance `json:"instances"`
	// Schedules names the namespace's instances that make backups, which are left out.
	Schedules []string `json:"schedules,omitempty"`
}

// Instance is what makes an instance itself again.
type Instance struct {
	Key state.Key `json:"key"`
	// Namespace is where its objects were.
	Namespace string            `json:"namespace"`
	Reason    state.Reason      `json:"reason,omitempty"`
	Held      bool              `json:"held,omitempty"`
	Release   state.Release     `json:"release"`
	ImageMap  map[string]string `json:"imageMap,omitempty"`
	Relations state.Relations   `json:"relations,omitzero"`
	Input     state.Input       `json:"input"`
	// Secrets holds the generated secrets by name.
	Secrets map[string]string `json:"secrets,omitempty"`
	// Given holds the Secrets and ConfigMaps that its objects use, and that belong to no instance.
	Given []json.RawMessage `json:"given,omitempty"`
	// Bindings holds, by dependent, what its code has saved of their data.
	Bindings map[string][]Stream `json:"bindings,omitempty"`
	// Shared marks a provider in another namespace than its dependents. Of it, there is only their data, and no restore installs it.
	Shared bool `json:"shared,omitempty"`
	// Served holds the bindings whose data is saved, as released ones. Older backups have only their names.
	Served []state.Binding `json:"served,omitempty"`
	// Whole is nil for a provider of which only Bindings are saved.
	Whole *Whole `json:"whole,omitempty"`
}

// Whole is all of an instance's own data: either Streams or Claims.
type Whole struct {
	Streams []Stream `json:"streams,omitempty"`
	Claims  []Claim  `json:"claims,omitempty"`
	// Steps holds those that were done.
	Steps   []state.Step               `json:"steps,omitempty"`
	Exports map[string]json.RawMessage `json:"exports,omitempty"`
	// Dependents names those whose data it holds, installed or not.
	Dependents []string `json:"dependents,omitempty"`
	// Skipped lists the providers in other namespaces that were left out. The backup lacks what the instance keeps there.
	Skipped []state.Key `json:"skipped,omitempty"`
	// LiveSecrets holds the Secrets of a chart or of manifests.
	LiveSecrets []LiveSecret `json:"liveSecrets,omitempty"`
}

// Stream is an entry of data.
type Stream struct {
	Name  string `json:"name"`
	Entry string `json:"entry"`
	// Size is before compression.
	Size int64 `json:"size"`
}

// Claim is a tar of a claim's files. Its Name is the claim's.
type Claim struct {
	Stream
	// Manifest is for making the claim if the package doesn't.
	Manifest json.RawMessage `json:"manifest"`
	// Foreign says that the user or an operator had made it.
	Foreign bool `json:"foreign,omitempty"`
}

// LiveSecret is one of an instance's Secrets as it was, which a chart's lookup may need to find.
type LiveSecret struct {
	Manifest json.RawMessage `json:"manifest"`
	// Edited holds the keys whose values someone else had set.
	Edited map[string][]byte `json:"edited,omitempty"`
}

// HasCode reports whether the instance's package saves and loads its own data.
func (i *Instance) HasCode() bool { return i.Input.Metadata.Handles(string(protocol.EntryBackup)) }

// BindingOf returns a saved binding, as a released one.
func (i *Instance) BindingOf(dependent string) state.Binding {
	if at := slices.IndexFunc(i.Served, func(b state.Binding) bool { return b.Dependent == dependent }); at >= 0 {
		return i.Served[at].Release()
	}
	return state.Binding{Dependent: dependent, Released: true}
}

// NameOf returns the name under which the instance has, or would have, the data of a saved dependent.
func (i *Instance) NameOf(dependent *Instance) string {
	return state.NewBinding(i.Key, dependent.Key, dependent.Namespace).Dependent
}

func (i *Instance) crossesNamespaces() bool {
	hasRemote := slices.ContainsFunc(i.Served, func(b state.Binding) bool { return b.Remote != nil })
	return hasRemote || i.Whole != nil && len(i.Whole.Skipped) > 0 || len(i.Input.Serves)+len(i.Input.Use) > 0
}

func (i *Instance) isValid() bool {
	hasBadBinding := slices.ContainsFunc(i.Served, func(b state.Binding) bool { return b.Validate() != nil })
	return !hasBadBinding && cmp.Or(pkgformat.ValidateInstanceName(i.Key.Name), i.Input.Serves.Validate(), i.Input.Use.Validate()) == nil
}

// PackageEntry is where the archive has the instance's package, unless that couldn't be found.
func (i *Instance) PackageEntry() string { return path.Join("packages", i.Key.Name) }

// Streams returns all the instance's entries of data.
func (i *Instance) Streams() []Stream {
	var streams []Stream
	for _, bound := range i.Bindings {
		streams = append(streams, bound...)
	}
	if i.Whole == nil {
		return streams
	}
	for _, claim := range i.Whole.Claims {
		streams = append(streams, claim.Stream)
	}
	return append(streams, i.Whole.Streams...)
}

// Size is that of some streams together.
func Size(streams []Stream) (size int64) {
	for _, stream := range streams {
		size += stream.Size
	}
	return size
}

// Find returns an instance, or nil.
func (c *Contents) Find(key state.Key) *Instance {
	if i := slices.IndexFunc(c.Instances, func(saved *Instance) bool { return saved.Key == key }); i >= 0 {
		return c.Instances[i]
	}
	return nil
}

// ReadContents reads an archive's contents, and checks that it has all that they name.
func ReadContents(from *archive.Reader) (*Contents, error) {
	if !from.Has(contentsEntry) {
		return nil, archive.ErrNotArchive
	}
	data, err := from.ReadBytes(contentsEntry, maxContentsBytes)
	if err != nil {
		return nil, err
	}
	var version struct{ Format int }
	if json.Unmarshal(data, &version) == nil && version.Format > Format {
		return nil, fmt.Errorf("it has format %d, and this kpkg reads up to %d: upgrade kpkg", version.Format, Format)
	}
	var contents Contents
	if err := json.Unmarshal(data, &contents); err != nil || contents.ID == "" || len(contents.Instances) == 0 {
		return nil, archive.ErrNotArchive
	}
	for _, saved := range contents.Instances {
		if saved == nil || !saved.isValid() {
			return nil, archive.ErrNotArchive
		}
		for _, stream := range saved.Streams() {
			if !from.Has(stream.Entry) {
				return nil, fmt.Errorf("%w: it lacks %s", archive.ErrDamaged, stream.Entry)
			}
		}
	}
	return &contents, nil
}
