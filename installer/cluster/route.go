package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

// Symptom is what a failure to reach a pod shows of the app.
type Symptom int

const (
	// Blocked shows nothing: the network, a mesh or a permission is in the way.
	Blocked Symptom = iota
	// Refused is a refused connection. Either nothing listens, or a firewall rejects it.
	Refused
	// NoEndpoints says that no ready pod serves the Service's port.
	NoEndpoints
)

// NoRouteError says that a command or a request got no answer from its pod, though the API server is up.
type NoRouteError struct {
	Reason  string
	Symptom Symptom
	// MayHaveArrived is false if the app surely got nothing.
	MayHaveArrived bool
}

func (e *NoRouteError) Error() string { return e.Reason }

// UncheckedError ends a check that can't reach the app. The check has neither passed nor failed.
type UncheckedError struct {
	Target object.ID
	Reason string
}

func (e *UncheckedError) Error() string {
	return fmt.Sprintf("couldn't check %s: %s", e.Target, e.Reason)
}

// IsRepeatable reports whether a request may be sent again when it may have arrived.
func IsRepeatable(call protocol.HTTP) bool {
	return call.Method == "" || call.Method == http.MethodGet || call.Method == http.MethodHead
}

// MayBeProxyFailure reports whether a status is one with which the Service proxy refuses or fails.
func MayBeProxyFailure(code int) bool {
	return code == http.StatusUnauthorized || code == http.StatusForbidden || code >= http.StatusInternalServerError
}

// ProxyFailure returns nil if a reply from the Service proxy is the app's own.
// fromServer says that it has passed through the API server, and so is not from a gateway in front of that.
func ProxyFailure(reply protocol.Output, fromServer bool) *NoRouteError {
	if !MayBeProxyFailure(reply.Code) {
		return nil
	}
	text := strings.TrimSpace(reply.Text)
	var status metav1.Status
	isStatus := json.Unmarshal([]byte(text), &status) == nil && status.Kind == "Status" && status.Status == metav1.StatusFailure
	if isStatus {
		text = status.Message
	}
	lower := strings.ToLower(text)
	// A mesh's sidecar is Envoy, which answers for the app in these words.
	fromSidecar := text == "RBAC: access denied" || strings.HasPrefix(text, "upstream connect error")
	switch {
	case isStatus && reply.Code < http.StatusInternalServerError:
		return &NoRouteError{Reason: text}
	case isStatus && strings.Contains(lower, "no endpoints available"):
		return &NoRouteError{Reason: text, Symptom: NoEndpoints}
	case isStatus, fromSidecar, strings.HasPrefix(lower, "error trying to reach service"):
		failure := &NoRouteError{Reason: text, MayHaveArrived: !strings.Contains(lower, "dial")}
		if strings.Contains(lower, "dial tcp") && strings.HasSuffix(lower, "connection refused") {
			failure.Symptom = Refused
		}
		return failure
	case IsGatewayStatus(reply.Code) && !fromServer:
		return &NoRouteError{Reason: fmt.Sprintf("a gateway answers %d %s", reply.Code, http.StatusText(reply.Code)), MayHaveArrived: true}
	}
	return nil
}

// IsGatewayStatus reports whether a status is one that a proxy gives when it can't reach the next hop.
func IsGatewayStatus(code int) bool {
	return code == http.StatusBadGateway || code == http.StatusGatewayTimeout
}

// ForwardPermissions returns what it takes to find a Service's pod and forward a request to it.
func ForwardPermissions(namespace string) []object.Permission {
	forward := object.Permission{Verb: "create", Resource: "pods", Subresource: "portforward", Namespace: namespace}
	return append(object.Pods.Permissions(namespace, "list"), forward)
}

// MissingPermissions is [Authorizer.MissingPermissions], but leaves out the Service proxy where a port-forward can stand in.
func MissingPermissions(ctx context.Context, access Authorizer, needed []object.Permission) ([]object.Permission, error) {
	missing, err := access.MissingPermissions(ctx, needed)
	if err != nil {
		return nil, err
	}
	isProxy := func(p object.Permission) bool { return p.Resource == "services" && p.Subresource == "proxy" }
	var substitutes []object.Permission
	for _, permission := range missing {
		if isProxy(permission) {
			substitutes = append(substitutes, ForwardPermissions(permission.Namespace)...)
		}
	}
	if len(substitutes) == 0 {
		return missing, nil
	}
	alsoMissing, err := access.MissingPermissions(ctx, substitutes)
	return slices.DeleteFunc(missing, func(permission object.Permission) bool {
		sameNamespace := func(p object.Permission) bool { return p.Namespace == permission.Namespace }
		return isProxy(permission) && !slices.ContainsFunc(alsoMissing, sameNamespace)
	}), err
}
