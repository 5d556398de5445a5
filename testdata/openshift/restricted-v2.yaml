# What the script command `openshift` applies, once it has filled in the words between @ signs.
apiVersion: v1
kind: Namespace
metadata:
  name: "@NS@"
  annotations:
    openshift.io/sa.scc.uid-range: "@ID@/10000"
    openshift.io/sa.scc.supplemental-groups: "@ID@/10000"
---
apiVersion: v1
kind: Namespace
metadata: {name: "@NS@-scc"}
---
apiVersion: v1
kind: Secret
metadata: {name: assigner, namespace: "@NS@-scc"}
data: {tls.crt: "@CERTIFICATE@", tls.key: "@KEY@"}
stringData:
  # An answer must repeat the request's uid, which is the first in the body.
  Caddyfile: |
    {
    	admin off
    	auto_https off
    }
    https://:8443 {
    	tls /etc/caddy/tls.crt /etc/caddy/tls.key
    	map {path} {patch} {
    		/user @USER_PATCH@
    		/group @GROUP_PATCH@
    	}
    	@review vars_regexp review {http.request.body} `"uid":"([^"]+)"`
    	header Content-Type application/json
    	respond @review `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": "{re.review.1}", "allowed": true, "patchType": "JSONPatch", "patch": "{patch}"}}`
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: assigner, namespace: "@NS@-scc"}
spec:
  selector: {matchLabels: {app: assigner}}
  template:
    metadata: {labels: {app: assigner}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: main
        image: docker.io/library/caddy:2.11.9
        volumeMounts: [{name: config, mountPath: /etc/caddy}]
      volumes: [{name: config, secret: {secretName: assigner}}]
---
apiVersion: v1
kind: Service
metadata: {name: assigner, namespace: "@NS@-scc"}
spec:
  selector: {app: assigner}
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: "@NS@"}
webhooks:
- name: user.scc.example.com
  matchConditions: [{name: unset, expression: "!has(object.spec.securityContext.runAsUser)"}]
  clientConfig: {caBundle: "@CERTIFICATE@", service: {namespace: "@NS@-scc", name: assigner, path: /user}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "@NS@"}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  admissionReviewVersions: [v1]
  sideEffects: None
- name: group.scc.example.com
  matchConditions: [{name: unset, expression: "!has(object.spec.securityContext.fsGroup)"}]
  clientConfig: {caBundle: "@CERTIFICATE@", service: {namespace: "@NS@-scc", name: assigner, path: /group}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "@NS@"}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  admissionReviewVersions: [v1]
  sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: "@NS@"}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "@NS@"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  variables:
  - name: containers
    expression: object.spec.containers + object.spec.?initContainers.orValue([])
  - name: users
    expression: >-
      [object.spec.securityContext.?runAsUser.orValue(@ID@)] +
      variables.containers.map(c, c.?securityContext.?runAsUser.orValue(@ID@))
  validations:
  - message: "restricted-v2: runAsUser must be in the ranges of the namespace"
    expression: variables.users.all(id, id >= @ID@ && id < @ID@ + 10000)
  - message: "restricted-v2: fsGroup is not an allowed group"
    expression: object.spec.securityContext.?fsGroup.orValue(@ID@) == @ID@
  - message: "restricted-v2: only the capability NET_BIND_SERVICE may be added"
    expression: variables.containers.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(name, name == 'NET_BIND_SERVICE'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: "@NS@"}
spec: {policyName: "@NS@", validationActions: [Deny]}
