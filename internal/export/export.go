// Package export describes what is installed as a file that a sync takes. It is not for import.
package export

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/internal/collect"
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

	options Options
	secrets []secret
	folders []folder
}

// Options says what an export is for.
type Options struct {
	// Dir is the folder that [File.Save] will write to. If it is empty, the file holds everything itself.
	Dir string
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
	Pin        string                `json:"pin,omitempty"`
	Namespace  string                `json:"namespace"`
	Dependency bool                  `json:"dependency,omitempty"`
	Serves     state.Consent         `json:"serves,omitempty"`
	Use        state.Choices         `json:"use,omitempty"`
	Without    []string              `json:"without,omitempty"`
	Values     json.RawMessage       `json:"values,omitempty"`
	Integers   []string              `json:"integers,omitempty"`
	Files      map[string]string     `json:"files,omitempty"`
	Secrets    map[string]*secretRef `json:"secrets,omitempty"`
	Patches    []publicPatch         `json:"patches,omitempty"`
	Objects    []addedObject         `json:"objects,omitempty"`
}

type addedObject struct {
	Object  json.RawMessage       `json:"object"`
	Secrets map[string]*secretRef `json:"secrets,omitempty"`
}

type publicPatch struct {
	Target  state.PatchTarget     `json:"target"`
	Patch   json.RawMessage       `json:"patch"`
	Secrets map[string]*secretRef `json:"secrets,omitempty"`
}

// Describe describes instances, and the dependencies that were brought for them.
func Describe(ctx context.Context, in *installer.Installer, catalog *repoindex.Catalog, place installed.Place, instances []state.Summary, options Options) (*File, error) {
	found, err := in.ListInstalled(ctx, place)
	if err != nil {
		return nil, err
	}
	present := found.Present
	instances = withDependencies(ctx, in, instances, present)
	stored, faults := readStored(ctx, in, instances, present)
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	x := &File{Format: format, Provided: map[string]string{}, Packages: []entry{}, options: options}
	var exported []state.Summary
	for i, s := range instances {
		switch {
		case faults[i] != nil:
			x.LeaveOut(s.Name, faults[i])
		case s.Revision == 0:
			x.Warnings = append(x.Warnings, s.Name+" is left out, as its install is unfinished")
		default:
			if err := x.add(ctx, catalog, s, stored[i], present); err != nil {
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

// withDependencies adds what was brought for the instances, as far as the user may manage it. Only an entry holds a dependency to the version that runs.
func withDependencies(ctx context.Context, in *installer.Installer, instances, present []state.Summary) []state.Summary {
	all, seen := slices.Clone(instances), map[state.Key]bool{}
	for _, s := range instances {
		seen[s.Key()] = true
	}
	for i := 0; i < len(all); i++ {
		for _, key := range all[i].Relations.Providers() {
			at := slices.IndexFunc(present, func(s state.Summary) bool { return s.Key() == key })
			if seen[key] || at < 0 || !key.Within(all[i].Namespace) {
				continue
			}
			seen[key] = true
			if present[at].Reason == state.ReasonDependency && installed.MayManage(ctx, in.Store(), key) {
				all = append(all, present[at])
			}
		}
	}
	return all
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

func (x *File) add(ctx context.Context, catalog *repoindex.Catalog, s state.Summary, stored inspect.Stored, present []state.Summary) error {
	maps.Copy(x.Provided, s.Relations.Declared)
	e := entry{Name: s.Name, Namespace: s.Namespace, Dependency: s.Reason == state.ReasonDependency, Secrets: map[string]*secretRef{}}
	x.setSource(ctx, catalog, &e, s, stored.Manifest())
	e.Without = doesWithout(s, present)
	e.Serves, e.Use = stored.Relations()
	values, hidden, err := stored.Values()
	if err == nil {
		values, err = x.takeFiles(&e, s.Key(), stored, values)
	}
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
			e.Patches = append(e.Patches, publicPatch{p.Target, p.Body, secrets})
		}
	}
	x.Packages = append(x.Packages, e)
	return nil
}

// doesWithout names what an instance doesn't use and a sync would give it: a recommendation, or a suggestion that another instance has come to offer.
func doesWithout(s state.Summary, present []state.Summary) []string {
	names := slices.Collect(maps.Keys(s.Relations.Recommends))
	for name := range s.Relations.Suggests {
		offers := func(other state.Summary) bool {
			_, provides := other.Relations.Provides[name]
			answers := provides || other.Release.Package == name
			return answers && other.Key() != s.Key() && other.Key().Within(s.Namespace)
		}
		if slices.ContainsFunc(present, offers) {
			names = append(names, name)
		}
	}
	met := s.Relations.Met()
	return slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool {
		_, used := met[name]
		_, declared := s.Relations.Declared[name]
		return used || declared
	})
}

// takeFiles moves the settings that are files into folders, if the export has any. It returns the values that stay in the file.
func (x *File) takeFiles(e *entry, instance state.Key, stored inspect.Stored, values json.RawMessage) (json.RawMessage, error) {
	rest, sets, err := stored.SplitFiles(values)
	if err != nil {
		return nil, err
	}
	for _, set := range sets {
		switch {
		case set.Unfit != nil:
			x.Warnings = append(x.Warnings, fmt.Sprintf("%s of %s stays in the file, in base64: %v", set.Key, e.Name, set.Unfit))
		case x.options.Dir == "":
			x.Warnings = append(x.Warnings, fmt.Sprintf("%s of %s is in the file, in base64; `kpkg export --to DIR` writes it as a folder", set.Key, e.Name))
			rest = values
		default:
			e.Files = collect.With(e.Files, set.Key, x.addFolder(instance, set))
		}
	}
	return rest, nil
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
	keepers, exported := map[state.Syncer]bool{}, map[state.Key]bool{}
	for _, s := range instances {
		exported[s.Key()] = true
		if s.Sync.ID != "" && s.Reason == state.ReasonUser {
			keepers[s.Sync.Identity()] = true
		}
	}
	for keeper := range keepers {
		// A sync leaves a cluster-scoped dependency that the user may not manage, and so can't export.
		leftOut := func(s state.Summary) bool {
			sharedDependency := s.Cluster && s.Reason == state.ReasonDependency
			return s.Sync.Identity() == keeper && !exported[s.Key()] && !sharedDependency
		}
		whole := len(keepers) == 1 && !slices.ContainsFunc(present, leftOut)
		if !whole || keeper.Location == (state.Location{}) {
			x.Name = "export-" + strings.ToLower(rand.Text()[:8])
			x.Warnings = append(x.Warnings, "other files keep some of these instances, and a sync of this one can't change those")
			return
		}
		x.Name = keeper.ID
	}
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
		if n.Value == "<<" {
			n.Style = yaml.DoubleQuotedStyle // the encoder would leave it bare, as a merge key
			return nil
		}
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
