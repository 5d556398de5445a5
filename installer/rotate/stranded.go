package rotate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/object"
)

// standIn is how a Secret gives clients another login for the length of a rotation.
type standIn struct {
	secret string
	// changed lists the keys that lead to that login, such as the user's name and the URL.
	changed []string
	// kept lists those that still hold the old password.
	kept []string
}

// standInOf compares the Secret that a rotation begins with to the installed one.
func (r *rotation) standInOf(interim, installed *object.Object) standIn {
	found := standIn{secret: interim.GetName()}
	before, during := object.Field[map[string][]byte](installed, "data"), object.Field[map[string][]byte](interim, "data")
	for _, key := range slices.Sorted(maps.Keys(during)) {
		value := string(during[key])
		for _, spec := range r.specs {
			value = strings.ReplaceAll(value, r.change.Secrets.Reference(oldName(spec)), r.change.Secrets.Reference(spec.Name))
		}
		switch {
		case value != string(before[key]):
			found.changed = append(found.changed, key)
		case r.holdsValue(value):
			found.kept = append(found.kept, key)
		}
	}
	return found
}

// strands reports whether one of a workload's containers would stay on the real user.
func (s standIn) strands(workload *object.Object) bool {
	template, _ := object.PodTemplate(workload) // the server has accepted it
	for _, container := range object.Containers(&template.Spec) {
		mounted := slices.DeleteFunc(slices.Clone(template.Spec.Volumes), func(volume corev1.Volume) bool {
			return !slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume.Name })
		})
		references := object.PodReferences(&corev1.PodSpec{Containers: []corev1.Container{*container}, Volumes: mounted})
		if len(s.changed) > 0 && s.takesAny(references, s.kept) && !s.takesAny(references, s.changed) {
			return true
		}
	}
	return false
}

// takesAny counts a reference to the whole Secret as one to each key.
func (s standIn) takesAny(references []object.Reference, keys []string) bool {
	return slices.ContainsFunc(references, func(reference object.Reference) bool {
		namesOne := slices.ContainsFunc(reference.Keys, func(taken object.KeyReference) bool { return slices.Contains(keys, taken.Key) })
		return reference.Kind == object.KindSecret && reference.Name == s.secret && (namesOne || len(reference.Keys) == 0)
	})
}

// refuseStranded fails if a client would be locked out from the change of password until its pod is replaced.
func (r *rotation) refuseStranded(ctx context.Context, interim *object.Object) error {
	if r.noWait {
		return nil
	}
	secrets, err := r.installedSecrets()
	i := slices.IndexFunc(secrets, func(secret *object.Object) bool { return secret.GetName() == interim.GetName() })
	if i < 0 {
		return err
	}
	login := r.standInOf(interim, secrets[i])
	users, err := r.users(ctx, append(slices.Clone(rollingKinds), object.CronJobs), []string{login.secret})
	stranded := slices.DeleteFunc(users, func(user object.Live) bool { return !login.strands(user.Object) })
	if len(stranded) == 0 {
		return err
	}
	return fmt.Errorf("%s would be locked out: clients log in as a stand-in meanwhile, and a container takes only the key %s of the Secret %s\n"+
		"Have it take %s from there too; or add --no-wait, and accept that logins fail until the pods are replaced",
		object.DescribeIDs(object.IDsOf(stranded)), strings.Join(login.kept, " or "), login.secret, strings.Join(login.changed, " or "))
}
