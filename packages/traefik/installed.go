package main

import (
	"errors"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// installed describes the Traefik that an upgrade replaces. It is zero for a first install.
type installed struct {
	// unfiltered is set if it has no class filter, as release 1 had none while it was the default.
	unfiltered bool
	// claimedDefault is set if the package made its class the default. An administrator can do that too.
	claimedDefault bool
	// servesClassless is false if it serves no class-less Ingress at all.
	servesClassless bool
	// inherited holds the UIDs of the class-less Ingresses that it was told to keep.
	inherited []string
	service   k8s.Service
}

func readInstalled(c *sdk.Context) (installed, error) {
	var found installed
	if c.From == nil {
		return found, nil
	}
	service, err := sdk.Get[k8s.Service](c, kube.Name(c.Name))
	if err == nil {
		found.service = *service
	} else if !errors.Is(err, sdk.ErrNotFound) {
		return found, err
	}
	deployment, err := sdk.Get[k8s.Deployment](c, c.Name)
	if errors.Is(err, sdk.ErrNotFound) {
		return found, nil
	}
	if err != nil {
		return found, err
	}
	var words []string
	for _, container := range deployment.Spec.Template.Spec.Containers {
		words = slices.Concat(words, container.Command, container.Args)
	}
	found.unfiltered = !slices.Contains(words, classFlag+c.Name)
	found.claimedDefault = found.unfiltered || deployment.Spec.Template.Metadata.Annotations[defaultAnnotation] == "true"
	found.servesClassless = found.unfiltered || slices.Contains(words, filterFlag+"classless=true")
	for _, word := range words {
		uids, isList := strings.CutPrefix(word, inheritedFlag)
		if isList {
			found.inherited = strings.Split(uids, ",")
		}
	}
	return found, nil
}

// hasForeignAddress reports whether another controller gave an Ingress its address.
func (in installed) hasForeignAddress(ingress protocol.Ingress) bool {
	if len(ingress.Addresses) == 0 || ingress.AddressManager == fieldManager {
		return false
	}
	// Release 1 wrote under the name that every Traefik has, so only the address itself can tell.
	writtenByTraefik := ingress.AddressManager == "traefik"
	inherited := slices.Contains(in.inherited, ingress.UID)
	ours := inherited || slices.ContainsFunc(ingress.Addresses, in.publishes)
	return !writtenByTraefik || !ours
}

// publishes reports whether an address is one that Traefik derives from its Service.
func (in installed) publishes(address protocol.IngressAddress) bool {
	spec := in.service.Spec
	if spec.Type == "NodePort" {
		// The addresses are the nodes', which all controllers share, but a node port is ours alone.
		return slices.ContainsFunc(spec.Ports, func(port k8s.ServicePort) bool { return slices.Contains(address.Ports, port.NodePort) })
	}
	balanced := slices.ContainsFunc(in.service.Status.LoadBalancer.Ingress, func(own k8s.LoadBalancerIngress) bool {
		return address.Host == own.IP || address.Host == own.Hostname
	})
	return balanced || slices.Contains(spec.ExternalIPs, address.Host)
}
