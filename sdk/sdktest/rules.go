package sdktest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
)

// The rules and their messages are those of kpkg's host, and the table in agreement_cases_test.go holds the two together.
// A rule that needs the manifest passes when there is none.

const (
	maxEffects         = 10_000
	maxObjects         = 20_000
	maxNotes           = 50
	maxExportBytes     = 32 << 10
	maxSteps           = 2000
	maxStepName        = 512
	maxStepResultBytes = 64 << 10
)

func (h *host) vetEntry(request protocol.Request) error {
	switch {
	case len(h.in.Last.Effects) > maxEffects:
		return fmt.Errorf("the program asked for more than %d effects", maxEffects)
	case request.StepBegin != nil && h.entry == protocol.EntryUndo:
		return errors.New("undo code can't run steps of its own: make it safe to repeat instead")
	}
	return protocol.Start{Entry: h.entry, Action: h.action}.Allows(request)
}

func checkPathSegments(names ...string) error {
	for _, name := range names {
		if name == "." || name == ".." || strings.ContainsAny(name, "/%") {
			return fmt.Errorf("%q is not a valid name", name)
		}
	}
	return nil
}

func (in *Instance) isConfined() bool { return in.Manifest != nil && !in.Manifest.ClusterScoped }

// confine keeps an instance away from kpkg's own state, and a namespaced one within its namespace.
func (in *Instance) confine(id objectID) error {
	if err := checkPathSegments(id.namespace, id.name); err != nil {
		return err
	}
	switch {
	case id.isRecord():
		return fmt.Errorf("%s is refused: names that start with \"kpkg.\" are kept for kpkg's own records", id)
	case !in.isConfined():
		return nil
	case in.isClusterWide(id):
		return fmt.Errorf("%s is refused: it is cluster-wide, and the package is confined to namespace %s\nA package that needs it must say `scope: cluster` in kpkg.yaml", id, in.Namespace)
	case id.namespace != in.Namespace:
		return fmt.Errorf("%s in namespace %s is refused: the package is confined to namespace %s", id, id.namespace, in.Namespace)
	}
	return nil
}

func undeclared(action, permission string) error {
	return fmt.Errorf("the package has no permission to %s\nIts author must declare that in kpkg.yaml: permissions: {%s}", action, permission)
}

func (in *Instance) mayWrite(id objectID) error {
	if in.Manifest == nil || id.isAmong(ordinaryKinds, in.Manifest.Permissions.Write) {
		return nil
	}
	return undeclared("write "+id.String(), "write: ["+id.groupKind()+"]")
}

// mayRead lets a namespaced package read a cluster-wide kind if it has declared that.
func (in *Instance) mayRead(id objectID) error {
	if in.Manifest != nil && !id.isAmong(ordinaryKinds, readableKinds, in.Manifest.Permissions.Read, in.Manifest.Permissions.Write) {
		return undeclared("read "+id.groupKind(), "read: ["+id.groupKind()+"]")
	}
	if in.isClusterWide(id) {
		return checkPathSegments(id.name)
	}
	return in.confine(id)
}

// mayChange lets a program patch or delete an object that is its own, or
// one of a kind that it has expressly declared and that no other instance owns.
func (in *Instance) mayChange(verb string, id objectID) error {
	if err := errors.Join(in.confine(id), in.mayWrite(id)); err != nil {
		return err
	}
	owner := in.objects[id].meta.Annotations[ownerAnnotation]
	switch {
	case !in.isOthers(id):
		return nil
	case owner != "":
		return fmt.Errorf("the program may not %s %s, which belongs to the instance %s", verb, id, owner)
	case in.Manifest != nil && !id.isAmong(in.Manifest.Permissions.Write):
		return undeclared(verb+" "+id.String()+", which isn't its own", "write: ["+id.groupKind()+"]")
	}
	return nil
}

// isOthers reports whether an object is foreign, and was not made by a controller of the instance's.
func (in *Instance) isOthers(id objectID) bool {
	// The longest chain of the built-in kinds is Pod, Job, CronJob.
	for range 4 {
		live := in.objects[id]
		controller, controlled := live.controller()
		if !live.foreign || !controlled || live.meta.Annotations[ownerAnnotation] != "" {
			return live.foreign
		}
		id = in.idOf(protocol.Ref{APIVersion: controller.APIVersion, Kind: controller.Kind, Namespace: id.namespace, Name: controller.Name})
		if !in.exists(id) {
			return !in.hasYAML
		}
	}
	return true
}

func foreignError(id objectID, live object) error {
	whose := "wasn't made by kpkg"
	if namespace, name, marked := strings.Cut(live.meta.Annotations[ownerAnnotation], "/"); marked {
		whose = fmt.Sprintf("belongs to the instance %s in namespace %s", name, namespace)
	} else if controller, controlled := live.controller(); controlled {
		whose = "is controlled by " + controller.Kind + "/" + controller.Name
	}
	return fmt.Errorf("%s already exists and %s", id, whose)
}

// keepsData refuses what would have the cluster delete data. Before is zero unless the object is being patched.
func keepsData(id objectID, before, after object) error {
	if after.isData && len(after.meta.OwnerReferences) > 0 && len(before.meta.OwnerReferences) == 0 {
		return fmt.Errorf("%s is refused: with an owner reference it would be deleted with its owner, and only --purge may delete data", id)
	}
	for _, when := range []string{"whenDeleted", "whenScaled"} {
		if string(field(after.data, "spec", "persistentVolumeClaimRetentionPolicy", when)) == `"Delete"` {
			return fmt.Errorf("%s is refused: persistentVolumeClaimRetentionPolicy.%s would delete claims, and only --purge may delete data", id, when)
		}
	}
	return nil
}

// vetWrite checks what an object would do once written. Before is as for keepsData.
func (h *host) vetWrite(id objectID, before, after object) error {
	return cmp.Or(keepsData(id, before, after), h.noteBorrowed(id, before, after))
}

// vetRequest refuses a request to a Service that leads anywhere but to the instance's pods, or to a port that it lacks.
func (in *Instance) vetRequest(id objectID, port string) error {
	notOwn := fmt.Errorf("the program may not send requests to %s: only to its own Services that select pods", id)
	live := in.objects[id]
	if live.foreign {
		return notOwn
	}
	var spec struct {
		Type     string
		Selector map[string]string
		Ports    []struct {
			Name string
			Port json.Number
		}
	}
	if json.Unmarshal(field(live.applied, "spec"), &spec) != nil {
		return nil // its spec is not known
	}
	if len(spec.Selector) == 0 || spec.Type == "ExternalName" {
		return notOwn
	}
	var names []string
	for _, offered := range spec.Ports {
		names = append(names, "", offered.Name, offered.Port.String())
	}
	if !slices.Contains(names, port) {
		return fmt.Errorf("%s has no port %q", id, port)
	}
	return nil
}
