package main

import (
	"fmt"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

// roleAnnotation, on an IngressClass, shows the package's other instances this one's role.
const roleAnnotation = "kpkg.dev/traefik-role"

// role says whether an instance may have the Ingresses that name no class. At most one in a cluster may.
type role string

const (
	// mainRole is the default class, unless the cluster has another controller.
	mainRole role = "main"
	// classOnly serves just its class, as defaultClass is false.
	classOnly role = "class-only"
	// secondRole serves just its class, as it came beside a main instance. That outlasts the main one:
	// its Ingresses must not fall to an internal controller, nor to a public one.
	secondRole role = "second"
)

// roleOf is empty for a class that no instance of this package made.
func roleOf(class *k8s.IngressClass) role {
	if class == nil || class.Spec.Controller != controller {
		return ""
	}
	return role(class.Metadata.Annotations[roleAnnotation])
}

// chooseRole goes by names and settings, and refuses to go by which instance came first: a sync of the same
// instances to another cluster could then make the other one the default.
func (cl cluster) chooseRole(c *sdk.Context, cfg config) (role, error) {
	if !cfg.DefaultClass {
		return classOnly, nil
	}
	for _, other := range cl.others {
		name := other.Metadata.Name
		switch {
		case roleOf(&other) != mainRole:
		case name == c.Package:
			return secondRole, nil
		default:
			return "", fmt.Errorf("%s and %s can't both be for the Ingresses that name no class\n"+
				"To leave those to %[1]s, add --set defaultClass=false. To give them to %[2]s, first run `kpkg upgrade %[1]s --set defaultClass=false`", name, cl.class)
		}
	}
	if roleOf(cl.own) == secondRole && !isDefault(cl.own) {
		return secondRole, nil
	}
	return mainRole, nil
}

// managerFor returns the field manager that marks an instance's addresses. The main instance takes
// any class-less Ingress with its mark for its own, so the others need marks of their own.
func managerFor(instance string, r role) string {
	if r == mainRole {
		return fieldManager
	}
	return fieldManager + "." + instance
}
