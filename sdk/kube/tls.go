package kube

import (
	"errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
)

// TLSAuto, as an [Exposure]'s TLS, gets the hosts a certificate from cert-manager.
const TLSAuto = "auto"

func (e Exposure) validateTLS() error {
	hasIssuerAnnotation := e.RouteAnnotations["cert-manager.io/cluster-issuer"]+e.RouteAnnotations["cert-manager.io/issuer"] != ""
	switch auto := e.TLS == TLSAuto; {
	case !auto && e.TLSIssuer != "":
		return errors.New("tlsIssuer is set, but no certificate is asked for: set tls=auto too")
	case auto && e.Host == "":
		return errors.New("tls=auto is set, but a certificate needs a name: set host too")
	case auto && e.TLSSecret != "":
		return errors.New("tls=auto and tlsSecret can't both be set, as one certificate serves the hosts: leave one out, or drop an earlier one with --unset")
	case auto && hasIssuerAnnotation:
		return errors.New("with tls=auto, cert-manager's annotation would ask for a second certificate: take it out of routeAnnotations, and set tlsIssuer instead")
	}
	return nil
}

// needController brings an ingress controller if the cluster has none, and returns the class of one that kpkg has installed.
func needController(c *sdk.Context) (class string, err error) {
	controller, err := c.Bind(protocol.IngressDependency)
	if err == nil {
		err = controller.Get("class", &class)
	}
	if errors.Is(err, sdk.ErrNotFound) {
		return "", nil
	}
	return class, err
}

// certificate is the request for the certificate of the route called name. It is yet to say where that is served.
func (e Exposure) certificate(name string) sdk.Certificate {
	return sdk.Certificate{Name: Name(name, "tls"), Hosts: e.hosts(), Issuer: e.TLSIssuer}
}
