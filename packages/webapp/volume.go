package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"

	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	defaultVolumePath = "/data"
	// volumeLabel is on each pod that mounts the volume, and names its claim.
	volumeLabel = "webapp.kpkg.dev/volume"
)

type volume struct {
	Size  k8s.Quantity `json:"size" doc:"Its size, such as 5Gi" pattern:"^([0-9]*\\.?[0-9]+([KMGTPE]i|[kMGTPE]))?$"`
	Path  string       `json:"path" doc:"Where every process finds it; by default /data"`
	Class string       `json:"class" doc:"Its storage class; by default the cluster's"`
}

func (v volume) wanted() bool { return v.Size != "" }

func (v volume) validate() error {
	switch {
	case !v.wanted() && v != (volume{}):
		return errors.New("volume has no size, so files would be lost with their pod: set volume.size, as in 5Gi, or turn the volume off with --unset volume")
	case v.Path != "" && (!path.IsAbs(v.Path) || path.Clean(v.Path) == "/"):
		return fmt.Errorf("volume.path is %q: give the absolute path of a folder, such as /app/storage", v.Path)
	}
	return nil
}

// mount gives the volume to the web pods, and so to all that are copied from them.
//
// Only one node at a time can attach it, so each pod must run where the others do. The scheduler lets the
// first go anywhere. As with any claim, a Deployment stops its old pods before it starts new ones.
func (v volume) mount(instance string, app *kube.Deployment) {
	if !v.wanted() {
		return
	}
	claim := kube.Name(instance, "data")
	app.Mount(path.Clean(cmp.Or(v.Path, defaultVolumePath)), kube.NewClaim(claim, v.Size).Class(v.Class))
	app.Pod().Affinity = &k8s.Affinity{PodAffinity: &k8s.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []k8s.PodAffinityTerm{{
			LabelSelector: &k8s.LabelSelector{MatchLabels: map[string]string{volumeLabel: claim}},
			TopologyKey:   "kubernetes.io/hostname",
		}},
	}}
	keepWithVolume(&app.Object.Spec.Template)
}

// keepWithVolume gives pods the label that their affinity asks for. A copy of the web pods has the affinity, but not the labels.
func keepWithVolume(pods *k8s.PodTemplateSpec) {
	if pods.Spec.Affinity == nil {
		return
	}
	for _, term := range pods.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		maps.Copy(pods.Metadata.Labels, term.LabelSelector.MatchLabels)
	}
}
