package https

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

const solverPrefix = "acme.cert-manager.io/http01-"

// EmptySecretWarning is what the API server says of the Secret until cert-manager has filled it.
const EmptySecretWarning = "tls: failed to find any PEM data in certificate input"

// Request is a program's wish for a certificate, with what its host knows.
type Request struct {
	protocol.Certificate
	Namespace string
	// DefaultIssuer is the ClusterIssuer that kpkg's cert-manager offers, if it offers one.
	DefaultIssuer string
	// Offline says that there is no cluster to read.
	Offline bool
	Warn    func(text string)

	carrierClass string
}

type certificate struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            certificateSpec   `json:"spec"`
}

type certificateSpec struct {
	SecretName string    `json:"secretName"`
	DNSNames   []string  `json:"dnsNames"`
	IssuerRef  issuerRef `json:"issuerRef"`
}

// Needed finds out how the route takes its certificate. It is false if the route's Gateway has its own.
func (r *Request) Needed(ctx context.Context, reader Reader) (bool, error) {
	if r.Name == "" || len(r.Hosts) == 0 || (r.Ingress == "") == (r.Gateway == "") {
		return false, errors.New("the program asks for a certificate without a name, hosts, and one of an Ingress and a Gateway")
	}
	if r.Gateway == "" || r.Offline {
		return true, nil
	}
	use, err := r.gatewayUse(ctx, reader)
	r.carrierClass = use.carrierClass
	return use.needed, err
}

// Objects returns what keeps a certificate that is needed.
func (r *Request) Objects(ctx context.Context, reader Reader) ([]*object.Object, error) {
	chosen, err := r.issuer(ctx, reader)
	if err == nil {
		err = chosen.checkSolvers(r.Hosts, r.Gateway != "")
	}
	if err != nil {
		return nil, err
	}
	issued, issuedErr := encode(r.certificate(chosen))
	if r.Offline {
		// Another tool would empty the Secret again each time that it applied it. cert-manager makes one itself.
		return []*object.Object{issued}, issuedErr
	}
	secret, secretErr := encode(r.secret())
	if r.carrierClass == "" {
		return []*object.Object{secret, issued}, cmp.Or(secretErr, issuedErr)
	}
	carrier, err := encode(r.carrier(r.carrierClass))
	return []*object.Object{secret, issued, carrier}, cmp.Or(secretErr, issuedErr, err)
}

func encode[T any](typed *T) (*object.Object, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	delete(fields, "status")
	return &object.Object{Object: fields}, err
}

func (r *Request) issuer(ctx context.Context, reader Reader) (issuer, error) {
	if r.Offline {
		if r.Issuer == "" {
			r.Warn("with no cluster to ask, the certificate is from the ClusterIssuer " + BaseIssuer + ": for another, set tlsIssuer")
		}
		return issuerSet{}.choose(cmp.Or(r.Issuer, BaseIssuer))
	}
	set, err := listIssuers(ctx, reader, r.Namespace)
	if err != nil {
		return issuer{}, err
	}
	// An upgrade keeps the issuer that was chosen, though the cluster gains others.
	var earlier, offered string
	live, err := getVisible(ctx, reader, Certificates, r.Namespace, r.Name)
	if err != nil {
		return issuer{}, err
	}
	if live != nil && object.Annotation(live, chosenAnnotation) != "" {
		earlier = object.Field[certificateSpec](live, "spec").IssuerRef.String()
	}
	if r.DefaultIssuer != "" {
		offered = issuerRef{clusterIssuers.Kind, r.DefaultIssuer}.String()
	}
	return set.choose(r.Issuer, earlier, offered)
}

// chosenAnnotation marks a Certificate whose issuer the user didn't name.
const chosenAnnotation = "kpkg.dev/chosen-issuer"

// secret is the one that cert-manager fills. As the instance's data it outlives a removal, so a reinstall doesn't count against the CA's rate limits, and it goes with a purge.
func (r *Request) secret() *corev1.Secret {
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: object.Secrets.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: r.Name, Annotations: map[string]string{protocol.KeepAnnotation: "true", protocol.IgnoreFieldsAnnotation: ".data"}},
		Type:       corev1.SecretTypeTLS,
		Data:       map[string][]byte{corev1.TLSCertKey: {}, corev1.TLSPrivateKeyKey: {}},
	}
}

func (r *Request) certificate(from issuer) *certificate {
	annotations := map[string]string{protocol.ServesAnnotation: "Ingress/" + r.Ingress}
	made := &certificate{
		TypeMeta: metav1.TypeMeta{APIVersion: Certificates.APIVersion(), Kind: Certificates.Kind},
		Metadata: metav1.ObjectMeta{Name: r.Name, Annotations: annotations},
		Spec:     certificateSpec{SecretName: r.Name, DNSNames: r.Hosts, IssuerRef: from.issuerRef},
	}
	if r.Issuer == "" {
		annotations[chosenAnnotation] = "true"
	}
	switch namespace, name, _ := strings.Cut(r.Gateway, "/"); {
	case r.Gateway != "":
		made.Metadata.Labels = map[string]string{protocol.GatewaySolverLabel: "true"}
		annotations[protocol.ServesAnnotation] = "Gateway/" + r.Gateway
		annotations[solverPrefix+"parentrefkind"] = object.Gateways.Kind
		annotations[solverPrefix+"parentrefnamespace"], annotations[solverPrefix+"parentrefname"] = namespace, name
	case r.IngressClass != "" && !from.choosesIngress():
		annotations[solverPrefix+"override-ingress-ingressclassname"] = r.IngressClass
	}
	return made
}

// carrier is an Ingress that routes nothing, and only shows its controller the certificate.
func (r *Request) carrier(class string) *networkingv1.Ingress {
	ingress := &networkingv1.Ingress{
		TypeMeta:   metav1.TypeMeta{APIVersion: object.Ingresses.APIVersion(), Kind: object.Ingresses.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: r.Name},
		Spec:       networkingv1.IngressSpec{IngressClassName: &class, TLS: []networkingv1.IngressTLS{{Hosts: r.Hosts, SecretName: r.Name}}},
	}
	for _, host := range r.Hosts {
		ingress.Spec.Rules = append(ingress.Spec.Rules, networkingv1.IngressRule{Host: host})
	}
	return ingress
}

// gatewayUse is how a Gateway takes a route's certificate.
type gatewayUse struct {
	// needed is false if it has its own.
	needed       bool
	carrierClass string
}

func (r *Request) gatewayUse(ctx context.Context, reader Reader) (gatewayUse, error) {
	namespace, name, _ := strings.Cut(r.Gateway, "/")
	gateway, err := getVisible(ctx, reader, object.Gateways, namespace, name)
	if err != nil {
		return gatewayUse{}, err
	}
	if gateway == nil {
		return gatewayUse{}, fmt.Errorf("the Gateway %s can't be seen, so kpkg can't tell how it takes a certificate\nHave a user who may read it run this; or, if it has its own, leave tls out", r.Gateway)
	}
	if class := object.Annotation(gateway, protocol.CertificatesFromClassAnnotation); class != "" {
		return gatewayUse{needed: true, carrierClass: class}, nil
	}
	var use gatewayUse
	for _, host := range r.Hosts {
		listeners := httpsListeners(gateway, host)
		if len(listeners) == 0 {
			return use, fmt.Errorf("the Gateway %s has no HTTPS listener for %s, and a route can't add one\n"+
				"Add one whose certificateRefs name the Secret %s in namespace %s, with a ReferenceGrant if the Gateway is in another", r.Gateway, host, r.Name, r.Namespace)
		}
		use.needed = use.needed || slices.ContainsFunc(listeners, func(l gatewayv1.Listener) bool { return r.isNamedBy(l, namespace) })
	}
	if !use.needed {
		r.Warn("no certificate is issued, as the Gateway " + r.Gateway + " has its own for " + r.Hosts[0])
	}
	return use, nil
}

func httpsListeners(gateway *object.Object, host string) []gatewayv1.Listener {
	return slices.DeleteFunc(object.Field[[]gatewayv1.Listener](gateway, "spec", "listeners"), func(l gatewayv1.Listener) bool {
		pattern := string(ptr.Deref(l.Hostname, "*"))
		suffix, wild := strings.CutPrefix(pattern, "*")
		covers := pattern == host || (wild && strings.HasSuffix(host, suffix))
		return l.Protocol != gatewayv1.HTTPSProtocolType || !covers
	})
}

// isNamedBy reports whether a listener, of a Gateway in home, serves the request's Secret.
func (r *Request) isNamedBy(listener gatewayv1.Listener, home string) bool {
	return listener.TLS != nil && slices.ContainsFunc(listener.TLS.CertificateRefs, func(ref gatewayv1.SecretObjectReference) bool {
		return string(ref.Name) == r.Name && string(ptr.Deref(ref.Namespace, gatewayv1.Namespace(home))) == r.Namespace
	})
}
