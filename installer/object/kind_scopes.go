package object

import (
	"slices"
	"strings"
)

// clusterWideKinds are Kubernetes' own kinds, and the Gateway API's, that have no namespace.
var clusterWideKinds = map[string][]string{
	"":                             {"Namespace", "Node", "PersistentVolume"},
	"admissionregistration.k8s.io": {"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration"},
	"apiextensions.k8s.io":         {"CustomResourceDefinition"},
	"apiregistration.k8s.io":       {"APIService"},
	"certificates.k8s.io":          {"CertificateSigningRequest", "ClusterTrustBundle"},
	"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
	"gateway.networking.k8s.io":    {"GatewayClass"},
	"networking.k8s.io":            {"IPAddress", "IngressClass", "ServiceCIDR"},
	"node.k8s.io":                  {"RuntimeClass"},
	"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding"},
	"resource.k8s.io":              {"DeviceClass", "ResourceSlice"},
	"scheduling.k8s.io":            {"PriorityClass"},
	"snapshot.storage.k8s.io":      {"VolumeSnapshotClass", "VolumeSnapshotContent"},
	"storage.k8s.io":               {"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"},
}

// KindScopes tells, with no cluster to ask, which kinds have no namespace. Its zero value is ready to use.
type KindScopes struct{ defined map[string]bool }

// Learn notes the scope of a kind, if the object is its CRD.
func (s *KindScopes) Learn(obj *Object) {
	if !Is(obj, KindCRD) {
		return
	}
	if s.defined == nil {
		s.defined = map[string]bool{}
	}
	spec := Field[CRDSpec](obj, "spec")
	s.defined[spec.Names.Kind+"."+spec.Group] = spec.Scope == "Cluster"
}

// ClusterWide goes by the name for a custom kind whose CRD it hasn't seen: by convention that starts with "Cluster".
func (s *KindScopes) ClusterWide(id ID) bool {
	if wide, known := s.defined[KindOf(id)]; known {
		return wide
	}
	namedClusterWide := IsCustom(id.Group) && id.Kind != "Cluster" && strings.HasPrefix(id.Kind, "Cluster")
	return namedClusterWide || slices.Contains(clusterWideKinds[id.Group], id.Kind)
}

// GuessResource returns a kind's resource with no cluster to ask. Only a built-in one has its plural.
func GuessResource(apiVersion, kind string) (Resource, error) {
	gvk, err := GVKOf(apiVersion, kind)
	if i := slices.IndexFunc(BuiltIn, func(r Resource) bool { return r.GVK() == gvk }); i >= 0 {
		return BuiltIn[i], nil
	}
	clusterWide := new(KindScopes).ClusterWide(ID{Group: gvk.Group, Kind: kind})
	return Resource{Group: gvk.Group, Version: gvk.Version, Kind: kind, Namespaced: !clusterWide}, err
}
