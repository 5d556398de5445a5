package sync

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"crypto/rand"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Exported is a file that describes what is installed.
type Exported struct {
	Format       int                  `json:"format"`
	Name         string               `json:"name,omitempty"`
	Cluster      []string             `json:"cluster,omitempty"`
	Provided     map[string]string    `json:"provided,omitempty"`
	Repositories []exportedRepository `json:"repositories,omitempty"`
	Packages     []exportedEntry      `json:"packages"`

	// Warnings say what the file lacks to work elsewhere.
	Warnings []string `json:"-"`
}

type exportedRepository struct {
	Name          string `json:"name"`
	Address       string `json:"address"`
	Priority      int    `json:"priority"`
	Key           string `json:"key,omitempty"`
	AllowUnsigned bool   `json:"allowUnsigned,omitempty"`
}

type exportedEntry struct {
	Name       string               `json:"name"`
	Package    string               `json:"package"`
	Version    string               `json:"version,omitempty"`
	Namespace  string               `json:"namespace"`
	Dependency bool                 `json:"dependency,omitempty"`
	Values     json.RawMessage      `json:"values,omitempty"`
	Secrets    map[string]secretRef `json:"secrets,omitempty"`
	Patches    []exportedPatch      `json:"patches,omitempty"`
}

type exportedPatch struct {
	Target state.PatchTarget `json:"target"`
	Patch  json.RawMessage   `json:"patch"`
}

var notInVariable = regexp.MustCompile(`[^A-Z0-9]+`)

// Export describes instances. It leaves out the dependencies that a sync would bring as they are.
func Export(ctx context.Context, in *installer.Installer, place installer.Place, instances []state.Summary) (*Exported, error) {
	x := &Exported{Format: fileFormat, Provided: map[string]string{}, Packages: []exportedEntry{}}
	stored := make([]installer.Stored, len(instances))
	err := kube.Each(ctx, instances, func(i int, s state.Summary) (err error) {
		if s.Revision > 0 {
			stored[i], err = in.Stored(ctx, s.Key())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, s := range instances {
		if s.Revision == 0 {
			x.Warnings = append(x.Warnings, s.Name+" is left out, as its install is unfinished")
			continue
		}
		maps.Copy(x.Provided, s.Relations.Declared)
		e := exportedEntry{Name: s.Name, Namespace: s.Namespace, Dependency: s.Reason == state.ReasonDependency, Secrets: map[string]secretRef{}}
		if e.Package, e.Version = x.source(in.Catalog, s); string(stored[i].Values) != "{}" {
			e.Values = stored[i].Values
		}
		for _, key := range stored[i].Secrets {
			variable := strings.Trim(notInVariable.ReplaceAllString(strings.ToUpper(s.Name+"_"+key), "_"), "_")
			e.Secrets[key] = secretRef{Env: variable, Keep: true}
			x.Warnings = append(x.Warnings, fmt.Sprintf("the secret %s of %s is left in the cluster; for another cluster, set %s", key, s.Name, variable))
		}
		for _, p := range stored[i].Patches {
			e.Patches = append(e.Patches, exportedPatch{p.Target, p.Body})
		}
		if !e.Dependency || len(e.Values)+len(e.Secrets)+len(e.Patches) > 0 || e.Package != e.Name {
			x.Packages = append(x.Packages, e)
		}
	}
	present, err := in.Survey(ctx, place)
	x.name(instances, present)
	return x, err
}

// name lets the export stand for the one file that keeps its instances, if it holds all of that
// file's. If it holds only some it gets a name of its own, or a sync of it would remove the rest.
func (x *Exported) name(instances, present []state.Summary) {
	keptBy := func(summaries []state.Summary) map[string]int {
		counts := map[string]int{}
		for _, s := range summaries {
			if s.Sync.ID != "" && s.Reason == state.ReasonUser {
				counts[s.Sync.ID]++
			}
		}
		return counts
	}
	exported, all := keptBy(instances), keptBy(present)
	for id, count := range exported {
		if x.Name = id; len(exported) > 1 || count < all[id] {
			x.Name = "export-" + strings.ToLower(rand.Text()[:8])
			x.Warnings = append(x.Warnings, "other files keep some of these instances, and a sync of this one can't change those")
			return
		}
	}
}

// source returns how an entry names an instance's package, and adds its repository to the file.
func (x *Exported) source(catalog *repoindex.Catalog, s state.Summary) (pkg, version string) {
	origin, version := s.Release.Origin, s.Release.Version
	switch {
	case origin.Repository == repoindex.Base:
		return s.Release.Package, version
	case origin.Repository == "" && origin.InRegistry():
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
	if listed := (exportedRepository{r.Name, r.Address, r.Priority, r.Key, r.AllowUnsigned}); !slices.Contains(x.Repositories, listed) {
		x.Repositories = append(x.Repositories, listed)
	}
	return s.Release.Package, version
}

// YAML returns the file, with its keys in the order that people write them.
func (x *Exported) YAML() ([]byte, error) {
	data, err := json.Marshal(x)
	if err != nil {
		return nil, err
	}
	documents, err := pkgformat.ReadDocuments("the export", data)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err = unflow(documents[0].Node); err == nil {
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
