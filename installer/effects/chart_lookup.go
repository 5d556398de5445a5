package effects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/collect"
)

// lookup answers a template's `lookup`. What doesn't exist, or may not be shown, is nil.
func (h *host) lookup(ctx context.Context, question rendering.Lookup) (json.RawMessage, error) {
	if h.chart.offline {
		return nil, nil
	}
	resource, err := h.runner.Cluster.Resource(ctx, question.APIVersion, question.Kind)
	if errors.Is(err, cluster.ErrNotServed) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("the chart looks up a %.60s: %w", question.Kind, err)
	}
	target := object.Target{Resource: resource, Namespace: resource.ID(question.Namespace, "").Namespace, Name: question.Name}
	lacksNamespace := resource.Namespaced && target.Namespace == "" && target.Name != ""
	if lacksNamespace || object.CheckPathSegments(target.Namespace, target.Name) != nil || object.IsKpkgState(target.ID()) {
		return nil, nil
	}
	what := h.describeLookup(target)
	objects, err := h.readForChart(ctx, target, what)
	if err != nil {
		return nil, fmt.Errorf("the chart looks up %s: %w", what, err)
	}
	h.backend.LookedUp(what)

	items := []json.RawMessage{}
	for _, obj := range objects {
		if !h.showsToChart(obj, question) {
			continue
		}
		encoded, err := encodeForProgram(obj)
		if err != nil || target.Name != "" {
			return encoded, err
		}
		items = append(items, encoded)
	}
	if target.Name != "" {
		return nil, nil
	}
	return json.Marshal(struct {
		APIVersion string            `json:"apiVersion"`
		Kind       string            `json:"kind"`
		Items      []json.RawMessage `json:"items"`
	}{resource.APIVersion(), resource.Kind + "List", items})
}

func (h *host) describeLookup(target object.Target) string {
	what := target.ID().String()
	if target.Name == "" {
		what = "each " + target.Resource.Kind
	}
	switch {
	case !target.Resource.Namespaced || target.Namespace == h.inst.Namespace:
		return what
	case target.Namespace == "":
		return what + " in all namespaces"
	}
	return what + " in namespace " + target.Namespace
}

// readForChart fails if the user may not read: taken for absent, a Secret would be given a new password.
func (h *host) readForChart(ctx context.Context, target object.Target, what string) ([]*object.Object, error) {
	if err := h.code.MayRead(h.scope, target); err != nil {
		return nil, err
	}
	if err := h.backend.BeforeAccess(Access{Target: target, What: "look up " + what, Reveals: true}); err != nil {
		return nil, err
	}
	if target.Name != "" {
		obj, err := h.backend.Get(ctx, target)
		if obj == nil {
			return nil, err
		}
		return []*object.Object{obj}, err
	}
	objects, err := h.backend.List(ctx, cluster.Query{Resource: target.Resource, Namespace: target.Namespace})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return objects, err
}

func (h *host) showsToChart(obj *object.Object, question rendering.Lookup) bool {
	c, id, own := h.chart, object.IDOf(obj), h.inst.Owns(obj)
	switch {
	case object.IsKpkgState(id), own && h.madeByThisRendering(obj):
		return false
	case object.Is(obj, object.KindSecret) && !own && !h.givesSecret(obj, question):
		if question.Name != "" {
			c.withheld[id] = obj
		}
		return false
	case object.Is(obj, object.KindSecret):
		h.redactor.AddSecret(obj, !own && c.takesOver == nil)
	}
	if own || h.runner.Adopt {
		c.Output.Saw = collect.Union(c.Output.Saw, []object.ID{id})
	}
	return true
}

// madeByThisRendering reports whether one of the instance's objects came from the very rendering that is now being repeated, by an
// unchanged install or a resumed change. Shown it, a chart could render something else: often it leaves out a Secret that it finds.
func (h *host) madeByThisRendering(obj *object.Object) bool {
	id := object.IDOf(obj)
	// A password that someone has changed by hand is for the chart to find.
	holdsSettings := object.Is(obj, object.KindSecret) || object.Is(obj, object.KindConfigMap)
	if holdsSettings && ssa.IsEdited(obj, h.inst.Scope) {
		return false
	}
	if repeats := h.chart.Repeats; repeats != nil {
		return !slices.Contains(repeats.Saw, id)
	}
	earlier := h.inst.Record.Pending
	if earlier == nil || !slices.Contains(earlier.Touched, id) {
		return false
	}
	installed, _ := h.inst.InstalledIDs() // a bad record is reported where its objects are used
	adopted, _ := object.DecodeIDs(earlier.Adopted)
	return !slices.Contains(slices.Concat(installed, adopted), id) && h.journal.Record().KeptObject(id) == nil
}

// givesSecret reports whether a chart may see a Secret that is not the instance's.
func (h *host) givesSecret(obj *object.Object, question rendering.Lookup) bool {
	c, id := h.chart, object.IDOf(obj)
	ofHelmRelease := c.takesOver != nil && helm.ReleaseOf(obj) == c.takesOver.Release
	if ofHelmRelease || c.claimed.Has(id) {
		return true
	}
	// A program writes its chart's values itself, so they prove nothing.
	if !h.code.Declarative {
		return h.secretGiven(id)
	}
	namedAtHome := question.InValues && id.Namespace == h.inst.Namespace
	return namedAtHome || question.InUsersValues
}

// renderedSecrets returns the Secrets among a rendering's objects and hooks.
func (h *host) renderedSecrets(result rendering.Result) []object.ID {
	ids, _ := object.DecodeIDs(slices.Concat(result.Objects, result.Hooks)) // a bad object is reported when it is applied
	var secrets []object.ID
	for _, id := range ids {
		if object.KindOf(id) == object.KindSecret {
			secrets = append(secrets, h.scope.TargetOf(object.Secrets, id.Namespace, id.Name).ID())
		}
	}
	return secrets
}

// claimWithheld gives the chart the Secrets that it was denied and would overwrite. It reports whether there were any.
func (h *host) claimWithheld(result rendering.Result) bool {
	c := h.chart
	if len(c.withheld) == 0 {
		return false
	}
	before := c.claimed.Len()
	for _, id := range h.renderedSecrets(result) {
		if live := c.withheld[id]; live != nil && h.hasOrTakes(live) {
			c.claimed.Insert(id)
			delete(c.withheld, id)
		}
	}
	return c.claimed.Len() > before
}

// settleWithheld warns of the Secrets that the chart was denied, and refuses one that it has claimed only to read it.
func (h *host) settleWithheld(result rendering.Result) error {
	if note := h.withheldNote(); note != "" {
		h.backend.Warn(note)
	}
	if h.chart.claimed.Len() == 0 {
		return nil
	}
	for id := range h.chart.claimed.Clone().Delete(h.renderedSecrets(result)...) {
		return fmt.Errorf("the chart makes %s only if it doesn't find it, and finds one that is not its own\nTo let the chart use it as it is, name it in the values: --set lookups.%s=%[2]s", id, id.Name)
	}
	return nil
}

func (h *host) withheldNote() string {
	var names []string
	for id := range maps.Keys(h.chart.withheld) {
		names = append(names, h.describeLookup(object.Target{Resource: object.Secrets, Namespace: id.Namespace, Name: id.Name}))
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return "the chart is not shown " + strings.Join(names, ", ") + ", which is neither its own nor named in its values"
}

func (h *host) explainWithheld(err error) error {
	if note := h.withheldNote(); note != "" {
		return fmt.Errorf("%w\nThis may be because %s. If the Secret is of an earlier install, add --adopt", err, note)
	}
	return err
}
