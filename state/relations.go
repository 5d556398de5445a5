package state

import (
	"encoding/json"
	"maps"
	"slices"
)

// Relations says how a revision stands to other instances. It is part of the summary, so resolving reads no record.
type Relations struct {
	Requires   map[string]string `json:"requires,omitempty"`
	Recommends map[string]string `json:"recommends,omitempty"`
	Suggests   map[string]string `json:"suggests,omitempty"`
	Provides   map[string]string `json:"provides,omitempty"`
	Conflicts  map[string]string `json:"conflicts,omitempty"`
	// Uses maps each requirement and recommendation to the instance that meets it.
	Uses map[string]Key `json:"uses,omitempty"`
	// Suggested is the same for the suggestions that were met. Those instances may have been removed since.
	Suggested map[string]Key `json:"suggested,omitempty"`
	// Serves is a copy of the input's.
	Serves Consent `json:"serves,omitempty"`
	// Declared maps what the user said is there without kpkg to its version, which may be empty.
	Declared map[string]string `json:"declared,omitempty"`
	// SharedCRDs names the CRDs of others that its chart uses, so that a purge of their owner leaves them.
	SharedCRDs []string `json:"sharedCRDs,omitempty"`
	// Exports is set for a cluster-scoped instance, whose dependents may not read its record.
	Exports map[string]json.RawMessage `json:"exports,omitempty"`
}

// Providers returns the instances in Uses, sorted.
func (r Relations) Providers() []Key {
	return slices.Compact(slices.SortedFunc(maps.Values(r.Uses), Key.Compare))
}

// Met returns the entries of Uses and of Suggested.
func (r Relations) Met() map[string]Key { return merged(r.Uses, r.Suggested) }

// AllProviders returns the instances in Uses and in Suggested, sorted.
func (r Relations) AllProviders() []Key { return Relations{Uses: r.Met()}.Providers() }

// Uses reports whether the installed revision, or a pending one, uses a provider.
func (r *Record) Uses(provider Key) bool {
	revisions := []*Revision{r.Current()}
	if r.Pending != nil {
		revisions = append(revisions, r.Pending.Target)
	}
	return slices.ContainsFunc(revisions, func(revision *Revision) bool {
		return revision != nil && slices.Contains(revision.Relations.AllProviders(), provider)
	})
}

// merged returns the entries of both maps. The later one wins.
func merged(earlier, later map[string]Key) map[string]Key {
	all := map[string]Key{}
	maps.Copy(all, earlier)
	maps.Copy(all, later)
	return all
}

// relations returns those of the installed revision. What a pending one uses counts too, so that it isn't removed meanwhile.
func (r *Record) relations() Relations {
	var relations Relations
	if latest := r.Latest(); latest != nil {
		relations = latest.Relations
	}
	if r.Pending == nil || r.Pending.Target == nil {
		return relations
	}
	if !r.Installed {
		return r.Pending.Target.Relations
	}
	relations.Uses = merged(r.Pending.Target.Relations.Uses, relations.Uses)
	relations.Suggested = merged(r.Pending.Target.Relations.Suggested, relations.Suggested)
	return relations
}
