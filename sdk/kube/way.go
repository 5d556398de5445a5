package kube

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

const gatewayAPI = "gateway.networking.k8s.io/v1"

// way is how a host gets into the cluster: through a Gateway if that has a name, and else by an Ingress.
type way struct {
	class   string
	gateway protocol.Gateway
	// unseen is set if the Gateway may exist though the user can't see it. It then has no listeners.
	unseen bool
	// port is that of the listeners which the user has asked for, or 0.
	port int32
}

// findWay takes what the user names, else what the route called name already uses, else what the cluster offers.
func findWay(c *sdk.Context, facts sdk.Facts, e Exposure, name string) (way, error) {
	if e.IngressClass != "" {
		return way{class: e.IngressClass}, checkClass(c, facts, e)
	}
	if e.Gateway != "" {
		return namedGateway(c, facts, e)
	}
	if e.RouteAnnotations[classAnnotation] != "" {
		// The API refuses an Ingress whose field names another class than its annotation.
		return way{}, nil
	}
	if c.From != nil {
		if earlier, ok, err := earlierWay(c, facts, e.Host, name); ok || err != nil {
			return earlier, err
		}
	}
	return offeredWay(c, facts, e)
}

// checkClass notices a mistyped class. One may yet be made, so that is an error only if a certificate depends on it.
func checkClass(c *sdk.Context, facts sdk.Facts, e Exposure) error {
	names := facts.IngressClasses.Names
	if len(names) == 0 || slices.Contains(names, e.IngressClass) {
		return nil
	}
	fault := "there is no IngressClass " + e.IngressClass + ", so nothing may serve " + e.Host + ": set ingressClass to " + strings.Join(names, " or ")
	if e.TLS == TLSAuto {
		return errors.New(fault)
	}
	c.Warn(fault)
	return nil
}

func namedGateway(c *sdk.Context, facts sdk.Facts, e Exposure) (way, error) {
	if len(facts.APIs) > 0 && !slices.Contains(facts.APIs, gatewayAPI) {
		return way{}, errors.New("gateway is set, but the cluster doesn't serve " + gatewayAPI + ": install the Gateway API, or leave gateway out to get an Ingress")
	}
	reference, portText, hasPort := strings.Cut(e.Gateway, ":")
	port, err := strconv.ParseUint(portText, 10, 16)
	if hasPort && (err != nil || port == 0) {
		return way{}, errors.New("gateway ends in :" + portText + ", which is no port: give that of a listener, from 1 to 65535, or leave it out")
	}
	namespace, name, hasNamespace := strings.Cut(reference, "/")
	if !hasNamespace {
		namespace, name = c.Namespace, reference
	}
	named := lookUpGateway(facts, namespace, name)
	named.port = int32(port)
	if !named.mayServe(e.Host) {
		warning := "there is no Gateway " + gatewayName(named.gateway) + " that takes routes for " + e.Host + " from this namespace"
		if hasPort {
			warning += " on port " + portText
		}
		warning += ", so it may not be served: "
		if others := gatewaysFor(facts, e.Host); len(others) > 0 {
			warning += "set gateway to " + gatewayNames(others)
		} else {
			warning += "add a listener that does, and reinstall this instance"
		}
		c.Warn(warning)
	}
	return named, nil
}

func lookUpGateway(facts sdk.Facts, namespace, name string) way {
	for _, gateway := range facts.Gateways.Items {
		if gateway.Namespace == namespace && gateway.Name == name {
			return way{gateway: gateway}
		}
	}
	return way{gateway: protocol.Gateway{Namespace: namespace, Name: name}, unseen: !facts.Gateways.Known}
}

// mayServe reports whether the Gateway has a listener for host. One that the user can't see may.
func (w way) mayServe(host string) bool {
	serving, _ := listeners(w.gateway.Listeners).forHost(host).split(w.port)
	return w.unseen || len(serving) > 0
}

func namespaceOf(c *sdk.Context, parent k8s.GatewayParentReference) string {
	return *cmp.Or(parent.Namespace, &c.Namespace)
}

// earlierWay keeps a host where its DNS points, though the cluster gains a controller or the next user sees less of it.
func earlierWay(c *sdk.Context, facts sdk.Facts, host, name string) (way, bool, error) {
	if slices.Contains(facts.APIs, gatewayAPI) {
		route, err := sdk.Get[k8s.HTTPRoute](c, name)
		if err == nil && route.Metadata.Annotations[chosenAnnotation] != "" && len(route.Spec.ParentRefs) > 0 {
			parent := route.Spec.ParentRefs[0]
			earlier := lookUpGateway(facts, namespaceOf(c, parent), parent.Name)
			return earlier, earlier.mayServe(host), nil
		}
		if err := unlessUnseen(err); err != nil {
			return way{}, false, err
		}
	}
	ingress, err := sdk.Get[k8s.Ingress](c, name)
	if err != nil {
		return way{}, false, unlessUnseen(err)
	}
	class, classes := ingress.Spec.IngressClassName, facts.IngressClasses
	if class == nil {
		// Some controllers have no IngressClass. An address shows that one of them serves the Ingress.
		return way{}, len(ingress.Status.LoadBalancer.Ingress) > 0, nil
	}
	lasts := !classes.Known || slices.Contains(classes.Names, *class)
	return way{class: *class}, lasts && ingress.Metadata.Annotations[chosenAnnotation] != "", nil
}

func unlessUnseen(err error) error {
	if errors.Is(err, sdk.ErrNotFound) || errors.Is(err, sdk.ErrForbidden) {
		return nil
	}
	return err
}

func offeredWay(c *sdk.Context, facts sdk.Facts, e Exposure) (way, error) {
	classes, gateways := facts.IngressClasses, gatewaysFor(facts, e.Host)
	if class := cmp.Or(classes.Default, e.FallbackClass); class != "" {
		return way{class: class}, nil
	}
	gateways = prefer(gateways, func(g *protocol.Gateway) bool { return servesAll(*g, e.ExtraHosts) })
	gateways = prefer(gateways, func(g *protocol.Gateway) bool { return g.Namespace == c.Namespace })
	unserved := ", so " + e.Host + " may not be served: "
	switch {
	case len(classes.Names) == 1:
		return way{class: classes.Names[0]}, nil
	case len(gateways) == 1 && !hasSiblingClasses(facts):
		return way{gateway: gateways[0]}, nil
	case len(gateways) > 1:
		// A guess could put a private application on a public address.
		return way{}, errors.New("several Gateways could serve " + e.Host + ": set gateway to " + gatewayNames(gateways))
	case facts.BuiltInIngressController != "":
		// It serves an Ingress with no class.
	case len(classes.Names) > 1:
		c.Warn("no IngressClass is the default" + unserved + "set ingressClass to one of " + strings.Join(classes.Names, ", "))
	case !facts.Gateways.Known && slices.Contains(facts.APIs, gatewayAPI):
		c.Warn("you may not list the cluster's Gateways, so " + e.Host + " gets an Ingress: to use a Gateway, set gateway to NAMESPACE/NAME")
	case classes.Known && slices.Contains(facts.APIs, gatewayAPI):
		c.Warn("the cluster has no IngressClass, and no Gateway takes this namespace's routes for that host" + unserved + "add a listener that does, or install traefik")
	case classes.Known:
		c.Warn("the cluster has no IngressClass" + unserved + "install an ingress controller, such as traefik")
	}
	return way{}, nil
}

// hasSiblingClasses reports whether one controller runs twice, as for public and internal traffic. Its Gateway is then no safe guess.
func hasSiblingClasses(facts sdk.Facts) bool {
	for i, controller := range facts.IngressControllers {
		if slices.ContainsFunc(facts.IngressControllers[:i], func(other protocol.IngressController) bool { return other.Name == controller.Name }) {
			return true
		}
	}
	return false
}

func gatewaysFor(facts sdk.Facts, host string) (found []protocol.Gateway) {
	for _, gateway := range facts.Gateways.Items {
		if len(listeners(gateway.Listeners).forHost(host)) > 0 {
			found = append(found, gateway)
		}
	}
	return found
}

func servesAll(gateway protocol.Gateway, hosts []string) bool {
	return !slices.ContainsFunc(hosts, func(host string) bool { return len(listeners(gateway.Listeners).forHost(host)) == 0 })
}

func gatewayName(gateway protocol.Gateway) string { return gateway.Namespace + "/" + gateway.Name }

func gatewayNames(gateways []protocol.Gateway) string {
	var names []string
	for _, gateway := range gateways {
		names = append(names, gatewayName(gateway))
	}
	return strings.Join(names, " or ")
}

// prefer returns the Gateways that fit, or all if none does.
func prefer(gateways []protocol.Gateway, fits func(*protocol.Gateway) bool) []protocol.Gateway {
	var fitting []protocol.Gateway
	for i := range gateways {
		if fits(&gateways[i]) {
			fitting = append(fitting, gateways[i])
		}
	}
	if len(fitting) == 0 {
		return gateways
	}
	return fitting
}
