package postgres

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// store says where the rows are. It is exported, and so follows rollbacks and outlasts a removal.
type store struct {
	Major int    `json:"major"`
	Claim string `json:"claim"`
	// Image can read the files, which the next major version's can't.
	Image string `json:"image"`
	// Origin is the claim that the rows were migrated from, if they were.
	Origin string `json:"origin,omitzero"`
}

const (
	storeExport = "data"

	// dataLabel marks an instance's data claims.
	dataLabel = "postgresql.kpkg.dev/data-of"
	// unusedAnnotation marks a claim that a migration is filling, and that no client has written to.
	unusedAnnotation = "postgresql.kpkg.dev/unused"
	// useAnnotation holds a claim's use as JSON. It is patched in, so that applying the claim leaves it alone.
	useAnnotation = "postgresql.kpkg.dev/use"
	// ownerAnnotation is kpkg's mark on an instance's objects, which `kpkg forget` takes off.
	ownerAnnotation = "kpkg.dev/owner"
)

// use tells which of an instance's claims served last, where the exports can't: they change only when an
// upgrade is committed, which is after the new server has taken writes, and they are lost with the record.
//
// A claim that no migration has involved has no use. Neither has one that release 1 migrated to, since
// that release's program would not clear it in a rollback.
type use struct {
	// Order is highest on the claim that served last.
	Order int `json:"order,omitzero"`
	// RolledBack says that a rollback has left the claim for an older one. Order is then zero.
	RolledBack bool  `json:"rolledBack,omitzero"`
	Store      store `json:"store,omitzero"`
}

// dataClaim is what a live claim says about itself.
type dataClaim struct {
	name    string
	created k8s.Time
	// unused says that the claim has at most a copy of another's rows.
	unused bool
	use    use
}

type dataClaims []dataClaim

func listDataClaims(c *sdk.Context) (dataClaims, error) {
	live, err := sdk.List[k8s.PersistentVolumeClaim](c, dataLabel+"="+c.Name)
	if err != nil {
		return nil, err
	}
	var claims dataClaims
	for _, object := range live {
		claim := dataClaim{name: object.Metadata.Name, created: object.Metadata.CreationTimestamp}
		text, hasUse := object.Metadata.Annotations[useAnnotation]
		claim.unused = object.Metadata.Annotations[unusedAnnotation] != "" && !hasUse
		if hasUse {
			if err := json.Unmarshal([]byte(text), &claim.use); err != nil {
				return nil, fmt.Errorf("the annotation %s of the claim %s is damaged: %w\nTo delete it, run `kubectl annotate pvc -n %s %[2]s %[1]s-`",
					useAnnotation, claim.name, err, c.Namespace)
			}
			// A claim that was copied has its original's annotations.
			claim.use.Store.Claim = claim.name
		}
		claims = append(claims, claim)
	}
	return claims, nil
}

// named returns the zero claim if there is none of that name.
func (claims dataClaims) named(name string) dataClaim {
	for _, claim := range claims {
		if claim.name == name {
			return claim
		}
	}
	return dataClaim{}
}

// latest returns the claim of the highest order, or the zero claim if none has an order.
func (claims dataClaims) latest() dataClaim {
	var latest dataClaim
	for _, claim := range claims {
		if claim.use.Order > latest.use.Order {
			latest = claim
		}
	}
	return latest
}

func setUse(c *sdk.Context, claim string, u use) error {
	text, err := json.Marshal(u)
	if err != nil {
		return err
	}
	patch := map[string]any{"metadata": map[string]any{"annotations": map[string]string{useAnnotation: string(text)}}}
	return c.Patch(sdk.Ref{APIVersion: "v1", Kind: "PersistentVolumeClaim", Name: claim}, sdk.PatchMerge, patch)
}

// markLatest notes on the instance's claim that it serves now. Unless the data has just been migrated,
// it writes only to correct the claims' uses.
func (in *instance) markLatest(claims dataClaims, migrated bool) error {
	latest := claims.latest()
	misleading := latest.name != "" || claims.named(in.data.Claim).use.RolledBack
	if latest.name == in.data.Claim || !migrated && !misleading {
		return nil
	}
	return setUse(in.c, in.data.Claim, use{Order: latest.use.Order + 1, Store: in.data})
}

func currentStore(c *sdk.Context) (store, error) {
	var data store
	err := c.Exported().Get(storeExport, &data)
	return data, err
}

// findStore returns the instance's data, or a place for new data. It refuses data that this version can't take.
func (p program) findStore(c *sdk.Context, claims dataClaims) (store, error) {
	served, err := servedStore(c)
	if err != nil {
		return store{}, err
	}
	data, err := currentStore(c)
	if errors.Is(err, sdk.ErrNotFound) {
		return p.unrecordedStore(c, served, claims)
	}
	if err != nil {
		return data, err
	}

	// An installed instance that doesn't serve the latest claim was rolled back without its undo code.
	latest := claims.latest()
	overtaken := latest.use.Store.Major > data.Major && (c.From == nil || served.Claim == latest.name)
	if overtaken {
		data = latest.use.Store
		if c.From == nil {
			c.Warn(fmt.Sprintf("the rows come from the claim %s, as the upgrade to PostgreSQL %d had passed its point of no return", data.Claim, data.Major))
		}
	}
	if data.Major > p.major {
		way := fmt.Sprintf("To return to the rows from before the upgrade, find the last revision of %d in `kpkg status %s` and run `kpkg rollback %[2]s REVISION`", p.major, c.Name)
		if c.From == nil {
			way = fmt.Sprintf("To take the data back, install postgresql@%d", data.Major)
		} else if overtaken {
			way = fmt.Sprintf("To finish the upgrade, run `kpkg upgrade %s@%d`", c.Name, data.Major)
		}
		return data, fmt.Errorf("the data in the claim %s is PostgreSQL %d's, which %d can't read\n%s\nFor an empty PostgreSQL %[3]d, install it under another --name",
			data.Claim, data.Major, p.major, way)
	}
	claim, err := sdk.Get[k8s.PersistentVolumeClaim](c, data.Claim)
	switch {
	case err == nil && c.From == nil:
		warnOfNewerData(c, claims, claim)
		return data, nil
	case !errors.Is(err, sdk.ErrNotFound):
		return data, err
	case c.From != nil || data.Major != p.major:
		return data, fmt.Errorf("the claim %s, which held the data, is gone\nPut it back; or remove %s, install postgresql@%d for an empty server, and restore a backup", data.Claim, c.Name, data.Major)
	}
	c.Warn("the claim " + data.Claim + ", which held the data, is gone: the server starts empty")
	return store{Major: p.major, Claim: data.Claim}, c.DataReplaced()
}

// warnOfNewerData names claims that a major upgrade made from the one in use and opened to clients, before it was rolled back.
func warnOfNewerData(c *sdk.Context, claims dataClaims, used *k8s.PersistentVolumeClaim) {
	for _, claim := range claims {
		if claim.created > used.Metadata.CreationTimestamp && !claim.unused {
			c.Warn(fmt.Sprintf("the rows come from the claim %s, as they were before a major upgrade; what was written after it is only in the claim %s, which is kept and not used",
				used.Metadata.Name, claim.name))
		}
	}
}

// servedStore reads the store off the live StatefulSet. It is zero if there is none that this package made.
func servedStore(c *sdk.Context) (store, error) {
	set, err := sdk.Get[k8s.StatefulSet](c, c.Name)
	if errors.Is(err, sdk.ErrNotFound) {
		return store{}, nil
	}
	if err != nil {
		return store{}, err
	}
	pod := set.Spec.Template.Spec
	for _, container := range pod.Containers {
		env := map[string]string{}
		for _, variable := range container.Env {
			env[variable.Name] = variable.Value
		}
		major, err := strconv.Atoi(env[majorVariable])
		claim := claimAt(dataPath, container, pod.Volumes)
		if err == nil && claim != "" {
			return store{Major: major, Claim: claim, Image: container.Image, Origin: env[originVariable]}, nil
		}
	}
	return store{}, nil
}

// claimAt names the claim that a container mounts at a path, if any.
func claimAt(path string, container k8s.Container, volumes []k8s.Volume) string {
	for _, mount := range container.VolumeMounts {
		for _, volume := range volumes {
			if mount.MountPath == path && volume.Name == mount.Name && volume.PersistentVolumeClaim != nil {
				return volume.PersistentVolumeClaim.ClaimName
			}
		}
	}
	return ""
}

// unrecordedStore finds the data of an instance that has no record: one that is new, forgotten or lost.
// It never leads to a migration, which would hide that the record is missing.
func (p program) unrecordedStore(c *sdk.Context, served store, claims dataClaims) (store, error) {
	data, err := liveStore(c, served, claims)
	switch {
	case err != nil:
		return data, err
	case data.Claim == "":
		return store{Major: p.major, Claim: kube.Name(c.Name, strconv.Itoa(p.major))}, nil
	case data.Major != p.major:
		return data, fmt.Errorf("%s has no record, and its data in the claim %s is PostgreSQL %d's\nInstall postgresql@%[3]d first, to take the data back\nFor an empty PostgreSQL %d, install it under another --name",
			c.Name, data.Claim, data.Major, p.major)
	}
	return data, nil
}

// takeBackBackups applies the backups' claim of a forgotten instance, so that --adopt takes it along with
// the data. An action can't adopt, and would be refused the claim.
func (in *instance) takeBackBackups(claims dataClaims) error {
	backups := in.backupClaim()
	live, err := sdk.Get[k8s.PersistentVolumeClaim](in.c, backups.Ref().Name)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	}
	if err != nil || len(claims) == 0 || live.Metadata.Annotations[ownerAnnotation] != "" {
		return err
	}
	return in.c.Apply(backups)
}

// liveStore trusts the StatefulSet first, and then the claims. It is zero if there is no data.
func liveStore(c *sdk.Context, served store, claims dataClaims) (store, error) {
	if served.Claim == "" {
		return lastUsedStore(c, claims)
	}
	if claims.named(served.Claim).unused {
		// A migration was cut short, and the rows are still where it reads them.
		origin := claims.named(served.Origin)
		if origin.name == "" {
			return store{}, goneError(c, served.Origin)
		}
		return origin.store(c)
	}
	_, err := sdk.Get[k8s.PersistentVolumeClaim](c, served.Claim)
	if errors.Is(err, sdk.ErrNotFound) {
		return store{}, goneError(c, served.Claim)
	}
	return served, err
}

func goneError(c *sdk.Context, claim string) error {
	return fmt.Errorf("%s has no record, and the claim %s, which held its data, is gone\nPut it back; or, to go on without it, run `kubectl delete statefulset -n %s %[1]s`",
		c.Name, claim, c.Namespace)
}

// lastUsedStore picks the claim that served last, if the claims leave no doubt. It is zero if there are none.
func lastUsedStore(c *sdk.Context, claims dataClaims) (store, error) {
	if len(claims) == 0 {
		return store{}, nil
	}
	used := slices.DeleteFunc(slices.Clone(claims), func(claim dataClaim) bool { return claim.unused })
	if len(used) == 0 {
		return store{}, fmt.Errorf("%s has no record, and its claim %s has only what an unfinished upgrade had copied\nPut back the claim that was being upgraded; or, for an empty server, run `kubectl delete pvc -n %s %[2]s`",
			c.Name, claims[0].name, c.Namespace)
	}
	latest := claims.latest()
	candidates := slices.DeleteFunc(slices.Clone(used), func(claim dataClaim) bool {
		// A claim with no order that is newer than the latest may have served since.
		superseded := claim.use.Order > 0 || claim.name == latest.use.Store.Origin || claim.created < latest.created
		return claim.use.RolledBack || superseded && claim.name != latest.name
	})
	if len(candidates) == 0 {
		candidates = used
	}
	if len(candidates) == 1 {
		return candidates[0].store(c)
	}
	var names []string
	for _, claim := range candidates {
		names = append(names, claim.name)
	}
	return store{}, fmt.Errorf("%s has no record, and nothing tells which of the claims %s was last in use\nFor each but the one to use, run `kubectl label pvc -n %s CLAIM %s-`, which keeps its data",
		c.Name, strings.Join(names, ", "), c.Namespace, dataLabel)
}

// store falls back on the claim's name, as in postgresql-17 or postgresql-17-2, which doesn't give the image or origin.
func (claim dataClaim) store(c *sdk.Context) (store, error) {
	if claim.use.Store.Major != 0 {
		return claim.use.Store, nil
	}
	suffix, isOurs := strings.CutPrefix(claim.name, kube.Name(c.Name)+"-")
	digits, _, _ := strings.Cut(suffix, "-")
	major, err := strconv.Atoi(digits)
	if !isOurs || err != nil {
		return store{}, fmt.Errorf("the claim %s is labelled as the data of %s, but its name doesn't give a major version, as %[2]s-17 does\nTo leave it unused, run `kubectl label pvc -n %s %[1]s %[4]s-`",
			claim.name, c.Name, c.Namespace, dataLabel)
	}
	return store{Major: major, Claim: claim.name}, nil
}
