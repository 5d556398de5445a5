package kube

import (
	"errors"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/k8s"
)

// Job returns a Job that runs a command in a copy of the workload's pod as it is now, without the main
// container's ports and probes, and without per-pod claims. No Service of the workload selects it.
func (w *Workload[T]) Job(command ...string) *Job {
	image := w.Container().Image
	job := NewJob(Name(w.pods.name, digest([]byte(image+"\x00"+strings.Join(command, "\x00")))), image)
	job.pods.copy(w.pods, command)
	return job
}

// CronJob is like Job, but runs the command on a schedule. Its name is the workload's and then name.
func (w *Workload[T]) CronJob(name, schedule string, command ...string) *CronJob {
	job := NewCronJob(w.pods.name+"-"+name, schedule, "")
	job.pods.copy(w.pods, command)
	return job
}

// Worker is like Job, but keeps the command running in a Deployment. Its name is the workload's and then name.
func (w *Workload[T]) Worker(name string, command ...string) *Deployment {
	worker := NewDeployment(Name(w.pods.name, name), "")
	worker.pods.copy(w.pods, command)
	return worker
}

func (p *pods) copy(from *pods, command []string) {
	p.uses = slices.Clone(from.uses)
	var spec k8s.PodSpec
	data, err := codec.Marshal(&from.template.Spec)
	if err == nil {
		err = codec.Unmarshal(data, &spec)
	}
	if p.err = errors.Join(from.err, err); err != nil {
		return
	}
	spec.RestartPolicy, spec.Containers = p.template.Spec.RestartPolicy, spec.Containers[:1]
	main := &spec.Containers[0]
	main.Args, main.Ports, main.Lifecycle = nil, nil, nil
	main.ReadinessProbe, main.LivenessProbe, main.StartupProbe = nil, nil, nil
	dropMissingMounts(&spec, spec.Containers)
	dropMissingMounts(&spec, spec.InitContainers)
	p.template.Spec = spec
	p.main().Command(command...)
}

func dropMissingMounts(spec *k8s.PodSpec, containers []k8s.Container) {
	for i := range containers {
		containers[i].VolumeMounts = slices.DeleteFunc(containers[i].VolumeMounts, func(m k8s.VolumeMount) bool {
			return !slices.ContainsFunc(spec.Volumes, func(v k8s.Volume) bool { return v.Name == m.Name })
		})
	}
}
