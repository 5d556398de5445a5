package links

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kpkg.dev/kpkg/installer/object"
)

func (c *checker) checkWorkload(n *node) {
	spec, at := &n.pod.Spec, n.pod.prefix+"spec."
	// An operator gives the template of a custom resource its own meaning, and adds to it.
	custom := object.IsCustom(n.id.Group)
	if n.pod.malformed != nil {
		if !custom {
			path, _ := object.PodTemplatePath(n.Object)
			wellFormed[corev1.PodTemplateSpec](c, n, "pod template", path...)
		}
		return
	}
	c.checkOwnSelector(n)
	if name := object.Field[string](n.Object, "spec", "serviceName"); object.KindOf(n.id) == object.KindStatefulSet {
		c.follow(n, "spec.serviceName", object.Services.ID(n.id.Namespace, name), Warning)
	}
	c.follow(n, at+"priorityClassName", object.ID{Group: "scheduling.k8s.io", Kind: "PriorityClass", Name: spec.PriorityClassName}, errorIf(!custom))
	missing := map[object.ID]bool{}
	for _, ref := range object.PodReferences(spec) {
		id := object.ID{Kind: ref.Kind, Namespace: n.id.Namespace, Name: ref.Name}
		mayBeAbsent := ref.Optional && !ref.Pull
		if mayBeAbsent || missing[id] {
			continue
		}
		// The kubelet tries a pull without a secret that is missing.
		target := c.follow(n, at+ref.Field, id, errorIf(!ref.Pull && !custom))
		missing[id] = target == nil
		if target == nil {
			continue
		}
		if ref.Kind == object.KindClaim {
			c.checkRollsOver(n, at+ref.Field, target)
		}
		for _, key := range ref.Keys {
			c.checkKey(n, at+key.Field, key.Key, target)
		}
	}
	if !custom {
		c.checkContainers(n, at)
	}
}

// checkRollsOver warns of a Deployment whose new pod must mount a claim that the old one still has. On another node it can't, and the rollout hangs.
func (c *checker) checkRollsOver(n *node, field string, claim *node) {
	strategy := object.Field[appsv1.DeploymentStrategy](n.Object, "spec", "strategy")
	if object.KindOf(n.id) != object.KindDeployment || strategy.Type == appsv1.RecreateDeploymentStrategyType || !object.MountsOnOneNode(claim.Object) {
		return
	}
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.MaxSurge != nil && slices.Contains([]string{"0", "0%"}, rolling.MaxSurge.String()) {
		return
	}
	c.report(Warning, n.end(field), claim.end("spec.accessModes"), "",
		"starts a new pod before it stops the old one, so a rollout can hang on the ReadWriteOnce claim %s; give it the strategy Recreate", claim.id.Name)
}

// checkContainers checks the links within one pod.
func (c *checker) checkContainers(n *node, at string) {
	volumes, containers := map[string]string{}, map[string]string{}
	for i, volume := range n.pod.Spec.Volumes {
		c.unique(n, volumes, "volumes", volume.Name, fmt.Sprintf("%svolumes[%d].name", at, i))
	}
	for _, claim := range claimTemplates(n) {
		volumes[claim] = "spec.volumeClaimTemplates"
	}
	for field, container := range object.Containers(&n.pod.Spec) {
		c.unique(n, containers, "containers", container.Name, at+field+".name")
		for i, mount := range container.VolumeMounts {
			if volumes[mount.Name] != "" {
				continue
			}
			names := slices.Sorted(maps.Keys(volumes))
			c.report(errorIf(!n.pod.injected()), n.end(fmt.Sprintf("%s%s.volumeMounts[%d].name", at, field, i)), n.end(at+"volumes"), c.nearest(mount.Name, names),
				"mounts the volume %s in the container %s, but its pod has %s", mount.Name, container.Name, having(names))
		}
		c.checkProbe(n, at+field, "startupProbe", container, container.StartupProbe)
		c.checkProbe(n, at+field, "livenessProbe", container, container.LivenessProbe)
		c.checkProbe(n, at+field, "readinessProbe", container, container.ReadinessProbe)
	}
}

func (c *checker) checkProbe(n *node, at, name string, container *corev1.Container, probe *corev1.Probe) {
	field, port := probePort(probe)
	if port.Type != intstr.String {
		return
	}
	var names []string
	for _, declared := range container.Ports {
		if declared.Name != "" {
			names = append(names, declared.Name)
		}
	}
	if !slices.Contains(names, port.StrVal) {
		c.report(Error, n.end(at+"."+name+"."+field), n.end(at+".ports"), c.nearest(port.StrVal, names),
			"has a %s on the port %s, but of named ports the container %s has %s", name, port.StrVal, container.Name, having(names))
	}
}

func probePort(probe *corev1.Probe) (field string, port intstr.IntOrString) {
	switch {
	case probe == nil:
	case probe.HTTPGet != nil:
		return "httpGet.port", probe.HTTPGet.Port
	case probe.TCPSocket != nil:
		return "tcpSocket.port", probe.TCPSocket.Port
	}
	return "", port
}

func (c *checker) checkAutoscaler(n *node) {
	const field = "spec.scaleTargetRef.name"
	ref := object.Field[autoscalingv2.CrossVersionObjectReference](n.Object, "spec", "scaleTargetRef")
	id := object.ID{Group: schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group, Kind: ref.Kind, Namespace: n.id.Namespace, Name: ref.Name}
	if other := c.scaled[id]; other != nil {
		to := other.end(field)
		c.report(Error, n.end(field), to, "", "scales %s, as does %s, so neither will", id, to)
		return
	}
	c.scaled[id] = n
	if ref.APIVersion == "" && ref.Kind != "ReplicationController" {
		id.Group = "apps"
	}
	c.followKind(n, field, id, object.ID{Group: "apps", Kind: "Deployment"}, object.ID{Group: "apps", Kind: "StatefulSet"})
}

// followKind is follow for a link that also names a kind. If the name is there under a sibling kind, it suggests that.
func (c *checker) followKind(n *node, field string, id object.ID, siblings ...object.ID) {
	before := len(c.findings)
	c.follow(n, field, id, Error)
	for _, sibling := range siblings {
		sibling.Name = id.Name
		if sibling.Kind != "ClusterRole" {
			sibling.Namespace = n.id.Namespace
		}
		if len(c.findings) == before || c.findings[before].Suggestion != "" || c.byID[sibling] == nil {
			continue
		}
		found := &c.findings[before]
		found.Suggestion = sibling.String()
		if sibling.Kind == id.Kind {
			found.Suggestion += " of the API group " + sibling.Group
		}
		found.Message += "; did you mean " + found.Suggestion + "?"
	}
}

func roleOf(binding *node) object.ID {
	ref := object.Field[rbacv1.RoleRef](binding.Object, "roleRef")
	id := object.ID{Group: rbacGroup, Kind: ref.Kind, Name: ref.Name}
	if ref.Kind == "Role" {
		id.Namespace = binding.id.Namespace
	}
	return id
}

func (c *checker) checkBinding(n *node) {
	c.followKind(n, "roleRef.name", roleOf(n), object.ID{Group: rbacGroup, Kind: "Role"}, object.ID{Group: rbacGroup, Kind: "ClusterRole"})
	for i, subject := range object.Field[[]rbacv1.Subject](n.Object, "subjects") {
		if subject.Namespace == "" {
			subject.Namespace = n.id.Namespace
		}
		// A grant may be made ahead of its account.
		if subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace != "" {
			c.follow(n, fmt.Sprintf("subjects[%d].name", i), object.ID{Kind: subject.Kind, Namespace: subject.Namespace, Name: subject.Name}, Warning)
		}
	}
}
