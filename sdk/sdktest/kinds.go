package sdktest

import (
	"encoding/json"
	"slices"
	"strings"
)

// Kinds are written as in kpkg.yaml: "Kind" for the core group, else "Kind.group".
const (
	kindSecret = "Secret"
	kindJob    = "Job.batch"
	kindCRD    = "CustomResourceDefinition.apiextensions.k8s.io"
)

var (
	// ordinaryKinds may be read and written without being declared.
	ordinaryKinds = strings.Fields(`ConfigMap Secret Service PersistentVolumeClaim Pod ServiceAccount
		Deployment.apps StatefulSet.apps DaemonSet.apps ReplicaSet.apps Job.batch CronJob.batch
		HorizontalPodAutoscaler.autoscaling PodDisruptionBudget.policy Ingress.networking.k8s.io NetworkPolicy.networking.k8s.io
		HTTPRoute.gateway.networking.k8s.io GRPCRoute.gateway.networking.k8s.io`)
	// readableKinds may be read without being declared.
	readableKinds = strings.Fields("Endpoints EndpointSlice.discovery.k8s.io Event Event.events.k8s.io")
	// dataKinds are deleted only by a purge.
	dataKinds = strings.Fields(`PersistentVolumeClaim PersistentVolume Namespace CustomResourceDefinition.apiextensions.k8s.io
		VolumeSnapshot.snapshot.storage.k8s.io VolumeSnapshotContent.snapshot.storage.k8s.io`)
	// recordKinds hold kpkg's own state, under names that start with "kpkg.".
	recordKinds = strings.Fields("Secret ConfigMap Lease.coordination.k8s.io")
	// controlledKinds are made by the controllers of workloads, which don't run here.
	controlledKinds = strings.Fields("Pod ReplicaSet.apps Job.batch")
)

// clusterWideKinds are Kubernetes' own kinds, and the Gateway API's, that have no namespace, by group.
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

// isClusterWide takes a custom kind for namespaced, unless its CRD is in the cluster and says otherwise.
func (in *Instance) isClusterWide(id objectID) bool {
	return slices.Contains(clusterWideKinds[id.group], id.kind) || in.clusterWideCRDs[id.groupKind()]
}

func (in *Instance) registerCRD(data json.RawMessage) {
	var crd struct {
		Spec struct {
			Group, Scope string
			Names        struct{ Kind string }
		}
	}
	if json.Unmarshal(data, &crd) == nil {
		in.clusterWideCRDs[crd.Spec.Names.Kind+"."+crd.Spec.Group] = crd.Spec.Scope == "Cluster"
	}
}
