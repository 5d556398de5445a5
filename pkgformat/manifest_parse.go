package pkgformat

import (
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// ParseManifest reads kpkg.yaml and fills in its defaults. File is for messages.
func ParseManifest(file string, data []byte) (Manifest, error) {
	if len(data) > maxManifestFileBytes {
		return Manifest{}, fmt.Errorf("%s is larger than the limit of %s", file, message.Size(maxManifestFileBytes))
	}
	roots, source, err := yamldoc.ReadNodes(file, data)
	switch {
	case err != nil:
		return Manifest{}, err
	case len(roots) == 0:
		return Manifest{}, fmt.Errorf("%s is empty: it needs at least a name and a version", file)
	case len(roots) > 1:
		return Manifest{}, source.Errorf(roots[1].Line, "a second document starts here: a package has only one")
	}
	m := Manifest{Release: 1, Scope: ScopeNamespace, Runtime: RuntimeWASM}
	lines, err := source.Fill(roots[0], m.fields())
	if err != nil {
		return Manifest{}, err
	}
	for _, field := range []string{"name", "version"} {
		if lines[field] == 0 {
			return Manifest{}, source.Errorf(roots[0].Line, "%s is missing: a package needs a name and a version", field)
		}
	}
	if bad, ok := errors.AsType[*fieldError](m.settleRuntime(lines)); ok {
		return Manifest{}, source.Errorf(lines[bad.field], "%v", bad.err)
	}
	m.Version = strings.TrimPrefix(m.Version, "v")
	if bad, ok := errors.AsType[*fieldError](m.Validate()); ok {
		return Manifest{}, source.Errorf(lines[bad.field], "%v", bad)
	}
	return m, nil
}

// settleRuntime sets the runtime that a chart or manifests imply, and refuses the fields that contradict it.
func (m *Manifest) settleRuntime(lines map[string]int) error {
	switch {
	case m.Program != "" && m.Runtime == RuntimeNative:
		return &fieldError{"program", errors.New("program names a WASI module, so the runtime can't be native: remove one of the two")}
	case m.Runtime.Declarative():
		return &fieldError{"runtime", fmt.Errorf("runtime must be wasm or native: for this, write `%s: PATH` instead", m.Runtime)}
	case m.Release < 1:
		return &fieldError{"release", errors.New("release: must be 1 or more")}
	case m.Chart != "":
		m.Runtime = RuntimeChart
	case m.Manifests != "":
		m.Runtime = RuntimeManifests
	default:
		return nil
	}
	for _, field := range []string{"program", "runtime", "chart", "manifests", "permissions", "optional", "suggests"} {
		if lines[field] != 0 && field != string(m.Runtime) {
			return &fieldError{field, fmt.Errorf("%s doesn't go with %s, which takes the place of a program: remove one of the two", field, m.Runtime)}
		}
	}
	return nil
}

func (m *Manifest) fields() yamldoc.Fields {
	p := &m.Permissions
	return yamldoc.Fields{
		"name": &m.Name, "version": &m.Version, "release": &m.Release,
		"summary": &m.Summary, "description": &m.Description, "license": &m.License, "homepage": &m.Homepage, "keywords": &m.Keywords,
		"scope": (*string)(&m.Scope), "runtime": (*string)(&m.Runtime), "program": &m.Program, "chart": &m.Chart, "manifests": &m.Manifests,
		"severalInstances": &m.SeveralInstances, "kubernetes": &m.Kubernetes, "upgradeFrom": &m.UpgradeFrom, "upgradeThrough": &m.UpgradeThrough, "oneWay": &m.OneWay,
		"requires": &m.Requires, "recommends": &m.Recommends, "optional": &m.Optional, "suggests": &m.Suggests,
		"provides": &m.Provides, "conflicts": &m.Conflicts,
		"permissions": yamldoc.Fields{"read": &p.Read, "write": &p.Write, "exec": &p.Exec, "secrets": &p.Secrets},
	}
}
