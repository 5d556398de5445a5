package overlay

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

// podSources are where a namespace's pods, present and future, are found.
var podSources = []object.Resource{object.Pods, object.Deployments, object.StatefulSets, object.DaemonSets, object.CronJobs}

// linkTargets gathers, for one plan, what links lead to. What the user may not read stays unknown.
type linkTargets struct {
	links.Outside
	asked    links.Questions
	overlay  *Overlay
	live     cluster.Reader
	selector string
}

// CheckLinks finds the broken links of objects, in the cluster as the writes leave it. It reads only what the objects leave open.
// The selector is for the labels that the targets are likely to have.
func (o *Overlay) CheckLinks(ctx context.Context, live cluster.Reader, selector string, objects []links.Object) ([]links.Finding, error) {
	s := &linkTargets{
		Outside: links.Outside{Objects: map[object.ID]*object.Object{}, Names: map[object.ID][]string{}, Pods: map[string][]*object.Object{}},
		asked:   links.Questions{Objects: map[object.ID]bool{}, Names: map[object.ID]bool{}, Pods: map[string]bool{}},
		overlay: o, live: live, selector: selector,
	}
	for {
		findings, questions := links.Check(objects, s.Outside)
		if again, err := s.answer(ctx, questions); err != nil || !again {
			return findings, err
		}
	}
}

// unasked returns the questions that are new, and notes them.
func unasked[K comparable](asked, questions map[K]bool) []K {
	maps.DeleteFunc(questions, func(key K, _ bool) bool { return asked[key] })
	maps.Copy(asked, questions)
	return slices.Collect(maps.Keys(questions))
}

// answer reads what hasn't been asked for before, and reports whether there was any.
func (s *linkTargets) answer(ctx context.Context, questions links.Questions) (bool, error) {
	ids, kinds, namespaces := unasked(s.asked.Objects, questions.Objects), unasked(s.asked.Names, questions.Names), unasked(s.asked.Pods, questions.Pods)
	if err := s.readObjects(ctx, ids); err != nil {
		return false, err
	}
	for _, kind := range kinds {
		// These serve only for suggestions, so a failure loses nothing else.
		if resource, err := s.live.ResourceOf(ctx, kind); err == nil && object.CheckPathSegments(kind.Namespace) == nil {
			listed, _ := s.live.ListMetadata(ctx, cluster.Query{Resource: resource, Namespace: kind.Namespace})
			for _, obj := range listed {
				s.Names[kind] = append(s.Names[kind], obj.Name)
			}
		}
	}
	for _, namespace := range namespaces {
		if err := s.readPods(ctx, namespace); err != nil && !apierrors.IsForbidden(err) {
			return false, err
		}
	}
	return len(ids)+len(kinds)+len(namespaces) > 0, nil
}

func (s *linkTargets) readObjects(ctx context.Context, ids []object.ID) error {
	var targets []object.Target
	for _, id := range ids {
		if obj, written := s.overlay.Get(id); written || object.CheckPathSegments(id.Namespace, id.Name) != nil {
			s.Objects[id] = obj
			continue
		}
		switch resource, err := s.live.ResourceOf(ctx, id); {
		case errors.Is(err, cluster.ErrNotServed):
			s.Objects[id] = nil
		case err == nil && resource.Namespaced == (id.Namespace != ""):
			targets = append(targets, object.Target{Resource: resource, Namespace: id.Namespace, Name: id.Name})
		}
	}
	found, err := s.live.Lookup(ctx, targets, s.selector)
	for _, target := range targets {
		if result := found[target.ID()]; !result.Forbidden {
			s.Objects[target.ID()] = result.Object
		}
	}
	return err
}

func (s *linkTargets) readPods(ctx context.Context, namespace string) error {
	lists := make([][]*object.Object, len(podSources))
	err := parallel.Each(ctx, podSources, func(i int, resource object.Resource) error {
		query := cluster.Query{Resource: resource, Namespace: namespace}
		live, err := s.live.List(ctx, query)
		lists[i] = s.overlay.Over(query, live)
		return err
	})
	if err == nil {
		s.Pods[namespace] = slices.DeleteFunc(slices.Concat(lists...), s.overlay.replacesPod)
	}
	return err
}

// replacesPod reports whether the transaction changes or deletes the workload that a pod comes from.
func (o *Overlay) replacesPod(pod *object.Object) bool {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return false
	}
	id := object.ID{Group: "apps", Kind: owner.Kind, Namespace: pod.GetNamespace(), Name: owner.Name}
	if name, ok := strings.CutSuffix(owner.Name, "-"+pod.GetLabels()["pod-template-hash"]); ok && owner.Kind == "ReplicaSet" {
		id.Kind, id.Name = "Deployment", name
	}
	_, written := o.Get(id)
	return written
}
