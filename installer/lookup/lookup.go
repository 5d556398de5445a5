// Package lookup decides what a chart's templates are shown of the cluster.
package lookup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/collect"
)

// View is what one rendering may see. It notes what the chart has asked for.
type View struct {
	Instance *instance.Instance
	Journal  *instance.Journal
	Release  *instance.Release
	Turn     *instance.ChartTurn
	Cluster  cluster.Reader
	Redactor *secret.Redactor
	// Adopt is the command's flag, and TakesOver the Helm release that is being adopted, or nil.
	Adopt     bool
	TakesOver *helm.Revision
	// Read returns an object, or all of a kind if the target has no name. What describes that for the user.
	Read func(ctx context.Context, target object.Target, what string) ([]*object.Object, error)
	// GivenToProgram is for a chart that a program carries. It reports whether the package may use another's Secret.
	GivenToProgram func(object.ID) bool

	// withheld holds the Secrets that lookups were denied, and claimed those that they get because the chart takes them over.
	withheld map[object.ID]*object.Object
	claimed  []object.ID
	// found holds the release's own Secrets and ConfigMaps that the chart has looked up by name.
	found map[object.ID]*object.Object
}

// Answer answers a template's `lookup`. What doesn't exist, or may not be shown, is nil.
func (v *View) Answer(ctx context.Context, question rendering.Lookup) (json.RawMessage, error) {
	resource, err := v.Cluster.Resource(ctx, question.APIVersion, question.Kind)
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
	what := v.describe(target)
	objects, err := v.Read(ctx, target, what)
	if err != nil {
		return nil, fmt.Errorf("the chart looks up %s: %w", what, err)
	}

	items := []json.RawMessage{}
	for _, obj := range objects {
		if !v.shows(obj, question) {
			continue
		}
		encoded, err := object.EncodeForPackage(obj)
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

func (v *View) describe(target object.Target) string {
	what := target.ID().String()
	if target.Name == "" {
		what = "each " + target.Resource.Kind
	}
	switch {
	case !target.Resource.Namespaced || target.Namespace == v.Instance.Namespace:
		return what
	case target.Namespace == "":
		return what + " in all namespaces"
	}
	return what + " in namespace " + target.Namespace
}

func (v *View) shows(obj *object.Object, question rendering.Lookup) bool {
	id, own := object.IDOf(obj), v.Instance.Owns(obj)
	switch {
	case object.IsKpkgState(id), own && v.madeByThisRendering(obj):
		return false
	case object.Is(obj, object.KindSecret) && !own && !v.givesSecret(obj, question):
		if question.Name != "" {
			v.withheld = collect.With(v.withheld, id, obj)
		}
		return false
	case object.Is(obj, object.KindSecret):
		v.Redactor.AddSecret(obj, !own && v.TakesOver == nil)
	}
	ofHelmRelease := v.OfHelmRelease(obj) && object.Adoptable(obj)
	if (own || ofHelmRelease) && question.Name != "" && holdsSettings(obj) && !object.IsHook(obj) {
		v.found = collect.With(v.found, id, obj)
	}
	if own || v.Adopt {
		v.Turn.Output.Saw = collect.Union(v.Turn.Output.Saw, []object.ID{id})
	}
	return true
}

// madeByThisRendering reports whether one of the instance's objects came from the very rendering that is now being repeated, by an
// unchanged install or a resumed change. Shown it, a chart could render something else: often it leaves out a Secret that it finds.
func (v *View) madeByThisRendering(obj *object.Object) bool {
	id := object.IDOf(obj)
	// A password that someone has changed by hand is for the chart to find.
	if holdsSettings(obj) && ssa.IsEdited(obj, v.Instance.Scope) {
		return false
	}
	if repeats := v.Turn.Repeats; repeats != nil {
		return !slices.Contains(repeats.Saw, id)
	}
	earlier := v.Instance.Record.Pending
	if earlier == nil || !slices.Contains(earlier.Touched, id) {
		return false
	}
	installed, _ := v.Instance.InstalledIDs() // a bad record is reported where its objects are used
	adopted, _ := object.DecodeIDs(earlier.Adopted)
	return !slices.Contains(slices.Concat(installed, adopted), id) && v.Journal.Record().KeptObject(id) == nil
}

func holdsSettings(obj *object.Object) bool {
	return object.Is(obj, object.KindSecret) || object.Is(obj, object.KindConfigMap)
}

// FoundAndLeftOut returns, as they are, the objects that the chart makes only if it doesn't find them. Helm would delete those, passwords and all.
func (v *View) FoundAndLeftOut(result rendering.Result) (kept []json.RawMessage, err error) {
	if len(v.found) == 0 {
		return nil, nil
	}
	rendered, _ := object.DecodeIDs(slices.Concat(result.Objects, result.Hooks)) // a bad object is reported when it is applied
	added, _ := patch.Added(v.Release.Input.Patches)                             // so is this
	for _, obj := range added {
		rendered = append(rendered, object.IDOf(obj))
	}
	for id, live := range v.found {
		if slices.ContainsFunc(rendered, func(other object.ID) bool { return other.String() == id.String() }) {
			continue
		}
		encoded, err := json.Marshal(object.AsFound(live).Object)
		if err != nil {
			return nil, err
		}
		kept = append(kept, encoded)
	}
	slices.SortFunc(kept, func(a, b json.RawMessage) int { return bytes.Compare(a, b) })
	return kept, nil
}

// givesSecret reports whether a chart may see a Secret that is not the instance's.
func (v *View) givesSecret(obj *object.Object, question rendering.Lookup) bool {
	id := object.IDOf(obj)
	if v.OfHelmRelease(obj) || slices.Contains(v.claimed, id) {
		return true
	}
	// A program writes its chart's values itself, so they prove nothing.
	if !v.Release.Declarative() {
		return v.GivenToProgram(id)
	}
	namedAtHome := question.InValues && id.Namespace == v.Instance.Namespace
	return namedAtHome || question.InUsersValues
}

// renderedSecrets returns the Secrets among a rendering's objects and hooks.
func (v *View) renderedSecrets(result rendering.Result) []object.ID {
	ids, _ := object.DecodeIDs(slices.Concat(result.Objects, result.Hooks)) // a bad object is reported when it is applied
	var secrets []object.ID
	for _, id := range ids {
		if object.KindOf(id) == object.KindSecret {
			secrets = append(secrets, v.Instance.TargetOf(object.Secrets, id.Namespace, id.Name).ID())
		}
	}
	return secrets
}

// ClaimWithheld gives the chart the Secrets that it was denied and would overwrite. It reports whether there were any.
func (v *View) ClaimWithheld(result rendering.Result) bool {
	if len(v.withheld) == 0 {
		return false
	}
	before := len(v.claimed)
	for _, id := range v.renderedSecrets(result) {
		if live := v.withheld[id]; live != nil && v.TakesFor(result, live) {
			v.claimed = append(v.claimed, id)
			delete(v.withheld, id)
		}
	}
	return len(v.claimed) > before
}

// CheckClaims refuses a Secret that the chart has claimed only to read it.
func (v *View) CheckClaims(result rendering.Result) error {
	for _, id := range v.claimed {
		if !slices.Contains(v.renderedSecrets(result), id) {
			return fmt.Errorf("the chart makes %s only if it doesn't find it, and finds one that is not its own\nTo let the chart use it as it is, name it in the values: --set lookups.%s=%[2]s", id, id.Name)
		}
	}
	return nil
}

// WithheldNote names the Secrets that the chart was denied. It is empty if there are none.
func (v *View) WithheldNote() string {
	var names []string
	for id := range maps.Keys(v.withheld) {
		names = append(names, v.describe(object.Target{Resource: object.Secrets, Namespace: id.Namespace, Name: id.Name}))
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return "the chart is not shown " + strings.Join(names, ", ") + ", which is neither its own nor named in its values"
}

// Explain adds that note to a rendering's error.
func (v *View) Explain(err error) error {
	if note := v.WithheldNote(); note != "" {
		return fmt.Errorf("%w\nThis may be because %s. If the Secret is of an earlier install, add --adopt", err, note)
	}
	return err
}

// OfHelmRelease reports whether a live object says that it is of the release that is being taken over.
func (v *View) OfHelmRelease(live *object.Object) bool {
	return v.TakesOver != nil && helm.ReleaseOf(live) == v.TakesOver.Release
}

// HasOrTakes reports whether a live object is the instance's, or would be once the chart had applied it.
func (v *View) HasOrTakes(live *object.Object) bool {
	return v.Instance.Owns(live) || v.Adopt && object.Adoptable(live)
}

// TakesFor is the same for one that a rendering names. A hook that this change doesn't run takes only what the Helm release has left of it.
func (v *View) TakesFor(result rendering.Result, live *object.Object) bool {
	if v.Instance.Owns(live) || v.TakesOver != nil && object.IsLeftoverHook(live) {
		return true
	}
	if !v.HasOrTakes(live) {
		return false
	}
	hooks, _ := object.DecodeAll(result.Hooks) // a bad one is reported when it is applied
	running := slices.Concat(object.HooksFor(v.Turn.Before, hooks), object.HooksFor(v.Turn.After, hooks))
	return !slices.ContainsFunc(hooks, func(hook *object.Object) bool {
		return hook.GetKind() == live.GetKind() && hook.GetName() == live.GetName() && !slices.Contains(running, hook)
	})
}
