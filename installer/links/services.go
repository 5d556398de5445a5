package links

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kpkg.dev/kpkg/installer/object"
)

func (n *node) serviceSpec() *corev1.ServiceSpec {
	if n.service == nil {
		n.service = new(object.Field[corev1.ServiceSpec](n.Object, "spec"))
	}
	return n.service
}

func (c *checker) checkService(n *node) {
	spec, ok := wellFormed[corev1.ServiceSpec](c, n, "spec", "spec")
	if !ok {
		return
	}
	n.service = &spec
	names := map[string]string{}
	for i, port := range spec.Ports {
		c.unique(n, names, "ports", port.Name, fmt.Sprintf("spec.ports[%d].name", i))
	}
	s, ok := plainSelector(n)
	if !ok || spec.Type == corev1.ServiceTypeExternalName {
		return
	}
	pods := c.selected(n, s, Error)
	for i, port := range spec.Ports {
		field, target := fmt.Sprintf("spec.ports[%d].targetPort", i), port.TargetPort
		if target.IntVal == 0 && target.StrVal == "" {
			field, target = fmt.Sprintf("spec.ports[%d].port", i), intstr.FromInt32(port.Port)
		}
		// Nothing forwards the ports of a headless Service, so their numbers are often dummies.
		if target.Type == intstr.String || spec.ClusterIP != corev1.ClusterIPNone {
			c.checkTargetPort(n, field, target, cmp.Or(port.Protocol, corev1.ProtocolTCP), pods)
		}
	}
}

// checkTargetPort is content if any of the pods has the port: a Service may span several kinds of pod.
func (c *checker) checkTargetPort(n *node, field string, target intstr.IntOrString, protocol corev1.Protocol, pods iter.Seq[*node]) {
	// A container may listen on a number that it doesn't declare, but a name has to be declared.
	certain := target.Type == intstr.String
	for candidate := range pods {
		if candidate.pod.malformed != nil || candidate.pod.serves(target, protocol) {
			return
		}
		certain = certain && !candidate.pod.injected() && !object.IsCustom(candidate.id.Group)
	}
	workload := first(pods)
	if workload == nil {
		return
	}
	var ports portList
	toField := ""
	for at, container := range object.Containers(&workload.pod.Spec) {
		for _, port := range container.Ports {
			ports.add(port.Name, port.ContainerPort, port.Protocol)
			toField = cmp.Or(toField, at+".ports")
		}
	}
	to, wanted := workload.end(workload.pod.prefix+"spec."+cmp.Or(toField, "containers")), target.String()
	if protocol != corev1.ProtocolTCP {
		wanted += "/" + string(protocol)
	}
	if slices.Contains(ports.numbers, target.StrVal) {
		c.report(Error, n.end(field), to, target.StrVal, "targets the port %q of %s, but in quotes that is a name", target.StrVal, to)
		return
	}
	c.report(errorIf(certain), n.end(field), to, c.nearestPort(target, ports), "targets the port %s of %s, which declares %s", wanted, to, having(ports.texts))
}

// serves reports whether a pod has a port or, for a number, gives no ground for doubt.
func (p *pod) serves(target intstr.IntOrString, protocol corev1.Protocol) bool {
	named, declares := target.Type == intstr.String, false
	for _, container := range object.Containers(&p.Spec) {
		for _, port := range container.Ports {
			declares = true
			if cmp.Or(port.Protocol, corev1.ProtocolTCP) == protocol && isPort(target, port.Name, port.ContainerPort) {
				return true
			}
		}
		if !named && mentions(container, target) {
			return true
		}
	}
	return !named && !declares
}

// mentions reports whether a container's command, environment or probes hold a port's number.
func mentions(container *corev1.Container, port intstr.IntOrString) bool {
	texts := slices.Concat(container.Command, container.Args)
	for _, variable := range container.Env {
		texts = append(texts, variable.Value)
	}
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		_, probed := probePort(probe)
		texts = append(texts, probed.String())
	}
	numbers := strings.FieldsFunc(strings.Join(texts, " "), func(r rune) bool { return r < '0' || r > '9' })
	return slices.Contains(numbers, port.String())
}

// portList holds the ports of a pod or a Service, as a message needs them.
type portList struct{ names, numbers, texts []string }

func (l *portList) add(name string, number int32, protocol corev1.Protocol) {
	text := strconv.Itoa(int(number))
	l.numbers = append(l.numbers, text)
	if protocol != "" && protocol != corev1.ProtocolTCP {
		text += "/" + string(protocol)
	}
	if name != "" {
		l.names, text = append(l.names, name), text+" ("+name+")"
	}
	l.texts = append(l.texts, text)
}

func (c *checker) nearestPort(wanted intstr.IntOrString, ports portList) string {
	choices := ports.numbers
	if wanted.Type == intstr.String && len(ports.names) > 0 && !slices.Contains(ports.numbers, wanted.StrVal) {
		choices = ports.names
	}
	if near := c.nearest(wanted.String(), choices); near != wanted.String() {
		return near
	}
	return "" // the protocol or the quotes are wrong, not the port
}

// checkBackend follows a link to a Service and its port.
func (c *checker) checkBackend(n *node, nameField, portField string, id object.ID, port intstr.IntOrString) {
	service := c.follow(n, nameField, id, Error)
	if service == nil {
		return
	}
	spec := service.serviceSpec()
	// An ExternalName is an alias in DNS, through which any number can be reached.
	if spec.Type == corev1.ServiceTypeExternalName && port.Type == intstr.Int {
		return
	}
	var ports portList
	near, unset := "", port.IntVal == 0 && port.StrVal == ""
	for _, has := range spec.Ports {
		if isPort(port, has.Name, has.Port) {
			return
		}
		ports.add(has.Name, has.Port, has.Protocol)
		if has.TargetPort == port && !unset {
			near = strconv.Itoa(int(has.Port))
		}
	}
	to, named := service.end("spec.ports"), "the port "+port.String()
	if unset {
		named = "no port"
	}
	c.report(Error, n.end(portField), to, cmp.Or(near, c.nearestPort(port, ports)), "names %s of %s, which has %s", named, to, having(ports.texts))
}

// isPort reports whether a reference, by name or by number, means a port.
func isPort(reference intstr.IntOrString, name string, number int32) bool {
	if reference.Type == intstr.String {
		return reference.StrVal == name
	}
	return reference.IntVal == number
}
