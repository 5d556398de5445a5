package addon

import (
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	// dataAnnotation changes with the data that the pods read at their start, and so rolls them.
	dataAnnotation = "workload.kpkg.dev/config"
	// preflightAnnotation tells apart the configurations that have passed a preflight.
	preflightAnnotation = "workload.kpkg.dev/preflight"
	// serverExport names the Deployment, for checks and actions, which can't render the chart.
	serverExport = "deployment"
)

// Server is the one Deployment of an add-on's chart.
type Server struct {
	Deployment *k8s.Deployment
	// Main is the add-on's own container in it.
	Main *k8s.Container
}

// TakeServer moves the Deployment out of a chart, so that it can be changed, and applied after the rest.
func TakeServer(c *sdk.Context, chart *sdk.Chart, container string) (Server, error) {
	names := chart.Names("Deployment")
	if len(names) != 1 {
		return Server{}, fmt.Errorf("the chart has %d Deployments, and should have one", len(names))
	}
	var deployment *k8s.Deployment
	if err := sdk.Edit(chart, names[0], func(d *k8s.Deployment) { deployment = d }); err != nil {
		return Server{}, err
	}
	chart.Take("Deployment")
	server, err := serverOf(deployment, container)
	if err != nil {
		return server, err
	}
	platform, err := c.Platform()
	if platform.AssignsIDs {
		server.useAssignedIDs(platform)
	}
	return server, errors.Join(err, c.Export(serverExport, names[0]))
}

// InstalledServer reads the instance's Deployment from the cluster.
func InstalledServer(c *sdk.Context, container string) (Server, error) {
	var name string
	if err := c.Exported().Get(serverExport, &name); err != nil {
		return Server{}, err
	}
	return GetServer(c, name, container)
}

// GetServer reads a Deployment in the instance's namespace, whoever made it. The error may be [sdk.ErrNotFound].
func GetServer(c *sdk.Context, name, container string) (Server, error) {
	deployment, err := sdk.Get[k8s.Deployment](c, name)
	if err != nil {
		return Server{}, err
	}
	return serverOf(deployment, container)
}

func serverOf(deployment *k8s.Deployment, container string) (Server, error) {
	containers := deployment.Spec.Template.Spec.Containers
	i := slices.IndexFunc(containers, func(c k8s.Container) bool { return c.Name == container })
	if i < 0 {
		return Server{}, fmt.Errorf("the Deployment %s has no container %s", deployment.Metadata.Name, container)
	}
	return Server{Deployment: deployment, Main: &containers[i]}, nil
}

// Name is that of the Deployment, which the charts also give to its Service.
func (s Server) Name() string { return s.Deployment.Metadata.Name }

// Pod is the template of the server's pods.
func (s Server) Pod() *k8s.PodSpec { return &s.Deployment.Spec.Template.Spec }

// useAssignedIDs drops the user and groups that the chart fixes, which OpenShift would refuse.
func (s Server) useAssignedIDs(platform sdk.Platform) {
	var uid, fsGroup *int64
	if platform.UID != 0 {
		uid, fsGroup = &platform.UID, &platform.FSGroup
	}
	for _, container := range s.Pod().Containers {
		if container.SecurityContext != nil {
			container.SecurityContext.RunAsUser, container.SecurityContext.RunAsGroup = uid, nil
		}
	}
	if s.Pod().SecurityContext != nil {
		s.Pod().SecurityContext.FSGroup = fsGroup
	}
}

// WarnOfOtherVersion speaks up if the values, often those of an adopted release, hold the server at another tag than the official image's.
func (s Server) WarnOfOtherVersion(c *sdk.Context, official string) {
	_, tag, _ := strings.Cut(official, ":")
	named, _, _ := strings.Cut(s.Main.Image, "@")
	if !strings.HasSuffix(named, ":"+tag) {
		c.Warn("runs " + s.Main.Image + " in place of " + tag + ". To follow the package's version, add --unset chart.image.tag")
	}
}

// RollWith has the pods replaced whenever one of the texts changes.
func (s Server) RollWith(texts ...string) {
	annotate(&s.Deployment.Spec.Template.Metadata, dataAnnotation, digest(texts))
}

// NeedsPreflight reports whether the server's configuration is another than the one that runs, or that one is down.
// It also marks the Deployment, which must be applied only once the preflight has passed.
func (s Server) NeedsPreflight(c *sdk.Context) (bool, error) {
	texts := append([]string{s.Main.Image, s.Deployment.Spec.Template.Metadata.Annotations[dataAnnotation]}, s.Main.Args...)
	for _, variable := range s.Main.Env {
		texts = append(texts, variable.Name, variable.Value)
		if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
			texts = append(texts, variable.ValueFrom.SecretKeyRef.Name, variable.ValueFrom.SecretKeyRef.Key)
		}
	}
	for _, source := range s.Main.EnvFrom {
		if source.SecretRef != nil {
			texts = append(texts, source.SecretRef.Name)
		}
	}
	configuration := digest(texts)
	annotate(&s.Deployment.Metadata, preflightAnnotation, configuration)

	facts, err := c.Facts()
	if err != nil || facts.Offline {
		return false, err
	}
	var live k8s.Deployment
	err = c.Get(s.Deployment, &live)
	if errors.Is(err, sdk.ErrNotFound) {
		return true, nil
	}
	isDown := live.Status.AvailableReplicas == 0 && live.Status.UnavailableReplicas > 0
	return isDown || live.Metadata.Annotations[preflightAnnotation] != configuration, err
}

// Preflight runs the server's own container once, as a Job with the server's account, volumes and variables, and returns its log.
// That is how a program can learn what the add-on says only there. The function edit gets a shallow copy of the container,
// with no ports or probes, and must make it end. The error is [sdk.ErrFailed] if the container fails.
func (s Server) Preflight(c *sdk.Context, edit func(*k8s.Container)) (sdk.Result, error) {
	container := *s.Main
	container.Ports, container.StartupProbe, container.ReadinessProbe, container.LivenessProbe = nil, nil, nil, nil
	edit(&container)

	template := s.Deployment.Spec.Template
	template.Spec.Containers, template.Spec.RestartPolicy = []k8s.Container{container}, "Never"
	// Without these labels and rules, it gets none of the server's traffic, and may share a node with it.
	template.Metadata.Labels = maps.Clone(template.Metadata.Labels)
	for key := range s.Deployment.Spec.Selector.MatchLabels {
		delete(template.Metadata.Labels, key)
	}
	template.Spec.TopologySpreadConstraints = nil
	if template.Spec.Affinity != nil {
		template.Spec.Affinity = &k8s.Affinity{NodeAffinity: template.Spec.Affinity.NodeAffinity}
	}
	platform, err := c.Platform()
	if err != nil {
		return sdk.Result{}, err
	}
	const istioConfig = "proxy.istio.io/config"
	if platform.Istio && template.Metadata.Annotations[istioConfig] == "" {
		annotate(&template.Metadata, istioConfig, `{"holdApplicationUntilProxyStarts":true}`)
	}
	return c.Job(&k8s.Job{
		Metadata: k8s.ObjectMeta{Name: kube.Name(s.Name(), "preflight")},
		Spec:     k8s.JobSpec{BackoffLimit: new(int32(0)), Template: template},
	})
}

// annotate changes no map that another object may share.
func annotate(metadata *k8s.ObjectMeta, key, value string) {
	annotations := map[string]string{}
	maps.Copy(annotations, metadata.Annotations)
	annotations[key] = value
	metadata.Annotations = annotations
}

// digest is short, so that it says little about a credential among the texts.
func digest(texts []string) string {
	hash := fnv.New32a()
	hash.Write([]byte(strings.Join(texts, "\x00")))
	return fmt.Sprintf("%08x", hash.Sum32())
}
