package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	inheritStep    = "look-for-helm"
	inheritanceKey = "v1.json"
	// adoptedAnnotation tells the Deployment, which keeps the chart's labels, from another's copy.
	adoptedAnnotation = "prometheus.kpkg.dev/adopted"

	configFileFlag    = "--config.file"
	dataFlag          = "--storage.tsdb.path"
	retentionTimeFlag = "--storage.tsdb.retention.time"
	retentionSizeFlag = "--storage.tsdb.retention.size"
	externalURLFlag   = "--web.external-url"
)

// inheritance is the server of the prometheus-community/prometheus chart, as it was when the instance took it over.
type inheritance struct {
	// Metadata is the Deployment's.
	Metadata k8s.ObjectMeta    `json:"metadata"`
	Selector map[string]string `json:"selector"`
	// Pod has the server as its first container, and lacks the chart's config reloader.
	Pod     k8s.PodTemplateSpec `json:"pod"`
	Service *k8s.Service        `json:"service,omitzero"`
	// Claim and Account are nil unless they are the release's.
	Claim   *k8s.PersistentVolumeClaim `json:"claim,omitzero"`
	Account *k8s.ServiceAccount        `json:"account,omitzero"`
	// DataVolume names the pod's volume with the data.
	DataVolume string `json:"dataVolume"`
	// ConfigMap holds the config, and stays the user's. It is empty if a Secret does.
	ConfigMap string `json:"configMap"`
}

// inherit returns the server of the Helm release that had the instance's name, or nil. The adoption overwrites what
// is read, so a step keeps that in a Secret. kpkg brings a step's objects back after a removal, and in a restore.
func inherit(c *sdk.Context, cfg config) (*inheritance, error) {
	found, err := findHelmServer(c)
	if err != nil {
		return nil, err
	}
	name := kube.Name(c.Name, "helm-server")
	err = c.Step(inheritStep, func() error {
		if found == nil {
			return nil
		}
		helm, err := readHelmServer(c, cfg, found)
		if err != nil {
			return fmt.Errorf("can't adopt Deployment/%s of the Helm release %s: %w", found.Metadata.Name, c.Name, err)
		}
		text, err := json.Marshal(helm)
		if err != nil {
			return err
		}
		return c.Apply(kube.NewSecret(name).Set(inheritanceKey, string(text)))
	})
	if err != nil {
		return nil, err
	}
	kept, err := sdk.Get[k8s.Secret](c, name)
	switch {
	case errors.Is(err, sdk.ErrNotFound) && found != nil:
		return nil, fmt.Errorf("an earlier instance named %s has left its data, so the Helm release of that name can't be adopted\nTo delete that data, run `kpkg remove --purge %[1]s`", c.Name)
	case errors.Is(err, sdk.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case cfg.ExistingClaim != "":
		return nil, errors.New("existingClaim can't be set, as the server keeps the volume that it had under Helm: leave it out")
	}
	helm := &inheritance{}
	if err := json.Unmarshal(kept.Data[inheritanceKey], helm); err != nil || len(helm.Pod.Spec.Containers) == 0 {
		return nil, fmt.Errorf("the Secret %s is damaged: delete it, and kpkg makes it again", name)
	}
	// After a lost record, the step counts as done and has no objects.
	return helm, c.Apply(kube.NewSecret(name).Set(inheritanceKey, string(kept.Data[inheritanceKey])))
}

// undo has nothing to take back, but lets a second attempt read Helm's objects again.
func undo(_ *sdk.Context, _ config, step sdk.UndoStep) error {
	if step.Name != inheritStep {
		return sdk.ErrUnhandled
	}
	return nil
}

// findHelmServer returns nil if there is none, or if the instance is installed already.
func findHelmServer(c *sdk.Context) (*k8s.Deployment, error) {
	if c.From != nil {
		return nil, nil
	}
	// The chart's label for the name can be overridden, and that for the release can't.
	deployments, err := sdk.List[k8s.Deployment](c, "app.kubernetes.io/instance="+c.Name)
	for i, deployment := range deployments {
		if deployment.Metadata.Annotations[releaseAnnotation] == c.Name && slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, isServer) {
			return &deployments[i], nil
		}
	}
	return nil, err
}

func isFlag(name string) func(arg string) bool {
	return func(arg string) bool { return arg == name || strings.HasPrefix(arg, name+"=") }
}

func isServer(container k8s.Container) bool {
	return slices.ContainsFunc(container.Args, isFlag(dataFlag))
}

func isReloader(container k8s.Container) bool {
	return slices.ContainsFunc(container.Args, isFlag("--reload-url")) || slices.ContainsFunc(container.Args, isFlag("--webhook-url"))
}

func (h *inheritance) server() *k8s.Container { return &h.Pod.Spec.Containers[0] }

// flag returns the value of one of the server's flags, or "".
func (h *inheritance) flag(name string) string {
	i := slices.IndexFunc(h.server().Args, isFlag(name))
	if i < 0 {
		return ""
	}
	_, value, _ := strings.Cut(h.server().Args[i], "=")
	return value
}

// volumeAt returns the volume that holds one of the server's paths, or nil.
func (h *inheritance) volumeAt(file string) *k8s.Volume {
	var nearest k8s.VolumeMount
	for _, mount := range h.server().VolumeMounts {
		if strings.HasPrefix(file+"/", path.Clean(mount.MountPath)+"/") && len(mount.MountPath) > len(nearest.MountPath) {
			nearest = mount
		}
	}
	i := slices.IndexFunc(h.Pod.Spec.Volumes, func(v k8s.Volume) bool { return v.Name == nearest.Name })
	if i < 0 {
		return nil
	}
	return &h.Pod.Spec.Volumes[i]
}

func readHelmServer(c *sdk.Context, cfg config, deployment *k8s.Deployment) (*inheritance, error) {
	h := &inheritance{Metadata: keptMetadata(deployment.Metadata), Selector: deployment.Spec.Selector.MatchLabels, Pod: deployment.Spec.Template}
	containers := h.Pod.Spec.Containers
	server := containers[slices.IndexFunc(containers, isServer)]
	sidecars := slices.DeleteFunc(containers, func(other k8s.Container) bool { return other.Name == server.Name || isReloader(other) })
	h.Pod.Spec.Containers = append([]k8s.Container{server}, sidecars...)
	h.Pod.Metadata = keptMetadata(h.Pod.Metadata)

	data, settings := h.volumeAt(h.flag(dataFlag)), h.volumeAt(h.flag(configFileFlag))
	switch {
	case deployment.Spec.Replicas != nil && *deployment.Spec.Replicas > 1:
		return nil, errors.New("it has several replicas, and the package runs one\nSet server.replicaCount to 1 first")
	case data == nil || settings == nil || path.Base(h.flag(configFileFlag)) != mainFile:
		return nil, errors.New("its flags don't lead to a volume with its data and one with a " + mainFile + "\nInstall under another name, with existingClaim and config")
	}
	if err := h.checkFlags(); err != nil {
		return nil, err
	}
	if err := h.checkVersion(c, cfg); err != nil {
		return nil, err
	}
	h.DataVolume = data.Name
	if settings.ConfigMap != nil {
		// The server runs from a copy, so it can start without this.
		h.ConfigMap, settings.ConfigMap.Optional = settings.ConfigMap.Name, new(true)
	}
	if data.EmptyDir != nil {
		c.Warn("Helm's server has no claim, so its samples go with its pod; from now on they are kept on one")
	}
	return h, h.readCompanions(c, data)
}

// checkFlags refuses those that the probes and scripts can't work with, and that it would be wrong to drop.
func (h *inheritance) checkFlags() error {
	const advice = "\nTake that out of the release first, or adopt the release as a chart"
	for _, name := range []string{"--web.config.file", "--web.listen-address", "--agent"} {
		if slices.ContainsFunc(h.server().Args, isFlag(name)) {
			return errors.New("it runs with " + name + ", which the package doesn't support" + advice)
		}
	}
	prefix := h.flag("--web.route-prefix")
	if prefix == "" {
		_, address, _ := strings.Cut(h.flag(externalURLFlag), "://")
		_, prefix, _ = strings.Cut(address, "/")
	}
	if strings.Trim(prefix, "/") != "" {
		return errors.New("it is served under a path, which the package doesn't support" + advice)
	}
	return nil
}

// checkVersion keeps an older Prometheus from a newer one's data.
func (h *inheritance) checkVersion(c *sdk.Context, cfg config) error {
	image, _, _ := strings.Cut(h.server().Image, "@")
	theirs := minorOf(image[strings.LastIndex(image, ":")+1:])
	switch {
	case theirs == nil || cfg.Image != officialImage:
	case slices.Compare(theirs, minorOf(c.Version)) > 0:
		return fmt.Errorf("it runs %s, which is newer than the package\nTo stay with that, add --set image=%[1]s", h.server().Image)
	case slices.Compare(theirs, []int{2, 55}) < 0:
		return fmt.Errorf("it runs %s, which couldn't read the data again if the change were undone\nUpgrade it to 2.55 or later first", h.server().Image)
	}
	return nil
}

// minorOf returns the first two numbers of a version, or nil.
func minorOf(version string) []int {
	majorText, rest, _ := strings.Cut(strings.TrimPrefix(version, "v"), ".")
	minorText, _, _ := strings.Cut(rest, ".")
	major, majorErr := strconv.Atoi(majorText)
	minor, minorErr := strconv.Atoi(minorText)
	if majorErr != nil || minorErr != nil {
		return nil
	}
	return []int{major, minor}
}

// readCompanions reads the Service, the account and the claim, without what the cluster has assigned to them.
func (h *inheritance) readCompanions(c *sdk.Context, data *k8s.Volume) error {
	ofRelease := func(meta k8s.ObjectMeta) bool { return meta.Annotations[releaseAnnotation] == c.Name }
	service, err := sdk.Get[k8s.Service](c, h.Metadata.Name)
	if err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return err
	}
	if err == nil {
		h.Service = &k8s.Service{Metadata: keptMetadata(service.Metadata), Spec: service.Spec}
		spec := &h.Service.Spec
		spec.ClusterIPs, spec.IPFamilies, spec.HealthCheckNodePort = nil, nil, 0
		if spec.ClusterIP != "None" {
			spec.ClusterIP = ""
		}
	}
	if name := h.Pod.Spec.ServiceAccountName; name != "" {
		account, err := sdk.Get[k8s.ServiceAccount](c, name)
		if err != nil {
			return err
		}
		if ofRelease(account.Metadata) {
			h.Account = &k8s.ServiceAccount{Metadata: keptMetadata(account.Metadata), AutomountServiceAccountToken: account.AutomountServiceAccountToken}
		}
	}
	if data.PersistentVolumeClaim == nil {
		return nil
	}
	claim, err := sdk.Get[k8s.PersistentVolumeClaim](c, data.PersistentVolumeClaim.ClaimName)
	if err != nil || !ofRelease(claim.Metadata) {
		return err
	}
	h.Claim = &k8s.PersistentVolumeClaim{Metadata: keptMetadata(claim.Metadata), Spec: claim.Spec}
	if claim.Metadata.Annotations["pv.kubernetes.io/bound-by-controller"] != "" {
		h.Claim.Spec.VolumeName = ""
	}
	return nil
}

// keptMetadata leaves out the marks of Helm and of Kubernetes, and the labels that would go on naming the chart's version.
func keptMetadata(meta k8s.ObjectMeta) k8s.ObjectMeta {
	isMark := func(key, _ string) bool {
		return slices.ContainsFunc([]string{
			"meta.helm.sh/", "helm.sh/chart", "app.kubernetes.io/managed-by", "app.kubernetes.io/version",
			"pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner", "kubectl.kubernetes.io/",
			"deployment.kubernetes.io/",
		}, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	}
	kept := k8s.ObjectMeta{Name: meta.Name, Labels: maps.Clone(meta.Labels), Annotations: maps.Clone(meta.Annotations)}
	maps.DeleteFunc(kept.Labels, isMark)
	maps.DeleteFunc(kept.Annotations, isMark)
	return kept
}
