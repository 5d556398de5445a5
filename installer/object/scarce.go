package object

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Scarce is something that only one object can hold at a time.
type Scarce struct {
	// What names it in a sentence.
	What string
	// Guarded says that the server, or its admission, refuses a second holder. Otherwise the second's pods just can't start.
	Guarded bool
	// Claim is set for a claim, which is scarce only if few may mount it.
	Claim ID
}

// ScarceOf lists what an object holds. A nil object holds nothing.
func ScarceOf(obj *Object) (held []Scarce) {
	if obj == nil {
		return nil
	}
	guarded := func(format string, args ...any) {
		held = append(held, Scarce{What: fmt.Sprintf(format, args...), Guarded: true})
	}
	switch KindOf(IDOf(obj)) {
	case KindService:
		spec := Field[corev1.ServiceSpec](obj, "spec")
		for _, port := range append(spec.Ports, corev1.ServicePort{NodePort: spec.HealthCheckNodePort}) {
			if port.NodePort != 0 {
				guarded("the node port %d", port.NodePort)
			}
		}
		if spec.ClusterIP != "" && spec.ClusterIP != corev1.ClusterIPNone {
			guarded("the address %s", spec.ClusterIP)
		}
	case "Ingress.networking.k8s.io":
		for _, rule := range Field[[]ingressRule](obj, "spec", "rules") {
			guarded("the host %s", cmp.Or(rule.Host, "*"))
		}
	case "PriorityClass.scheduling.k8s.io":
		if Field[bool](obj, "globalDefault") {
			guarded("the place of the default priority")
		}
	case KindDeployment, KindStatefulSet, KindDaemonSet, KindReplicaSet, KindPod:
		if template, _ := PodTemplate(obj); template != nil && !RunsOnce(obj) {
			return scarceOfPod(obj.GetNamespace(), &template.Spec)
		}
	}
	return held
}

type ingressRule struct {
	Host string `json:"host"`
}

func scarceOfPod(namespace string, spec *corev1.PodSpec) (held []Scarce) {
	for _, container := range spec.Containers {
		for _, port := range container.Ports {
			if spec.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			if port.HostPort != 0 {
				held = append(held, Scarce{What: fmt.Sprintf("the host port %d/%s", port.HostPort, cmp.Or(port.Protocol, corev1.ProtocolTCP))})
			}
		}
	}
	for _, volume := range spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			held = append(held, Scarce{What: "the claim " + source.ClaimName, Claim: Claims.ID(namespace, source.ClaimName)})
		}
	}
	return held
}

// OnlyFirstHolds lists what one state of an object holds, and another doesn't. Either may be nil.
func OnlyFirstHolds(first, second *Object) []Scarce {
	others := ScarceOf(second)
	return slices.DeleteFunc(ScarceOf(first), func(s Scarce) bool { return slices.Contains(others, s) })
}

// Contested lists what is both held and wanted.
func Contested(held, wanted []Scarce) []Scarce {
	return slices.DeleteFunc(slices.Clone(wanted), func(s Scarce) bool { return !slices.Contains(held, s) })
}

// MountsOnOneNode reports whether a claim's access modes keep pods on different nodes from sharing it.
func MountsOnOneNode(claim *Object) bool {
	modes := Field[[]corev1.PersistentVolumeAccessMode](claim, "spec", "accessModes")
	return len(modes) > 0 && !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany)
}
