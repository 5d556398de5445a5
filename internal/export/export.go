// Package export describes what is installed as a file that a sync takes. It is not for import.
package export

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// format is that of the files which it writes.
const format = 1

// File is a packages.yaml that describes what is installed.
type File struct {
	Format       int               `json:"format"`
	Name         string            `json:"name,omitempty"`
	Cluster      []string          `json:"cluster,omitempty"`
	Provided     map[string]string `json:"provided,omitempty"`
	Repositories []repository      `json:"repositories,omitempty"`
	Packages     []entry           `json:"packages"`

	// Warnings say what the file lacks to work elsewhere.
	Warnings []string `json:"-"`
	// Unreadable counts the instances that are left out because their records can't be read.
	Unreadable int `json:"-"`

	secrets []secret
}

type repository struct {
	Name          string `json:"name"`
	Address       string `json:"address"`
	Priority      int    `json:"priority"`
	Key           string `json:"key,omitempty"`
	AllowUnsigned bool   `json:"allowUnsigned,omitempty"`
	Charts        bool   `json:"charts,omitempty"`
}

type entry struct {
	Name       string                `json:"name"`
	Package    string                `json:"package"`
	Version    string                `json:"version,omitempty"`
	Namespace  string                `json:"namespace"`
	Dependency bool                  `json:"dependency,omitempty"`
	Serves     state.Consent         `json:"serves,omitempty"`
	Use        state.Choices         `json:"use,omitempty"`
	Values     json.RawMessage       `json:"values,omitempty"`
	Integers   []string              `json:"integers,omitempty"`
	Secrets    map[string]*secretRef `json:"secrets,omitempty"`
	Patches    []patch               `json:"patches,omitempty"`
	Objects    []addedObject         `json:"objects,omitempty"`
}

type addedObject struct {
	Object  json.RawMessage       `json:"object"`
	Secrets map[string]*secretRef `json:"secrets,omitempty"`
}

type patch struct {
	Target  state.PatchTarget     `json:"target"`
	Patch   json.RawMessage       `json:"patch"`
	Secrets map[string]*secretRef `json:"secrets,omitempty"`
}

// Describe describes instances. It leaves out the dependencies that a sync would bring as they are.
func Describe(ctx context.Context, in *installer.Installer, catalog *repoindex.Catalog, place installed.Place, instances []state.Summary) (*File, error) {
	present, err := in.ListInstalled(ctx, place)
	if err != nil {
		return nil, err
	}
	stored, faults := readStored(ctx, in, instances, present)
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	x := &File{Format: format, Provided: map[string]string{}, Packages: []entry{}}
	var exported []state.Summary
	for i, s := range instances {
		switch {
		case faults[i] != nil:
			x.LeaveOut(s.Name, faults[i])
		case s.Revision == 0:
			x.Warnings = append(x.Warnings, s.Name+" is left out, as its install is unfinished")
		default:
			if err := x.add(catalog, s, stored[i], hasSibling(s, present)); err != nil {
				return nil, fmt.Errorf("%s: %w", s.Name, err)
			}
			exported = append(exported, s)
		}
	}
	nameVariables(x.secrets)
	for _, s := range x.secrets {
		x.Warnings = append(x.Warnings, fmt.Sprintf("the secret %s of %s is left in the cluster; for another cluster, set %s", s.description, s.instance, s.ref.Env))
	}
	x.name(exported, present)
	return x, nil
}

// LeaveOut notes an instance whose record can't be read.
func (x *File) LeaveOut(name string, fault error) {
	x.Warnings, x.Unreadable = append(x.Warnings, fmt.Sprintf("%s is left out: %v", name, fault)), x.Unreadable+1
}

// readStored reads the instances, each with its own fault. It also reads the others in
// their namespaces, so that the installer knows the secrets that these may repeat.
func readStored(ctx context.Context, in *installer.Installer, instances, present []state.Summary) ([]inspect.Stored, []error) {
	all := slices.Clone(instances)
	for _, other := range present {
		exported := slices.ContainsFunc(instances, func(s state.Summary) bool { return s.Key() == other.Key() })
		neighbour := slices.ContainsFunc(instances, func(s state.Summary) bool { return s.Namespace == other.Namespace })
		if neighbour && !exported {
			all = append(all, other)
		}
	}
	stored, faults := make([]inspect.Stored, len(all)), make([]error, len(all))
	_ = parallel.Each(ctx, all, func(i int, s state.Summary) error { // no fault stops another instance
		if s.Status.Unreadable() {
			faults[i] = s.Fault()
		} else if s.Revision > 0 {
			stored[i], faults[i] = in.Inspector().Stored(ctx, s.Key())
		}
		return nil
	})
	return stored, faults
}

// hasSibling reports whether a cluster-scoped instance's package has another. A sync would take that one for the dependency.
func hasSibling(s state.Summary, present []state.Summary) bool {
	return s.Cluster && slices.ContainsFunc(present, func(other state.Summary) bool {
		return other.Cluster && installed.IsPresent(other) && other.Name != s.Name && other.Release.Package == s.Release.Package
	})
}

func (x *File) add(catalog *repoindex.Catalog, s state.Summary, stored inspect.Stored, always bool) error {
	maps.Copy(x.Provided, s.Relations.Declared)
	e := entry{Name: s.Name, Namespace: s.Namespace, Dependency: s.Reason == state.ReasonDependency, Secrets: map[string]*secretRef{}}
	e.Package, e.Version = x.source(catalog, s)
	e.Serves, e.Use = stored.Relations()
	values, hidden, err := stored.Values()
	if err != nil {
		return err
	}
	if string(values) != "{}" {
		e.Values, e.Integers = values, stored.Integers()
	}
	for _, key := range hidden {
		e.Secrets[key] = x.refer(secret{instance: s.Key(), label: key, description: key})
	}
	patches, err := stored.Patches()
	if err != nil {
		return err
	}
	for _, p := range patches {
		secrets := map[string]*secretRef{}
		for _, field := range p.Hidden {
			description := fmt.Sprintf("%s in patch %d", field.Pointer, len(e.Patches)+1)
			if p.Adds {
				description = fmt.Sprintf("%s in object %d", field.Pointer, len(e.Objects)+1)
			}
			hidden := secret{instance: s.Key(), label: field.Name(), place: description, description: description}
			if field.SecretData && !field.Base64 && strings.HasPrefix(field.Path, "/data/") {
				hidden.description += " (in base64, if it is for a Secret)"
			}
			secrets[field.Pointer] = x.refer(hidden)
		}
		if p.Adds {
			e.Objects = append(e.Objects, addedObject{p.Body, secrets})
		} else {
			e.Patches = append(e.Patches, patch{p.Target, p.Body, secrets})
		}
	}
	if always || !e.Dependency || len(e.Values)+len(e.Secrets)+len(e.Patches)+len(e.Objects)+len(e.Serves)+len(e.Use) > 0 || e.Package != e.Name {
		x.Packages = append(x.Packages, e)
	}
	return nil
}

// refer returns the reference for a secret. Its variable is named once all are known.
func (x *File) refer(s secret) *secretRef {
	s.ref = &secretRef{Keep: true}
	x.secrets = append(x.secrets, s)
	return s.ref
}

// name lets the export stand for the one file that keeps its instances when it is saved in that file's place, if it
// holds all of that file's. Otherwise it gets a name of its own. So it does if the records note no location to tell the two apart by.
func (x *File) name(instances, present []state.Summary) {
	keptBy := func(summaries []state.Summary) map[state.Syncer]int {
		counts := map[state.Syncer]int{}
		for _, s := range summaries {
			if s.Sync.ID != "" && s.Reason == state.ReasonUser {
				counts[s.Sync.Identity()]++
			}
		}
		return counts
	}
	exported, all := keptBy(instances), keptBy(present)
	for keeper, count := range exported {
		whole := len(exported) == 1 && count == all[keeper]
		if !whole || keeper.Location == (state.Location{}) {
			x.Name = "export-" + strings.ToLower(rand.Text()[:8])
			x.Warnings = append(x.Warnings, "other files keep some of these instances, and a sync of this one can't change those")
			return
		}
		x.Name = keeper.ID
	}
}

// source returns how an entry names an instance's package, and adds its repository to the file.
func (x *File) source(catalog *repoindex.Catalog, s state.Summary) (pkg, version string) {
	origin, version := s.Release.Origin, s.Release.Version
	switch {
	case origin.Repository == repoindex.Base:
		return s.Release.Package, version
	case origin.Repository == "" && !origin.Local():
		return origin.Reference, version
	case origin.Repository == "":
		x.Warnings = append(x.Warnings, s.Name+" came from "+origin.Reference+": publish it, or make that path relative to the file")
		return origin.Reference, ""
	}
	r, err := catalog.RepositoryOf(origin)
	if err != nil {
		x.Warnings = append(x.Warnings, s.Name+" is named by its address, with no key: "+err.Error())
		return origin.Reference, version
	}
	if listed := (repository{r.Name, r.Address, r.Priority, r.Key, r.AllowUnsigned, r.Charts}); !slices.Contains(x.Repositories, listed) {
		x.Repositories = append(x.Repositories, listed)
	}
	if r.Charts {
		return r.Name + "/" + path.Base(origin.Reference), version
	}
	return s.Release.Package, version
}

// YAML returns the file, with its keys in the order that people write them.
func (x *File) YAML() ([]byte, error) {
	data, err := json.Marshal(x)
	if err != nil {
		return nil, err
	}
	documents, err := yamldoc.ReadDocuments("the export", data)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = unflow(documents[0].Node)
	if err == nil {
		err = encoder.Encode(documents[0].Node)
	}
	return text.Bytes(), err
}

// unflow gives JSON the style of YAML. Encoding a text anew quotes it if any YAML reader could take it for something else.
func unflow(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode && n.ShortTag() == "!!str" {
		return n.Encode(n.Value)
	}
	n.Style = 0
	for _, child := range n.Content {
		if err := unflow(child); err != nil {
			return err
		}
	}
	return nil
}
