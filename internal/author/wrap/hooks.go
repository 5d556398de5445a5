package wrap

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/installer/object"
)

const hookAnnotation = object.HookAnnotation

// hook is when Helm makes an object in an install. The zero value is for an ordinary one.
type hook struct {
	phase  phase
	weight int
}

type phase int

const (
	preInstall  phase = -1
	postInstall phase = 1
)

var phaseNames = map[phase]string{preInstall: "pre-install", 0: "objects", postInstall: "post-install"}

func (h hook) compare(other hook) int {
	return cmp.Or(cmp.Compare(h.phase, other.phase), cmp.Compare(h.weight, other.weight))
}

// takeHooks makes ordinary objects of Helm's install hooks, and drops its other hooks.
func (p *Package) takeHooks(objects []*manifest) []*manifest {
	var kept, installs, tests, others []*manifest
	for _, o := range objects {
		annotations := o.GetAnnotations()
		events := strings.FieldsFunc(strings.ToLower(annotations[hookAnnotation]), func(r rune) bool { return r == ',' || r == ' ' })
		switch {
		case len(events) == 0:
			kept = append(kept, o)
			continue
		case slices.Contains(events, "pre-install"):
			o.hook.phase = preInstall
		case slices.Contains(events, "post-install"):
			o.hook.phase = postInstall
		case strings.HasPrefix(events[0], "test"):
			tests = append(tests, o)
			continue
		default:
			others = append(others, o)
			continue
		}
		o.hook.weight, _ = strconv.Atoi(annotations[hookAnnotation+"-weight"]) // to Helm too, a bad one is 0
		o.dropKeys([]string{hookAnnotation}, "metadata", "annotations")
		if o.kind() == object.KindJob {
			// A Job that has deleted itself would be made again by every run.
			o.drop("spec.ttlSecondsAfterFinished")
		}
		kept, installs = append(kept, o), append(installs, o)
	}
	p.noteAbout(tests, "left out Helm's tests: %s")
	p.noteAbout(others, "left out Helm's hooks for upgrade, rollback or deletion: %s; if they matter, write them as Upgrade or Uninstall code")
	p.noteAbout(installs, "Helm's install hooks keep their order, but stay afterwards, and a Job runs again only when it changes: %s")
	return kept
}

type stage struct {
	name    string
	objects []*manifest
}

// inStages cuts the objects where Helm would wait for a hook, and before the post-install hooks. There is always one stage.
func inStages(objects []*manifest) []stage {
	definitions, rest := split(objects, func(o *manifest) bool { return o.kind() == object.KindCRD || o.kind() == object.KindNamespace })
	slices.SortStableFunc(rest, func(a, b *manifest) int { return a.hook.compare(b.hook) })
	stages := []stage{{phaseNames[0], definitions}}
	running := false
	for i, o := range rest {
		if i > 0 {
			awaitsEarlierHook := running && rest[i-1].hook != o.hook
			beginsPostInstall := o.hook.phase == postInstall && rest[i-1].hook.phase != postInstall
			if awaitsEarlierHook || beginsPostInstall {
				stages, running = append(stages, stage{}), false
			}
		}
		last := &stages[len(stages)-1]
		last.name, last.objects = phaseNames[o.hook.phase], append(last.objects, o)
		runsPod := o.kind() == object.KindJob || o.kind() == object.KindPod
		if o.hook.phase != 0 && runsPod {
			running = true
		}
	}
	return stages
}
