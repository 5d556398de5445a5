package render

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/permit"
	"kpkg.dev/kpkg/internal/collect"
)

// wave is the number of waits before an object, and its tier.
type wave [2]int

// backend is the [effects.Backend] of a rendering.
type backend struct {
	request      Request
	journal      *instance.Journal
	givenSecrets []string
	report       event.Reporter

	objects object.Inventory
	waves   map[object.ID]wave
	waits   int
	mustOwn map[object.ID]error
	// unread is an object of others that the program has asked for, by right. It may well fail without it.
	unread string
	result Rendering
}

func newBackend(request Request, journal *instance.Journal, givenSecrets []string, report event.Reporter) *backend {
	return &backend{
		request: request, journal: journal, givenSecrets: givenSecrets, report: report,
		waves: map[object.ID]wave{}, mustOwn: map[object.ID]error{},
	}
}

// aside returns a silent sketch that starts with the same objects.
func (b *backend) aside() *backend {
	request := b.request
	request.Sketch = true
	other := newBackend(request, b.journal, b.givenSecrets, event.Reporter{Sink: func(event.Event) {}, Redactor: b.report.Redactor})
	other.objects.Add(b.objects.Items()...)
	return other
}

func (b *backend) rendering() *Rendering {
	byWave := map[wave][]*object.Object{}
	for _, item := range b.objects.Items() {
		at := b.waves[item.ID()]
		byWave[at] = append(byWave[at], item.Manifest)
	}
	result := b.result
	for _, at := range slices.SortedFunc(maps.Keys(byWave), func(a, b wave) int { return slices.Compare(a[:], b[:]) }) {
		result.Waves = append(result.Waves, byWave[at])
	}
	return &result
}

// needs refuses what plain YAML can't carry, unless this is a sketch.
func (b *backend) needs(what string) error {
	if b.request.Sketch {
		return nil
	}
	where := "its install code"
	if steps := b.journal.Record().Steps; len(steps) > 0 && !steps[len(steps)-1].Finished {
		where = "its step " + steps[len(steps)-1].Name
	}
	return fmt.Errorf("%s can't be rendered: %s needs to %s, which plain YAML can't carry\nUse `kpkg install` or `kpkg sync` for it, or see in `kpkg info` whether a setting avoids that",
		b.request.Package.Name, where, what)
}

// marked returns an object as the cluster would have it.
func (b *backend) marked(item object.Item) *object.Object {
	return object.Scope{Key: b.journal.Record().Key, Namespace: b.request.Namespace}.Mark(item)
}

func (b *backend) Get(_ context.Context, target object.Target) (*object.Object, error) {
	if item, ok := b.objects.Get(target.ID()); ok {
		return b.marked(item), nil
	}
	return nil, nil
}

func (b *backend) List(_ context.Context, query cluster.Query) ([]*object.Object, error) {
	selector, err := labels.Parse(query.Labels)
	if err != nil {
		return nil, err
	}
	var objects []*object.Object
	for _, item := range b.objects.Items() {
		obj := b.marked(item)
		if item.ID() == query.Resource.ID(query.Namespace, item.Name) && selector.Matches(labels.Set(obj.GetLabels())) {
			objects = append(objects, obj)
		}
	}
	return objects, nil
}

func (b *backend) Lookup(ctx context.Context, targets []object.Target) (map[object.ID]cluster.Found, error) {
	found := map[object.ID]cluster.Found{}
	for _, target := range targets {
		obj, _ := b.Get(ctx, target) // it never fails
		found[target.ID()] = cluster.Found{Object: obj}
	}
	return found, nil
}

func (b *backend) Facts(context.Context) (protocol.Facts, error) {
	facts := b.request.Facts
	facts.Offline = true
	return facts, nil
}

func (b *backend) Capabilities(context.Context) (rendering.Capabilities, error) {
	return rendering.Capabilities{Version: b.request.Facts.Version, APIs: slices.Concat(b.request.Facts.APIs, b.request.Kinds), Assumed: true}, nil
}

func (b *backend) Offline() bool   { return true }
func (b *backend) LookedUp(string) {}

func (b *backend) BeforeAccess(access effects.Access) error {
	id := access.Target.ID()
	permissions := b.request.Package.Permissions
	given := slices.Contains(b.givenSecrets, id.Name) || slices.Contains(permissions.Read, object.KindSecret)
	readsGivenSecret := access.Target.Resource == object.Secrets && given && id.Name != ""
	patchesTheirs := access.Patches && permit.Declares(permissions.Write, id)
	mayBeTheirs := readsGivenSecret || patchesTheirs
	if mayBeTheirs && !b.objects.Has(id) {
		b.unread = id.String()
	}
	return b.needs(access.What)
}

func (b *backend) Denied(cause error) error { return effects.Forbidden(cause) }

// Apply puts objects in the present wave. One that was given earlier keeps its place.
func (b *backend) Apply(_ context.Context, items []object.Item) error {
	for _, item := range items {
		if b.objects.Has(item.ID()) {
			continue
		}
		// A claim may bind only once its pod is there, so the two share a wave.
		tier := object.ApplyTier(item.ID())
		if tier == object.TierInputs {
			tier = object.TierWorkloads
		}
		b.waves[item.ID()] = wave{b.waits, tier}
	}
	b.objects.Add(items...)
	return nil
}

// Patch only has the result vetted: a sketch shows objects as they were applied.
func (b *backend) Patch(_ context.Context, live object.Live, call protocol.Patch, vet func(*object.Object) error) error {
	after, err := object.PatchLocally(live.Object, call)
	if err != nil {
		return fmt.Errorf("patching %s: %w", live.ID(), err)
	}
	return vet(after)
}

// Delete leaves the objects in the sketch, as what used them has its links checked too.
func (b *backend) Delete(context.Context, []object.Live, bool) error { return nil }

func (b *backend) MustOwn(_ context.Context, id object.ID, refusal error) error {
	b.mustOwn[id] = cmp.Or(b.mustOwn[id], refusal)
	return nil
}

// checkOwned refuses the use of a Secret that the program has never applied.
func (b *backend) checkOwned() error {
	byName := func(a, b object.ID) int { return cmp.Compare(a.String(), b.String()) }
	for _, id := range slices.SortedFunc(maps.Keys(b.mustOwn), byName) {
		if !b.objects.Has(id) {
			return b.mustOwn[id]
		}
	}
	return nil
}

func (b *backend) CallOut(_ context.Context, warning string) error {
	b.Warn(warning)
	return nil
}

func (b *backend) Milestone(string) error { return nil }

func (b *backend) StoreSecret(_ context.Context, name string, _ bool) error {
	return b.needs("generate the secret " + name + " and keep it")
}

func (b *backend) Await(context.Context, []cluster.Wait) error {
	b.waits++
	return nil
}

func (b *backend) RunJob(ctx context.Context, job object.Item) (protocol.Reply, error) {
	err := b.Apply(ctx, []object.Item{job})
	b.waits++
	return protocol.Reply{Unknown: true}, err
}

func (b *backend) Exec(context.Context, *object.Object, protocol.Exec) (protocol.Reply, error) {
	return protocol.Reply{Unknown: true}, nil
}

func (b *backend) Stream(context.Context, *object.Object, protocol.Exec, cluster.Streams) (protocol.Reply, error) {
	return protocol.Reply{Unknown: true}, nil
}

func (b *backend) HTTP(context.Context, string, protocol.HTTP) (protocol.Reply, error) {
	return protocol.Reply{Unknown: true}, nil
}

func (b *backend) Unforeseen(what string) error {
	b.result.Unforeseen = what
	return cmp.Or(b.needs("act on "+what), effects.ErrUnforeseen)
}

func (b *backend) DependsOn(string) {}
func (b *backend) Work(string)      {}
func (b *backend) Progress(string)  {}
func (b *backend) Log(line string)  { b.report.Log(b.request.Name, line) }
func (b *backend) Warn(text string) {
	b.result.Warnings = collect.Union(b.result.Warnings, []string{text})
}
