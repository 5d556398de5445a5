// Package wrap works out the package that applies a set of plain manifests.
package wrap

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// Options are the user's choices. The zero value is the default.
type Options struct {
	// KeepSecrets and OmitSecrets decide for all Secrets. By default, the values of Helm's and of live ones are left out.
	KeepSecrets, OmitSecrets bool
	// Relocate is a namespace that the instance's takes the place of. By default it is that of Helm's release, unless KeepNamespaces is set.
	Relocate       string
	KeepNamespaces bool
	// Program asks for a package with a Go program. It gets one anyway if values of Secrets are left out.
	Program bool
}

// Package is what a scaffold needs to know of the manifests.
type Package struct {
	// Program is false for a package that only holds its manifests. That has one stage, and keeps Helm's hooks as they are.
	Program     bool
	Scope       pkgformat.Scope
	Permissions pkgformat.Permissions
	// Requires lists the API groups that the objects use and don't define.
	Requires []string
	Images   []string
	// Home, if set, is the only namespace that it can be installed in.
	Home string
	// Placeholder, if set, stands in the YAML for the instance's namespace.
	Placeholder string
	// Stages are applied in order, each once those before it are ready.
	Stages []Stage
	// Secrets are those whose values are left out. They are in no stage.
	Secrets []Secret
	Objects int
	// Notes tell the user what was left out or changed.
	Notes []string
}

// Stage is a file of objects.
type Stage struct {
	File string
	YAML []byte
}

// manifest is an object, and where it came from.
type manifest struct {
	*object.Object
	source yamldoc.Document
	// helm and live say that Helm, or an API server, printed it.
	helm, live bool
	hook       hook
}

func (o *manifest) id() object.ID { return object.IDOf(o.Object) }

func (o *manifest) kind() string { return object.KindOf(o.id()) }

func (o *manifest) String() string { return o.GetKind() + "/" + o.GetName() }

func (p *Package) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// noteAbout adds a note with a %s for the objects, if there are any.
func (p *Package) noteAbout(objects []*manifest, format string) {
	const most = 5
	var names []string
	for _, o := range objects[:min(len(objects), most)] {
		names = append(names, o.String())
	}
	if len(objects) > most {
		names = append(names, fmt.Sprintf("and %d more", len(objects)-most))
	}
	if len(names) > 0 {
		p.note(format, strings.Join(names, ", "))
	}
}

// split returns the objects that match, and the rest.
func split(objects []*manifest, matches func(*manifest) bool) (matching, rest []*manifest) {
	for _, o := range objects {
		if matches(o) {
			matching = append(matching, o)
		} else {
			rest = append(rest, o)
		}
	}
	return matching, rest
}

// Manifests wraps the objects in the files.
func Manifests(files []File, options Options) (*Package, error) {
	p, err := wrap(files, options)
	if err == nil && !p.Program && len(p.Secrets) > 0 {
		options.Program = true
		p, err = wrap(files, options)
		if err == nil {
			p.note("it has a program, which needs Go, to fill in its Secrets; with --keep-secrets it needs none")
		}
	}
	return p, err
}

func wrap(files []File, options Options) (*Package, error) {
	objects, err := parse(files)
	if err != nil {
		return nil, err
	}
	p := &Package{Program: options.Program}
	if p.Program {
		objects = p.takeHooks(objects)
	} else {
		var nameless []*manifest
		nameless, objects = split(objects, func(o *manifest) bool { return object.IsHook(o.Object) && o.GetName() == "" })
		p.noteAbout(nameless, "left out Helm's hooks that have no name: %s")
	}
	objects = p.clean(objects)
	if len(objects) == 0 {
		return nil, fmt.Errorf("no object is left to wrap: %s", strings.Join(p.Notes, "; "))
	}
	if release := releaseNamespace(objects); release != "" && options.Relocate == "" && !options.KeepNamespaces {
		options.Relocate = release
		p.note("took %s for the release's namespace, so its objects go to the instance's; --keep-namespaces keeps them there", release)
	}
	objects, err = p.place(objects, options.Relocate)
	if err != nil {
		return nil, err
	}
	objects, err = distinct(objects)
	if err != nil {
		return nil, err
	}
	p.Objects = len(objects)
	objects, err = p.withholdSecrets(objects, options)
	if err != nil {
		return nil, err
	}
	p.followInstance(objects, options.Relocate)
	stages := inStages(objects)
	if err := p.declare(stages); err != nil {
		return nil, err
	}
	for i, stage := range stages {
		text, err := encode(stage.objects)
		if err != nil {
			return nil, err
		}
		file := stage.name + ".yaml"
		if len(stages) > 1 {
			file = fmt.Sprintf("%0*d-%s", len(fmt.Sprint(len(stages))), i+1, file)
		}
		p.Stages = append(p.Stages, Stage{file, text})
	}
	return p, nil
}

// distinct drops exact repeats, and refuses two different objects of one name.
func distinct(objects []*manifest) ([]*manifest, error) {
	var result []*manifest
	seen := map[object.ID]*manifest{}
	for _, o := range objects {
		switch first := seen[o.id()]; {
		case o.GetName() == "":
			return nil, o.source.Errorf("the %s has no metadata.name: give it one, as kpkg tracks objects by name", o.GetKind())
		case first == nil:
			seen[o.id()], result = o, append(result, o)
		case !reflect.DeepEqual(first.Object, o.Object):
			return nil, o.source.Errorf("%s is also at %s:%d, with other content: keep one of the two", o, first.source.File, first.source.Line)
		}
	}
	return result, nil
}

// declare works out the permissions, requirements and images.
func (p *Package) declare(stages []stage) error {
	kinds, images, secrets := sets.New[string](), sets.New[string](), sets.New[string]()
	used, defined, made := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, secret := range p.Secrets {
		// Until it is adopted, the live Secret is someone else's.
		if secret.Namespace == "" || secret.Namespace == p.Home {
			secrets.Insert(secret.Name)
		} else {
			p.Permissions.Read = []string{object.KindSecret}
		}
	}
	for _, stage := range stages {
		for _, o := range stage.objects {
			switch o.kind() {
			case object.KindSecret:
				made.Insert(o.GetName())
			case object.KindCRD, "APIService.apiregistration.k8s.io":
				defined.Insert(object.Field[string](o.Object, "spec", "group"))
			}
			if !object.OrdinaryKind(o.kind()) {
				kinds.Insert(o.kind())
			}
			if group := o.id().Group; object.IsCustom(group) {
				used.Insert(group)
			}
		}
		for _, o := range stage.objects {
			pods, err := object.PodTemplate(o.Object)
			if err != nil {
				return o.source.Errorf("%w", err)
			}
			if pods == nil {
				continue
			}
			for _, container := range slices.Concat(pods.Spec.InitContainers, pods.Spec.Containers) {
				images.Insert(container.Image)
			}
			for _, reference := range object.PodReferences(&pods.Spec) {
				if reference.Kind == object.KindSecret && !reference.Pull && !made.Has(reference.Name) && p.Scope == pkgformat.ScopeNamespace {
					secrets.Insert(reference.Name)
				}
			}
		}
	}
	p.Permissions.Write, p.Permissions.Secrets = sets.List(kinds), sets.List(secrets.Delete(""))
	p.Requires, p.Images = sets.List(used.Difference(defined)), sets.List(images.Delete(""))
	manifest := pkgformat.Manifest{Name: "p", Version: "1", Release: 1, Scope: p.Scope, Runtime: pkgformat.RuntimeWASM, Permissions: p.Permissions}
	if err := manifest.Validate(); err != nil {
		return fmt.Errorf("the manifests need what kpkg.yaml can't say: %w", err)
	}
	return nil
}
