package kube

import (
	"errors"
	"slices"

	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/k8s"
)

// Selectors can't change on a live workload, so these labels stay as they are for ever.
const (
	nameLabel = "workload.kpkg.dev/name"
	kindLabel = "workload.kpkg.dev/kind"

	configAnnotation = "workload.kpkg.dev/config"
	defaultUser      = 65532
)

// MainContainer is the name of a workload's own container, wherever a mesh or a patch puts others.
const MainContainer = "main"

// group is a helper that brings objects of its own.
type group interface {
	Objects() ([]any, error)
}

// pods is what all kinds of workload share.
type pods struct {
	kind, name string
	template   *k8s.PodTemplateSpec
	uses       []group
	headless   *k8s.Service
	service    *k8s.Service
	ingress    *Ingress
	exposed    bool
	err        error
	// standardLabels holds those that were set here, and not by the program.
	standardLabels map[string]string

	// These name no concrete type, so that a program which has no use for one is linked without it.
	autoscaler, budget interface{ Ref() k8s.Ref }
	policy             interface{ object() any }
	checkAutoscaler    func() error
}

func newPods(kind, name, image string, template *k8s.PodTemplateSpec) *pods {
	p := &pods{kind: kind, name: name, template: template}
	template.Metadata.Labels = p.selector()
	template.Spec = k8s.PodSpec{
		AutomountServiceAccountToken: new(false),
		EnableServiceLinks:           new(false),
		SecurityContext: &k8s.PodSecurityContext{
			SeccompProfile:      &k8s.SeccompProfile{Type: "RuntimeDefault"},
			FSGroupChangePolicy: new("OnRootMismatch"),
		},
	}
	p.runAs(defaultUser, defaultUser)
	p.add(MainContainer, image, false)
	return p
}

func (p *pods) selector() map[string]string {
	return map[string]string{nameLabel: Name(p.name), kindLabel: p.kind}
}

func (p *pods) labelSelector() *k8s.LabelSelector {
	return &k8s.LabelSelector{MatchLabels: p.selector()}
}

func (p *pods) fail(reason string) { p.err = errors.Join(p.err, errors.New(reason)) }

func (p *pods) runAs(user, group int64) {
	if p.template.Spec.SecurityContext == nil {
		p.template.Spec.SecurityContext = &k8s.PodSecurityContext{}
	}
	s := p.template.Spec.SecurityContext
	s.RunAsNonRoot, s.RunAsUser, s.RunAsGroup, s.FSGroup = new(user != 0), new(user), new(group), new(group)
}

func (p *pods) main() *Container { return &Container{pods: p} }

func (p *pods) add(name, image string, init bool) *Container {
	c := &Container{pods: p, init: init}
	list := c.list()
	c.index = len(*list)
	*list = append(*list, k8s.Container{
		Name:                     name,
		Image:                    image,
		TerminationMessagePolicy: "FallbackToLogsOnError",
		SecurityContext: &k8s.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			ReadOnlyRootFilesystem:   new(true),
			Capabilities:             &k8s.Capabilities{Drop: []string{"ALL"}},
		},
	})
	return c.Mount("/tmp", Scratch("tmp"))
}

// use remembers the objects behind a volume or a variable, if there are any.
func (p *pods) use(source any) {
	switch source := source.(type) {
	case key:
		p.use(source.owner)
	case merged:
		for _, member := range source.members {
			p.use(member)
		}
	case group:
		p.uses = append(p.uses, source)
	}
}

func (p *pods) holdsClaim() bool {
	return slices.ContainsFunc(p.uses, func(g group) bool {
		claim, ok := g.(*Claim)
		return ok && !slices.Contains(claim.Object.Spec.AccessModes, "ReadWriteMany")
	})
}

// finish returns the objects that come with the pods, and stamps the template with a
// hash of the data that they use, so that a change rolls the pods.
func (p *pods) finish() ([]any, error) {
	if p.err != nil {
		return nil, p.err
	}
	var objects, data []any
	for _, used := range p.uses {
		objects = append(objects, used)
		// An immutable object changes by its name, which the template has already.
		switch used := used.(type) {
		case *ConfigMap:
			if o := used.Object; o.Immutable == nil || !*o.Immutable {
				data = append(data, o.Data, o.BinaryData)
			}
		case *Secret:
			if o := used.Object; o.Immutable == nil || !*o.Immutable {
				data = append(data, o.Data, o.StringData)
			}
		}
	}
	if p.headless != nil {
		objects = append(objects, p.headless)
	}
	if p.autoscaler != nil {
		objects = append(objects, p.autoscaler)
	}
	if p.budget != nil {
		objects = append(objects, p.budget)
	}
	if p.policy != nil {
		objects = append(objects, p.policy.object())
	}
	if len(data) == 0 {
		return objects, nil
	}
	encoded, err := codec.Marshal(data)
	if p.template.Metadata.Annotations == nil {
		p.template.Metadata.Annotations = map[string]string{}
	}
	p.template.Metadata.Annotations[configAnnotation] = digest(encoded)
	return objects, err
}
