package approval

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/object"
)

func TestPowers(t *testing.T) {
	const (
		pod     = "apiVersion: v1, kind: Pod, spec: "
		role    = "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, "
		binding = "apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: ClusterRole, name: admin}, subjects: "
		webhook = "apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: "
	)
	for _, c := range []struct{ fields, labels, want string }{
		{fields: pod + "{serviceAccountName: own, containers: [{name: c, ports: [{containerPort: 80}], securityContext: {privileged: false, capabilities: {add: [NET_BIND_SERVICE]}}}]}"},
		{fields: pod + "{hostPID: true, hostIPC: true}", want: "Pod/x shares the host's processes; Pod/x shares the host's IPC"},
		{fields: pod + "{volumes: [{name: v, hostPath: {path: /etc}}]}", want: "Pod/x mounts the host path /etc"},
		{fields: pod + "{containers: [{name: c, ports: [{containerPort: 80, hostPort: 8080}]}]}", want: "Pod/x takes the host's port 8080"},
		{fields: pod + "{initContainers: [{name: c, securityContext: {privileged: true}}]}", want: "Pod/x runs the privileged container c"},
		{fields: pod + "{containers: [{name: c, securityContext: {capabilities: {add: [ALL]}}}]}", want: "Pod/x gives the container c the capability ALL"},
		{fields: pod + "{serviceAccount: admin}", want: "Pod/x runs as ServiceAccount/admin, which isn't the package's own"},
		{fields: "apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {hostNetwork: true}}}}}", want: "CronJob/x shares the host's network"},
		{fields: "apiVersion: v1, kind: PersistentVolume, spec: {hostPath: {path: /}}", want: "PersistentVolume/x exposes the host path /"},
		{fields: role + "rules: [{verbs: [get, list], apiGroups: [''], resources: [secrets]}]", want: "ClusterRole/x grants get, list on secrets"},
		{fields: role + "rules: [{verbs: [get], apiGroups: [''], resources: [secrets], resourceNames: [a, b]}]", want: "ClusterRole/x grants get on secrets named a, b"},
		{fields: role + "rules: [{verbs: [patch], apiGroups: [apps, '*'], resources: [deployments/scale]}]", want: "ClusterRole/x grants patch on deployments.apps/scale, deployments.*/scale"},
		{fields: role + "aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}", want: "ClusterRole/x takes on the rights of the ClusterRoles with the labels a=b"},
		{fields: role + "aggregationRule: {clusterRoleSelectors: [{}]}", want: "ClusterRole/x takes on the rights of every ClusterRole"},
		{fields: role + "rules: []", labels: "rbac.authorization.k8s.io/aggregate-to-view: 'true'", want: "ClusterRole/x adds its rights to ClusterRole/view"},
		{fields: binding + "[{kind: User, name: u}]", want: "RoleBinding/x grants ClusterRole/admin to User/u"},
		{fields: binding + "[{kind: ServiceAccount, name: s, namespace: here}]", want: "RoleBinding/x grants ClusterRole/admin to ServiceAccount/s"},
		{fields: binding + "[{kind: ServiceAccount, name: s, namespace: there}]", want: "RoleBinding/x grants ClusterRole/admin to ServiceAccount/s in there"},
		{
			fields: webhook + "[{name: w, rules: [{resources: [pods]}], clientConfig: {url: 'https://example.test'}}]",
			want:   "MutatingWebhookConfiguration/x puts the webhook w in front of writes to pods, and sends them to https://example.test",
		},
		{
			fields: webhook + "[{name: w, rules: [{apiGroups: [batch], resources: [jobs]}], clientConfig: {service: {name: s, namespace: there}}}]",
			want:   "MutatingWebhookConfiguration/x puts the webhook w in front of writes to jobs.batch, and sends them to Service/s in there",
		},
	} {
		encoded, err := yaml.YAMLToJSON([]byte("{metadata: {name: x, namespace: here, labels: {" + c.labels + "}}, " + c.fields + "}"))
		if err != nil {
			t.Fatal(err)
		}
		obj, err := object.Decode(encoded)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(Powers(obj, func(id object.ID) bool { return id.Name == "own" }), "; "); got != c.want {
			t.Errorf("%s\n got: %s\nwant: %s", c.fields, got, c.want)
		}
	}
}
