package kube

import (
	"errors"
	"slices"

	"kpkg.dev/kpkg/sdk/k8s"
)

// replicas returns the workload's field, or fails the workload if its kind has none.
func (w *Workload[T]) replicas() **int32 {
	if w.replicaField == nil {
		w.pods.fail("only a Deployment or a StatefulSet has replicas")
		return new(*int32)
	}
	return w.replicaField
}

// Replicas sets the number of pods. Left unset, it is free for an autoscaler to manage.
func (w *Workload[T]) Replicas(n int32) *Workload[T] {
	*w.replicas() = &n
	return w
}

// Autoscale keeps between least and most pods, aiming for each to use cpuPercent of the CPU that it requests.
// The workload brings the autoscaler along, and leaves its replicas to it.
func (w *Workload[T]) Autoscale(least, most, cpuPercent int32) *k8s.HorizontalPodAutoscaler {
	*w.replicas() = nil
	if least > most {
		w.pods.fail("the autoscaler's least number of pods is above its most")
	}
	target := w.Ref()
	autoscaler := &k8s.HorizontalPodAutoscaler{
		Metadata: k8s.ObjectMeta{Name: target.Name},
		Spec: k8s.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: k8s.CrossVersionObjectReference{APIVersion: target.APIVersion, Kind: target.Kind, Name: target.Name},
			MinReplicas:    &least,
			MaxReplicas:    most,
			Metrics: []k8s.MetricSpec{{Type: "Resource", Resource: &k8s.ResourceMetricSource{
				Name: "cpu", Target: k8s.MetricTarget{Type: "Utilization", AverageUtilization: &cpuPercent},
			}}},
		},
	}
	w.pods.autoscaler, w.pods.checkAutoscaler = autoscaler, func() error { return w.pods.checkRequests(autoscaler) }
	return autoscaler
}

// checkRequests catches what the API server accepts, though the autoscaler would never act.
func (p *pods) checkRequests(autoscaler *k8s.HorizontalPodAutoscaler) error {
	for _, metric := range autoscaler.Spec.Metrics {
		if metric.Resource == nil || metric.Resource.Target.Type != "Utilization" {
			continue
		}
		name, spec := metric.Resource.Name, &p.template.Spec
		for i, c := range slices.Concat(spec.Containers, spec.InitContainers) {
			if lasts := i < len(spec.Containers) || c.RestartPolicy != nil; lasts && c.Resources.Requests[name]+c.Resources.Limits[name] == "" {
				return errors.New("the autoscaler measures " + name + " against requests, and the container " + c.Name + " has none: set its Resources")
			}
		}
	}
	return nil
}

// DisruptionBudget lets a drain of nodes take only so many of the pods at once, such as "1" or "25%".
// A pod that isn't ready may always go. The workload brings the budget along.
func (w *Workload[T]) DisruptionBudget(maxUnavailable k8s.IntOrString) *k8s.PodDisruptionBudget {
	w.replicas() // Kubernetes works out maxUnavailable from the number of replicas.
	budget := &k8s.PodDisruptionBudget{
		Metadata: k8s.ObjectMeta{Name: w.pods.name},
		Spec: k8s.PodDisruptionBudgetSpec{
			Selector: w.pods.labelSelector(), MaxUnavailable: &maxUnavailable, UnhealthyPodEvictionPolicy: new("AlwaysAllow"),
		},
	}
	w.pods.budget = budget
	return budget
}
