package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

// BuiltInIngressController names the platform if it has a controller that needs no IngressClass.
// GKE's runs in the control plane, so until it has served an Ingress, nothing but the platform shows it.
func BuiltInIngressController(ctx context.Context, reader Reader) (string, error) {
	onGKE, err := reader.IsGKE(ctx)
	if err != nil || !onGKE {
		return "", err
	}
	return "GKE", nil
}

// ClasslessIngresses lists the Ingresses with no spec.ingressClassName in a namespace, or in all if that is empty.
// It leaves out what a plan has yet to create, which has no UID or address to go by, and what is on its way out.
func ClasslessIngresses(ctx context.Context, reader Reader, namespace string) (protocol.Ingresses, error) {
	objects, err := reader.List(ctx, Query{Resource: object.Ingresses, Namespace: namespace})
	if apierrors.IsForbidden(err) {
		return protocol.Ingresses{}, nil
	}
	var ingresses []networkingv1.Ingress
	for _, obj := range objects {
		ingress := object.Field[networkingv1.Ingress](obj)
		if ingress.Spec.IngressClassName == nil && ingress.DeletionTimestamp == nil {
			ingresses = append(ingresses, ingress)
		}
	}
	found := protocol.Ingresses{Known: true}
	if err != nil || len(ingresses) == 0 {
		return found, err
	}
	terminating, err := reader.ListMetadata(ctx, Query{Resource: object.Namespaces, Fields: "status.phase=Terminating"})
	if err != nil && !apierrors.IsForbidden(err) {
		return found, err
	}
	for _, ingress := range ingresses {
		if !slices.ContainsFunc(terminating, func(ns metav1.PartialObjectMetadata) bool { return ns.Name == ingress.Namespace }) {
			found.Items = append(found.Items, ingressFacts(ingress))
		}
	}
	return found, nil
}

func ingressFacts(ingress networkingv1.Ingress) protocol.Ingress {
	facts := protocol.Ingress{
		Namespace: ingress.Namespace, Name: ingress.Name, UID: string(ingress.UID),
		ClassAnnotation: ingress.Annotations["kubernetes.io/ingress.class"],
	}
	for _, status := range ingress.Status.LoadBalancer.Ingress {
		address := protocol.IngressAddress{Host: cmp.Or(status.IP, status.Hostname)}
		for _, port := range status.Ports {
			address.Ports = append(address.Ports, port.Port)
		}
		facts.Addresses = append(facts.Addresses, address)
	}
	for _, entry := range ingress.ManagedFields {
		ownsAddresses := entry.Subresource == "status" && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:ingress"`)
		if ownsAddresses && len(facts.Addresses) > 0 {
			facts.AddressManager = entry.Manager
			break
		}
	}
	return facts
}
