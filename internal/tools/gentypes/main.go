// Command gentypes writes the plain structs of sdk/k8s from the types of k8s.io/api and the Gateway API.
// It is run by `go generate ./sdk/...`, and is not for import.
package main

import (
	"log"
	"os"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// A group is one version of an API group. Its prefix goes before a type's name
// when an earlier group has taken that name.
type group struct {
	prefix   string
	register func(*runtime.Scheme) error
}

// The order decides names that package authors use, so new groups go last.
var groups = []group{
	{"Core", corev1.AddToScheme},
	{"Apps", appsv1.AddToScheme},
	{"Batch", batchv1.AddToScheme},
	{"Networking", networkingv1.AddToScheme},
	{"RBAC", rbacv1.AddToScheme},
	{"Autoscaling", autoscalingv2.AddToScheme},
	{"Policy", policyv1.AddToScheme},
	{"Storage", storagev1.AddToScheme},
	{"Discovery", discoveryv1.AddToScheme},
	{"Coordination", coordinationv1.AddToScheme},
	{"Scheduling", schedulingv1.AddToScheme},
	{"Node", nodev1.AddToScheme},
	{"Admission", admissionv1.AddToScheme},
	{"Gateway", addRoutes},
}

// addRoutes registers the Gateway API's kinds that an application makes.
func addRoutes(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(schema.GroupVersion(gatewayv1.GroupVersion), &gatewayv1.GRPCRoute{}, &gatewayv1.HTTPRoute{})
	return nil
}

func main() {
	files, err := generate(groups)
	if err != nil {
		log.Fatal(err)
	}
	for name, source := range files {
		if err := os.WriteFile(name, source, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
