package approval

import (
	"encoding/json"
	"slices"
	"testing"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/expect"
)

func TestSummary(t *testing.T) {
	objects := expect.Must(object.DecodeAll([]json.RawMessage{expect.Must(json.Marshal(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: own}
rules:
- {apiGroups: [""], resources: [a, b, c, d, e, f, g, secrets], verbs: [get, list]}
- {apiGroups: [""], resources: [a], verbs: [patch]}
- {apiGroups: ["*"], resources: ["*"], verbs: [impersonate]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: b, namespace: kube-system}
roleRef: {kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: own, namespace: web}, {kind: Group, name: "system:authenticated"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: web}
spec: {template: {spec: {hostPID: true, containers: [{name: c, envFrom: [{secretRef: {name: theirs}}]}], volumes: [{name: v, hostPath: {path: /}}]}}}
`))}))
	want := []string{
		"makes the cluster-wide kinds ClusterRole and writes into the namespaces kube-system",
		"grants cluster-wide the rights to escalate, bind or impersonate everything; change a; read secrets, b, c, d, e and 2 more",
		"grants the existing roles cluster-admin; grants roles to the outsiders Group/system:authenticated",
		"uses the Secrets of others: theirs",
		"DaemonSet/agent mounts the host path /, shares the host's processes",
	}
	if got := Summary(objects, "web", func(id object.ID) bool { return id.Name == "own" }); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
