package kube

import (
	"strings"

	"kpkg.dev/kpkg/sdk"
)

const standardPrefix = "app.kubernetes.io/"

// LabelPods gives the pods Kubernetes' standard labels, app.kubernetes.io/*, but for any that the program has set itself.
// Applying or running a workload calls it, with one exception. A Job that is applied runs again whenever its
// pods change, so it has the labels only if the program calls this.
func (w *Workload[T]) LabelPods(c *sdk.Context) { w.pods.label(c) }

func (p *pods) label(c *sdk.Context) {
	// Services and disruption budgets of charts select by name and instance. With a name of their own, helper pods stay out of those.
	component, name := p.component(c.Name), c.Package
	if component != mainComponent {
		name += "-" + component
	}
	if p.template.Metadata.Labels == nil {
		p.template.Metadata.Labels = map[string]string{}
	}
	labels, earlier := p.template.Metadata.Labels, p.standardLabels
	p.standardLabels = map[string]string{}
	for _, label := range [][2]string{
		{"name", Name(name)},
		{"instance", Name(c.Name)},
		{"component", component},
		{"part-of", Name(c.Package)},
		{"managed-by", "kpkg"},
		// The package's version would restart pods in an upgrade that changes nothing else of them.
		{"version", versionOf(p.main().Object().Image)},
	} {
		key, value := standardPrefix+label[0], label[1]
		current, isSet := labels[key]
		switch {
		case isSet && current != earlier[key]:
		case value == "":
			delete(labels, key)
		default:
			labels[key], p.standardLabels[key] = value, value
		}
	}
}

const mainComponent = "server"

// component is what the workload's name adds to the instance's.
func (p *pods) component(instance string) string {
	switch {
	case p.kind == "job", p.kind == "cronjob" && p.name == instance:
		return p.kind
	case p.name == instance:
		return mainComponent
	default:
		return Name(strings.TrimPrefix(p.name, instance+"-"))
	}
}

// versionOf returns an image's tag, or nothing if it has none that can be a label's value.
func versionOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndexByte(image, '/')+1:], ":")
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if len(tag) > 63 || strings.Trim(tag, alphanumeric+"-_.") != "" || strings.Trim(tag, "-_.") != tag {
		return ""
	}
	return tag
}
