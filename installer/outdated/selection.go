package outdated

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/state"
)

// Selection is the instances that an upgrade takes, and what it says of those that it passes over.
type Selection struct {
	Keys    []state.Key
	Notices []string
}

// add takes an instance if it is due. The notices name it without its namespace.
func (sel *Selection) add(s state.Summary, due bool, notices ...string) {
	if due {
		sel.Keys = append(sel.Keys, s.Key())
	}
	for _, notice := range notices {
		sel.Notices = append(sel.Notices, InNamespace(s.Namespace, notice))
	}
}

// Due selects the instances of one namespace that have an upgrade, and aren't held.
func (f Finder) Due(ctx context.Context, namespace string) (sel Selection, err error) {
	upgrades, err := f.List(ctx, namespace)
	if err := cmp.Or(err, LookupErrors(upgrades)); err != nil {
		return sel, err
	}
	for _, upgrade := range upgrades {
		due, notices := f.isDue(ctx, upgrade)
		if due {
			sel.Keys = append(sel.Keys, upgrade.Summary.Key())
		}
		sel.Notices = append(sel.Notices, notices...)
	}
	return sel, nil
}

// DueEverywhere is [Finder.Due] for all namespaces. It also passes over the instances whose source fails,
// and those that a file keeps, whose next sync would take the upgrade back.
func (f Finder) DueEverywhere(ctx context.Context) (sel Selection, err error) {
	upgrades, err := f.List(ctx, "")
	if err != nil {
		return sel, err
	}
	for _, upgrade := range upgrades {
		switch s := upgrade.Summary; {
		case s.Sync.ID != "" && upgrade.Available != "":
			sel.add(s, false, keptByFile(s))
		case s.Sync.ID != "":
		case upgrade.lookupErr != nil:
			sel.add(s, false, f.leftOut(s.Key(), upgrade.lookupErr))
		default:
			due, notices := f.isDue(ctx, upgrade)
			sel.add(s, due, notices...)
		}
	}
	return sel, nil
}

// NamedEverywhere selects every instance that has one of the names, unless it is held, unreadable or kept by a file.
func (f Finder) NamedEverywhere(ctx context.Context, names []string) (sel Selection, err error) {
	summaries, err := f.Store.Records.List(ctx, "")
	if err != nil {
		return sel, err
	}
	summaries = slices.DeleteFunc(summaries, func(s state.Summary) bool { return s.Status == state.StatusRemoved })
	for _, name := range names {
		named, err := installed.Everywhere(summaries, name)
		if err != nil {
			return sel, err
		}
		for _, s := range named {
			switch {
			case s.Sync.ID != "":
				sel.add(s, false, keptByFile(s))
			case s.Held:
				sel.add(s, false, s.Name+" is held at "+installed.ManifestOf(s).FullVersion())
			default:
				readable, notices := f.isReadable(ctx, s.Key())
				sel.add(s, readable, notices...)
			}
		}
	}
	return sel, nil
}

// isDue reports whether an upgrade that names no instance takes this one. If not, the notices say what it passes over.
func (f Finder) isDue(ctx context.Context, upgrade Upgrade) (due bool, notices []string) {
	key := upgrade.Summary.Key()
	hasWork := upgrade.Available != "" || upgrade.Summary.Operation == state.OpUpgrade
	switch {
	case upgrade.Held && upgrade.Available != "":
		notices = []string{fmt.Sprintf("%s is held at %s; %s is available", upgrade.Name, upgrade.Version, upgrade.Available)}
	case hasWork && installed.MayManage(ctx, f.Store, key):
		return f.isReadable(ctx, key)
	}
	return false, append(notices, upgrade.left...)
}

func (f Finder) isReadable(ctx context.Context, key state.Key) (readable bool, notices []string) {
	if _, err := f.Store.Read(ctx, key); state.Unreadable(err) {
		return false, []string{f.leftOut(key, err)}
	}
	return true, nil
}

func (f Finder) leftOut(key state.Key, cause error) string {
	return "warning: " + key.Name + " is left out, as " + f.Store.Redactor.Text(cause.Error())
}

func keptByFile(s state.Summary) string {
	return fmt.Sprintf("%s is left to %s, which keeps it. Move it with `kpkg lock --upgrade` and `kpkg sync`", s.Name, s.Sync)
}

// InNamespace adds to each line of a notice which namespace it is about.
func InNamespace(namespace, notice string) string {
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
