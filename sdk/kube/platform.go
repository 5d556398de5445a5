package kube

import (
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

const istioConfigAnnotation = "proxy.istio.io/config"

// Adapt labels the pods, as [Workload.LabelPods] says, and fits them to the cluster's [sdk.Platform].
// Applying or running the workload calls it.
func (w *Workload[T]) Adapt(c *sdk.Context) error {
	if w.pods.kind != "job" {
		w.LabelPods(c)
	}
	platform, err := c.Platform()
	if err != nil {
		return err
	}
	if platform.AssignsIDs {
		useAssignedIDs(w.Pod().SecurityContext, platform)
	}
	if platform.Istio && (w.pods.kind == "job" || w.pods.kind == "cronjob") {
		awaitIstioProxy(&w.pods.template.Metadata)
	}
	return nil
}

// useAssignedIDs leaves a pod that asks for root as it is, since it can't work as another user.
func useAssignedIDs(security *k8s.PodSecurityContext, platform sdk.Platform) {
	if security == nil || security.RunAsUser != nil && *security.RunAsUser == 0 {
		return
	}
	security.RunAsUser, security.RunAsGroup = optional(platform.UID), nil
	if security.FSGroup != nil {
		security.FSGroup = optional(platform.FSGroup)
	}
}

// awaitIstioProxy holds a Job's containers back until they can reach the network. A server that
// starts too early is restarted, but each attempt of a Job is a new pod, with a proxy that starts anew.
func awaitIstioProxy(pod *k8s.ObjectMeta) {
	if pod.Annotations == nil {
		pod.Annotations = map[string]string{}
	}
	if pod.Annotations[istioConfigAnnotation] == "" {
		pod.Annotations[istioConfigAnnotation] = `{"holdApplicationUntilProxyStarts":true}`
	}
}
