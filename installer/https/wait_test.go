package https

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

func certificateWith(conditions string) string {
	return "kind: Certificate, metadata: {name: site-tls, generation: 2, annotations: {kpkg.dev/serves: Ingress/site}}, " +
		"spec: {dnsNames: [example.com], issuerRef: {kind: ClusterIssuer, name: acme}}, status: {conditions: [" + conditions + "]}"
}

func challengeFor(host, state, reason string) string {
	return "kind: Challenge, metadata: {name: c}, spec: {dnsName: " + host + "}, status: {presented: true, state: " + state + ", reason: '" + reason + "'}"
}

func TestHowTheWaitEndsWithNoCertificate(t *testing.T) {
	const (
		timeout     = 5 * time.Minute
		ingress     = "kind: Ingress, metadata: {name: site}, status: {loadBalancer: {ingress: [{ip: 192.0.2.7}]}}"
		externalDNS = "kind: Deployment, metadata: {name: external-dns}"
		badIssuer   = "kind: ClusterIssuer, metadata: {name: acme}, status: {conditions: [{type: Ready, status: 'False', message: no route}]}"
	)
	pending := certificateWith("")
	refused := certificateWith("{type: Issuing, status: 'False', reason: Failed, message: rateLimited, observedGeneration: 2}")
	unknown := challengeFor("example.com", "pending", "Waiting for HTTP-01 challenge propagation: lookup example.com: no such host")
	elsewhere := challengeFor("example.com", "pending", "Waiting for HTTP-01 challenge propagation: wrong status code 404")
	for name, test := range map[string]struct {
		objects             []string
		unchanged           bool
		hidden, note, fault string
		after               time.Duration
	}{
		"not in DNS":              {objects: []string{pending, unknown, ingress}, note: "Point it at 192.0.2.7"},
		"external-dns may add it": {objects: []string{pending, unknown, externalDNS}, note: "not in DNS", after: dnsPatience},
		"another server":          {objects: []string{pending, elsewhere}, note: "wrong status code 404", after: solverPatience},
		"as it was before":        {objects: []string{pending, elsewhere}, unchanged: true, note: "wrong status code 404"},
		"only the CA can't see":   {objects: []string{refused, challengeFor("example.com", "invalid", "NXDOMAIN")}, note: "again in an hour"},
		"challenges are hidden":   {objects: []string{pending}, hidden: "Challenge", note: "you may not read", after: timeout},
		"refused":                 {objects: []string{refused}, fault: "rateLimited"},
		"refused before":          {objects: []string{refused}, unchanged: true, note: "rateLimited"},
		"the issuer is broken":    {objects: []string{pending, badIssuer}, fault: "ClusterIssuer/acme is not ready: no route", after: issuerPatience},
		"another's challenge":     {objects: []string{pending, challengeFor("other.example", "invalid", "")}, fault: "timed out", after: timeout},
		"ready for earlier hosts": {objects: []string{certificateWith("{type: Ready, status: 'True', observedGeneration: 1}")}, fault: "timed out", after: timeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reader, note, fault, began := clusterOf(t, test.objects...), "", "", time.Now()
				reader.hidden = test.hidden
				waiter := Waiter{Reader: reader, Timeout: timeout, Progress: func(string) {}, Warn: func(text string) { note += text }}
				if err := waiter.Await(t.Context(), object.Target{Resource: Certificates, Name: "site-tls"}, !test.unchanged); err != nil {
					fault = err.Error()
				}
				rightEnd := (note == "") == (test.note == "") && (fault == "") == (test.fault == "")
				if !rightEnd || !strings.Contains(note, test.note) || !strings.Contains(fault, test.fault) || time.Since(began) != test.after {
					t.Errorf("after %s, the note is %q and the fault %q", time.Since(began), note, fault)
				}
			})
		})
	}
}

func TestOnlyTheIssuedCertificateCounts(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	defer server.Close()
	for name, test := range map[string]struct {
		issued      []byte
		host, fault string
	}{
		"served":       {server.Certificate().Raw, "example.com", ""},
		"another":      {[]byte("other"), "example.com", "serves another certificate"},
		"another host": {server.Certificate().Raw, "example.org", "not example.org"},
	} {
		reader := clusterOf(t, certificateWith(""),
			"kind: Secret, metadata: {name: site-tls}, data: {tls.crt: "+base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: test.issued}))+"}",
			"kind: Ingress, metadata: {name: site}, spec: {ingressClassName: edge}",
			"kind: IngressClass, metadata: {name: edge, annotations: {"+protocol.ControllerServiceAnnotation+": infra/edge}}",
			"kind: Service, metadata: {name: edge}, spec: {ports: [{port: 443, targetPort: 8443}]}",
			"kind: Pod, metadata: {name: edge}, status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}")
		waiter := Waiter{Reader: reader, Forward: func(ctx context.Context, _ *corev1.Pod, port int32) (net.Conn, error) {
			if port != 8443 {
				t.Errorf("forwarded to port %d", port)
			}
			return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		}}
		status, err := waiter.ask(t.Context(), reader.objects[0], test.host)
		if (status == http.StatusTeapot) != (test.fault == "") || err != nil && !strings.Contains(err.Error(), test.fault) {
			t.Errorf("%s: got %d, %v", name, status, err)
		}
	}
}
