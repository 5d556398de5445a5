package overview

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// workload is a pod, or an object that may have a pod template.
type workload struct {
	*node
	// root is the object that it stands under: itself or one of its owners.
	root object.ID
}

// owner returns the object that a reference names, or nil if that wasn't seen. For a Deployment's pod it
// returns the Deployment, which the ReplicaSet is named after. That saves listing ten of those for each.
func (s *snapshot) owner(child *node, reference metav1.OwnerReference) *node {
	if owner := s.byUID[reference.UID]; owner != nil || reference.Kind != "ReplicaSet" {
		return owner
	}
	name, hashed := strings.CutSuffix(reference.Name, "-"+child.meta.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey])
	if !hashed {
		return nil
	}
	return s.byID[object.Deployments.ID(child.id.Namespace, name)]
}

// lineage returns an object, and then its owners from the nearest up.
func (s *snapshot) lineage(n *node) []*node {
	line := []*node{n}
	for i := 0; i < len(line); i++ {
		for _, reference := range line[i].meta.GetOwnerReferences() {
			if owner := s.owner(line[i], reference); owner != nil && !slices.Contains(line, owner) {
				line = append(line, owner)
			}
		}
	}
	return line
}

// trace divides the pods and workloads among the instances, by the [object.Tie] of each and of its owners.
// One that a record names comes before one that only bears a mark, as a step's Job does.
func (s *snapshot) trace(subjects []*subject) (made map[*subject][]workload, others []workload) {
	byMember, byKey := map[object.ID][]*subject{}, map[state.Key]*subject{}
	for _, subject := range subjects {
		byKey[subject.Summary.Key()] = subject
		for _, m := range subject.members {
			byMember[m.id] = append(byMember[m.id], subject)
		}
	}
	made = map[*subject][]workload{}
	for _, n := range s.byID {
		if n.whole == nil || !object.MayMakePods(n.id) {
			continue
		}
		line, roots := s.lineage(n), map[*subject]object.ID{}
		for _, ancestor := range slices.Backward(line) {
			for _, subject := range byMember[ancestor.id] {
				if subject.tieOf(ancestor, true) != object.TakenOver {
					roots[subject] = ancestor.id
				}
			}
		}
		for _, ancestor := range slices.Backward(line) {
			if len(roots) > 0 {
				break
			}
			subject := byKey[object.OwnerOf(ancestor.meta)]
			if subject != nil && subject.tieOf(ancestor, false) == object.Own {
				roots[subject] = ancestor.id
			}
		}
		for subject, root := range roots {
			made[subject] = append(made[subject], workload{n, root})
		}
		if len(roots) == 0 {
			others = append(others, workload{n, topmostIn(n.id.Namespace, line)})
		}
	}
	return made, others
}

func topmostIn(namespace string, line []*node) object.ID {
	top := line[0].id
	for _, n := range line {
		if n.id.Namespace == namespace {
			top = n.id
		}
	}
	return top
}
