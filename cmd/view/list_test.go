package view

import (
	"bytes"
	"strings"
	"testing"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/overview"
	"kpkg.dev/kpkg/state"
)

func TestListsFitATerminal(t *testing.T) {
	const image, reason = "registry.k8s.io/ingress-nginx/controller:v1.11.2", "crash loop of controller, exit code 1"
	deployment := state.ObjectID{Kind: "Deployment", Name: "ingress-nginx-controller"}
	instances := []Listed{{
		Name: "ingress-nginx", Namespace: "ingress-nginx", Package: "ingress-nginx", Version: "4.11.2", Status: state.StatusInstalled, Reason: state.ReasonDependency,
		Health: overview.Unhealthy, Causes: []overview.Cause{{Object: deployment, Reason: reason}}, Matches: []overview.ImageUse{{Image: image, Object: deployment}},
	}}
	for text, show := range map[string]func(*terminal.Screen, []Listed){reason: Instances, image: Matches} {
		var out bytes.Buffer
		screen := terminal.NewScreen(&out)
		screen.Terminal = true
		show(screen, instances)
		for line := range strings.Lines(out.String()) {
			if terminal.Columns(strings.TrimSuffix(line, "\n")) > 80 {
				t.Errorf("too wide: %q", line)
			}
		}
		if !strings.Contains(terminal.OneLine(out.String()), text) {
			t.Errorf("%q is missing from:\n%s", text, &out)
		}
	}
}
