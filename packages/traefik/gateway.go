package main

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	gatewayGroup      = "gateway.networking.k8s.io"
	gatewayAPIVersion = gatewayGroup + "/v1"
	gatewayController = "traefik.io/gateway-controller"
	// servedByLabel picks an instance's GatewayClass. Every Traefik has the same controller name.
	servedByLabel = "kpkg.dev/served-by"
)

// An HTTPS listener must name a certificate that loads. This one is self-signed, for the reserved name placeholder.invalid,
// and Traefik shows it only to a client that asks for that name. So its key guards nothing, and is no secret.
var (
	//go:embed placeholder/tls.crt
	placeholderCertificate string
	//go:embed placeholder/tls.key
	placeholderKey string
)

type gatewayClass struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Metadata   k8s.ObjectMeta `json:"metadata"`
	Spec       struct {
		ControllerName string `json:"controllerName"`
	} `json:"spec"`
}

type gateway struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Metadata   k8s.ObjectMeta `json:"metadata"`
	Spec       struct {
		GatewayClassName string     `json:"gatewayClassName"`
		Listeners        []listener `json:"listeners"`
	} `json:"spec"`
}

type listener struct {
	Name          string       `json:"name"`
	Protocol      string       `json:"protocol"`
	Port          int32        `json:"port"`
	TLS           *listenerTLS `json:"tls,omitempty"`
	AllowedRoutes struct {
		Namespaces struct {
			From string `json:"from"`
		} `json:"namespaces"`
	} `json:"allowedRoutes"`
}

type listenerTLS struct {
	CertificateRefs []k8s.LocalObjectReference `json:"certificateRefs"`
}

// serveGatewayAPI has the pods serve the instance's GatewayClass, and returns that with its Gateway.
func serveGatewayAPI(c *sdk.Context, proxy *kube.Deployment) []any {
	// Traefik gives a listener the entry point of the same port, and clients take a listener's port for the public one.
	// So the pods listen on 80 and 443. This setting, which the restricted level allows, lets them do that without root.
	security := proxy.Pod().SecurityContext
	security.Sysctls = append(security.Sysctls, k8s.Sysctl{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"})

	class := &gatewayClass{APIVersion: gatewayAPIVersion, Kind: "GatewayClass"}
	class.Metadata = k8s.ObjectMeta{Name: c.Name, Labels: map[string]string{servedByLabel: c.Name}}
	class.Spec.ControllerName = gatewayController

	placeholder := kube.NewSecret(kube.Name(c.Name, "placeholder")).Set("tls.crt", placeholderCertificate).Set("tls.key", placeholderKey)
	placeholder.Object.Type = "kubernetes.io/tls"

	shared := &gateway{APIVersion: gatewayAPIVersion, Kind: "Gateway"}
	shared.Metadata = k8s.ObjectMeta{Name: c.Name, Annotations: map[string]string{protocol.ControllerServiceAnnotation: serviceOf(c), protocol.CertificatesFromClassAnnotation: c.Name}}
	shared.Spec.GatewayClassName = c.Name
	shared.Spec.Listeners = []listener{
		{Name: "http", Protocol: "HTTP", Port: httpPort},
		{Name: "https", Protocol: "HTTPS", Port: httpsPort, TLS: &listenerTLS{[]k8s.LocalObjectReference{{Name: placeholder.Object.Metadata.Name}}}},
	}
	for i := range shared.Spec.Listeners {
		// Any namespace can use the IngressClass too.
		shared.Spec.Listeners[i].AllowedRoutes.Namespaces.From = "All"
	}
	return []any{class, placeholder, shared}
}

func gatewayFlags(c *sdk.Context) []string {
	const provider = "--providers.kubernetesGateway."
	return []string{
		provider + "labelSelector=" + servedByLabel + "=" + c.Name,
		provider + "statusAddress.service.namespace=" + c.Namespace, provider + "statusAddress.service.name=" + kube.Name(c.Name),
		provider + "throttleDuration=2s",
		// Otherwise any route could publish Traefik's own services, or another namespace's with no ReferenceGrant.
		provider + "crossProviderNamespaces=" + c.Namespace,
	}
}

func gatewayRules() []k8s.PolicyRule {
	kinds := []string{"gatewayclasses", "gateways", "httproutes", "grpcroutes", "tlsroutes", "backendtlspolicies"}
	var statuses []string
	for _, kind := range kinds {
		statuses = append(statuses, kind+"/status")
	}
	return []k8s.PolicyRule{
		watch("", "namespaces", "configmaps"),
		watch(gatewayGroup, append(kinds, "referencegrants")...),
		{APIGroups: []string{gatewayGroup}, Resources: statuses, Verbs: []string{"update"}},
	}
}

type definition struct {
	Spec struct {
		Versions []definedVersion `json:"versions"`
	} `json:"spec"`
}

type definedVersion struct {
	Name   string `json:"name"`
	Served bool   `json:"served"`
}

// requireGatewayAPI brings the CRDs if the cluster has none, and refuses those that are too old. Traefik would
// seem healthy with them, and serve no route: it waits for ever for each kind that it watches.
func requireGatewayAPI(c *sdk.Context) error {
	if _, err := c.Bind(gatewayGroup); err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return err
	}
	facts, err := c.Facts()
	if err != nil || facts.Offline {
		return err
	}
	// These were the last to reach v1, and some clouds leave them out.
	for _, plural := range []string{"tlsroutes", "backendtlspolicies"} {
		var crd definition
		err := c.Get(sdk.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: plural + "." + gatewayGroup}, &crd)
		if err != nil && !errors.Is(err, sdk.ErrNotFound) {
			return err
		}
		if !slices.Contains(crd.Spec.Versions, definedVersion{Name: "v1", Served: true}) {
			return fmt.Errorf("gateway needs Gateway API 1.5 or later, and the cluster doesn't serve %s in %s\n"+
				"Upgrade the CRDs where they came from, or with `kpkg install gateway-api --adopt`; or set gateway to false", plural, gatewayAPIVersion)
		}
	}
	return nil
}

// checkGateway waits until Traefik has taken up its Gateway, which a new one with no status doesn't show.
func checkGateway(c *sdk.Context) error {
	return c.WaitFor("Programmed", sdk.Ref{APIVersion: gatewayAPIVersion, Kind: "Gateway", Name: c.Name})
}
