// Package crdtypes writes Go types for custom resources from their CustomResourceDefinitions, for `kpkg types`.
package crdtypes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/version"

	"kpkg.dev/kpkg/internal/message"
)

// CRD is a CustomResourceDefinition.
type CRD struct {
	// Source is where it was read from, for messages.
	Source string `json:"-"`

	Group string
	Names struct{ Kind, Plural string }
	Scope string
	// Versions holds each schema as JSON, so that a fault in one that isn't wanted stops nothing.
	Versions []crdVersion
}

type crdVersion struct {
	Name               string
	Served, Deprecated bool
	Schema             struct{ OpenAPIV3Schema json.RawMessage }
}

// Append adds a Kubernetes object to crds, unless it is of another kind.
func Append(crds []*CRD, source string, object []byte) ([]*CRD, error) {
	var head struct{ APIVersion, Kind string }
	if json.Unmarshal(object, &head) != nil || head.Kind != "CustomResourceDefinition" {
		return crds, nil
	}
	if head.APIVersion != "apiextensions.k8s.io/v1" {
		return nil, fmt.Errorf("%s: the CRD has the apiVersion %q, and Kubernetes serves only apiextensions.k8s.io/v1: get a newer one", source, head.APIVersion)
	}
	var whole struct{ Spec CRD }
	if err := json.Unmarshal(object, &whole); err != nil {
		return nil, fmt.Errorf("%s: %w", source, explainType(err))
	}
	crd := &whole.Spec
	crd.Source = source
	if crd.Group == "" || crd.Names.Kind == "" || len(crd.Versions) == 0 {
		return nil, fmt.Errorf("%s: a CRD needs spec.group, spec.names.kind and spec.versions", source)
	}
	if len(validation.IsDNS1035Label(strings.ToLower(crd.Names.Kind))) > 0 || len(validation.IsDNS1123Subdomain(crd.Group)) > 0 {
		return nil, fmt.Errorf("%s: %.100q is not a kind and a group, as Certificate.cert-manager.io is", source, crd)
	}
	if !slices.Contains([]string{"", "Namespaced", "Cluster"}, crd.Scope) {
		return nil, fmt.Errorf("%s: spec.scope must be Namespaced or Cluster, not %.60q", source, crd.Scope)
	}
	return append(crds, crd), nil
}

// explainType words a value of the wrong type without the names of Go types.
func explainType(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	name := cmp.Or(wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:], "schema")
	name = strings.ToLower(name[:1]) + name[1:] // that of the Go field
	return fmt.Errorf("%q can't hold this %s: check its indentation, and quote text such as `on` or `1`", name, wrong.Value)
}

func (c *CRD) String() string { return c.Names.Kind + "." + c.Group }

func (c *CRD) isCalled(name string) bool {
	return slices.ContainsFunc([]string{c.Names.Kind, c.String(), c.Names.Plural, c.Names.Plural + "." + c.Group},
		func(own string) bool { return own != "" && strings.EqualFold(own, name) })
}

// version finds a version that is served. With no name, it is the most stable and recent that isn't deprecated.
func (c *CRD) version(name string) (crdVersion, error) {
	served := slices.DeleteFunc(slices.Clone(c.Versions), func(v crdVersion) bool { return !v.Served || v.Name == "" })
	if len(served) == 0 {
		return crdVersion{}, fmt.Errorf("%s: no version of %s is served: leave it out, by naming the other kinds with --kind", c.Source, c)
	}
	slices.SortFunc(served, func(a, b crdVersion) int { return version.CompareKubeAwareVersionStrings(b.Name, a.Name) })
	var names []string
	for _, v := range served {
		if v.Name == name || name == "" && !v.Deprecated {
			return v, nil
		}
		names = append(names, v.Name)
	}
	if name == "" {
		return served[0], nil
	}
	return crdVersion{}, fmt.Errorf("%s is not served at %q, but at %s", c, name, strings.Join(names, ", "))
}

// resource is one version of a kind.
type resource struct {
	*CRD
	version crdVersion
}

func (r resource) apiVersion() string { return r.Group + "/" + r.version.Name }

// choose returns the resources that are wanted, each as KIND[.GROUP][/VERSION], or else those of all CRDs.
func choose(crds []*CRD, wanted []string) ([]resource, error) {
	if len(wanted) == 0 {
		for _, crd := range crds {
			wanted = append(wanted, crd.String())
		}
	}
	var chosen []resource
	for _, want := range wanted {
		name, versionName, _ := strings.Cut(want, "/")
		crd, err := find(crds, name)
		if err != nil {
			return nil, err
		}
		v, err := crd.version(versionName)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, resource{crd, v})
	}
	key := func(r resource) string { return r.Names.Kind + " " + r.apiVersion() }
	slices.SortFunc(chosen, func(a, b resource) int { return strings.Compare(key(a), key(b)) })
	return slices.CompactFunc(chosen, func(a, b resource) bool { return key(a) == key(b) }), nil
}

func find(crds []*CRD, name string) (*CRD, error) {
	var found *CRD
	var kinds []string
	for _, crd := range crds {
		kinds = append(kinds, crd.Names.Kind)
		switch {
		case !crd.isCalled(name):
		case found == nil:
			found = crd
		case found.String() != crd.String():
			return nil, fmt.Errorf("%q may be %s or %s: write one of those", name, found, crd)
		case !reflect.DeepEqual(found.Versions, crd.Versions):
			return nil, fmt.Errorf("%s has two different definitions, in %s and %s: give only one", crd, found.Source, crd.Source)
		}
	}
	if found == nil {
		return nil, fmt.Errorf("no CRD defines %q%s", name, alternatives(name, kinds))
	}
	return found, nil
}

// alternatives ends a message about a name that is not among the known ones.
func alternatives(name string, known []string) string {
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	near := message.Suggest(name, known)
	switch {
	case near != "":
		return ": did you mean " + near + "?"
	case len(known) == 0:
		return ""
	default:
		return "\nThere are: " + message.Shorten(strings.Join(known, ", "), 600)
	}
}
