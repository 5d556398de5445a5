package main

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func ofRelease(release, name string) k8s.ObjectMeta {
	return k8s.ObjectMeta{
		Name: name, Annotations: map[string]string{releaseAnnotation: release},
		Labels: map[string]string{"app.kubernetes.io/name": "prometheus", "app.kubernetes.io/component": "server", "app.kubernetes.io/instance": release},
	}
}

// helmServer has the chart's flags, and the given ones.
func helmServer(release string, flags ...string) *k8s.Deployment {
	meta := ofRelease(release, "old")
	return &k8s.Deployment{Metadata: meta, Spec: k8s.DeploymentSpec{
		Selector: &k8s.LabelSelector{MatchLabels: meta.Labels},
		Template: k8s.PodTemplateSpec{Metadata: k8s.ObjectMeta{Labels: meta.Labels}, Spec: k8s.PodSpec{
			NodeSelector: map[string]string{"pool": "big"},
			Containers: []k8s.Container{{Name: "reload", Args: []string{"--reload-url=x"}}, {
				Name: "server", Image: "quay.io/prometheus/prometheus:v3.14.0", Env: []k8s.EnvVar{{Name: "GOGC", Value: "50"}},
				Args:         append([]string{"--config.file=/etc/config/prometheus.yml", "--storage.tsdb.path=/data", "--web.enable-lifecycle"}, flags...),
				VolumeMounts: []k8s.VolumeMount{{Name: "config", MountPath: "/etc/config"}, {Name: "storage", MountPath: "/data", SubPath: "tsdb"}},
			}},
			Volumes: []k8s.Volume{
				{Name: "config", ConfigMap: &k8s.ConfigMapVolumeSource{Name: "old"}},
				{Name: "storage", PersistentVolumeClaim: &k8s.PersistentVolumeClaimVolumeSource{ClaimName: "old"}},
			},
		}},
	}}
}

func withHelm(t *testing.T, server *k8s.Deployment) *sdktest.Instance {
	in := newInstance(t)
	in.Seed(server,
		&k8s.ConfigMap{Metadata: ofRelease("app", "old"), Data: map[string]string{mainFile: "rule_files: [/etc/config/alerts, /etc/more/x]", "alerts": "{}"}},
		&k8s.PersistentVolumeClaim{Metadata: ofRelease("app", "old"), Spec: k8s.PersistentVolumeClaimSpec{
			Resources: k8s.VolumeResourceRequirements{Requests: map[string]k8s.Quantity{"storage": "8Gi"}},
		}})
	return in
}

func TestHelmsServerKeepsWhatItHad(t *testing.T) {
	theirs := helmServer("app", "--storage.tsdb.retention.size=5GB", "--enable-feature=a", "--enable-feature=b")
	in := withHelm(t, theirs)
	// The second run no longer finds Helm's marks.
	for range 2 {
		if err := in.Install(nil); err != nil {
			t.Fatal(err)
		}
		ours := sdktest.Get[k8s.Deployment](in, "old").Spec
		pod := ours.Template.Spec
		main := pod.Containers[0]
		if !reflect.DeepEqual(ours.Selector, theirs.Spec.Selector) || pod.NodeSelector["pool"] != "big" || len(pod.Containers) != 1 {
			t.Errorf("got %+v", ours)
		}
		wantEnv := []k8s.EnvVar{{Name: "GOGC", Value: "50"}, {Name: "KPKG_FEATURES", Value: "a,b"}, {Name: dataVariable, Value: "/data"}}
		if !slices.Equal(main.Args, []string{"--enable-feature=a", "--enable-feature=b"}) || !slices.Equal(main.Env, wantEnv) ||
			!slices.ContainsFunc(main.VolumeMounts, func(m k8s.VolumeMount) bool { return m.MountPath == "/data" && m.SubPath == "tsdb" }) {
			t.Errorf("got %+v", main)
		}
		if size := sdktest.Get[k8s.PersistentVolumeClaim](in, "old").Spec.Resources.Requests["storage"]; size != "8Gi" {
			t.Errorf("the claim has %s", size)
		}
		files := configOf(in)
		wantYAML(t, files[mainFile], "storage", "{tsdb: {retention: {size: 5GB}}}")
		wantYAML(t, files[mainFile], "rule_files", `[alerts, /etc/more/x, "*.kpkg-rules"]`)
		if files["alerts"] != "{}" {
			t.Errorf("got the files %v", files)
		}
	}
}

func TestWhatCannotBeKeptStopsAnAdoption(t *testing.T) {
	for want, change := range map[string]func(*k8s.DeploymentSpec, *k8s.Container){
		"several replicas":  func(d *k8s.DeploymentSpec, _ *k8s.Container) { d.Replicas = new(int32(2)) },
		"--web.config.file": func(_ *k8s.DeploymentSpec, c *k8s.Container) { c.Args = append(c.Args, "--web.config.file=/login.yml") },
		"under a path": func(_ *k8s.DeploymentSpec, c *k8s.Container) {
			c.Args = append(c.Args, "--web.external-url=https://a/b")
		},
		"newer than the package": func(_ *k8s.DeploymentSpec, c *k8s.Container) { c.Image = "host:5000/prometheus:v3.17.0@sha256:ab" },
		"2.55 or later":          func(_ *k8s.DeploymentSpec, c *k8s.Container) { c.Image = "prometheus:v2.9.0" },
		"--set-file config=FILE": func(d *k8s.DeploymentSpec, _ *k8s.Container) { d.Template.Spec.Volumes[0].ConfigMap.Name = "gone" },
	} {
		server := helmServer("app")
		change(&server.Spec, &server.Spec.Template.Spec.Containers[1])
		wantError(t, want, withHelm(t, server).Install(nil), want)
	}
}

func TestOtherCopiesAreRecognised(t *testing.T) {
	clouds := helmServer("")
	clouds.Metadata.Labels["addonmanager.kubernetes.io/mode"] = "Reconcile"
	for want, other := range map[string]any{
		"`kpkg install prometheus --name mon -n test --adopt`": helmServer("mon"),
		"which Helm didn't install":                            helmServer(""),
		"provider manages":                                     clouds,
		"only the chart's Deployment":                          &k8s.StatefulSet{Metadata: ofRelease("app", "old")},
		"Prometheus Operator manages":                          &k8s.StatefulSet{Metadata: k8s.ObjectMeta{Name: "k", Labels: map[string]string{operatorsServer: "k"}}},
	} {
		in := newInstance(t)
		in.SeedForeign(other)
		wantError(t, want, in.Install(nil), want)
		wantError(t, want, in.Install(sdktest.Values{"besideOthers": true}), "")
	}

	in, role := newInstance(t), &k8s.ClusterRole{Metadata: ofRelease("mon", "old")}
	role.Metadata.Annotations["meta.helm.sh/release-namespace"] = "infra"
	in.SeedForeign(role)
	in.Facts.APIs = append(in.Facts.APIs, "monitoring.googleapis.com/v1")
	wantError(t, "elsewhere", in.Install(nil), "")
	if said := strings.Join(in.Last.Warnings, "\n"); !strings.Contains(said, "Google's managed") || !strings.Contains(said, "--name mon -n infra --adopt") {
		t.Errorf("it warned of %q", said)
	}
}
