package restore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

const cleanUpTimeout = time.Minute

// ScratchName returns a new name for a proof's namespace.
func ScratchName() string { return "kpkg-proof-" + strings.ToLower(rand.Text()[:8]) }

// InScratch calls use while there is a new namespace, whose pods can reach only each other and DNS. Unless keep says otherwise, it then deletes that.
func InScratch(ctx context.Context, client cluster.Client, name string, keep func(error) bool, use func() error) (err error) {
	namespace, err := object.From(&corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: object.KindNamespace}, ObjectMeta: metav1.ObjectMeta{Name: name}})
	if err != nil {
		return err
	}
	options := cluster.WriteOptions{Manager: "kpkg"}
	created, err := client.Create(ctx, object.Namespaces, namespace, options)
	if err != nil {
		return fmt.Errorf("a proof needs a namespace of its own: %w", err)
	}
	defer func() {
		if keep(err) {
			return
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		if failure := client.Delete(ctx, object.Namespaces, created); failure != nil {
			err = errors.Join(err, fmt.Errorf("the namespace %s, with a copy of the data, is left: %w", name, failure))
		}
	}()
	policy, err := object.From(isolation(name))
	if err != nil {
		return err
	}
	resource, err := client.Resource(ctx, policy.GetAPIVersion(), policy.GetKind())
	if err == nil {
		_, err = client.Create(ctx, resource, policy, options)
	}
	if err != nil {
		return fmt.Errorf("can't shut the proof's pods off from the network: %w", err)
	}
	return use()
}

// isolation keeps the copy from sending the original's mail, or writing to its outside databases.
func isolation(namespace string) *networkingv1.NetworkPolicy {
	var dns []networkingv1.NetworkPolicyPort
	for _, port := range []int32{53, 5353} { // OpenShift's DNS pods have the second
		for _, protocol := range []corev1.Protocol{corev1.ProtocolUDP, corev1.ProtocolTCP} {
			dns = append(dns, networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromInt32(port))})
		}
	}
	return &networkingv1.NetworkPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy"},
		ObjectMeta: metav1.ObjectMeta{Name: "kpkg-proof", Namespace: namespace},
		Spec: networkingv1.NetworkPolicySpec{
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress},
			Egress:      []networkingv1.NetworkPolicyEgressRule{{To: []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{}}}}, {Ports: dns}},
		},
	}
}
