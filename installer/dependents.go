package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// exportsOf is what a provider has for its dependents at one time.
type exportsOf struct {
	own      state.Output
	bindings []state.Binding
}

func (e exportsOf) offer(dependent state.Binding) binding.Offer {
	offer := binding.Offer{Exports: e.own.Exports}
	if i := slices.IndexFunc(e.bindings, dependent.IsFor); i >= 0 {
		offer.Binding = e.bindings[i].Output
	}
	return offer
}

// differ reports whether any dependent may see other exports.
func (e exportsOf) differ(other exportsOf) bool {
	return slices.ContainsFunc(slices.Concat([]state.Binding{{}}, e.bindings), func(dependent state.Binding) bool {
		return len(inspect.ExportChange{Before: e.offer(dependent), After: other.offer(dependent)}.Changed()) > 0
	})
}

func installedExports(m *plan.Member) exportsOf {
	return exportsOf{m.Change.Current.Output, m.Change.Record.Bindings}
}

// plannedExports takes them to stay as they are if the plan couldn't follow the program to its end.
func plannedExports(m *plan.Member) exportsOf {
	if m.CutShort {
		return installedExports(m)
	}
	planned := exportsOf{state.Output{Exports: m.Result.Exports}, slices.Clone(m.Change.Record.Bindings)}
	for i, binding := range planned.bindings {
		if made, isBound := m.Bindings[binding.Dependent]; isBound {
			planned.bindings[i] = made
		}
	}
	return planned
}

func replacesRevision(m *plan.Member) bool { return m.Change.Current != nil && m.Change.Target != nil }

// plannedAdvice has a notice for each dependent that the plan doesn't run again, and that would change if it were.
func (in *Installer) plannedAdvice(ctx context.Context, p *plan.Plan, set installed.Set) []string {
	var notices []string
	for _, m := range p.Changing() {
		if replacesRevision(m) {
			notices = append(notices, in.adviseDependents(ctx, p, m, plannedExports(m), set)...)
		}
	}
	return notices
}

// lateAdvice is plannedAdvice for the exports that only the real run has shown. The transaction has committed, so nothing here fails it.
func (in *Installer) lateAdvice(ctx context.Context, p *plan.Plan, m *plan.Member, record *state.Record) []string {
	if !replacesRevision(m) || record.Current() == nil {
		return nil
	}
	if !m.CutShort && !m.Approval.Provisional {
		return nil
	}
	key := m.Change.Key
	output, err := in.store.Records.Output(ctx, record, record.Current())
	actual := exportsOf{output, record.Bindings}
	if err != nil || !plannedExports(m).differ(actual) {
		return nil
	}
	set, err := installed.List(ctx, in.store, installed.Place{Namespace: m.Change.Namespace}, key.ClusterScoped() || len(m.Change.Relations.Serves) > 0)
	if err != nil {
		in.report.Warn(key.Name, "its exports have changed, and its dependents can't be listed: "+err.Error())
	}
	return slices.DeleteFunc(in.adviseDependents(ctx, p, m, actual, set), func(notice string) bool { return slices.Contains(p.Notices, notice) })
}

func (in *Installer) adviseDependents(ctx context.Context, p *plan.Plan, m *plan.Member, after exportsOf, set installed.Set) []string {
	provider, before := m.Change.Key, installedExports(m)
	if !before.differ(after) {
		return nil
	}
	dependents := slices.DeleteFunc(slices.Clone(set.Summaries), func(s state.Summary) bool {
		member := p.Member(s.Key())
		takenCareOf := member != nil && member.Change.Op != state.OpBind
		return takenCareOf || !installed.IsPresent(s) || !slices.Contains(s.Relations.AllProviders(), provider)
	})
	notices := make([]string, len(dependents))
	_ = parallel.Each(ctx, dependents, func(i int, dependent state.Summary) error { // only a cancellation fails it
		bound := state.NewBinding(provider, dependent.Key(), dependent.Namespace)
		notices[i] = in.advise(ctx, dependent, inspect.ExportChange{Provider: provider, Before: before.offer(bound), After: after.offer(bound)})
		return nil
	})
	return slices.DeleteFunc(notices, func(notice string) bool { return notice == "" })
}

// advise returns what the user should do about a dependent, if anything.
func (in *Installer) advise(ctx context.Context, dependent state.Summary, change inspect.ExportChange) string {
	changed := change.Changed()
	if len(changed) == 0 {
		return ""
	}
	provider, command := change.Provider.Name, fmt.Sprintf("kpkg reinstall %s -n %s", dependent.Name, dependent.Namespace)
	reaction, cause := in.Inspector().React(ctx, dependent.Key(), change)
	why := ""
	if cause != nil {
		why, _, _ = strings.Cut(in.redact(cause).Error(), "\n")
	}
	switch reaction {
	case inspect.Outdated:
		return fmt.Sprintf("What %s exports changes. For %s to take that up, run `%s` afterwards.", provider, dependent.Name, command)
	case inspect.Broken:
		return fmt.Sprintf("warning: what %s exports changes, and the program of %s fails with that: %s", provider, dependent.Name, why)
	case inspect.Unknown:
		return fmt.Sprintf("These exports of %s change: %s. Whether %s uses them is not known, as %s. To find out, run `%s --dry-run` afterwards.",
			provider, message.Shorten(strings.Join(changed, ", "), 200), dependent.Name, why, command)
	}
	return ""
}
