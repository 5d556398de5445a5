package installed

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/object"
)

func TestRouteUses(t *testing.T) {
	const networking, gateway = "networking.k8s.io/v1", "gateway.networking.k8s.io/v1"
	var objects []*object.Object
	add := func(owner, apiVersion, kind, namespace, name, annotations, spec string) {
		obj, err := object.Decode(fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "spec": {%s},
			"metadata": {"namespace": %q, "name": %q, "annotations": {%s "kpkg.dev/owner": %q}}}`, apiVersion, kind, spec, namespace, name, annotations, "x/"+owner))
		if err != nil {
			t.Fatal(err)
		}
		objects = append(objects, obj)
	}
	add("edge", networking, "IngressClass", "", "edge", `"ingressclass.kubernetes.io/is-default-class": "true",`, "")
	add("edge", gateway, "GatewayClass", "", "edge", "", "")
	add("edge", networking, "Ingress", "x", "own", "", `"ingressClassName": "edge"`)
	add("named", networking, "Ingress", "x", "named", "", `"ingressClassName": "edge"`)
	add("annotated", networking, "Ingress", "x", "annotated", `"kubernetes.io/ingress.class": "edge",`, "")
	add("classless", networking, "Ingress", "x", "classless", "", "")
	add("elsewhere", networking, "Ingress", "x", "elsewhere", "", `"ingressClassName": "nginx"`)
	add("door", gateway, "Gateway", "doors", "front", "", `"gatewayClassName": "edge"`)
	add("routed", gateway, "HTTPRoute", "x", "routed", "", `"parentRefs": [{"namespace": "doors", "name": "front"}]`)
	add("namesake", gateway, "HTTPRoute", "x", "namesake", "", `"parentRefs": [{"name": "front"}]`)

	var got []string
	for _, u := range routeUsesAmong(objects) {
		got = append(got, u.User.Name+" uses "+u.Provider.Name)
	}
	want := []string{"named uses edge", "annotated uses edge", "classless uses edge", "door uses edge", "routed uses door"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	objects = nil
	add("edge", networking, "IngressClass", "", "edge", "", "")
	add("unserved", networking, "Ingress", "x", "unserved", "", "")
	add("served", networking, "Ingress", "x", "served", "", "")
	objects[2].SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "kpkg-traefik", Subresource: "status"}})
	if uses := routeUsesAmong(objects); len(uses) != 1 || uses[0].User.Name != "served" {
		t.Errorf("with no default class, the uses are %+v; want only that of the Ingress with the controller's address", uses)
	}
}
