package main

import (
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

const (
	controller        = "traefik.io/ingress-controller"
	defaultAnnotation = "ingressclass.kubernetes.io/is-default-class"
)

// cluster is what decides which Ingresses are Traefik's.
type cluster struct {
	class string
	// service is Traefik's own, as NAMESPACE/NAME.
	service string
	// own is nil until the class exists.
	own    *k8s.IngressClass
	others []k8s.IngressClass
	// builtInController is as in [sdk.Facts].
	builtInController string
	// ingresses are those without spec.ingressClassName.
	ingresses protocol.Ingresses
	installed installed
}

func readCluster(c *sdk.Context) (cluster, error) {
	found := cluster{class: c.Name, service: serviceOf(c)}
	classes, err := sdk.List[k8s.IngressClass](c, "")
	if err != nil {
		return found, err
	}
	for _, class := range classes {
		if class.Metadata.Name == c.Name {
			found.own = &class
		} else {
			found.others = append(found.others, class)
		}
	}
	facts, err := c.Facts()
	if err != nil {
		return found, err
	}
	found.builtInController, found.ingresses = facts.BuiltInIngressController, facts.ClasslessIngresses
	found.installed, err = readInstalled(c)
	return found, err
}

func isDefault(class *k8s.IngressClass) bool {
	return class != nil && class.Metadata.Annotations[defaultAnnotation] == "true"
}

func (cl cluster) isOnlyDefault() bool {
	return isDefault(cl.own) && !slices.ContainsFunc(cl.others, func(other k8s.IngressClass) bool { return isDefault(&other) })
}

func (cl cluster) newClass(r role, asDefault bool) *k8s.IngressClass {
	class := &k8s.IngressClass{Metadata: k8s.ObjectMeta{Name: cl.class}, Spec: k8s.IngressClassSpec{Controller: controller}}
	class.Metadata.Annotations = map[string]string{protocol.ControllerServiceAnnotation: cl.service, roleAnnotation: string(r)}
	if asDefault {
		class.Metadata.Annotations[defaultAnnotation] = "true"
	}
	return class
}

// mayBeDefault tells the user if it may not: in the plan if Traefik was the default until now.
func (cl cluster) mayBeDefault(c *sdk.Context) bool {
	why := cl.whyNotDefault()
	if why == "" {
		return true
	}
	consequence := ", as " + why + ": a new Ingress must name the class " + cl.class + " to use Traefik"
	if cl.installed.claimedDefault {
		c.Warn("Traefik will no longer be the default IngressClass" + consequence)
	} else if !isDefault(cl.own) {
		c.Note("Traefik is not the default IngressClass" + consequence + ".")
	}
	return false
}

// whyNotDefault names a sign that class-less Ingresses may be another controller's, or is empty. Kubernetes
// writes the default class into each new class-less Ingress, which would take it from that controller.
func (cl cluster) whyNotDefault() string {
	for _, other := range cl.others {
		if isDefault(&other) {
			return "the default is " + other.Metadata.Name
		}
	}
	if cl.builtInController != "" {
		return cl.builtInController + " has an ingress controller of its own"
	}
	for _, other := range cl.others {
		// A class that was added beside the default one never had the class-less Ingresses.
		cameLater := isDefault(cl.own) && other.Metadata.CreationTimestamp >= cl.own.Metadata.CreationTimestamp
		servesOnlyItself := roleOf(&other) == classOnly || roleOf(&other) == secondRole
		if !cameLater && !servesOnlyItself {
			return "the cluster also has the IngressClass " + other.Metadata.Name
		}
	}
	for _, ingress := range cl.ingresses.Items {
		if !cl.hasClass(ingress.ClassAnnotation) && cl.installed.hasForeignAddress(ingress) {
			return "another controller serves the Ingress " + nameOf(ingress)
		}
	}
	if !cl.ingresses.Known && !isDefault(cl.own) {
		return "you may not list the cluster's Ingresses, to see whether another controller serves any"
	}
	return ""
}

func (cl cluster) hasClass(name string) bool {
	return name == cl.class || slices.ContainsFunc(cl.others, func(other k8s.IngressClass) bool { return other.Metadata.Name == name })
}

// checkClassIsFree refuses a new class whose name a controller with no IngressClass goes by.
func (cl cluster) checkClassIsFree() error {
	if cl.own != nil {
		return nil
	}
	for _, ingress := range cl.ingresses.Items {
		servedEarlier := ingress.AddressManager == managerFor(cl.class, classOnly)
		if ingress.ClassAnnotation == cl.class && cl.installed.hasForeignAddress(ingress) && !servedEarlier {
			return fmt.Errorf("the class %s is taken: another controller serves the Ingress %s, whose annotation kubernetes.io/ingress.class has that name\n"+
				"Choose another with --name. If that controller is gone, replace the annotation with spec.ingressClassName", cl.class, nameOf(ingress))
		}
	}
	return nil
}

func nameOf(ingress protocol.Ingress) string { return ingress.Namespace + "/" + ingress.Name }

// namesOf lists the first few Ingresses, for a message.
func namesOf(ingresses []protocol.Ingress) string {
	const shown = 10
	var names []string
	for _, ingress := range ingresses[:min(shown, len(ingresses))] {
		names = append(names, nameOf(ingress))
	}
	if len(ingresses) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(ingresses)-shown))
	}
	return strings.Join(names, ", ")
}
