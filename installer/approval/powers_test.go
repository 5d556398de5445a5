package approval

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/object"
)

func TestPowers(t *testing.T) {
	const (
		rbac = "apiVersion: rbac.authorization.k8s.io/v1, "
		pod  = "apiVersion: v1, kind: Pod, spec: "
	)
	for fields, want := range map[string]string{
		pod + "{serviceAccountName: own, containers: [{name: c, securityContext: {privileged: false, capabilities: {add: [NET_BIND_SERVICE]}}}]}": "",
		pod + "{hostPID: true}":                                                                                                                "Pod/x shares the host's network, processes or IPC",
		pod + "{volumes: [{name: v, hostPath: {path: /etc}}]}":                                                                                 "Pod/x mounts the host path /etc",
		pod + "{initContainers: [{name: c, securityContext: {privileged: true}}]}":                                                             "Pod/x runs the privileged container c",
		pod + "{containers: [{name: c, securityContext: {capabilities: {add: [ALL]}}}]}":                                                       "Pod/x gives the container c the capability ALL",
		pod + "{serviceAccount: admin}":                                                                                                        "Pod/x runs as ServiceAccount/admin, which isn't the package's own",
		"apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {hostNetwork: true}}}}}":                            "CronJob/x shares the host's network, processes or IPC",
		"apiVersion: v1, kind: PersistentVolume, spec: {hostPath: {path: /}}":                                                                  "PersistentVolume/x exposes the host path /",
		rbac + "kind: Role, rules: [{verbs: [get, list], resources: [secrets]}]":                                                               "Role/x grants get, list on secrets",
		rbac + "kind: RoleBinding, roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: u}]":                               "RoleBinding/x grants ClusterRole/admin to User/u",
		"apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: [{name: w, rules: [{resources: [pods]}]}]": "MutatingWebhookConfiguration/x puts the webhook w in front of writes to pods",
	} {
		encoded, err := yaml.YAMLToJSON([]byte("{metadata: {name: x}, " + fields + "}"))
		if err != nil {
			t.Fatal(err)
		}
		obj, err := object.Decode(encoded)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(Powers(obj, func(id object.ID) bool { return id.Name == "own" }), "; "); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", fields, got, want)
		}
	}
}
