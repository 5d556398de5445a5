package resolver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
)

// A scenario is a Problem in a few lines of text. Clauses follow a line's head after commas.
//
//	db 1.0.0 2.0.0, provides sql 1.0.0     releases in the repository, with kpkg.yaml's fields or "cluster"
//	installed [NS/]NAME VERSION            a release of the repository, or one with fields of its own;
//	                                       also "of PACKAGE", "held", "local", "uses NEED [NS/]NAME"
//	ask [NS/]NAME [RANGE]                  also "of PACKAGE", "chooses NEED [NS/]NAME"
//	remove [NS/]NAME
//	external NAME [VERSION]
//	server VERSION | pre | no-recommends | no-cluster-scope
//
// The namespace defaults to "here". An installed instance uses the first that meets its requirement.
type scenario struct {
	Problem
	repo repository
}

// repository holds each package's releases, newest first.
type repository map[string][]pkgformat.Manifest

func (r repository) Releases(name string) ([]pkgformat.Manifest, error) { return r[name], nil }

func (r repository) Providers(capability string) (found []string, _ error) {
	for _, name := range sortedKeys(r) {
		if slices.ContainsFunc(r[name], func(m pkgformat.Manifest) bool { return m.Provides[capability] != "" }) {
			found = append(found, name)
		}
	}
	return found, nil
}

// parse panics on a line that it can't read.
func parse(text string) *scenario {
	s := &scenario{repo: repository{}}
	s.Source = s.repo
	for line := range strings.Lines(text) {
		clauses := strings.Split(strings.TrimSpace(line), ", ")
		if head := strings.Fields(clauses[0]); len(head) > 0 && head[0] != "#" {
			s.read(head[0], head[1:], clauses[1:])
		}
	}
	for _, dependent := range s.Installed {
		for name, versions := range dependent.Release.Requires {
			for _, p := range s.Installed {
				if _, known := dependent.Uses[name]; !known && p.Ref != dependent.Ref && reaches(p.Ref, dependent.Home) && satisfies(&p.Release, name, versions) {
					dependent.Uses[name] = p.Ref
				}
			}
		}
	}
	return s
}

func (s *scenario) read(verb string, args, clauses []string) {
	switch verb {
	case "installed":
		s.install(args[0], args[1], clauses)
	case "ask":
		s.ask(args[0], strings.Join(args[1:], " "), clauses)
	case "remove":
		s.Removing = append(s.Removing, s.instanceNamed(args[0]))
	case "external":
		s.External = append(s.External, External{args[0], strings.Join(args[1:], ""), "Helm installed it"})
	case "server":
		s.Kubernetes = semver.MustParse(args[0])
	case "pre":
		s.Prereleases = true
	case "no-recommends":
		s.NoRecommends = true
	case "no-cluster-scope":
		s.NoClusterScope = "you may not install cluster-scoped packages"
	default:
		for _, version := range args {
			m := pkgformat.Manifest{Name: verb, Version: version}
			for _, clause := range clauses {
				setField(&m, clause)
			}
			s.repo[verb] = append(s.repo[verb], m)
		}
		slices.SortFunc(s.repo[verb], func(a, b pkgformat.Manifest) int { return pkgformat.Compare(b, a) })
	}
}

func setField(m *pkgformat.Manifest, clause string) {
	field, text, _ := strings.Cut(clause, " ")
	relations := map[string]*map[string]string{"requires": &m.Requires, "recommends": &m.Recommends, "provides": &m.Provides, "conflicts": &m.Conflicts}
	switch field {
	case "cluster":
		m.Scope = pkgformat.ScopeCluster
	case "kubernetes":
		m.Kubernetes = text
	case "upgradeFrom":
		m.UpgradeFrom = text
	case "upgradeThrough":
		m.UpgradeThrough = append(m.UpgradeThrough, text)
	case "oneWay":
		m.OneWay = append(m.OneWay, text)
	default:
		if *relations[field] == nil {
			*relations[field] = map[string]string{}
		}
		name, versions, _ := strings.Cut(text, " ")
		(*relations[field])[name] = cmp.Or(versions, "*")
	}
}

func parseRef(text string) Ref {
	if namespace, name, ok := strings.Cut(text, "/"); ok {
		return Ref{namespace, name}
	}
	return Ref{"here", text}
}

// instanceNamed also finds a cluster-scoped instance.
func (s *scenario) instanceNamed(text string) Ref {
	if slices.ContainsFunc(s.Installed, func(i Instance) bool { return i.Ref == Ref{"", text} }) {
		return Ref{"", text}
	}
	return parseRef(text)
}

func packageOf(ref Ref, clauses []string) string {
	for _, clause := range clauses {
		if pkg, ok := strings.CutPrefix(clause, "of "); ok {
			return pkg
		}
	}
	return ref.Name
}

func (s *scenario) install(name, version string, clauses []string) {
	ref := parseRef(name)
	pkg := packageOf(ref, clauses)
	in := Instance{Ref: ref, Home: ref.Namespace, Release: pkgformat.Manifest{Name: pkg, Version: version}, Uses: map[string]Ref{}}
	if i := slices.IndexFunc(s.repo[pkg], func(m pkgformat.Manifest) bool { return m.Version == version }); i >= 0 {
		in.Release = s.repo[pkg][i]
	}
	in.Alternatives = func() ([]pkgformat.Manifest, error) { return s.repo[pkg], nil }
	for _, clause := range clauses {
		switch words := strings.Fields(clause); words[0] {
		case "of":
		case "held":
			in.Fixed, in.Alternatives = "it is held", nil
		case "local":
			in.Alternatives = nil
		case "uses":
			in.Uses[words[1]] = s.instanceNamed(words[2])
		default:
			setField(&in.Release, clause)
		}
	}
	if in.Release.Scope == pkgformat.ScopeCluster {
		in.Namespace, in.Home = "", in.Name
	}
	s.Installed = append(s.Installed, in)
}

func (s *scenario) ask(name, versions string, clauses []string) {
	request := Request{Ref: s.instanceNamed(name)}
	pkg := packageOf(request.Ref, clauses)
	request.Text = strings.TrimSuffix(pkg+"@"+versions, "@")
	for _, m := range s.repo[pkg] {
		if within(m.Version, versions) && (s.Prereleases || !unstable(m.Version) || unstable(versions)) {
			request.Candidates = append(request.Candidates, m)
		}
	}
	installed := slices.ContainsFunc(s.Installed, func(i Instance) bool { return i.Ref == request.Ref })
	if !installed && len(request.Candidates) > 0 && request.Candidates[0].Scope == pkgformat.ScopeCluster {
		request.Namespace = ""
	}
	for _, clause := range clauses {
		if words := strings.Fields(clause); words[0] == "chooses" {
			request.Chosen = collect.With(request.Chosen, words[1], parseRef(words[2]))
		}
	}
	request.Home = cmp.Or(request.Namespace, request.Name)
	s.Requests = append(s.Requests, request)
}

// outcome words all that Solve returns, a choice to a line.
func outcome(solution Solution, err error) string {
	if err != nil {
		return err.Error() + "\n"
	}
	show := func(ref Ref) string { return strings.TrimPrefix(ref.Namespace+"/"+ref.Name, "here/") }
	var text strings.Builder
	for _, c := range solution.Choices {
		verb := "keep"
		if c.New {
			verb = "add"
		} else if c.Changed {
			verb = "change"
		}
		fmt.Fprintf(&text, "%s %s %s", verb, show(c.Ref), c.Release.Version)
		for _, name := range sortedKeys(c.Uses) {
			fmt.Fprintf(&text, ", %s=%s", name, show(c.Uses[name]))
			if !slices.Contains(c.After, c.Uses[name]) {
				text.WriteString(" (not waited for)")
			}
		}
		for _, name := range c.External {
			fmt.Fprintf(&text, ", %s is external", name)
		}
		text.WriteString("\n")
	}
	for _, note := range solution.Skipped {
		fmt.Fprintf(&text, "note: %s\n", note)
	}
	return cmp.Or(text.String(), "nothing\n")
}
