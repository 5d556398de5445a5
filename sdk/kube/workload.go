package kube

import (
	"fmt"

	"kpkg.dev/kpkg/sdk/k8s"
)

// Workload is an object that runs pods. Its pods pass the restricted Pod Security level: they
// run as user 65532 with no capabilities and no API token, and can write only to /tmp and to
// what they mount. Methods that set up a container act on the first, which is named "main".
type Workload[T any] struct {
	Object *T

	pods *pods
	// replicaField is nil for a kind that has no replicas.
	replicaField **int32
}

// The kinds of workload.
type (
	Deployment  = Workload[k8s.Deployment]
	StatefulSet = Workload[k8s.StatefulSet]
	DaemonSet   = Workload[k8s.DaemonSet]
	Job         = Workload[k8s.Job]
	CronJob     = Workload[k8s.CronJob]
)

// NewDeployment returns a Deployment. Take name from the instance's, as the pods' selector is made of it.
func NewDeployment(name, image string) *Deployment {
	o := &k8s.Deployment{Metadata: k8s.ObjectMeta{Name: name}}
	p := newPods("deployment", name, image, &o.Spec.Template)
	o.Spec.Selector = p.labelSelector()
	return &Deployment{Object: o, pods: p, replicaField: &o.Spec.Replicas}
}

// NewStatefulSet returns a StatefulSet, which brings the headless Service that names its pods.
func NewStatefulSet(name, image string) *StatefulSet {
	o := &k8s.StatefulSet{Metadata: k8s.ObjectMeta{Name: name}}
	p := newPods("statefulset", name, image, &o.Spec.Template)
	o.Spec.Selector = p.labelSelector()
	o.Spec.ServiceName = Name(name, "pods")
	p.headless = &k8s.Service{
		Metadata: k8s.ObjectMeta{Name: o.Spec.ServiceName},
		Spec:     k8s.ServiceSpec{ClusterIP: "None", Selector: p.selector()},
	}
	return &StatefulSet{Object: o, pods: p, replicaField: &o.Spec.Replicas}
}

// NewDaemonSet returns a DaemonSet, which runs a pod on each node.
func NewDaemonSet(name, image string) *DaemonSet {
	o := &k8s.DaemonSet{Metadata: k8s.ObjectMeta{Name: name}}
	p := newPods("daemonset", name, image, &o.Spec.Template)
	o.Spec.Selector = p.labelSelector()
	return &DaemonSet{Object: o, pods: p}
}

// NewJob returns a Job that makes one attempt.
func NewJob(name, image string) *Job {
	o := &k8s.Job{Metadata: k8s.ObjectMeta{Name: name}}
	return &Job{Object: o, pods: newJobPods("job", name, image, &o.Spec)}
}

// NewCronJob returns a CronJob whose runs make one attempt and don't overlap. The schedule is
// in cron's form, such as "0 3 * * *". A name is cut, as by [Name], to the 52 characters that a CronJob may have.
func NewCronJob(name, schedule, image string) *CronJob {
	name = nameWithin(52, name)
	o := &k8s.CronJob{Metadata: k8s.ObjectMeta{Name: name}, Spec: k8s.CronJobSpec{Schedule: schedule, ConcurrencyPolicy: "Forbid"}}
	return &CronJob{Object: o, pods: newJobPods("cronjob", name, image, &o.Spec.JobTemplate.Spec)}
}

func newJobPods(kind, name, image string, job *k8s.JobSpec) *pods {
	p := newPods(kind, name, image, &job.Template)
	job.BackoffLimit, job.Template.Spec.RestartPolicy = new(int32(0)), "Never"
	return p
}

// MountPerPod gives each pod of a StatefulSet a claim of its own, modelled on claim.
func (w *Workload[T]) MountPerPod(path string, claim *Claim) *Workload[T] {
	o, ok := any(w.Object).(*k8s.StatefulSet)
	if !ok {
		w.pods.fail("only a StatefulSet has a claim for each pod")
		return w
	}
	name := claim.Object.Metadata.Name
	o.Spec.VolumeClaimTemplates = put(o.Spec.VolumeClaimTemplates, *claim.Object,
		func(c *k8s.PersistentVolumeClaim) bool { return c.Metadata.Name == name })
	w.pods.main().attach(k8s.VolumeMount{Name: name, MountPath: path})
	return w
}

// RunAs sets the pods' user and group. Volumes are made writable for that group.
// Where the cluster assigns IDs, as OpenShift does, those replace any but root.
// To insist on a user there too, set it in the container's SecurityContext.
func (w *Workload[T]) RunAs(user, group int64) *Workload[T] {
	w.pods.runAs(user, group)
	return w
}

// Command replaces the image's entrypoint. See [Container.Command].
func (w *Workload[T]) Command(command ...string) *Workload[T] {
	w.pods.main().Command(command...)
	return w
}

// Args replaces the arguments that the image gives its entrypoint.
func (w *Workload[T]) Args(args ...string) *Workload[T] {
	w.pods.main().Args(args...)
	return w
}

// Env sets an environment variable to just that text.
func (w *Workload[T]) Env(name, value string) *Workload[T] {
	w.pods.main().Env(name, value)
	return w
}

// EnvFrom sets an environment variable from a key of a ConfigMap or Secret.
func (w *Workload[T]) EnvFrom(name string, source EnvSource) *Workload[T] {
	w.pods.main().EnvFrom(name, source)
	return w
}

// EnvAll sets an environment variable for each key of a ConfigMap or Secret.
func (w *Workload[T]) EnvAll(data Data) *Workload[T] {
	w.pods.main().EnvAll(data)
	return w
}

// Mount puts a volume at path.
func (w *Workload[T]) Mount(path string, volume Volume) *Workload[T] {
	w.pods.main().Mount(path, volume)
	return w
}

// MountReadOnly is like Mount, but the container can't write there.
func (w *Workload[T]) MountReadOnly(path string, volume Volume) *Workload[T] {
	w.pods.main().MountReadOnly(path, volume)
	return w
}

// Resources sets requests and limits.
func (w *Workload[T]) Resources(r Resources) *Workload[T] {
	w.pods.main().Resources(r)
	return w
}

// Ready sets the readiness probe, which decides when a pod gets traffic.
func (w *Workload[T]) Ready(probe k8s.Probe) *Workload[T] {
	w.pods.main().Ready(probe)
	return w
}

// Live sets the liveness probe. By default, a minute of failures restarts the container.
func (w *Workload[T]) Live(probe k8s.Probe) *Workload[T] {
	w.pods.main().Live(probe)
	return w
}

// Port declares a TCP port.
func (w *Workload[T]) Port(name string, number int32) *Port { return w.pods.main().Port(name, number) }

// UDPPort declares a UDP port.
func (w *Workload[T]) UDPPort(name string, number int32) *Port {
	return w.pods.main().UDPPort(name, number)
}

// Init adds an init container, with the same defaults as the main one.
func (w *Workload[T]) Init(name, image string) *Container { return w.pods.add(name, image, true) }

// Sidecar adds a container that starts before the main one and runs beside it. It doesn't keep a Job from ending.
func (w *Workload[T]) Sidecar(name, image string) *Container {
	c := w.Init(name, image)
	c.Object().RestartPolicy = new("Always")
	return c
}

// Container returns the main container. The pointer is good until another container is added.
func (w *Workload[T]) Container() *k8s.Container { return w.pods.main().Object() }

// Pod returns the spec of the workload's pods.
func (w *Workload[T]) Pod() *k8s.PodSpec { return &w.pods.template.Spec }

// Selector returns the labels that this workload's pods have, and no others.
func (w *Workload[T]) Selector() map[string]string { return w.pods.selector() }

// Ref names the workload.
func (w *Workload[T]) Ref() k8s.Ref { return any(w.Object).(interface{ Ref() k8s.Ref }).Ref() }

// Objects returns what comes with the workload, and then the workload.
func (w *Workload[T]) Objects() ([]any, error) {
	objects, err := w.pods.finish()
	if err == nil && w.pods.autoscaler != nil {
		*w.replicas(), err = nil, w.pods.checkAutoscaler()
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", w.pods.kind, w.pods.name, err)
	}
	// A rolling update would wait for ever for a volume that the old pod holds on another node.
	if o, ok := any(w.Object).(*k8s.Deployment); ok && o.Spec.Strategy == (k8s.DeploymentStrategy{}) && w.pods.holdsClaim() {
		o.Spec.Strategy.Type = "Recreate"
	}
	return append(objects, w.Object), nil
}
