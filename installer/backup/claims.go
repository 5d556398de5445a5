package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/installer/claimfiles"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/message"
)

// UsedClaim is a claim that holds an instance's files.
type UsedClaim struct {
	Live *object.Object
	// Foreign says that neither the instance nor one of its StatefulSets has made it.
	Foreign bool
}

// ClaimsOf returns the bound claims that an instance has made, or that its pods mount and no other instance has.
func (s Saver) ClaimsOf(ctx context.Context, subject *Subject) ([]UsedClaim, error) {
	manifests, err := subject.manifests()
	if err != nil {
		return nil, err
	}
	operated, err := s.operatedPods(ctx, subject, manifests)
	if err != nil {
		return nil, err
	}
	all, err := s.Client.List(ctx, cluster.Query{Resource: object.Claims, Namespace: subject.Namespace})
	var used []UsedClaim
	for _, claim := range all {
		own := slices.ContainsFunc(manifests, func(obj *object.Object) bool {
			return object.IDOf(obj) == object.IDOf(claim) || object.MadeFromTemplate(obj, claim)
		})
		user, _ := claimfiles.User(slices.Concat(manifests, operated), claim)
		mounted := user != nil || len(claimfiles.Users(operated, claim.GetName())) > 0
		others := object.Marked(claim) && !subject.Owns(claim)
		bound := object.Field[string](claim, "spec", "volumeName") != ""
		if bound && !others && (own || mounted) {
			used = append(used, UsedClaim{claim, !own})
		}
	}
	return used, err
}

func (s Saver) saveClaims(ctx context.Context, to *archive.Writer, subject *Subject) ([]Claim, error) {
	if err := subject.checkClaimsAreInReach(); err != nil {
		return nil, err
	}
	used, err := s.ClaimsOf(ctx, subject)
	if err != nil {
		return nil, err
	}
	for _, kept := range subject.Record.Kept {
		isUsed := slices.ContainsFunc(used, func(claim UsedClaim) bool { return claim.Live.GetName() == kept.Name })
		if object.KindOf(kept.ObjectID) == object.KindClaim && !isUsed {
			s.Report.Warn(subject.Key.Name, "the claim "+kept.Name+" is kept but no longer used, and is not in the backup")
		}
	}
	var claims []Claim
	for _, claim := range used {
		saved, err := s.saveClaim(ctx, to, subject, claim)
		if err != nil {
			return nil, err
		}
		claims = append(claims, saved)
	}
	return claims, nil
}

// checkClaimsAreInReach refuses to pass over data in another namespace.
func (s *Subject) checkClaimsAreInReach() error {
	objects, err := object.DecodeStored(s.Current.Output.Objects)
	for _, obj := range objects {
		hasData := object.Is(obj, object.KindClaim) || len(object.ClaimTemplates(obj)) > 0
		if hasData && obj.GetNamespace() != s.Namespace {
			return fmt.Errorf("%s has data in namespace %s, and a backup copies only the claims in an instance's own\nBack that up with a snapshot, and name the other instances", object.IDOf(obj), obj.GetNamespace())
		}
	}
	return err
}

func (s Saver) saveClaim(ctx context.Context, to *archive.Writer, subject *Subject, claim UsedClaim) (saved Claim, err error) {
	name := claim.Live.GetName()
	if object.Field[corev1.PersistentVolumeMode](claim.Live, "spec", "volumeMode") == corev1.PersistentVolumeBlock {
		return saved, fmt.Errorf("the claim %s is a block device, which has no files to copy: back it up with a snapshot, and name the other instances", name)
	}
	like, err := s.podOf(ctx, subject, claim.Live)
	if err != nil {
		return saved, err
	}
	saved = Claim{Stream: Stream{Name: name, Entry: path.Join("data", subject.Key.Name, "claims", name+".tar")}, Foreign: claim.Foreign}
	saved.Manifest, err = json.Marshal(unbound(claim.Live).Object)
	if err != nil {
		return saved, err
	}
	err = s.Copier(subject.Namespace).With(ctx, []string{name}, like, false, func(pod claimfiles.Pod) error {
		return s.add(to, subject, &saved.Stream, "the claim "+name, func(out io.Writer) error { return pod.Save(ctx, name, out) })
	})
	return saved, err
}

// podOf returns the spec of a pod that mounts a claim, or would, or else nil. It warns if one does.
func (s Saver) podOf(ctx context.Context, subject *Subject, claim *object.Object) (*corev1.PodSpec, error) {
	pods, err := s.Client.List(ctx, cluster.Query{Resource: object.Pods, Namespace: subject.Namespace})
	if err != nil {
		return nil, err
	}
	users := claimfiles.Users(pods, claim.GetName())
	if len(users) == 0 {
		manifests, err := subject.manifests()
		spec, _ := claimfiles.User(manifests, claim)
		return spec, err
	}
	modes := object.Field[[]corev1.PersistentVolumeAccessMode](claim, "spec", "accessModes")
	if slices.Contains(modes, corev1.ReadWriteOncePod) {
		return nil, fmt.Errorf("only one pod at a time may mount the claim %s, and Pod/%s does: scale its workload to 0 for the backup", claim.GetName(), users[0].GetName())
	}
	s.Report.Warn(subject.Key.Name, fmt.Sprintf("its package has no backup code, so the claim %s is copied as files while Pod/%s runs. "+
		"A database that writes meanwhile may not start from such a copy, or may lack rows. For a consistent one, scale its workload to 0 first",
		claim.GetName(), users[0].GetName()))
	return new(object.Field[corev1.PodSpec](users[0], "spec")), nil
}

// unbound returns a manifest for a new claim like one that is live.
func unbound(live *object.Object) *object.Object {
	claim := object.AsFound(live)
	for _, field := range []string{"volumeName", "dataSource", "dataSourceRef", "selector"} {
		unstructured.RemoveNestedField(claim.Object, "spec", field)
	}
	annotations := claim.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.Contains(key, "kubernetes.io/") })
	claim.SetAnnotations(annotations)
	return claim
}

// WarnOfUnsavedClaims names the claims that a namespace's backup lacks, as they belong to no installed instance: those of Helm releases, say.
func (s Saver) WarnOfUnsavedClaims(ctx context.Context, selection Selection, contents *Contents) {
	claims, _ := s.Client.List(ctx, cluster.Query{Resource: object.Claims, Namespace: contents.Namespace}) // the backup is whole either way
	var unsaved []string
	for _, claim := range claims {
		if !slices.ContainsFunc(selection, func(subject *Subject) bool { return subject.accountsFor(claim, contents.Find(subject.Key)) }) {
			unsaved = append(unsaved, claim.GetName())
		}
	}
	if len(unsaved) > 0 {
		s.Report.Warn("", "These claims belong to no installed instance, and are not in the backup: "+message.Shorten(strings.Join(unsaved, ", "), 500))
	}
}

func (s *Subject) accountsFor(claim *object.Object, saved *Instance) bool {
	manifests, _ := s.manifests() // saving has read them
	fromTemplate := slices.ContainsFunc(manifests, func(obj *object.Object) bool { return object.MadeFromTemplate(obj, claim) })
	copied := saved.Whole != nil && slices.ContainsFunc(saved.Whole.Claims, func(c Claim) bool { return c.Name == claim.GetName() })
	return s.Owns(claim) || fromTemplate || copied
}
