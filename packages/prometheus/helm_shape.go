package main

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// readConfig returns the files of Helm's ConfigMap. They may be missing once the user has given a config.
func (h *inheritance) readConfig(c *sdk.Context, cfg config) (fileSet, error) {
	const advice = "give its " + mainFile + " with --set-file config=FILE"
	files := fileSet{}
	if h.ConfigMap != "" {
		settings, err := sdk.Get[k8s.ConfigMap](c, h.ConfigMap)
		if err != nil && !errors.Is(err, sdk.ErrNotFound) {
			return nil, err
		}
		if err == nil {
			maps.Copy(files, settings.Data)
		}
	}
	switch {
	case cfg.Config != "" || files[mainFile] != "":
		return files, nil
	case h.ConfigMap == "":
		return nil, errors.New("the server's config from Helm is in no ConfigMap, so the package can't read it: " + advice)
	default:
		return nil, fmt.Errorf("the server's config from Helm is gone from ConfigMap/%s: bring that back, or %s", h.ConfigMap, advice)
	}
}

// useCopies turns paths into Helm's ConfigMap into those of the copies, which have been validated.
func (h *inheritance) useCopies(paths []*yaml.Node) {
	if h.ConfigMap == "" {
		return
	}
	for _, file := range paths {
		file.Value = strings.TrimPrefix(file.Value, path.Dir(h.flag(configFileFlag))+"/")
	}
}

// shape gives the server all that it had under Helm, but for its image, command, probes and reloader.
func (h *inheritance) shape(c *sdk.Context, cfg config, s *server) {
	meta := &s.deployment.Object.Metadata
	meta.Labels, meta.Annotations = h.Metadata.Labels, map[string]string{adoptedAnnotation: "true", protocol.EndsHelmReleaseAnnotation: "true"}
	maps.Copy(meta.Annotations, h.Metadata.Annotations)
	h.shapeContainer(s.deployment)
	s.deployment.Resources(cfg.Resources).Env(dataVariable, h.flag(dataFlag))
	h.shapePod(s.deployment)
	s.claim = h.mountClaim(c, cfg, s.deployment.Pod())
	if h.Service != nil {
		*s.service = *h.Service
	}
	s.account = h.Account
}

func (h *inheritance) shapeContainer(deployment *kube.Deployment) {
	main, theirs := deployment.Container(), h.server()
	replaced := []string{configFileFlag, dataFlag, retentionTimeFlag, retentionSizeFlag, "--web.console.libraries", "--web.console.templates"}
	// Only the reloader needs this, and it lets anyone stop the server.
	if len(h.Pod.Spec.Containers) == 1 {
		replaced = append(replaced, "--web.enable-lifecycle")
	}
	var features []string
	for _, arg := range theirs.Args {
		name, value, _ := strings.Cut(arg, "=")
		if !slices.Contains(replaced, name) {
			main.Args = append(main.Args, arg)
		}
		if name == "--enable-feature" {
			features = append(features, value)
		}
	}
	main.Name, main.Env, main.EnvFrom, main.Resources = theirs.Name, theirs.Env, theirs.EnvFrom, theirs.Resources
	if len(features) > 0 {
		// promtool must accept the same PromQL.
		deployment.Env("KPKG_FEATURES", strings.Join(features, ","))
	}
	// The Service may know the port by the name that it had.
	if len(theirs.Ports) > 0 {
		main.Ports = theirs.Ports
		main.ReadinessProbe.HTTPGet.Port, main.LivenessProbe.HTTPGet.Port = k8s.Int(9090), k8s.Int(9090)
	}
	if theirs.SecurityContext != nil && *theirs.SecurityContext != (k8s.SecurityContext{}) {
		main.SecurityContext = theirs.SecurityContext
	}
	main.VolumeMounts = slices.DeleteFunc(main.VolumeMounts, func(own k8s.VolumeMount) bool {
		return slices.ContainsFunc(theirs.VolumeMounts, func(mount k8s.VolumeMount) bool { return mount.MountPath == own.MountPath })
	})
	main.VolumeMounts = append(main.VolumeMounts, theirs.VolumeMounts...)
}

func (h *inheritance) shapePod(deployment *kube.Deployment) {
	template := &deployment.Object.Spec.Template
	own, pod := template.Spec, h.Pod.Spec
	pod.Containers = slices.Concat(own.Containers, pod.Containers[1:])
	for _, volume := range own.Volumes {
		if !slices.ContainsFunc(pod.Volumes, func(theirs k8s.Volume) bool { return theirs.Name == volume.Name }) {
			pod.Volumes = append(pod.Volumes, volume)
		}
	}
	pod.DeprecatedServiceAccount = ""
	template.Spec = pod
	maps.Copy(template.Metadata.Labels, h.Pod.Metadata.Labels)
	template.Metadata.Annotations = h.Pod.Metadata.Annotations
	deployment.Object.Spec.Selector = &k8s.LabelSelector{MatchLabels: h.Selector}
}

// mountClaim returns the release's claim, or a new one in place of an emptyDir. It is nil if the volume is someone else's.
func (h *inheritance) mountClaim(c *sdk.Context, cfg config, pod *k8s.PodSpec) *kube.Claim {
	i := slices.IndexFunc(pod.Volumes, func(v k8s.Volume) bool { return v.Name == h.DataVolume })
	var claim *kube.Claim
	switch {
	case h.Claim != nil:
		claim = &kube.Claim{Object: h.Claim}
		if cfg.Storage != "" {
			claim.Object.Spec.Resources.Requests["storage"] = cfg.Storage
		}
		if cfg.StorageClass != "" {
			claim.Class(cfg.StorageClass)
		}
	case pod.Volumes[i].EmptyDir != nil:
		claim = newClaim(c, cfg)
	default:
		return nil
	}
	pod.Volumes[i] = claim.Volume()
	pod.Volumes[i].Name = h.DataVolume
	return claim
}
