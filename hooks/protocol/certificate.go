package protocol

// The dependencies that a route with a certificate needs. Any program may bind to them, as if its kpkg.yaml had them under optional.
const (
	IngressDependency     = "ingress"
	CertManagerDependency = "cert-manager"
)

// Certificate has cert-manager keep a certificate for a route's hosts. The host chooses the issuer, makes the objects
// part of the instance, and waits until the hosts answer over HTTPS once all else is ready.
type Certificate struct {
	// Name is that of the Certificate and of its Secret.
	Name  string   `json:"name"`
	Hosts []string `json:"hosts"`
	// Issuer is NAME, Issuer/NAME or ClusterIssuer/NAME. If it is empty, the cluster decides.
	Issuer string `json:"issuer,omitempty"`
	// Ingress names the instance's Ingress, whose class is IngressClass. Otherwise Gateway is set, as NAMESPACE/NAME.
	Ingress      string `json:"ingress,omitempty"`
	IngressClass string `json:"ingressClass,omitempty"`
	Gateway      string `json:"gateway,omitempty"`
}

// ServesAnnotation marks a Certificate with where it is served: "Ingress/NAME" or "Gateway/NAMESPACE/NAME".
const ServesAnnotation = "kpkg.dev/serves"

// The marks by which an ingress controller's package and cert-manager's take part in getting a certificate.
const (
	// ControllerServiceAnnotation is on an IngressClass or a Gateway, and names the Service whose port 443 serves it, as NAMESPACE/NAME.
	ControllerServiceAnnotation = "kpkg.dev/controller-service"
	// CertificatesFromClassAnnotation is on a Gateway whose controller also serves the certificates of the Ingresses of a class, as Traefik does.
	CertificatesFromClassAnnotation = "kpkg.dev/certificates-from-ingress-class"
	// GatewaySolverLabel is on the Certificate of a Gateway's route, so that one issuer can have a solver for those and one for Ingresses.
	GatewaySolverLabel = "kpkg.dev/gateway-solver"
)
