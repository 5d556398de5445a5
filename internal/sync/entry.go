package sync

import (
	"cmp"
	"encoding/json"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// layEntry adds an item of `packages`, or lays it over the earlier file's entry of its name.
func (f *File) layEntry(item yamldoc.Document, overlay string, earlier []*entry, seen map[*entry]bool) error {
	var name, namespace, source, versions, pin string
	var absent, dependency bool
	var values, valuesFiles, integers, files, secrets, patches, objects, serves, without yamldoc.Document
	var use map[string]string
	err := item.Fill(yamldoc.Fields{
		"name": &name, "namespace": &namespace, "package": &source, "version": &versions, "dependency": &dependency, "absent": &absent,
		"values": &values, "valuesFiles": &valuesFiles, "integers": &integers, "files": &files, "secrets": &secrets, "patches": &patches, "objects": &objects,
		"serves": &serves, "use": &use, "pin": &pin, "without": &without,
	})
	err = cmp.Or(err, checkNamespace(item, namespace))
	if err != nil {
		return err
	}
	if name == "" && source == "" {
		return item.Errorf("an entry needs a name or a package")
	}
	if name == "" {
		location, _, _ := strings.Cut(path.Base(filepath.ToSlash(source)), "@")
		name = location
		if path.Ext(name) != "" {
			return item.Errorf("an entry for %s needs a name", source)
		}
	}
	if err := pkgformat.ValidateInstanceName(name); err != nil {
		return item.Errorf("%w", err)
	}
	e, err := f.overridden(item, earlier, name, namespace)
	switch {
	case err != nil:
		return err
	case seen[e]:
		return item.Errorf("%s is listed twice", name)
	case absent && e == nil && len(earlier) > 0:
		return item.Errorf("%s can't be absent: no earlier file lists it", name)
	case absent:
		f.entries = slices.DeleteFunc(f.entries, func(other *entry) bool { return other == e })
		return nil
	case e == nil:
		e = &entry{reader: f.reader, at: item, name: name, namespace: namespace, overlay: overlay, stray: source == "" && len(earlier) > 0}
		f.entries, source = append(f.entries, e), cmp.Or(source, name)
	}
	seen[e], e.pin = true, cmp.Or(pin, e.pin)
	if _, given := item.Member("dependency"); given {
		e.dependency = dependency
	}
	return cmp.Or(e.laySource(item, source, versions), e.layValuesFiles(valuesFiles), e.layValues(values), e.layIntegers(integers, values),
		e.deferring(e.layFiles(files)), e.laySecrets(secrets), e.layPatches(patches), e.layObjects(objects), e.layRelations(item, serves, use), e.layWithout(without))
}

// layRelations replaces an earlier file's list of namespaces, and lays the choices of providers over its choices.
func (e *entry) layRelations(item, serves yamldoc.Document, use state.Choices) error {
	if serves.Node != nil {
		e.serves = nil
		if json.Unmarshal(serves.JSON, &e.serves) != nil {
			return serves.Errorf("serves must be a list of namespaces, such as [team-a, team-b]")
		}
		if err := e.serves.Validate(); err != nil {
			return serves.Errorf("serves: %w", err)
		}
	}
	if err := use.Validate(); err != nil {
		return item.Errorf("use: %w", err)
	}
	for name, provider := range use {
		e.use = collect.With(e.use, name, provider)
	}
	return nil
}

// overridden finds the earlier entry that an item is for, if there is one. The namespace is needed only where the name isn't enough.
func (f *File) overridden(item yamldoc.Document, earlier []*entry, name, namespace string) (*entry, error) {
	matches := slices.DeleteFunc(slices.Clone(earlier), func(e *entry) bool {
		elsewhere := namespace != "" && cmp.Or(e.namespace, f.namespace) != namespace
		return e.name != name || elsewhere
	})
	switch len(matches) {
	case 0:
		return nil, nil
	case 1:
		return matches[0], nil
	}
	return nil, item.Errorf("%s lists %s in several namespaces: say which is meant", matches[0].at.File, name)
}

// laySource takes a path from the folder of the file that holds it.
func (e *entry) laySource(item yamldoc.Document, source, versions string) error {
	if source != "" {
		spec, err := e.reader.parseSource(source, item.Beside(source))
		switch {
		case err != nil:
			return item.Errorf("%w", err)
		case spec.Range != "" && versions != "":
			return item.Errorf("the version is given twice: keep it in `version`, or after the @")
		case spec.Range != "":
			source, versions = source[:strings.LastIndex(source, "@")], spec.Range
		}
		e.at, e.source, e.spec, e.versions = item, source, spec, ""
	}
	if versions == "" {
		return nil
	}
	if e.local() {
		// There is only the one version to choose, which must fit.
		if err := pkgformat.ValidateRange(versions); err != nil {
			return item.Errorf("%w", err)
		}
		e.at, e.versions = item, versions
		return nil
	}
	spec, err := repoindex.ParseAddress(e.spec.Location + "@" + versions)
	if err != nil {
		return item.Errorf("%w", err)
	}
	e.at, e.spec, e.versions = item, spec, versions
	return nil
}

// parseSource takes the name that source would have as a path.
func (r *reader) parseSource(source, name string) (repoindex.Spec, error) {
	if inSource(source) {
		return r.parseInSource(source)
	}
	path, err := r.onDisk(name)
	if !repoindex.IsPath(source, path) {
		return repoindex.ParseAddress(source)
	}
	if err != nil {
		return repoindex.Spec{}, err
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return repoindex.Spec{}, err
	}
	return repoindex.ParseSpec(absolute)
}

func (e *entry) local() bool {
	return e.spec.Kind == repoindex.SpecFile || e.spec.Kind == repoindex.SpecSource
}

// request is what the lock knows the entry by.
func (e *entry) request() string { return strings.TrimSuffix(e.source+"@"+e.versions, "@") }

// Notices returns what the user should be told about how the file's values were read.
func (f *File) Notices() []string {
	var notices []string
	for _, e := range f.entries {
		for _, edit := range e.values {
			if edit.Notice() != "" {
				notices = append(notices, e.name+": "+edit.Notice())
			}
		}
	}
	return notices
}
