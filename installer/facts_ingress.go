package installer

import (
	"cmp"
	"context"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/kube"
)

// builtInIngressController names the platform if it has a controller that needs no IngressClass.
// GKE's runs in the control plane, so until it has served an Ingress, nothing but the platform shows it.
func (in *Installer) builtInIngressController(ctx context.Context) (string, error) {
	onGKE, err := in.Cluster.IsGKE(ctx)
	if err != nil || !onGKE {
		return "", err
	}
	return "GKE", nil
}

// classlessIngresses lists the Ingresses with no spec.ingressClassName in a namespace, or in all if that is empty.
// It leaves out what a plan has yet to create, which has no UID or address to go by.
func (in *Installer) classlessIngresses(ctx context.Context, namespace string) (protocol.Ingresses, error) {
	resource := kube.Resource{Group: networkingv1.GroupName, Version: "v1", Kind: "Ingress", Plural: "ingresses", Namespaced: true}
	ingresses, err := kube.ListAs[networkingv1.Ingress](ctx, in.Cluster, kube.Query{Resource: resource, Namespace: namespace})
	if apierrors.IsForbidden(err) {
		return protocol.Ingresses{}, nil
	}
	found := protocol.Ingresses{Known: true}
	for _, ingress := range ingresses {
		if ingress.Spec.IngressClassName == nil {
			found.Items = append(found.Items, ingressFacts(ingress))
		}
	}
	return found, err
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
