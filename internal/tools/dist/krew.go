package main

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"
)

// krewManifest must be named after the plugin.
const krewManifest = "kpkg.yaml"

type krewPlugin struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     krewSpec          `json:"spec"`

	folder *url.URL
}

type krewSpec struct {
	Version          string         `json:"version"`
	ShortDescription string         `json:"shortDescription"`
	Description      string         `json:"description"`
	Platforms        []krewPlatform `json:"platforms"`
}

type krewPlatform struct {
	Selector metav1.LabelSelector `json:"selector"`
	URI      string               `json:"uri"`
	SHA256   string               `json:"sha256"`
	Bin      string               `json:"bin"`
}

func newKrewPlugin(release, address string) (*krewPlugin, error) {
	folder, err := url.Parse(address)
	if err != nil || folder.Host == "" || !slices.Contains([]string{"https", "http"}, folder.Scheme) {
		return nil, fmt.Errorf("krew can't download from DIST_URL %q: give the https:// address of the folder that will hold the archives", address)
	}
	// krew wants a v and a semantic version, which a build from an untagged commit doesn't have.
	semantic := "v" + strings.TrimPrefix(release, "v")
	if _, err := version.ParseSemantic(semantic); err != nil {
		semantic = "v0.0.0+" + release
	}
	if _, err := version.ParseSemantic(semantic); err != nil {
		return nil, fmt.Errorf("krew can't take VERSION %q: write it as in v1.2.3", release)
	}
	return &krewPlugin{
		TypeMeta: metav1.TypeMeta{APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin"},
		Metadata: metav1.ObjectMeta{Name: "kpkg"},
		Spec: krewSpec{
			Version:          semantic,
			ShortDescription: "Install, upgrade and remove packages",
			Description: "kpkg is dnf for Kubernetes. A package holds a program, which kpkg runs in a\n" +
				"sandbox: first to show a plan, and then for real. A change can be resumed\n" +
				"or undone. It needs nothing in the cluster.\n",
		},
		folder: folder,
	}, nil
}

func (k *krewPlugin) add(p platform, archive, sum string) {
	k.Spec.Platforms = append(k.Spec.Platforms, krewPlatform{
		Selector: metav1.LabelSelector{MatchLabels: map[string]string{"os": p.os, "arch": p.arch}},
		URI:      k.folder.JoinPath(archive).String(),
		SHA256:   sum,
		Bin:      p.executable("kpkg"),
	})
}

func (k *krewPlugin) encode() ([]byte, error) { return yaml.Marshal(k) }
