package kube

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/k8s"
)

const albPrefix = "alb.ingress.kubernetes.io/"

// alb is what decides an Ingress's defaults under the AWS Load Balancer Controller and EKS Auto Mode.
// Without those defaults, the controller wants a NodePort Service, serves only the VPC, and ignores spec.tls.
type alb struct {
	class protocol.ALBParameters
	// keepsScheme says that the live Ingress is served under the controller's default scheme, which is
	// usually internal. Another scheme would replace its load balancer, and could make a private application public.
	keepsScheme bool
	// scheme is the live Ingress's, whoever has set it.
	scheme string
}

// findALB returns nil for an Ingress that another controller serves.
func findALB(c *sdk.Context, facts sdk.Facts, ingress *k8s.Ingress) (*alb, error) {
	class := cmp.Or(classOf(ingress), facts.IngressClasses.Default)
	parameters, isALB := albClass(facts, class)
	if !isALB {
		return nil, nil
	}
	found := &alb{class: parameters}
	// A first install may adopt an Ingress.
	if facts.Offline {
		return found, nil
	}
	live, err := sdk.Get[k8s.Ingress](c, ingress.Metadata.Name)
	if err != nil {
		return found, unlessUnseen(err)
	}
	isServed := len(live.Status.LoadBalancer.Ingress) > 0
	sameClass := class == "" || cmp.Or(classOf(live), class) == class
	found.scheme = live.Metadata.Annotations[albPrefix+"scheme"]
	found.keepsScheme = isServed && sameClass && found.scheme == ""
	return found, nil
}

func classOf(ingress *k8s.Ingress) string {
	if ingress.Spec.IngressClassName != nil {
		return *ingress.Spec.IngressClassName
	}
	return ingress.Metadata.Annotations[classAnnotation]
}

// albClass reports whether AWS serves a class. For one that can't be seen it errs
// towards yes, as other controllers ignore the annotations.
func albClass(facts sdk.Facts, class string) (protocol.ALBParameters, bool) {
	for _, controller := range facts.IngressControllers {
		if controller.Class == class {
			return controller.ALB, controller.Name == "ingress.k8s.aws/alb" || controller.Name == "eks.amazonaws.com/alb"
		}
	}
	hasController := slices.ContainsFunc(facts.APIs, func(api string) bool {
		return strings.HasPrefix(api, "elbv2.k8s.aws/") || strings.HasPrefix(api, "eks.amazonaws.com/")
	})
	return protocol.ALBParameters{}, class == "alb" || hasController && !facts.IngressClasses.Known
}

// albListener is one item of the annotation listen-ports.
type albListener struct {
	HTTP  int32 `json:"HTTP"`
	HTTPS int32 `json:"HTTPS"`
}

func (a *alb) hasCertificate(given map[string]string) bool {
	return a.class.HasCertificate || given[albPrefix+"certificate-arn"] != ""
}

// isShared reports whether other Ingresses use the same load balancer. A scheme or a redirect would then hold for them too.
func (a *alb) isShared(given map[string]string) bool {
	return a.class.Group != "" || given[albPrefix+"group.name"] != ""
}

// ports returns the load balancer's first port for each protocol, or 0 if it has none.
func (a *alb) ports(given map[string]string, hasTLS bool) (albListener, error) {
	text, isGiven := given[albPrefix+"listen-ports"]
	if !isGiven {
		_, redirects := given[albPrefix+"ssl-redirect"]
		switch {
		case !hasTLS && !redirects && !a.hasCertificate(given):
			return albListener{HTTP: httpPort}, nil
		case a.isShared(given) && !redirects:
			return albListener{HTTPS: httpsPort}, nil
		}
		return albListener{HTTP: httpPort, HTTPS: httpsPort}, nil
	}
	var all []albListener
	var first albListener
	err := codec.Unmarshal([]byte(text), &all)
	for _, listener := range all {
		first = albListener{HTTP: cmp.Or(first.HTTP, listener.HTTP), HTTPS: cmp.Or(first.HTTPS, listener.HTTPS)}
	}
	if err != nil || first == (albListener{}) {
		return first, errors.New("the annotation " + albPrefix + `listen-ports names no port: write it as in [{"HTTP":80},{"HTTPS":443}]`)
	}
	return first, nil
}

// defaults returns the annotations that go under the given ones. The probe is the readiness probe of the routed port, if it has one.
func (a *alb) defaults(given map[string]string, hasTLS bool, probe *k8s.HTTPGetAction) (map[string]string, error) {
	// With no probe, any answer but a server's error shows that the pod works.
	defaults := map[string]string{albPrefix + "target-type": "ip", albPrefix + "success-codes": "200-499"}
	if probe != nil {
		defaults[albPrefix+"healthcheck-path"], defaults[albPrefix+"success-codes"] = cmp.Or(probe.Path, "/"), "200-399"
	}
	if given[albPrefix+"backend-protocol-version"] == "GRPC" {
		// gRPC has status codes and a health check of its own.
		defaults = map[string]string{albPrefix + "target-type": "ip"}
	}
	if a.class.Scheme == "" && !a.isShared(given) && !a.keepsScheme {
		defaults[albPrefix+"scheme"] = cmp.Or(a.scheme, "internet-facing")
	}
	ports, err := a.ports(given, hasTLS)
	if err != nil || ports.HTTPS == 0 {
		return defaults, err
	}
	defaults[albPrefix+"listen-ports"] = `[{"HTTPS":443}]`
	if ports.HTTP != 0 {
		defaults[albPrefix+"listen-ports"] = `[{"HTTP":80},{"HTTPS":443}]`
		if !a.isShared(given) {
			defaults[albPrefix+"ssl-redirect"] = string(k8s.Int(ports.HTTPS))
		}
	}
	return defaults, nil
}
