package kube

import (
	"errors"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/k8s"
)

// listenersAnnotation records the listeners that a route was made for, for an upgrade by a user who can't see the Gateway.
const listenersAnnotation = "workload.kpkg.dev/listeners"

const httpPort, httpsPort = 80, 443

// listeners are those of one Gateway. One with no name stands for whatever listens on its port.
type listeners []protocol.Listener

func (all listeners) where(keep func(protocol.Listener) bool) listeners {
	var kept listeners
	for _, listener := range all {
		if keep(listener) {
			kept = append(kept, listener)
		}
	}
	return kept
}

func (all listeners) forHost(host string) listeners {
	return all.where(func(l protocol.Listener) bool { return hostsMeet(l.Hostname, host) })
}

func (all listeners) withProtocol(name string) listeners {
	return all.where(func(l protocol.Listener) bool { return l.Protocol == name })
}

// split returns those that serve the host, and those that only redirect to them: where there is HTTPS, HTTP doesn't serve.
// A port other than 0 limits the serving ones to it.
func (all listeners) split(port int32) (serving, redirecting listeners) {
	onPort := all.where(func(l protocol.Listener) bool { return port == 0 || l.Port == port })
	secure := onPort.withProtocol("HTTPS")
	if len(secure) == 0 {
		return onPort, nil
	}
	return secure, all.withProtocol("HTTP")
}

// main returns the listener that the URL is for: one on the usual port, if there is any.
func (all listeners) main() protocol.Listener {
	usual := slices.IndexFunc(all, func(l protocol.Listener) bool { return l.Port == httpPort || l.Port == httpsPort })
	return all[max(usual, 0)]
}

// parentRefs attaches a route to these listeners and to no other.
func (all listeners) parentRefs(gateway protocol.Gateway) []k8s.GatewayParentReference {
	// The API takes no more references. Names are preferred, as not every implementation supports ports.
	const maxParentRefs = 32
	// It also wants a name in all the references to one Gateway, or in none.
	byName := len(all) <= maxParentRefs && !slices.ContainsFunc(all, func(l protocol.Listener) bool { return l.Name == "" })
	var refs []k8s.GatewayParentReference
	for i, listener := range all {
		ref := k8s.GatewayParentReference{Namespace: &gateway.Namespace, Name: gateway.Name}
		portIsCovered := slices.ContainsFunc(all[:i], func(l protocol.Listener) bool { return l.Port == listener.Port })
		switch {
		case byName:
			ref.SectionName = &listener.Name
		case portIsCovered:
			continue
		default:
			ref.Port = &listener.Port
		}
		refs = append(refs, ref)
	}
	return refs
}

// hostsMeet reports whether a listener's hostname and a route's have a host in common.
func hostsMeet(listener, route string) bool {
	covers := func(pattern, host string) bool {
		suffix, wild := strings.CutPrefix(pattern, "*")
		return wild && strings.HasSuffix(host, suffix)
	}
	return listener == "" || listener == route || covers(listener, route) || covers(route, listener)
}

// findAllListeners returns the listeners for all the hosts of the route called name. It refuses hosts of which only some
// have HTTPS, since a route serves all its hosts on each listener that takes them, and so would serve those in clear too.
func findAllListeners(c *sdk.Context, e Exposure, w way, name string) (listeners, error) {
	all, err := findListeners(c, e, w, name)
	if err != nil {
		return nil, err
	}
	protocolOf := func(some listeners) string {
		serving, _ := some.split(w.port)
		return serving.main().Protocol
	}
	gateway, wanted := gatewayName(w.gateway), protocolOf(all)
	for _, host := range e.hosts()[1:] {
		if !w.mayServe(host) {
			c.Warn("the Gateway " + gateway + " has no listener that takes routes for " + host + " from this namespace, so it may not be served: add one, and reinstall this instance")
			continue
		}
		extra := e
		extra.Host = host
		found, err := findListeners(c, extra, w, name)
		if err != nil {
			return nil, err
		}
		if got := protocolOf(found); got != wanted {
			return nil, errors.New("the Gateway " + gateway + " serves " + e.Host + " by " + wanted + " and " + host + " by " + got +
				", which one route can't do: give it an HTTPS listener for each, or take " + host + " out of extraHosts")
		}
		all = append(all, found.where(func(l protocol.Listener) bool { return !slices.Contains(all, l) })...)
	}
	return all, nil
}

// findListeners returns the listeners for the first host of the route called name. At least one of them is on the way's port, if
// it has one. If the Gateway shows none, they are the live route's, or else a guess that never serves in clear unasked.
func findListeners(c *sdk.Context, e Exposure, w way, name string) (listeners, error) {
	fits := func(some listeners) bool {
		serving, _ := some.split(w.port)
		return len(serving) > 0
	}
	visible := listeners(w.gateway.Listeners).forHost(e.Host)
	if fits(visible) {
		return visible, nil
	}
	live, err := liveRouteOn(c, w.gateway, name)
	if err != nil {
		return nil, err
	}
	recorded := recordedListeners(live, e.Host)
	if fits(recorded) {
		return recorded, nil
	}
	if w.port != 0 {
		return assumedListeners(w.port, e), nil
	}
	gateway := gatewayName(w.gateway)
	if w.unseen && e.TLSSecret == "" {
		choice := "set gateway to " + gateway + ":443 for HTTPS, or to " + gateway + ":80 for plain HTTP"
		if live != nil {
			// The host is being served, and a wrong guess would end that.
			return nil, errors.New("can't tell which listeners of the Gateway " + gateway + " should serve " + e.Host +
				", as you may not see them: " + choice + ", or have a user who may list Gateways run this once")
		}
		c.Warn("the listeners of the Gateway " + gateway + " can't be seen, so " + e.Host + " is served only by HTTPS on port 443. To choose, " + choice)
	}
	return assumedListeners(httpsPort, e), nil
}

// assumedListeners guesses the protocol on a port that can't be seen. Only the route's URL depends on that.
func assumedListeners(port int32, e Exposure) listeners {
	usualForHTTPS := port%1000 == httpsPort // as 8443 is
	askedForHTTPS := e.TLSSecret != "" && port != httpPort
	assumed := protocol.Listener{Protocol: "HTTP", Port: port}
	if usualForHTTPS || askedForHTTPS {
		assumed.Protocol = "HTTPS"
	}
	return append(listeners(nil), assumed)
}

// liveRouteOn returns the instance's HTTPRoute, or nil if it has none on that Gateway.
func liveRouteOn(c *sdk.Context, gateway protocol.Gateway, name string) (*k8s.HTTPRoute, error) {
	if c.From == nil {
		return nil, nil
	}
	route, err := sdk.Get[k8s.HTTPRoute](c, name)
	if err != nil {
		return nil, unlessUnseen(err)
	}
	if !slices.ContainsFunc(route.Spec.ParentRefs, func(ref k8s.GatewayParentReference) bool {
		return ref.Name == gateway.Name && namespaceOf(c, ref) == gateway.Namespace
	}) {
		return nil, nil
	}
	return route, nil
}

// recordedListeners returns those of a route's recorded listeners that can be trusted for a host.
func recordedListeners(route *k8s.HTTPRoute, host string) listeners {
	var recorded listeners
	if route == nil || codec.Unmarshal([]byte(route.Metadata.Annotations[listenersAnnotation]), &recorded) != nil {
		return nil
	}
	recorded = recorded.forHost(host)
	// For another host than the route's, there may be an HTTPS listener that the record lacks.
	if !slices.Contains(route.Spec.Hostnames, host) && len(recorded.withProtocol("HTTPS")) == 0 {
		return nil
	}
	return recorded
}
