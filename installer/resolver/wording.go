package resolver

import (
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/pkgformat"
)

// hint is what to try next. Of a failure's hints, the first with the highest worth is shown.
type hint struct {
	worth int
	text  string
}

const (
	toLook   = iota + 1 // it only shows more
	toRemove            // it would work, at a price
	toGuess             // it may work
	toFix               // it lifts the obstacle
)

var verbs = map[kind]string{requires: "requires", recommends: "recommends", conflicts: "conflicts with"}

// describe words a group of like rules from a proof. The line is empty if it would only be noise.
func (r *round) describe(group, proof []*rule) (string, hint) {
	first := group[0]
	subject, v := first.subject, first.subject.v
	var ranges []string
	for _, rule := range slices.Backward(group) {
		subject.values = subject.values.or(rule.subject.values)
		if text := rule.need.versions + rule.detail; !slices.Contains(ranges, text) {
			ranges = append(ranges, text)
		}
	}
	if first.kind > conflicts {
		return r.describeExclusion(first, subject, abridge(ranges, " or "), proof)
	}
	n := first.need
	if first.detail == "" {
		n.versions = abridge(ranges, " or ")
	}
	line := fmt.Sprintf("%s %s %s %s", r.label(v.Ref), r.span(subject), verbs[first.kind], n)
	h := hint{toLook, "See which versions there are: kpkg info " + v.pkg}
	if v.request == nil && v.instance != nil && subject.values.has(0) {
		line = fmt.Sprintf("%s %s (installed) %s %s", r.label(v.Ref), r.span(subject), verbs[first.kind], n)
		h = r.removal(v)
	}
	switch {
	case first.kind != conflicts:
		if gap, better := r.gap(first); gap != "" {
			return line + ", but " + gap, better
		}
	case len(first.options) == 0:
		return line + ", which is already there: " + first.detail, hint{toRemove, "Remove " + n.name + " by the means that installed it, or choose another package"}
	default:
		other := first.options[0].not()
		if other.v.Name != n.name || other.v.pkg != n.name {
			line += fmt.Sprintf(", which %s provides", strings.TrimSpace(r.label(other.v.Ref)+" "+r.span(other)))
		} else if other.v.request == nil && other.v.instance != nil && other.values.has(0) {
			line += fmt.Sprintf(", and %s %s is installed", r.label(other.v.Ref), other.v.instance.Release.Version)
		}
		if other.v.request == nil && other.v.instance != nil {
			h = r.removal(other.v)
		} else if v.request != nil && other.v.request != nil {
			h = hint{toRemove, fmt.Sprintf("Ask for only one of %s and %s, or for other versions", v.Name, other.v.Name)}
		}
	}
	return line, h
}

func (r *round) removal(v *variable) hint {
	return hint{toRemove, fmt.Sprintf("If you can do without %s, remove it first: %s", v.Name, r.command("remove", v.Ref, ""))}
}

func usePrerelease(m *pkgformat.Manifest) hint {
	return hint{toFix, fmt.Sprintf("To use it, ask for it by its version: kpkg install %s@%s", m.Name, m.Version)}
}

// gap says why nothing at all could meet a rule, or not the package that it names.
func (r *round) gap(rule *rule) (string, hint) {
	n, home := rule.need, rule.subject.v.home
	declare := "If it is there without kpkg, say so with --provided " + n.name
	look := hint{toLook, "See which versions there are: kpkg info " + n.name}
	hopeless := !slices.ContainsFunc(rule.options, func(l literal) bool { return !l.values.empty() })
	for _, provider := range r.serving(home, n) {
		if hopeless && r.removing[provider.Ref] {
			return r.label(provider.Ref) + " is being removed", hint{toFix, "Keep " + provider.Name + ", or remove what needs it too"}
		}
	}
	if !rule.standing {
		for _, pkg := range r.providers[n.name] {
			for i := range r.releases[pkg] {
				m, ref := &r.releases[pkg][i], Ref{home, pkg}
				if !ref.fitsScope(m) {
					ref.Namespace = ""
				}
				switch holder := r.byRef[ref]; {
				case !r.meets(m, n):
				case holder != nil && holder.pkg != pkg:
					return fmt.Sprintf("the name %s is taken by an instance of %s", pkg, holder.pkg),
						hint{toFix, fmt.Sprintf("Install it under another name first: kpkg install %s --name NAME", pkg)}
				case hopeless && r.isPrerelease(m) && !r.Prereleases && !namesPrerelease(n.versions):
					return fmt.Sprintf("%s %s is a prerelease", pkg, m.Version), usePrerelease(m)
				}
			}
		}
	}
	if !hopeless {
		return "", hint{}
	}
	var known []string
	for _, option := range rule.options {
		v := option.v
		text := fmt.Sprintf("%s has only %s", r.label(v.Ref), r.span(literal{v, v.all}))
		switch {
		case v.request != nil:
			text = fmt.Sprintf("you asked for %s %s", r.label(v.Ref), r.span(literal{v, v.all}))
		case v.pkg != n.name:
			text = fmt.Sprintf("no version of %s provides that", r.label(v.Ref))
		case v.instance != nil && v.instance.Alternatives == nil:
			text = fmt.Sprintf("%s is at %s and did not come from a repository", r.label(v.Ref), v.instance.Release.Version)
		case v.instance != nil:
			text = fmt.Sprintf("%s is at %s and its origin has nothing that fits", r.label(v.Ref), v.instance.Release.Version)
		}
		known = append(known, text)
		if len(known) == 1 {
			look.text = "See which versions there are: kpkg info " + v.pkg
			if v.request == nil && v.instance != nil && v.instance.Alternatives == nil {
				look = hint{toGuess, fmt.Sprintf("Install a build of %s that fits first", v.pkg)}
			}
		}
	}
	for _, e := range r.External {
		if e.Name == n.name && r.external(n) == nil {
			if known == nil {
				look = hint{toGuess, fmt.Sprintf("Replace that %s with a version that fits, or add a repository that has one", e.Name)}
			}
			known = append(known, fmt.Sprintf("the %s that is already there is %s", e.Name, e.Version))
		}
	}
	switch {
	case rule.standing && rule.subject.v.request == nil:
		return abridge(known, ", and "), r.removal(rule.subject.v)
	case known != nil:
		return abridge(known, ", and "), look
	}
	return "no repository has it", hint{toGuess, "Add a repository that has it: kpkg repo add NAME oci://HOST/PATH\n" + declare}
}

func (r *round) describeExclusion(first *rule, subject literal, ranges string, proof []*rule) (string, hint) {
	v, name := subject.v, r.label(subject.v.Ref)
	// Speak of the releases that something wanted, if anything did.
	wanted := literal{v, make(set, len(v.all))}
	for _, other := range proof {
		for _, option := range other.options {
			if option.v == v {
				wanted.values = wanted.values.or(option.values.and(subject.values))
			}
		}
	}
	if !wanted.values.empty() {
		subject = wanted
	} else if first.kind == older || first.kind == prerelease {
		return "", hint{}
	}
	releases, best := name+" "+r.span(subject), v.values[subject.values.first()].release
	switch first.kind {
	case noClusterScope:
		return fmt.Sprintf("%s is cluster-scoped, and %s", name, first.detail),
			hint{toFix, "Ask an administrator to run: kpkg install " + v.pkg}
	case kubernetes:
		return fmt.Sprintf("%s needs Kubernetes %s, and the cluster runs %s", releases, ranges, r.server()),
			hint{toGuess, "Upgrade the cluster, or look for another version: kpkg info " + v.pkg}
	case otherScope:
		return releases + " has another scope than the instance", hint{toRemove, "Install it as a new instance: kpkg install " + v.pkg + " --name NAME"}
	}
	at := v.instance.Release.Version
	switch first.kind {
	case fixed:
		h := hint{toGuess, fmt.Sprintf("Have %s changed first, or choose versions that fit it", name)}
		if strings.Contains(first.detail, "held") {
			h = hint{toFix, "To let it change: " + r.command("unhold", v.Ref, "")}
		}
		return fmt.Sprintf("%s stays at %s: %s", name, at, first.detail), h
	case elsewhere:
		return fmt.Sprintf("%s stays at %s: it is in another namespace", name, at),
			hint{toGuess, "Upgrade it first: " + r.command("upgrade", v.Ref, "")}
	case older:
		return fmt.Sprintf("%s is at %s, and is not downgraded unless you ask", name, at),
			hint{toGuess, "To downgrade it: " + r.command("downgrade", v.Ref, best.Version)}
	case prerelease:
		return releases + " is a prerelease", hint{toFix, "To upgrade to it: " + r.upgradeWith(v, best)}
	case otherMajor:
		return fmt.Sprintf("%s is at %s, and keeps its major version unless you ask", name, at),
			hint{toFix, "To upgrade it: " + r.upgradeWith(v, best)}
	case oneWay:
		return fmt.Sprintf("%s is at %s, and crosses the one-way boundary at %s only if you ask", name, at, ranges),
			hint{toFix, "To upgrade it: " + r.upgradeWith(v, best)}
	case upgradeThrough:
		return fmt.Sprintf("%s can be reached only through %s, and %s is installed", releases, ranges, at),
			hint{toFix, "To go through the versions in between: " + r.command("upgrade", v.Ref, best.Version)}
	}
	return fmt.Sprintf("%s upgrades only from %s, and %s is installed", releases, ranges, at), r.stepTowards(v, best)
}

// upgradeWith adds the installed requests to the command, since an upgrade
// that they force may be impossible without them.
func (r *round) upgradeWith(v *variable, m *pkgformat.Manifest) string {
	command := r.command("upgrade", v.Ref, m.Version)
	for _, other := range r.variables[:len(r.Requests)] {
		if target := other.values[0]; other.instance != nil && !target.current && len(r.Requests) == 1 && len(r.homes) == 1 && r.label(v.Ref) == v.Name {
			command += " " + other.Name + "@" + target.release.Version
		}
	}
	return command
}

// stepTowards names the newest version that can be reached now and that leads
// to the target, or failing that, nearer to it.
func (r *round) stepTowards(v *variable, target *pkgformat.Manifest) hint {
	// The hint does without the origin's list if that can't be had.
	releases, _ := r.alternativesOf(v.instance)
	if v.request != nil {
		releases = slices.Concat(releases, v.request.Candidates)
	}
	at := v.instance.Release.Version
	for _, direct := range []bool{true, false} {
		for i := range releases {
			m := &releases[i]
			between := r.compareVersions(at, m.Version) < 0 && r.compareVersions(m.Version, target.Version) < 0
			allowed := r.Prereleases || !r.isPrerelease(m)
			leadsOn := !direct || target.UpgradesFrom(m.Version)
			if between && allowed && m.UpgradesFrom(at) && leadsOn {
				return hint{toFix, fmt.Sprintf("Go through %s first: %s", m.Version, r.command("upgrade", v.Ref, m.Version))}
			}
		}
	}
	return hint{toGuess, "Upgrade to such a version first: " + r.command("upgrade", v.Ref, "'"+target.UpgradeFrom+"'")}
}
