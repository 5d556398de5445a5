package protocol

import "encoding/json"

// Reply is the host's answer to a [Request].
type Reply struct {
	Error *Error `json:"error,omitempty"`
	// Unknown is set in a plan, where a Job, Exec or HTTP is listed and not
	// run. A program that can't go on without its Output sends Unforeseen.
	Unknown bool `json:"unknown,omitempty"`

	Object  json.RawMessage   `json:"object,omitempty"`
	Objects []json.RawMessage `json:"objects,omitempty"`
	Output  *Output           `json:"output,omitempty"`
	Facts   *Facts            `json:"facts,omitempty"`
	Secret  string            `json:"secret,omitempty"`
	Step    *StepState        `json:"step,omitempty"`
	Exports json.RawMessage   `json:"exports,omitempty"`
	Chart   *Chart            `json:"chart,omitempty"`
}

// Code classifies an [Error].
type Code string

// The errors that a program can act on. After any other fault, such as an
// effect that the package has no permission for, the host ends the run.
const (
	CodeNotFound    Code = "notFound"    // no such object, kind or installed recommendation
	CodeForbidden   Code = "forbidden"   // the user may not read this
	CodeFailed      Code = "failed"      // a Job, command or HTTP request failed
	CodeUnsupported Code = "unsupported" // the host doesn't know this effect
)

// Error says why an effect had no result.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Output is the result of a Job, an Exec or an HTTP request.
type Output struct {
	// Text is the Job's log, the command's stdout or the response's body.
	Text   string `json:"text,omitempty"`
	Stderr string `json:"stderr,omitempty"`
	// Code is the exit code or the HTTP status.
	Code int `json:"code,omitempty"`
}

// Facts describes the cluster.
type Facts struct {
	// Version is the server's, as MAJOR.MINOR.PATCH with no vendor suffix.
	Version string `json:"version"`
	// APIs lists the served group versions, such as "v1" and "apps/v1".
	APIs           []string `json:"apis"`
	IngressClasses Classes  `json:"ingressClasses"`
	StorageClasses Classes  `json:"storageClasses"`
	Gateways       Gateways `json:"gateways,omitzero"`
	// BuiltInIngressController names the platform, such as "GKE", if that has a
	// controller which needs no IngressClass and serves the Ingresses that name none.
	BuiltInIngressController string `json:"builtInIngressController,omitempty"`
	// ClasslessIngresses is given only to a cluster-scoped package.
	ClasslessIngresses Ingresses `json:"classlessIngresses,omitzero"`
	// Offline says that there is no cluster to read, as the objects are only rendered.
	Offline bool `json:"offline,omitempty"`
	// IngressControllers has an item for each of IngressClasses.
	IngressControllers []IngressController `json:"ingressControllers,omitempty"`
	// SCC is zero if the instance's namespace has none of OpenShift's marks, is yet to be made, or may not be read.
	SCC NamespaceSCC `json:"scc,omitzero"`
}

// NamespaceSCC is what a namespace says about OpenShift's security context constraints.
type NamespaceSCC struct {
	// UID and FSGroup start the ranges that its pods may use.
	UID     int64 `json:"uid,omitempty"`
	FSGroup int64 `json:"fsGroup,omitempty"`
	// Exempt says that it has a run level in which the constraints don't apply.
	Exempt bool `json:"exempt,omitempty"`
}

// IngressController says who serves an IngressClass.
type IngressController struct {
	Class string `json:"class"`
	// Name is the class's spec.controller, such as "ingress.k8s.aws/alb".
	Name string `json:"name"`
	// ALB is zero unless the class has IngressClassParams of AWS that the user may read.
	ALB ALBParameters `json:"alb,omitzero"`
}

// ALBParameters is what an IngressClass decides for all its Application Load Balancers.
type ALBParameters struct {
	// Scheme is "internal", "internet-facing" or empty.
	Scheme string `json:"scheme,omitempty"`
	// Group is set if the class's Ingresses share one load balancer.
	Group          string `json:"group,omitempty"`
	HasCertificate bool   `json:"hasCertificate,omitempty"`
}

// Ingresses lists the Ingresses of all namespaces that have no spec.ingressClassName.
type Ingresses struct {
	// Known is false when the user may not list them.
	Known bool      `json:"known"`
	Items []Ingress `json:"items,omitempty"`
}

// Ingress holds the signs of which controller serves an Ingress.
type Ingress struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	// ClassAnnotation is the value of kubernetes.io/ingress.class.
	ClassAnnotation string           `json:"classAnnotation,omitempty"`
	Addresses       []IngressAddress `json:"addresses,omitempty"`
	// AddressManager is the field manager that wrote Addresses, if there are any.
	AddressManager string `json:"addressManager,omitempty"`
}

// OwnControllerPrefix starts the [Ingress.AddressManager] of a controller that a package runs.
// Its addresses outlast it, and kpkg doesn't take them for a sign of another controller.
const OwnControllerPrefix = "kpkg-"

// IngressAddress is where a controller says that it serves an [Ingress].
type IngressAddress struct {
	// Host is an IP address or a DNS name.
	Host  string  `json:"host"`
	Ports []int32 `json:"ports,omitempty"`
}

// Gateways lists the Gateway API's Gateways that take HTTPRoutes from the instance's namespace.
type Gateways struct {
	// Known is false when there may be more, which the user may not see.
	Known bool      `json:"known"`
	Items []Gateway `json:"items,omitempty"`
}

// Gateway is a way into the cluster.
type Gateway struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Listeners are those that take HTTPRoutes from the instance's namespace.
	Listeners []Listener `json:"listeners"`
}

// Listener is where a [Gateway] takes requests.
type Listener struct {
	Name string `json:"name"`
	// Protocol is "HTTP" or "HTTPS".
	Protocol string `json:"protocol"`
	Port     int32  `json:"port"`
	// Hostname may start with "*.". Empty stands for every host.
	Hostname string `json:"hostname,omitempty"`
}

// Classes lists a cluster's ingress or storage classes.
type Classes struct {
	// Known is false when the user may not list them.
	Known   bool     `json:"known"`
	Names   []string `json:"names,omitempty"`
	Default string   `json:"default,omitempty"`
}
