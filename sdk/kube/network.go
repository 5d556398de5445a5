package kube

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

// Port is a named port of a container.
type Port struct {
	pods           *pods
	name, protocol string
	number         int32
}

// Port declares a TCP port.
func (c *Container) Port(name string, number int32) *Port { return c.port(name, "TCP", number) }

// UDPPort declares a UDP port.
func (c *Container) UDPPort(name string, number int32) *Port { return c.port(name, "UDP", number) }

func (c *Container) port(name, protocol string, number int32) *Port {
	o := c.Object()
	o.Ports = put(o.Ports, k8s.ContainerPort{Name: name, ContainerPort: number, Protocol: protocol},
		func(old *k8s.ContainerPort) bool { return old.Name == name })
	return &Port{pods: c.pods, name: name, protocol: protocol, number: number}
}

// TCPProbe passes when the port accepts a connection.
func (p *Port) TCPProbe() k8s.Probe {
	return k8s.Probe{TCPSocket: &k8s.TCPSocketAction{Port: k8s.IntOrString(p.name)}}
}

// HTTPProbe passes when a GET of path has a status from 200 to 399.
func (p *Port) HTTPProbe(path string) k8s.Probe {
	return k8s.Probe{HTTPGet: &k8s.HTTPGetAction{Port: k8s.IntOrString(p.name), Path: path}}
}

// readinessRequest returns the request of the readiness probe that asks this port over plain HTTP, or nil.
func (p *Port) readinessRequest() *k8s.HTTPGetAction {
	spec := &p.pods.template.Spec
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		if container.ReadinessProbe == nil || container.ReadinessProbe.HTTPGet == nil {
			continue
		}
		request := container.ReadinessProbe.HTTPGet
		asksPort := request.Port == k8s.IntOrString(p.name) || request.Port == k8s.Int(p.number)
		if asksPort && request.Scheme != "HTTPS" {
			return request
		}
	}
	return nil
}

// Service is one port of a workload's Service. A workload has one, with its own name.
type Service struct {
	Object *k8s.Service

	port *Port
}

// Service adds the port to the workload's Service, under the same number, unless it is there already.
func (p *Port) Service() *Service {
	if o := p.pods.service; o != nil && slices.ContainsFunc(o.Spec.Ports, func(s k8s.ServicePort) bool { return s.Name == p.name }) {
		return &Service{Object: o, port: p}
	}
	return p.ServiceOn(p.number)
}

// ServiceOn is like Service, but clients use another number.
func (p *Port) ServiceOn(number int32) *Service {
	if p.pods.service == nil {
		p.pods.service = &k8s.Service{
			Metadata: k8s.ObjectMeta{Name: Name(p.pods.name)},
			Spec:     k8s.ServiceSpec{Type: "ClusterIP", Selector: p.pods.selector()},
		}
	}
	o := p.pods.service
	o.Spec.Ports = put(o.Spec.Ports, k8s.ServicePort{Name: p.name, Port: number, TargetPort: k8s.IntOrString(p.name), Protocol: p.protocol},
		func(old *k8s.ServicePort) bool { return old.Name == p.name })
	return &Service{Object: o, port: p}
}

// AppProtocol says what the port speaks, such as "tcp" or "http", so that a mesh needn't guess from its name or its traffic.
func (s *Service) AppProtocol(name string) *Service {
	for i := range s.Object.Spec.Ports {
		if port := &s.Object.Spec.Ports[i]; port.Name == s.port.name {
			port.AppProtocol = optional(name)
		}
	}
	return s
}

// Address is where pods of the same namespace reach the port, as NAME:NUMBER.
func (s *Service) Address() string {
	return s.Object.Metadata.Name + ":" + strconv.Itoa(int(s.number()))
}

func (s *Service) number() int32 {
	for _, port := range s.Object.Spec.Ports {
		if port.Name == s.port.name {
			return port.Port
		}
	}
	return s.port.number
}

// Ref names the Service.
func (s *Service) Ref() k8s.Ref { return s.Object.Ref() }

// Objects returns the Service.
func (s *Service) Objects() ([]any, error) { return []any{s.Object}, nil }

// Ingress routes hosts to a workload's Service. A workload has one, with its own name.
type Ingress struct {
	Object *k8s.Ingress

	service *k8s.Service
	tls     string
	// ports are those that its rules lead to.
	ports []*Port
	// alb is nil unless AWS serves the Ingress, and adapted says whether that has been looked into.
	alb     *alb
	adapted bool
}

// Ingress routes all paths of host to this port. An empty host is not routed, and
// an Ingress with no rule is not applied, so an optional setting can be passed as it is.
// To fit clusters that run the Gateway API too, use [Service.Expose].
func (s *Service) Ingress(host string) *Ingress {
	p, name := s.port.pods, s.Object.Metadata.Name
	if p.ingress == nil {
		p.ingress = &Ingress{Object: &k8s.Ingress{Metadata: k8s.ObjectMeta{Name: name}}, service: s.Object}
	}
	if host == "" {
		return p.ingress
	}
	backend := k8s.IngressBackend{Service: &k8s.IngressServiceBackend{Name: name, Port: k8s.ServiceBackendPort{Name: s.port.name}}}
	rule := k8s.IngressRule{Host: host, HTTP: &k8s.HTTPIngressRuleValue{
		Paths: []k8s.HTTPIngressPath{{Path: "/", PathType: new("Prefix"), Backend: backend}},
	}}
	p.ingress.ports = put(p.ingress.ports, s.port, func(old **Port) bool { return (*old).name == s.port.name })
	spec := &p.ingress.Object.Spec
	spec.Rules = put(spec.Rules, rule, func(old *k8s.IngressRule) bool { return old.Host == host })
	return p.ingress
}

// Class picks the ingress controller. Empty means the cluster's default.
func (i *Ingress) Class(name string) *Ingress {
	i.Object.Spec.IngressClassName = optional(name)
	return i
}

// TLS serves all the hosts with the certificate in a Secret, and not over plain HTTP. Empty means no TLS.
func (i *Ingress) TLS(secret string) *Ingress {
	i.tls = secret
	return i
}

// Ref names the Ingress.
func (i *Ingress) Ref() k8s.Ref { return i.Object.Ref() }

// Adapt finds out whether the Ingress's controller needs annotations to serve it. Applying the Ingress calls it.
func (i *Ingress) Adapt(c *sdk.Context) error {
	if i.adapted || len(i.Object.Spec.Rules) == 0 {
		return nil
	}
	facts, err := c.Facts()
	if err != nil {
		return err
	}
	return i.adaptTo(c, facts)
}

func (i *Ingress) adaptTo(c *sdk.Context, facts sdk.Facts) (err error) {
	i.alb, err = findALB(c, facts, i.Object)
	i.adapted = err == nil
	return err
}

// Objects returns the Service and, if it routes anything, the Ingress.
func (i *Ingress) Objects() ([]any, error) {
	spec := &i.Object.Spec
	if len(spec.Rules) == 0 && spec.DefaultBackend == nil {
		return []any{i.service}, nil
	}
	if i.tls != "" {
		tls := k8s.IngressTLS{SecretName: i.tls}
		for _, rule := range spec.Rules {
			tls.Hosts = append(tls.Hosts, rule.Host)
		}
		spec.TLS = put(spec.TLS, tls, func(old *k8s.IngressTLS) bool { return old.SecretName == i.tls })
	}
	if allHostsHaveTLS(spec) {
		i.annotateByDefault(httpsOnlyAnnotations())
	}
	if i.alb != nil {
		// One health check serves for all of an Ingress's ports.
		var probe *k8s.HTTPGetAction
		if len(i.ports) == 1 {
			probe = i.ports[0].readinessRequest()
		}
		defaults, err := i.alb.defaults(i.Object.Metadata.Annotations, len(spec.TLS) > 0, probe)
		if err != nil {
			return nil, err
		}
		i.annotateByDefault(defaults)
	}
	return []any{i.service, i.Object}, nil
}

// annotateByDefault adds those of the annotations that neither the program nor the user has set.
func (i *Ingress) annotateByDefault(annotations map[string]string) {
	maps.Copy(annotations, i.Object.Metadata.Annotations)
	i.Object.Metadata.Annotations = annotations
}

// httpsOnlyAnnotations stop the controllers that would serve an Ingress with TLS in clear too. Each ignores
// those of the others. A value that the program has set itself stays.
func httpsOnlyAnnotations() map[string]string {
	return map[string]string{
		"kubernetes.io/ingress.allow-http":         "false", // GKE
		"ingress.kubernetes.io/force-ssl-redirect": "true",  // Contour and Kong
		"appgw.ingress.kubernetes.io/ssl-redirect": "true",  // Azure Application Gateway
		"traefik.ingress.kubernetes.io/router.tls": "true",  // any Traefik, whatever its entry points are called
	}
}

// allHostsHaveTLS reports whether the Ingress can do without plain HTTP.
func allHostsHaveTLS(spec *k8s.IngressSpec) bool {
	for _, rule := range spec.Rules {
		_, domain, _ := strings.Cut(rule.Host, ".")
		covered := slices.ContainsFunc(spec.TLS, func(tls k8s.IngressTLS) bool {
			return len(tls.Hosts) == 0 || slices.Contains(tls.Hosts, rule.Host) || slices.Contains(tls.Hosts, "*."+domain)
		})
		if !covered {
			return false
		}
	}
	return len(spec.TLS) > 0
}

// optional returns nil for the zero value.
func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
