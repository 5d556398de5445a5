package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/state"
)

// RenderRequest asks for the objects of a first install, with no cluster.
type RenderRequest struct {
	Package         *registry.Package
	Name, Namespace string
	Overrides       Overrides
	// Facts is what the program is told of the cluster.
	Facts protocol.Facts
	// Sketch goes on past what plain YAML can't carry, as on an empty cluster. The result is only to be looked at.
	Sketch bool
	// dependents names the packages whose sketches led to this one.
	dependents []string
}

// Rendering is what a package's program makes.
type Rendering struct {
	// Waves holds the objects. Those of one wave must be ready before the next is applied.
	Waves [][]*kube.Object
	// Bound holds, in a sketch, what its providers would make for it.
	Bound    []*kube.Object
	Warnings []string
	// Unforeseen, if set, is what the rest of a sketch depends on.
	Unforeseen string
}

// Render runs a package's install code with no cluster. Of the config it needs no Cluster.
func Render(ctx context.Context, config Config, request RenderRequest) (*Rendering, error) {
	in := &Installer{Config: config}
	r, err := in.render(ctx, request, protocol.Start{Entry: protocol.EntryInstall})
	if err == nil && r.result.Unforeseen == "" {
		err = r.patches.Unmatched()
	}
	if err != nil {
		return nil, in.secrets.error(err)
	}
	for _, wave := range slices.SortedFunc(maps.Keys(r.waves), func(a, b wave) int { return slices.Compare(a[:], b[:]) }) {
		if objects := r.waves[wave]; len(objects) > 0 {
			r.result.Waves = append(r.result.Waves, objects)
		}
	}
	return &r.result, nil
}

// wave is the number of waits before an object, and its tier.
type wave [2]int

// renderer answers a program's effects with no cluster.
type renderer struct {
	RenderRequest
	in      *Installer
	patches *patch.Set
	scopes  kube.Scopes
	step    string
	waits   int
	waves   map[wave][]*kube.Object
	placed  map[kube.ID]wave
	exports map[string]json.RawMessage
	// unread is a Secret of others that the program asked for. It may well fail without it.
	unread string
	result Rendering
}

func (in *Installer) render(ctx context.Context, request RenderRequest, start protocol.Start) (*renderer, error) {
	r := &renderer{RenderRequest: request, in: in, waves: map[wave][]*kube.Object{}, placed: map[kube.ID]wave{}, exports: map[string]json.RawMessage{}}
	rel, err := in.newRelease(request.Package, state.Input{}, request.Overrides)
	if err != nil {
		return nil, err
	}
	if r.patches, err = patch.NewSet(rel.input.Patches, r.Namespace); err != nil {
		return nil, err
	}
	program, err := in.program(request.Package)
	if err != nil {
		return nil, err
	}
	start.Name, start.Namespace, start.Package, start.Version, start.Config = r.Name, r.Namespace, rel.Package, rel.Version, rel.config
	done, err := in.Runner.Run(ctx, program, start, renderHost{r, in})
	switch {
	case errors.Is(err, errUnforeseen):
		return r, nil
	case err == nil && done.Error != "" && r.Sketch && r.unread != "":
		r.result.Unforeseen = r.unread + " in the cluster"
	case err == nil && done.Error != "":
		err = &programError{done.Error}
	}
	return r, err
}

// renderHost gives a renderer the log and the redaction of a hooks.Host.
type renderHost struct {
	*renderer
	installer *Installer
}

func (h renderHost) Log(line string)           { h.installer.report(EventLog, h.Name, line) }
func (h renderHost) Redact(text string) string { return h.installer.secrets.text(text) }

// Answer implements hooks.Host.
func (r *renderer) Answer(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
	var none protocol.Reply
	missing := protocol.Reply{Error: &protocol.Error{Code: protocol.CodeNotFound, Message: "it doesn't exist on an empty cluster"}}
	unknown := protocol.Reply{Unknown: true}
	switch {
	case request.Apply != nil:
		return none, r.add(request.Apply.Objects...)
	case request.Job != nil:
		err := r.add(request.Job.Object)
		r.waits++
		return unknown, err
	case request.Wait != nil:
		r.waits++
	case request.Facts != nil:
		return protocol.Reply{Facts: &r.Facts}, nil
	case request.StepBegin != nil:
		r.step = request.StepBegin.Name
		return protocol.Reply{Step: &protocol.StepState{Name: r.step}}, nil
	case request.StepEnd != nil:
		r.step = ""
	case request.Export != nil:
		r.exports[request.Export.Name] = request.Export.Value
	case request.Warning != nil:
		r.result.Warnings = append(r.result.Warnings, r.in.clean(request.Warning.Text))
	case request.Progress != nil, request.Note != nil, request.NoReturn != nil, request.DataReplaced != nil:
	case request.Get != nil:
		if request.Get.Kind == kube.KindSecret && r.givenSecret(request.Get.Name) {
			r.unread = "Secret/" + request.Get.Name
		}
		return missing, r.needs("read " + request.Get.Kind + "/" + request.Get.Name + " from the cluster")
	case request.List != nil:
		return none, r.needs("list " + request.List.Kind + " objects in the cluster")
	case request.Patch != nil:
		return none, r.needs("patch " + request.Patch.Target.Kind + "/" + request.Patch.Target.Name)
	case request.Delete != nil:
		return none, r.needs("delete " + request.Delete.Kind + "/" + request.Delete.Name)
	case request.Exec != nil:
		return unknown, r.needs("run `" + r.in.commandLine(request.Exec.Command) + "` in a pod")
	case request.HTTP != nil:
		return unknown, r.needs("send a request to Service/" + request.HTTP.Service)
	case request.Secret != nil:
		return protocol.Reply{Secret: referencePrefix + request.Secret.Name}, r.needs("generate the secret " + request.Secret.Name + " and keep it")
	case request.Bind != nil:
		return r.bind(ctx, request.Bind.Requirement, missing)
	case request.Unforeseen != nil:
		r.result.Unforeseen = cmp.Or(r.in.clean(request.Unforeseen.Text), "a result that only a real run has")
		return none, cmp.Or(r.needs("act on "+r.result.Unforeseen), errUnforeseen)
	default:
		return protocol.Reply{Error: errUnknownEffect}, nil
	}
	return none, nil
}

func (r *renderer) givenSecret(name string) bool {
	permissions := r.Package.Permissions
	return slices.Contains(permissions.Secrets, name) || slices.Contains(permissions.Read, kube.KindSecret)
}

// needs refuses what plain YAML can't carry, unless this is a sketch.
func (r *renderer) needs(what string) error {
	if r.Sketch {
		return nil
	}
	where := "its install code"
	if r.step != "" {
		where = "its step " + r.step
	}
	return fmt.Errorf("%s can't be rendered: %s needs to %s, which plain YAML can't carry\nUse `kpkg install` or `kpkg sync` for it, or see in `kpkg info` whether a setting avoids that",
		r.Package.Name, where, what)
}

func (r *renderer) add(encoded ...json.RawMessage) error {
	objects, err := decodeGiven(encoded, len(r.placed))
	if err != nil {
		return err
	}
	for _, object := range objects {
		r.scopes.Learn(object)
	}
	batch := map[kube.ID]*kube.Object{}
	for _, object := range objects {
		kube.ReplaceImages(object, r.Package.ImageMap)
		if object, err = r.settle(object); err != nil {
			return err
		}
		if object == nil {
			continue
		}
		id := kube.IDOf(object)
		if twin := batch[id]; twin != nil && !reflect.DeepEqual(twin, object) {
			return fmt.Errorf("the program gave two different objects named %s", id)
		}
		batch[id] = object
		r.place(object)
	}
	return nil
}

// settle gives an object its namespace and its patches, under the rules of an install. It is nil if a patch deletes it.
func (r *renderer) settle(object *kube.Object) (*kube.Object, error) {
	id := kube.IDOf(object)
	target := kube.Target{Resource: kube.Resource{Group: id.Group, Kind: id.Kind, Namespaced: !r.scopes.ClusterWide(id)}, Namespace: cmp.Or(id.Namespace, r.Namespace), Name: id.Name}
	owner := member{key: KeyFor(r.Package.Manifest, r.Namespace, r.Name), namespace: r.Namespace}
	if err := cmp.Or(owner.confine(target), mayWrite(r.Package.Permissions, id), normalise(object, target.ID().Namespace)); err != nil {
		return nil, err
	}
	object, err := r.patches.Apply(object)
	if object == nil {
		return nil, err
	}
	return object, normalise(object, target.ID().Namespace)
}

// place puts an object in the present wave. One that was given earlier keeps its place.
func (r *renderer) place(object *kube.Object) {
	id := kube.IDOf(object)
	if at, ok := r.placed[id]; ok {
		r.waves[at][slices.IndexFunc(r.waves[at], func(o *kube.Object) bool { return kube.IDOf(o) == id })] = object
		return
	}
	// A claim may bind only once its pod is there, so the two share a wave.
	tier := applyTier(id)
	if tier == tierInputs {
		tier = tierWorkloads
	}
	at := wave{r.waits, tier}
	r.placed[id], r.waves[at] = at, append(r.waves[at], object)
}
