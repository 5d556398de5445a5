package kube

import (
	"cmp"
	"strings"

	"kpkg.dev/kpkg/sdk/k8s"
)

// Container is one container of a workload.
type Container struct {
	pods  *pods
	init  bool
	index int
}

func (c *Container) list() *[]k8s.Container {
	if c.init {
		return &c.pods.template.Spec.InitContainers
	}
	return &c.pods.template.Spec.Containers
}

// Object returns the container. The pointer is good until another container is added.
func (c *Container) Object() *k8s.Container { return &(*c.list())[c.index] }

// Command replaces the image's entrypoint. The words arrive as they are: $(NAME) is not expanded.
func (c *Container) Command(command ...string) *Container {
	c.Object().Command = literals(command)
	return c
}

// Args replaces the arguments that the image gives its entrypoint. They too arrive as they are.
func (c *Container) Args(args ...string) *Container {
	c.Object().Args = literals(args)
	return c
}

// Env sets an environment variable to just that text.
func (c *Container) Env(name, value string) *Container {
	return c.setEnv(k8s.EnvVar{Name: name, Value: literal(value)})
}

// EnvSource is a key of a [ConfigMap] or [Secret], or an sdk.SecretKey.
type EnvSource interface {
	EnvVarSource() k8s.EnvVarSource
}

// EnvFrom sets an environment variable from a key of a ConfigMap or Secret.
func (c *Container) EnvFrom(name string, source EnvSource) *Container {
	c.pods.use(source)
	return c.setEnv(k8s.EnvVar{Name: name, ValueFrom: new(source.EnvVarSource())})
}

// EnvAll sets an environment variable for each key of a ConfigMap or Secret. Env and EnvFrom override those.
func (c *Container) EnvAll(data Data) *Container {
	c.pods.use(data)
	o := c.Object()
	o.EnvFrom = append(o.EnvFrom, data.envFromSource())
	return c
}

func (c *Container) setEnv(v k8s.EnvVar) *Container {
	o := c.Object()
	o.Env = put(o.Env, v, func(old *k8s.EnvVar) bool { return old.Name == v.Name })
	return c
}

// Mount puts a volume at path.
func (c *Container) Mount(path string, volume Volume) *Container { return c.mount(path, volume, false) }

// MountReadOnly is like Mount, but the container can't write there.
func (c *Container) MountReadOnly(path string, volume Volume) *Container {
	return c.mount(path, volume, true)
}

func (c *Container) mount(path string, volume Volume, readOnly bool) *Container {
	c.pods.use(volume)
	v, spec := volume.Volume(), &c.pods.template.Spec
	spec.Volumes = put(spec.Volumes, v, func(old *k8s.Volume) bool { return old.Name == v.Name })
	c.attach(k8s.VolumeMount{Name: v.Name, MountPath: path, ReadOnly: readOnly})
	return c
}

func (c *Container) attach(m k8s.VolumeMount) {
	o := c.Object()
	o.VolumeMounts = put(o.VolumeMounts, m, func(old *k8s.VolumeMount) bool { return old.MountPath == m.MountPath })
}

// Resources are a container's requests and limits. The type can be a setting.
type Resources struct {
	Requests Amounts `json:"requests,omitzero" doc:"What each pod is sure to get"`
	Limits   Amounts `json:"limits,omitzero" doc:"The most that each pod may use"`
}

// OrRequests returns r with a request for each resource that has neither a request nor
// a limit. A limit is left alone: it is its own request, and a default might exceed it.
func (r Resources) OrRequests(cpu, memory k8s.Quantity) Resources {
	if r.Requests.CPU == "" && r.Limits.CPU == "" {
		r.Requests.CPU = cpu
	}
	if r.Requests.Memory == "" && r.Limits.Memory == "" {
		r.Requests.Memory = memory
	}
	return r
}

// Amounts are quantities of CPU and memory. An empty one is left unset.
type Amounts struct {
	CPU    k8s.Quantity `json:"cpu,omitzero" doc:"Cores, such as 2 or 250m" pattern:"^([0-9]*\\.?[0-9]+m?)?$"`
	Memory k8s.Quantity `json:"memory,omitzero" doc:"Bytes, such as 128Mi or 1Gi" pattern:"^([0-9]*\\.?[0-9]+([KMGTPE]i|[kMGTPE])?)?$"`
}

// Resources sets requests and limits for CPU and memory, and leaves those for other resources.
func (c *Container) Resources(r Resources) *Container {
	o := &c.Object().Resources
	r.Requests.addTo(&o.Requests)
	r.Limits.addTo(&o.Limits)
	return c
}

func (a Amounts) addTo(list *map[string]k8s.Quantity) {
	for name, amount := range map[string]k8s.Quantity{"cpu": a.CPU, "memory": a.Memory} {
		if amount == "" {
			continue
		}
		if *list == nil {
			*list = map[string]k8s.Quantity{}
		}
		(*list)[name] = amount
	}
}

// Ready sets the readiness probe, which decides when the pod gets traffic.
func (c *Container) Ready(probe k8s.Probe) *Container {
	c.Object().ReadinessProbe = withPace(probe, 2, 3)
	return c
}

// Live sets the liveness probe. By default, a minute of failures restarts the container.
func (c *Container) Live(probe k8s.Probe) *Container {
	c.Object().LivenessProbe = withPace(probe, 10, 6)
	return c
}

// ExecProbe passes when a command in the container exits with 0.
func ExecProbe(command ...string) k8s.Probe {
	return k8s.Probe{Exec: &k8s.ExecAction{Command: literals(command)}}
}

func withPace(probe k8s.Probe, period, failures int32) *k8s.Probe {
	probe.PeriodSeconds = cmp.Or(probe.PeriodSeconds, period)
	probe.FailureThreshold = cmp.Or(probe.FailureThreshold, failures)
	probe.TimeoutSeconds = cmp.Or(probe.TimeoutSeconds, 3)
	return &probe
}

// literal undoes the kubelet's reading of $(NAME) as a variable and of $$ as $.
func literal(text string) string {
	if !strings.Contains(text, "$(") && !strings.Contains(text, "$$") {
		return text
	}
	// strings.ReplaceAll would add 9 KB to every program.
	var escaped []byte
	for _, b := range []byte(text) {
		if b == '$' {
			escaped = append(escaped, b)
		}
		escaped = append(escaped, b)
	}
	return string(escaped)
}

func literals(words []string) (escaped []string) {
	for _, word := range words {
		escaped = append(escaped, literal(word))
	}
	return escaped
}
