package state

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// SummariesRole names the Role that reads the summaries of cluster-scoped instances, and the binding that kpkg makes for it.
	SummariesRole = "kpkg-summaries"
	// Everyone is the group of that binding.
	Everyone = "system:authenticated"

	// askedAnnotation marks the binding as one that a user has asked for.
	askedAnnotation = "kpkg.dev/asked-for"
)

func (s *Store) summaryBindings() collection[*rbacv1.RoleBinding] {
	return collection[*rbacv1.RoleBinding]{s.client, RoleBindings, SystemNamespace}
}

// CreateSummariesRole makes the Role, which grants nothing until it is bound.
func (s *Store) CreateSummariesRole(ctx context.Context) error {
	return s.client.Apply(ctx, Roles, &rbacv1.Role{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "Role"},
		ObjectMeta: metav1.ObjectMeta{Namespace: SystemNamespace, Name: SummariesRole},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list", "watch"}}},
	})
}

// ShareSummaries binds the Role to [Everyone]. Asked marks the binding as one that the user requested explicitly.
func (s *Store) ShareSummaries(ctx context.Context, asked bool) error {
	meta := metav1.ObjectMeta{Namespace: SystemNamespace, Name: SummariesRole}
	if asked {
		meta.Annotations = map[string]string{askedAnnotation: "true"}
	}
	return s.client.Apply(ctx, RoleBindings, &rbacv1.RoleBinding{
		TypeMeta: metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "RoleBinding"}, ObjectMeta: meta,
		RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: SummariesRole},
		Subjects: []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: "Group", Name: Everyone}},
	})
}

// SummariesShared reports whether the binding has [Everyone], and whether a user asked for that.
func (s *Store) SummariesShared(ctx context.Context) (shared, asked bool, err error) {
	binding, err := s.summaryBindings().get(ctx, SummariesRole)
	if binding == nil {
		return false, false, err
	}
	return slices.ContainsFunc(binding.Subjects, isEveryone), binding.Annotations[askedAnnotation] != "", nil
}

// UnshareSummaries takes [Everyone] out of the binding, and leaves any subject that an administrator has added.
func (s *Store) UnshareSummaries(ctx context.Context) error {
	bindings := s.summaryBindings()
	binding, err := bindings.get(ctx, SummariesRole)
	if binding == nil {
		return err
	}
	binding.Subjects = slices.DeleteFunc(binding.Subjects, isEveryone)
	if len(binding.Subjects) == 0 {
		return bindings.delete(ctx, SummariesRole, binding.ResourceVersion)
	}
	_, err = s.client.Put(ctx, RoleBindings, binding)
	return err
}

func isEveryone(subject rbacv1.Subject) bool {
	return subject.Kind == "Group" && subject.Name == Everyone
}
