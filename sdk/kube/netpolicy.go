package kube

import (
	"slices"

	"kpkg.dev/kpkg/sdk/k8s"
)

// NetworkPolicy limits the traffic of a workload's pods, where the cluster's network enforces that.
type NetworkPolicy struct {
	Object *k8s.NetworkPolicy

	pods *pods
}

// Peer is a workload of the same namespace.
type Peer interface {
	Selector() map[string]string
}

// NetworkPolicy returns the workload's policy, which it brings along. At first it lets
// nothing in and everything out. It doesn't cover the workload's Jobs and workers.
func (w *Workload[T]) NetworkPolicy() *NetworkPolicy {
	p := w.pods
	policy, made := p.policy.(*NetworkPolicy)
	if !made {
		policy = &NetworkPolicy{pods: p, Object: &k8s.NetworkPolicy{
			Metadata: k8s.ObjectMeta{Name: p.name},
			Spec:     k8s.NetworkPolicySpec{PodSelector: *p.labelSelector(), PolicyTypes: []string{"Ingress"}},
		}}
		p.policy = policy
	}
	return policy
}

func (n *NetworkPolicy) object() any { return n.Object }

// Allow lets the peers' pods reach one of the workload's ports. With no peers, it allows nothing.
func (n *NetworkPolicy) Allow(port *Port, peers ...Peer) *NetworkPolicy {
	var from []k8s.NetworkPolicyPeer
	for _, peer := range peers {
		from = append(from, k8s.NetworkPolicyPeer{PodSelector: &k8s.LabelSelector{MatchLabels: peer.Selector()}})
	}
	// Kubernetes reads a rule with no peers as one for everybody.
	if len(from) == 0 {
		return n
	}
	return n.allow(port, from)
}

// AllowAnyone opens one of the workload's ports to all, as a route to it needs.
func (n *NetworkPolicy) AllowAnyone(port *Port) *NetworkPolicy { return n.allow(port, nil) }

func (n *NetworkPolicy) allow(port *Port, from []k8s.NetworkPolicyPeer) *NetworkPolicy {
	if port.pods != n.pods {
		n.pods.fail("its network policy can't open the port " + port.name + ", which belongs to " + port.pods.name)
	}
	spec := &n.Object.Spec
	spec.Ingress = append(spec.Ingress, k8s.NetworkPolicyIngressRule{From: from, Ports: []k8s.NetworkPolicyPort{policyPort(port.protocol, port.number)}})
	return n
}

// ReachOnly stops the pods from calling anything but DNS and these ports of other workloads. A later call adds to them.
func (n *NetworkPolicy) ReachOnly(ports ...*Port) *NetworkPolicy {
	spec := &n.Object.Spec
	if !slices.Contains(spec.PolicyTypes, "Egress") {
		spec.PolicyTypes = append(spec.PolicyTypes, "Egress")
		// The resolver may be a pod or an address on the node, so only its port is known.
		spec.Egress = append(spec.Egress, k8s.NetworkPolicyEgressRule{Ports: []k8s.NetworkPolicyPort{policyPort("UDP", 53), policyPort("TCP", 53)}})
	}
	for _, port := range ports {
		spec.Egress = append(spec.Egress, k8s.NetworkPolicyEgressRule{
			To:    []k8s.NetworkPolicyPeer{{PodSelector: port.pods.labelSelector()}},
			Ports: []k8s.NetworkPolicyPort{policyPort(port.protocol, port.number)},
		})
	}
	return n
}

func policyPort(protocol string, number int32) k8s.NetworkPolicyPort {
	return k8s.NetworkPolicyPort{Protocol: &protocol, Port: new(k8s.Int(number))}
}
