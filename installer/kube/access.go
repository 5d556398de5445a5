package kube

import (
	"context"
	"slices"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

const authorizationPath = "/apis/authorization.k8s.io/v1/"

type rulesReview func() ([]authorizationv1.ResourceRule, error)

func (c *Cluster) rulesReview(ctx context.Context, namespace string) rulesReview {
	return sync.OnceValues(func() ([]authorizationv1.ResourceRule, error) {
		review, err := post(ctx, c, authorizationPath+"selfsubjectrulesreviews",
			authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}})
		return review.Status.ResourceRules, err
	})
}

// PrefetchPermissions starts to ask for the user's permissions in a namespace, for the next call of [Cluster.MissingPermissions].
func (c *Cluster) PrefetchPermissions(ctx context.Context, namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reviews[namespace] == nil {
		review := c.rulesReview(ctx, namespace)
		c.reviews[namespace] = review
		go func() { _, _ = review() }() // that call gets the result
	}
}

// MissingPermissions returns those of the permissions that the user lacks.
func (c *Cluster) MissingPermissions(ctx context.Context, permissions []object.Permission) ([]object.Permission, error) {
	var namespaces []string
	for _, permission := range permissions {
		if permission.Namespace != "" && !slices.Contains(namespaces, permission.Namespace) {
			namespaces = append(namespaces, permission.Namespace)
		}
	}
	// One rules review settles most permissions in a namespace. Not every authorizer
	// can list its rules, so only an access review proves a permission missing.
	rules := make([][]authorizationv1.ResourceRule, len(namespaces))
	err := parallel.Each(ctx, namespaces, func(i int, namespace string) (err error) {
		c.mu.Lock()
		review := c.reviews[namespace]
		delete(c.reviews, namespace)
		c.mu.Unlock()
		if review == nil {
			review = c.rulesReview(ctx, namespace)
		}
		rules[i], err = review()
		return err
	})
	if err != nil {
		return nil, err
	}
	unsettled := slices.DeleteFunc(slices.Clone(permissions), func(permission object.Permission) bool {
		i := slices.Index(namespaces, permission.Namespace)
		return i >= 0 && slices.ContainsFunc(rules[i], permission.GrantedBy)
	})
	allowed := make([]bool, len(unsettled))
	err = parallel.Each(ctx, unsettled, func(i int, permission object.Permission) error {
		review, err := post(ctx, c, authorizationPath+"selfsubjectaccessreviews", authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: permission.Namespace, Verb: permission.Verb, Group: permission.Group, Resource: permission.Resource, Subresource: permission.Subresource,
			}},
		})
		allowed[i] = review.Status.Allowed
		return err
	})
	var missing []object.Permission
	for i, permission := range unsettled {
		if !allowed[i] {
			missing = append(missing, permission)
		}
	}
	return missing, err
}

// User returns the name by which the server knows the user, or "unknown" if it won't say.
func (c *Cluster) User(ctx context.Context) string {
	review, err := post(ctx, c, "/apis/authentication.k8s.io/v1/selfsubjectreviews", authenticationv1.SelfSubjectReview{})
	if err != nil || review.Status.UserInfo.Username == "" {
		return "unknown"
	}
	return review.Status.UserInfo.Username
}
