package kube

import (
	"context"
	"slices"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
)

const authorizationPath = "/apis/authorization.k8s.io/v1/"

// Right is leave to do one thing to a kind of object.
type Right struct {
	Verb, Group, Resource, Subresource string
	// Namespace is empty for a cluster-wide right.
	Namespace string
}

// Rights returns the rights to use the verbs on the resource in a namespace.
func (r Resource) Rights(namespace string, verbs ...string) []Right {
	rights := make([]Right, len(verbs))
	for i, verb := range verbs {
		rights[i] = Right{Verb: verb, Group: r.Group, Resource: r.Plural, Namespace: r.ID(namespace, "").Namespace}
	}
	return rights
}

// Object returns what the right is over, as `kubectl auth can-i` writes it.
func (r Right) Object() string {
	object := r.Resource
	if r.Group != "" {
		object += "." + r.Group
	}
	if r.Subresource != "" {
		object += "/" + r.Subresource
	}
	return object
}

type rulesReview func() ([]authorizationv1.ResourceRule, error)

func (c *Cluster) rulesReview(ctx context.Context, namespace string) rulesReview {
	return sync.OnceValues(func() ([]authorizationv1.ResourceRule, error) {
		review, err := post(ctx, c, authorizationPath+"selfsubjectrulesreviews",
			authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}})
		return review.Status.ResourceRules, err
	})
}

// ForeseeRights starts to ask for the user's rights in a namespace, for the next call of [Cluster.MissingRights].
func (c *Cluster) ForeseeRights(ctx context.Context, namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reviews[namespace] == nil {
		review := c.rulesReview(ctx, namespace)
		c.reviews[namespace] = review
		go func() { _, _ = review() }() // that call gets the result
	}
}

// MissingRights returns those of the rights that the user lacks.
func (c *Cluster) MissingRights(ctx context.Context, rights []Right) ([]Right, error) {
	var namespaces []string
	for _, right := range rights {
		if right.Namespace != "" && !slices.Contains(namespaces, right.Namespace) {
			namespaces = append(namespaces, right.Namespace)
		}
	}
	// One rules review settles most rights of a namespace. Not every authorizer
	// can list its rules, so only an access review proves a right missing.
	rules := make([][]authorizationv1.ResourceRule, len(namespaces))
	err := Each(ctx, namespaces, func(i int, namespace string) (err error) {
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
	unsettled := slices.DeleteFunc(slices.Clone(rights), func(right Right) bool {
		i := slices.Index(namespaces, right.Namespace)
		return i >= 0 && slices.ContainsFunc(rules[i], right.GrantedBy)
	})
	allowed := make([]bool, len(unsettled))
	err = Each(ctx, unsettled, func(i int, right Right) error {
		review, err := post(ctx, c, authorizationPath+"selfsubjectaccessreviews", authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: right.Namespace, Verb: right.Verb, Group: right.Group, Resource: right.Resource, Subresource: right.Subresource,
			}},
		})
		allowed[i] = review.Status.Allowed
		return err
	})
	var missing []Right
	for i, right := range unsettled {
		if !allowed[i] {
			missing = append(missing, right)
		}
	}
	return missing, err
}

// GrantedBy reports whether a rule gives the right over every object of its kind.
func (r Right) GrantedBy(rule authorizationv1.ResourceRule) bool {
	covers := func(list []string, value string) bool {
		return slices.Contains(list, "*") || slices.Contains(list, value)
	}
	resource := r.Resource
	if r.Subresource != "" {
		resource += "/" + r.Subresource
	}
	return len(rule.ResourceNames) == 0 && covers(rule.Verbs, r.Verb) && covers(rule.APIGroups, r.Group) && covers(rule.Resources, resource)
}

// User returns the name by which the server knows the user, or "unknown" if it won't say.
func (c *Cluster) User(ctx context.Context) string {
	review, err := post(ctx, c, "/apis/authentication.k8s.io/v1/selfsubjectreviews", authenticationv1.SelfSubjectReview{})
	if err != nil || review.Status.UserInfo.Username == "" {
		return "unknown"
	}
	return review.Status.UserInfo.Username
}
