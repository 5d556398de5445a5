package kube

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk/internal/codec"
)

// classAnnotation is the older way to name an Ingress's class, and the only one on GKE.
const classAnnotation = "kubernetes.io/ingress.class"

// Exposure says how the world reaches a Service. Embed it in a config to give users these settings.
type Exposure struct {
	Host             string            `json:"host" doc:"Public host name in lower case, such as app.example.com; adds an Ingress or an HTTPRoute" max:"253" pattern:"^((\\*\\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$"`
	ExtraHosts       []string          `json:"extraHosts" doc:"More host names that are served like host, as in [www.example.com]" pattern:"^(\\*\\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"`
	IngressClass     string            `json:"ingressClass" doc:"Serve host by an Ingress of this class; by default the cluster decides"`
	Gateway          string            `json:"gateway" doc:"Serve host by an HTTPRoute on this Gateway, as [NAMESPACE/]NAME[:PORT]; by default the cluster decides" pattern:"^(([a-z0-9][-a-z0-9]*/)?[a-z0-9][-.a-z0-9]*(:[0-9]+)?)?$"`
	TLS              string            `json:"tls" doc:"With auto, cert-manager gets the hosts a certificate, and HTTP is redirected; it and an ingress controller are installed if need be" enum:"auto,off"`
	TLSIssuer        string            `json:"tlsIssuer" doc:"The issuer for tls=auto, as [Issuer/|ClusterIssuer/]NAME; by default the cluster decides" pattern:"^(((Cluster)?Issuer/)?[a-z0-9][-.a-z0-9]*)?$"`
	TLSSecret        string            `json:"tlsSecret" doc:"Secret with the certificate for all the hosts, for an Ingress" secretName:"true"`
	RouteAnnotations map[string]string `json:"routeAnnotations" doc:"Annotations of the Ingress or HTTPRoute, as in routeAnnotations[cert-manager.io/issuer]=acme"`
	// FallbackClass is no setting. It is an IngressClass that the program knows of, for a cluster with no default one.
	FallbackClass string `json:"-"`
}

// hosts returns Host and then the extra ones, each once.
func (e Exposure) hosts() []string {
	hosts := []string{e.Host}
	for _, host := range e.ExtraHosts {
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func (e Exposure) validate() error {
	const needsHost = " is set, but without host there is no route: set host too"
	if err := e.validateTLS(); err != nil {
		return err
	}
	switch {
	case e.IngressClass != "" && e.Gateway != "":
		return errors.New("ingressClass and gateway can't both be set, as one route serves the host: leave one out, or drop an earlier one with --unset")
	case e.Host != "":
		return e.validateAnnotations()
	case e.IngressClass != "":
		return errors.New("ingressClass" + needsHost)
	case e.Gateway != "":
		return errors.New("gateway" + needsHost)
	case e.TLSSecret != "":
		return errors.New("tlsSecret" + needsHost)
	case len(e.ExtraHosts) > 0:
		return errors.New("extraHosts" + needsHost)
	case len(e.RouteAnnotations) > 0:
		return errors.New("routeAnnotations" + needsHost)
	}
	return nil
}

func (e Exposure) validateAnnotations() error {
	for _, key := range codec.SortedKeys(e.RouteAnnotations) {
		if !isAnnotationKey(key) {
			return errors.New("routeAnnotations: " + strconv.Quote(key) +
				" is not an annotation's key: write [DOMAIN/]NAME, with up to 63 letters, digits and -_. in the name, as in cert-manager.io/issuer")
		}
		if strings.HasPrefix(key, "workload.kpkg.dev/") {
			return errors.New("routeAnnotations: " + key + " can't be set, as the package manages it: leave it out")
		}
	}
	class := e.RouteAnnotations[classAnnotation]
	if class != "" && e.IngressClass != "" && class != e.IngressClass {
		return errors.New("ingressClass is " + e.IngressClass + ", and the annotation " + classAnnotation + " names " + class + ": leave one out")
	}
	return nil
}

func isAnnotationKey(key string) bool {
	const alphanumerics = "abcdefghijklmnopqrstuvwxyz0123456789"
	isWord := func(text, punctuation string, longest int) bool {
		return text != "" && len(text) <= longest && strings.Trim(text, alphanumerics+punctuation) == "" && strings.Trim(text, punctuation) == text
	}
	domain, name, hasDomain := strings.Cut(strings.ToLower(key), "/")
	if !hasDomain {
		return isWord(domain, "-_.", 63)
	}
	return isWord(domain, "-.", 253) && isWord(name, "-_.", 63)
}
