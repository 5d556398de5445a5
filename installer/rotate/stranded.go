package rotate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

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

// strands reports whether a workload's pods would stay on the real user: they take its password, and nothing that leads to the stand-in.
func (s standIn) strands(workload *object.Object) bool {
	template, _ := object.PodTemplate(workload) // the server has accepted it
	takesPassword := false
	for _, reference := range object.PodReferences(&template.Spec) {
		if reference.Kind != object.KindSecret || reference.Name != s.secret {
			continue
		}
		takes := func(keys []string) bool {
			return len(reference.Keys) == 0 || slices.ContainsFunc(reference.Keys, func(taken object.KeyReference) bool { return slices.Contains(keys, taken.Key) })
		}
		if takes(s.changed) {
			return false
		}
		takesPassword = takesPassword || takes(s.kept)
	}
	return takesPassword && len(s.changed) > 0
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
	return fmt.Errorf("%s would be locked out: clients log in as a stand-in meanwhile, and it takes only the key %s of the Secret %s\n"+
		"Have it take %s from there too; or add --no-wait, and accept that logins fail until the pods are replaced",
		object.DescribeIDs(object.IDsOf(stranded)), strings.Join(login.kept, " or "), login.secret, strings.Join(login.changed, " or "))
}
