package main

import (
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
)

// handover is what an install or upgrade does to the Ingresses that name no class.
type handover struct {
	// inherited holds the UIDs of those that Traefik serves now, and that the plugin would drop unless it is told of them.
	inherited []string
	// gained begin to be served, kept stay served though Traefik isn't the default, and dropped are served no more.
	gained, kept, dropped []protocol.Ingress
}

// planHandover needs to know whether Traefik may serve class-less Ingresses at all, and whether it will be the default.
func (cl cluster) planHandover(allowed, asDefault bool) (handover, error) {
	if !cl.ingresses.Known {
		losesDefault := isDefault(cl.own) && !asDefault
		if cl.installed.unfiltered || losesDefault {
			return handover{}, errors.New("can't tell which Ingresses with no class Traefik would stop serving, as you may not list Ingresses in all namespaces\nRun this as a user who may")
		}
		return handover{inherited: cl.installed.inherited}, nil
	}
	var plan handover
	for _, ingress := range cl.ingresses.Items {
		served := cl.isServed(ingress)
		switch {
		case ingress.ClassAnnotation != "":
			// With no filter, Traefik also goes by the annotation "traefik", whatever its class is called.
			servedByAlias := cl.installed.unfiltered && ingress.ClassAnnotation == "traefik" && cl.class != "traefik"
			if servedByAlias {
				plan.dropped = append(plan.dropped, ingress)
			}
		case cl.installed.hasForeignAddress(ingress):
			if cl.installed.unfiltered {
				plan.dropped = append(plan.dropped, ingress)
			}
		case served && !allowed:
			plan.dropped = append(plan.dropped, ingress)
		case served:
			if !asDefault {
				plan.kept = append(plan.kept, ingress)
			}
			claimedAnyway := ingress.AddressManager == fieldManager || claimedAsDefault(ingress, asDefault)
			if !claimedAnyway {
				plan.inherited = append(plan.inherited, ingress.UID)
			}
		case allowed && ingress.AddressManager == fieldManager, claimedAsDefault(ingress, asDefault):
			plan.gained = append(plan.gained, ingress)
		}
	}
	return plan, nil
}

func claimedAsDefault(ingress protocol.Ingress, asDefault bool) bool {
	return asDefault && len(ingress.Addresses) == 0
}

// isServed reports whether the installed Traefik serves a class-less Ingress that has no foreign address.
func (cl cluster) isServed(ingress protocol.Ingress) bool {
	switch {
	case !cl.installed.servesClassless:
		return false
	case cl.installed.unfiltered, len(ingress.Addresses) > 0:
		return true
	}
	return cl.isOnlyDefault() || slices.Contains(cl.installed.inherited, ingress.UID)
}

// announce shows in the plan what changes for Ingresses that don't name Traefik's class.
func (cl cluster) announce(c *sdk.Context, plan handover) {
	setClass := fmt.Sprintf("set its spec.ingressClassName to %s, or for an instance's route, its setting ingressClass", cl.class)
	if len(plan.gained) > 0 {
		c.Warn("Traefik will also serve these Ingresses, which name no class and have no other controller's address: " +
			namesOf(plan.gained) + ". To leave them alone, set defaultClass to false")
	}
	if len(plan.kept) > 0 {
		c.Note("Traefik goes on serving these Ingresses with no class, each until another controller gives it an address: " +
			namesOf(plan.kept) + ". To keep one for good, " + setClass + ".")
	}
	if len(plan.dropped) > 0 {
		c.Warn("Traefik will stop serving these Ingresses, which don't name its class: " + namesOf(plan.dropped) + ". To keep one, " + setClass)
	}
	for _, other := range cl.others {
		if cl.installed.unfiltered && other.Spec.Controller == controller {
			c.Warn("Traefik will stop serving the Ingresses of the class " + other.Metadata.Name + ", which is another Traefik's. To keep one, " + setClass)
		}
	}
}
