package reach

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// TargetPort returns the port of a pod that a Service's port, given by name or number, leads to. It is 0 if there is none.
func TargetPort(service corev1.ServiceSpec, port string, pod *corev1.Pod) int32 {
	for _, candidate := range service.Ports {
		if port != candidate.Name && port != strconv.Itoa(int(candidate.Port)) {
			continue
		}
		if candidate.TargetPort == (intstr.IntOrString{}) {
			return candidate.Port
		}
		return portNumber(candidate.TargetPort, slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers)...)
	}
	return 0
}

func portNumber(port intstr.IntOrString, containers ...corev1.Container) int32 {
	if port.Type == intstr.Int {
		return port.IntVal
	}
	for _, container := range containers {
		for _, declared := range container.Ports {
			if declared.Name == port.StrVal {
				return declared.ContainerPort
			}
		}
	}
	return 0
}

// isProbed reports whether a readiness probe connects to the endpoint's port.
func (e Endpoint) isProbed() bool {
	return slices.ContainsFunc(e.Pod.Spec.Containers, func(container corev1.Container) bool {
		switch probe := container.ReadinessProbe; {
		case probe == nil:
			return false
		case probe.HTTPGet != nil:
			return portNumber(probe.HTTPGet.Port, container) == e.Port
		default:
			return probe.TCPSocket != nil && portNumber(probe.TCPSocket.Port, container) == e.Port
		}
	})
}
