package https

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/reach"
	"kpkg.dev/kpkg/internal/pause"
)

const (
	httpsPort = 443
	// answerPatience is how long a controller may take to load a certificate.
	answerPatience = 45 * time.Second
	// backendPatience is how long it may take to find the route and its pods. After that, a 404 may be the app's own.
	backendPatience = 5 * time.Second
	attemptTimeout  = 10 * time.Second
)

// Forwarder opens a connection to a pod's port, by way of its kubelet.
type Forwarder func(ctx context.Context, pod *corev1.Pod, port int32) (net.Conn, error)

// entrance is where a route's requests enter the cluster.
type entrance struct {
	// address is the public one, and service the controller's, as NAMESPACE/NAME. Either may be empty.
	address, service string
	port             int32
}

func findEntrance(ctx context.Context, reader Reader, certificate *object.Object) (entrance, error) {
	found := entrance{port: httpsPort}
	kind, name, _ := strings.Cut(object.Annotation(certificate, protocol.ServesAnnotation), "/")
	if kind == object.Gateways.Kind {
		namespace, name, _ := strings.Cut(name, "/")
		gateway, err := getVisible(ctx, reader, object.Gateways, namespace, name)
		if gateway == nil {
			return found, err
		}
		for _, address := range object.Field[[]gatewayv1.GatewayStatusAddress](gateway, "status", "addresses") {
			found.address = cmp.Or(found.address, address.Value)
		}
		found.service = object.Annotation(gateway, protocol.ControllerServiceAnnotation)
		if listeners := httpsListeners(gateway, hostsOf(certificate)[0]); len(listeners) > 0 {
			found.port = listeners[0].Port
		}
		return found, nil
	}
	live, err := getVisible(ctx, reader, object.Ingresses, certificate.GetNamespace(), name)
	if live == nil {
		return found, err
	}
	ingress := object.Field[networkingv1.Ingress](live)
	for _, address := range ingress.Status.LoadBalancer.Ingress {
		found.address = cmp.Or(found.address, address.IP, address.Hostname)
	}
	className := ptr.Deref(ingress.Spec.IngressClassName, "")
	if className == "" {
		return found, nil
	}
	class, err := getVisible(ctx, reader, object.IngressClasses, "", className)
	if class != nil {
		found.service = object.Annotation(class, protocol.ControllerServiceAnnotation)
	}
	return found, err
}

// hostsOf returns a name for each of a Certificate's hosts. There is at least one.
func hostsOf(certificate *object.Object) []string {
	hosts := object.Field[certificateSpec](certificate, "spec").DNSNames
	for i, host := range hosts {
		hosts[i] = strings.Replace(host, "*", "www", 1)
	}
	if len(hosts) == 0 {
		return []string{certificate.GetName()}
	}
	return hosts
}

// errOutOfReach says that the controller can't be reached from here, which shows nothing about the site.
var errOutOfReach = errors.New("kpkg can't reach the ingress controller from here")

// awaitAnswer waits until each host answers with the issued certificate.
func (w Waiter) awaitAnswer(ctx context.Context, certificate *object.Object) error {
	stopwatch := pause.StartStopwatch(ctx)
	for _, host := range hostsOf(certificate) {
		for {
			status, err := w.ask(ctx, certificate, host)
			mayBeRouting := status == http.StatusNotFound || status >= http.StatusBadGateway
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err == nil && (!mayBeRouting || stopwatch.Elapsed() > backendPatience) {
				break
			}
			if err != nil && (errors.Is(err, errOutOfReach) || stopwatch.Elapsed() > answerPatience) {
				w.Warn(fmt.Sprintf("the certificate is issued, but https://%s/ was not seen to answer with it: %v", host, err))
				return nil
			}
			if err := pause.Sleep(ctx, pollInterval); err != nil {
				return err
			}
		}
		w.Progress("https://" + host + "/ answers with its certificate")
	}
	return nil
}

// ask returns the status of a host's front page.
func (w Waiter) ask(ctx context.Context, certificate *object.Object, host string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	secret, err := w.Reader.Get(ctx, object.Target{Resource: object.Secrets, Namespace: certificate.GetNamespace(), Name: certificate.GetName()})
	if err != nil || secret == nil {
		return 0, cmp.Or(err, errors.New("its Secret is gone"))
	}
	issued, _ := pem.Decode(object.Field[map[string][]byte](secret, "data")[corev1.TLSCertKey])
	way, err := findEntrance(ctx, w.Reader, certificate)
	if err != nil {
		return 0, err
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return w.connect(ctx, way) },
		// The CA may be one that this machine doesn't know. The very certificate is known, so it is pinned instead.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
			served := state.PeerCertificates[0]
			if issued == nil || !bytes.Equal(served.Raw, issued.Bytes) {
				return fmt.Errorf("the ingress controller serves another certificate, of %q", served.Issuer.CommonName)
			}
			return served.VerifyHostname(host)
		}},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "https://"+host+"/", nil)
	if err != nil {
		return 0, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

// connect prefers a port-forward, which works wherever kubectl does. It never looks the host up, as this machine's DNS may differ from the world's.
func (w Waiter) connect(ctx context.Context, way entrance) (net.Conn, error) {
	if pod, port := w.controllerPod(ctx, way.service); pod != nil {
		connection, err := w.Forward(ctx, pod, port)
		if err == nil {
			return connection, nil
		}
	}
	if way.address == "" {
		return nil, fmt.Errorf("%w, as it has no address", errOutOfReach)
	}
	connection, err := (&net.Dialer{Timeout: attemptTimeout / 2}).DialContext(ctx, "tcp", net.JoinHostPort(way.address, strconv.Itoa(int(way.port))))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errOutOfReach, err)
	}
	return connection, nil
}

// controllerPod returns a ready pod behind the HTTPS port of a Service, or nil if the user can see none.
func (w Waiter) controllerPod(ctx context.Context, reference string) (*corev1.Pod, int32) {
	namespace, name, isNamed := strings.Cut(reference, "/")
	if !isNamed {
		return nil, 0
	}
	service, _ := getVisible(ctx, w.Reader, object.Services, namespace, name)
	if service == nil {
		return nil, 0
	}
	spec := object.Field[corev1.ServiceSpec](service, "spec")
	pods, _ := w.Reader.List(ctx, cluster.Query{Resource: object.Pods, Namespace: namespace, Labels: labels.Set(spec.Selector).String()})
	for _, obj := range pods {
		pod := object.Field[corev1.Pod](obj)
		if port := reach.TargetPort(spec, strconv.Itoa(httpsPort), &pod); port != 0 && object.PodReady(&pod) {
			return &pod, port
		}
	}
	return nil, 0
}
