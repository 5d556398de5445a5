package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// wideUpgrade is what an upgrade of every namespace takes, and what it says of the rest.
type wideUpgrade struct {
	keys     []state.Key
	requests []UpgradeRequest
	notices  []string
}

// add takes an instance if it is due. The notices name it without its namespace.
func (w *wideUpgrade) add(s state.Summary, request UpgradeRequest, due bool, notices ...string) {
	if due {
		w.keys, w.requests = append(w.keys, s.Key()), append(w.requests, request)
	}
	for _, notice := range notices {
		w.notices = append(w.notices, inNamespace(s.Namespace, notice))
	}
}

// inNamespace adds to each line of a notice which namespace it is about.
func inNamespace(namespace, notice string) string {
	if notice == "" {
		return ""
	}
	if rest, isWarning := strings.CutPrefix(notice, "warning: "); isWarning {
		return "warning: in namespace " + namespace + ", " + rest
	}
	lines := strings.Split(notice, "\n")
	for i, line := range lines {
		lines[i] = "In namespace " + namespace + ", " + line
		if endsWithCommand := strings.Contains(line, ": kpkg "); endsWithCommand {
			lines[i] += " -n " + namespace
		}
	}
	return strings.Join(lines, "\n")
}

// UpgradeEverywhere is [Installer.Upgrade] for all namespaces, where a name means every instance that has it.
// It passes over those that are held, and those that a file keeps, whose next sync would take the upgrade back.
func (in *Installer) UpgradeEverywhere(ctx context.Context, place installed.Place, requests []UpgradeRequest) (*plan.Plan, error) {
	var wide wideUpgrade
	var err error
	if len(requests) == 0 {
		err = in.addAllDue(ctx, &wide)
	} else {
		err = in.addNamed(ctx, &wide, requests)
	}
	if err != nil {
		return nil, err
	}
	instances, err := in.store.LoadEach(ctx, wide.keys)
	if err != nil {
		return nil, err
	}
	goals := make([]*choose.Goal, len(instances))
	var namespaces []string
	for i, inst := range instances {
		goals[i], err = in.moveGoal(ctx, inst, wide.requests[i], state.OpUpgrade)
		if err != nil {
			return nil, fmt.Errorf("in namespace %s: %w", inst.Namespace, err)
		}
		goals[i].Notice = inNamespace(inst.Namespace, goals[i].Notice)
		namespaces = collect.Union(namespaces, []string{inst.Namespace})
	}
	if len(namespaces) > 0 {
		place = installed.Place{Namespace: namespaces[0], Others: namespaces[1:]}
	}
	p, err := in.resolve(ctx, place, goals, nil)
	if err == nil {
		p.Notices = append(p.Notices, wide.notices...)
	}
	return p, err
}

func (in *Installer) addAllDue(ctx context.Context, wide *wideUpgrade) error {
	upgrades, err := in.Upgrades(ctx, "")
	if err != nil {
		return err
	}
	for _, upgrade := range upgrades {
		s, request := upgrade.Summary, UpgradeRequest{Name: upgrade.Name}
		switch {
		case s.Sync.ID != "" && upgrade.Available != "":
			wide.add(s, request, false, keptByFile(s))
		case s.Sync.ID != "":
		case upgrade.lookupErr != nil:
			wide.add(s, request, false, in.leftOut(s.Key(), upgrade.lookupErr))
		default:
			due, notices := in.isDue(ctx, upgrade)
			wide.add(s, request, due, notices...)
		}
	}
	return nil
}

func (in *Installer) addNamed(ctx context.Context, wide *wideUpgrade, requests []UpgradeRequest) error {
	summaries, err := in.store.Records.List(ctx, "")
	if err != nil {
		return err
	}
	summaries = slices.DeleteFunc(summaries, func(s state.Summary) bool { return s.Status == state.StatusRemoved })
	for _, request := range requests {
		named, err := installed.Everywhere(summaries, request.Name)
		if err != nil {
			return err
		}
		for _, s := range named {
			switch {
			case s.Sync.ID != "":
				wide.add(s, request, false, keptByFile(s))
			case s.Held:
				wide.add(s, request, false, s.Name+" is held at "+installed.ManifestOf(s).FullVersion())
			default:
				readable, notices := in.isReadable(ctx, s.Key())
				wide.add(s, request, readable, notices...)
			}
		}
	}
	return nil
}

func keptByFile(s state.Summary) string {
	return fmt.Sprintf("%s is left to %s, which keeps it. Move it with `kpkg lock --upgrade` and `kpkg sync`", s.Name, s.Sync)
}
