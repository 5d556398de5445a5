package links

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// shop returns a sound set of objects after edits, which are pairs of old and new text. No old text appends a document.
func shop(t testing.TB, edits ...string) []Object {
	data, err := os.ReadFile("testdata/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	for edit := range slices.Chunk(edits, 2) {
		switch n := strings.Count(text, edit[0]); {
		case edit[0] == "":
			text += "---\n" + edit[1] + "\n"
		case n != 1:
			t.Fatalf("%q occurs %d times", edit[0], n)
		default:
			text = strings.Replace(text, edit[0], edit[1], 1)
		}
	}
	return parse(t, text)
}

func parse(t testing.TB, text string) []Object {
	documents, err := yamldoc.ReadKubectlObjects("shop.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	objects, err := FromDocuments(documents, "default")
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

// brief is each finding's severity, ends with their lines, and suggestion.
func brief(findings []Finding) string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s:%d %s:%d %s", f.Severity, f.From.ID, f.From.Line, f.To.ID, f.To.Line, f.Suggestion)))
	}
	return strings.Join(lines, "\n")
}

// inCluster checks the objects against a cluster that holds only the others.
func inCluster(objects []Object, others ...Object) []Finding {
	_, questions := Check(objects, Outside{})
	outside := Outside{Objects: map[object.ID]*object.Object{}, Names: map[object.ID][]string{}, Pods: map[string][]*object.Object{"default": nil}}
	for id := range questions.Objects {
		outside.Objects[id] = nil
	}
	for _, other := range others {
		id := object.IDOf(other.Object)
		outside.Objects[id] = other.Object
		outside.Names[kindIn(id)] = append(outside.Names[kindIn(id)], id.Name)
		outside.Pods[id.Namespace] = append(outside.Pods[id.Namespace], other.Object)
	}
	findings, _ := Check(objects, outside)
	return findings
}

func TestSoundLinksAskNothing(t *testing.T) {
	for name, edits := range map[string][]string{
		"as it is":          nil,
		"optional":          {"{name: login, key: token}", "{name: gone, key: token, optional: true}"},
		"built-in role":     {"{kind: Role, name: reader}", "{kind: ClusterRole, name: view}"},
		"default account":   {"serviceAccountName: shop", "serviceAccountName: default"},
		"port by name":      {"{number: 80}", "{name: www}"},
		"target by number":  {"targetPort: http", "targetPort: 8080"},
		"port in arguments": {"targetPort: http", "targetPort: 9090", "          image: shop", "          args: [--metrics=:9090]"},
		"no selector":       {"  selector: {tier: front}\n", ""},
		"one pod of a set":  {"selector: {tier: front}", "selector: {tier: front, apps.kubernetes.io/pod-index: '0'}"},
		"other backend":     {"[{name: front, port: 80}]", "[{group: example.com, kind: Bucket, name: files}]"},
		"certificate":       {"name: login, key", "name: tls, key", "", "{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: c}, spec: {secretName: tls}}"},
		"same name apart":   {"", "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: other}}"},
		"exempt":            {"{number: 80}", "{number: 81}", "Ingress\nmetadata: {", "Ingress\nmetadata: {annotations: {kpkg.dev/unchecked-links: 'true'}, "},
	} {
		findings, asked := Check(shop(t, edits...), Outside{})
		if len(findings)+len(asked.Objects)+len(asked.Names)+len(asked.Pods) > 0 {
			t.Errorf("%s: found %q and asked %v", name, brief(findings), asked)
		}
	}
}

func TestBrokenAnywhere(t *testing.T) {
	for _, c := range [][]string{
		{"error Ingress/shop:50 Service/front:38 80", "{number: 80}", "{number: 8080}"},
		{"error Ingress/shop:50 /:0", "{number: 80}", "{number: '80'}"},
		{"warning ingress/shop:41 /:0 Ingress", "kind: Ingress", "kind: ingress"},
		{"error Ingress/shop:50 Service/front:38 www", "{number: 80}", "{name: wwww}"},
		{"error HTTPRoute/shop:57 Service/front:38 80", "front, port: 80", "front, port: 81"},
		{"error HTTPRoute/shop:56 Gateway/edge:73 https", "sectionName: https", "sectionName: http"},
		{"error Service/front:38 Deployment/web:15 http", "targetPort: http", "targetPort: htp"},
		{"error Service/front:38 Deployment/web:15", "targetPort: http", "targetPort: http, protocol: UDP"},
		{"warning Service/front:38 Deployment/web:15 8080", "targetPort: http", "targetPort: 8000"},
		{"error Deployment/web:6 Deployment/web:9 app=web", "matchLabels: {app: web}", "matchLabels: {app: wbe}"},
		{"error Deployment/web:6 Deployment/worker:31\nerror Deployment/worker:30 Deployment/web:9", "matchLabels: {app: worker}", "matchLabels: {app: web}", "{app: worker}", "{app: web}"},
		{"warning Deployment/web:6 Deployment/worker:31", "matchLabels: {app: worker}", "matchLabels: {track: canary}", "{app: worker}", "{app: web, track: canary}"},
		{"error Secret/login:83 Secret/login:79", "", "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: default}}"},
		{"error Deployment/web:24 Deployment/web:23", "{name: conf,", "{name: data,"},
		{"error Deployment/web:20 Secret/login:79 token", "key: token", "key: tokn"},
		{"error Deployment/web:24 ConfigMap/settings:77 colour", "key: colour", "key: color"},
		{"warning Deployment/web:20 Secret/login:79", ", stringData: {token: t}", ""},
		{"error Deployment/web:21 Deployment/web:22 data", "{name: data, mountPath", "{name: dta, mountPath"},
		{"error Deployment/web:16 Deployment/web:15 http", "{port: http}", "{port: web}"},
		{"error HorizontalPodAutoscaler/two:83 HorizontalPodAutoscaler/web:63", "", "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: two}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}"},
	} {
		if findings, _ := Check(shop(t, c[1:]...), Outside{}); brief(findings) != c[0] {
			t.Errorf("%q:\n got %s\nwant %s", c[1:], brief(findings), c[0])
		}
	}
}

func TestAbsenceIsCertainOnlyInACluster(t *testing.T) {
	for _, c := range [][]string{
		{"Ingress/shop:49 Service/frnt:0 front", "  name: front\n", "  name: frnt\n"},
		{"HTTPRoute/shop:57 Service/fron:0 front", "front, port: 80", "fron, port: 80"},
		{"Service/front:37 Deployment/web:9 tier=front", "selector: {tier: front}", "selector: {tier: frnt}"},
		{"Service/front:37 Deployment/web:9 tier=front", "selector: {tier: front}", "selector: {layer: front}"},
		{"Service/front:37 Pod/:0", "selector: {tier: front}", "selector: {app: database, tier: storage}"},
		{"Deployment/web:17 ConfigMap/setting:0 settings", "Ref: {name: settings}", "Ref: {name: setting}"},
		{"Deployment/web:20 ConfigMap/login:0 Secret/login", "secretKeyRef", "configMapKeyRef"},
		{"Deployment/web:20 Secret/logon:0 login", "name: login, key", "name: logon, key"},
		{"Deployment/web:20 Secret/login:0 the one in namespace other", "{name: login}", "{name: login, namespace: other}"},
		{"Deployment/web:23 PersistentVolumeClaim/upload:0 uploads", "claimName: uploads", "claimName: upload"},
		{"Deployment/web:11 ServiceAccount/shp:0 shop", "serviceAccountName: shop", "serviceAccountName: shp"},
		{"RoleBinding/shop:68 Role/raeder:0 reader", "Role, name: reader", "Role, name: raeder"},
		{"RoleBinding/shop:68 ClusterRole/reader:0 Role/reader", "Role, name: reader", "ClusterRole, name: reader"},
		{"HorizontalPodAutoscaler/web:63 Deployment/wb:0 web", "Deployment, name: web", "Deployment, name: wb"},
		{"HorizontalPodAutoscaler/web:63 StatefulSet/web:0 Deployment/web", "Deployment, name: web", "StatefulSet, name: web"},
	} {
		objects := shop(t, c[1:]...)
		if findings, _ := Check(objects, Outside{}); brief(findings) != "warning "+c[0] {
			t.Errorf("%q with no cluster:\n got %s\nwant warning %s", c[1:], brief(findings), c[0])
		}
		if got := brief(inCluster(objects)); got != "error "+c[0] {
			t.Errorf("%q in a cluster:\n got %s\nwant error %s", c[1:], got, c[0])
		}
	}
}

func TestWhatMayMendALink(t *testing.T) {
	gone := []string{"name: login, key", "name: theirs, key"}
	const doubt = "warning Deployment/web:20 Secret/theirs:0"
	partial, context := shop(t, gone...), shop(t, gone...)
	partial[0].Partial, context[0].Context = true, true
	secret := func(name, key string) []Object {
		return parse(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, data: {%s: eA==}}", name, key))
	}
	for name, c := range map[string]struct {
		objects, live []Object
		want          string
	}{
		"live":           {shop(t, gone...), secret("theirs", "token"), ""},
		"live, no key":   {shop(t, gone...), secret("theirs", "tokens"), "error Deployment/web:20 Secret/theirs:0 tokens"},
		"live near miss": {shop(t, gone...), secret("their", "token"), "error Deployment/web:20 Secret/theirs:0 their"},
		"live pod": {shop(t, "selector: {tier: front}", "selector: {run: old}"),
			parse(t, "{apiVersion: v1, kind: Pod, metadata: {name: old, labels: {run: old}}, spec: {containers: [{ports: [{name: http}]}]}}"), ""},
		"right to create": {shop(t, append(gone, "[get]", "[create]")...), nil, doubt},
		"operator":        {shop(t, append(gone, "", "{apiVersion: example.com/v1, kind: Database, metadata: {name: db}}")...), nil, doubt},
		"unforeseen":      {partial, nil, doubt},
		"not checked":     {context, nil, ""},
	} {
		if got := brief(inCluster(c.objects, c.live...)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestWhatHidesALinkIsAnError(t *testing.T) {
	for _, c := range [][]string{
		{"Deployment/web has a malformed pod template: spec.containers.env.value must be text, so put it in quotes", "valueFrom: {secretKeyRef: {name: login, key: token}}", "value: 5432"},
		{"Service/front has a malformed spec: selector must hold the labels themselves, with no matchLabels", "selector: {tier: front}", "selector: {matchLabels: {tier: front}}"},
		{"Service/front has a malformed spec: selector must be text, so put it in quotes", "selector: {tier: front}", "selector: {tier: 1}"},
		{`Service/front targets the port "8080" of Deployment/web (shop.yaml:15), but in quotes that is a name; did you mean 8080?`, "targetPort: http", "targetPort: '8080'"},
		{"Ingress/shop has a malformed spec: rules.http.paths.backend.service.port.number must be a number, with no quotes", "{number: 80}", "{number: '80'}"},
		{"Ingress/shop has a malformed spec: rules.http.paths.backend.service.port can't be a JSON number", "{number: 80}", "80"},
		{"Ingress/shop has a backend that names no Service", "service:\n                name: front\n                port: {number: 80}", "{serviceName: front, servicePort: 80}"},
		{"HTTPRoute/shop has a malformed rule: backendRefs.port must be a number", "front, port: 80", "front, port: www"},
		{"HTTPRoute/shop names no port of Service/front (shop.yaml:38), which has only 80 (www); did you mean 80?", "front, port: 80", "front"},
		{"Deployment/worker has no spec.selector.matchLabels", "{matchLabels: {app: worker}}", "{app: worker}"},
		{"Deployment/worker has no spec.selector.matchLabels", "  selector: {matchLabels: {app: worker}}\n", ""},
		{"Deployment/worker has a malformed selector: matchLabels must be text", "{matchLabels: {app: worker}}", "{matchLabels: {app: 1}}"},
		{"Deployment/worker has a malformed selector: ", "{matchLabels: {app: worker}}", "{matchExpressions: [{key: app, operator: Is}]}"},
	} {
		findings, _ := Check(shop(t, c[1:]...), Outside{})
		if len(findings) != 1 || findings[0].Severity != Error || !strings.HasPrefix(findings[0].Message, c[0]) {
			t.Errorf("%q:\n got %v\nwant %s", c[1:], findings, c[0])
		}
	}
}

// BenchmarkCheck has 3,000 objects. In the broken set, every Service and Ingress leads nowhere.
func BenchmarkCheck(b *testing.B) {
	const app = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: app-N}, spec: {selector: {matchLabels: {part: shop, app: app-N}},
  template: {metadata: {labels: {part: shop, app: app-N}}, spec: {containers: [{name: main, ports: [{name: http, containerPort: 80}]}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: app-N}, spec: {selector: {part: shop, app: TO-N}, ports: [{port: 80, targetPort: http}]}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: app-N}, spec: {defaultBackend: {service: {name: TO-N, port: {number: 80}}}}}
`
	for _, c := range []struct {
		name, to string
		findings int
	}{{"sound", "app", 0}, {"broken", "ap", 2000}} {
		var text strings.Builder
		for i := range 1000 {
			text.WriteString(strings.NewReplacer("TO", c.to, "-N", fmt.Sprint("-", i)).Replace(app))
		}
		objects := parse(b, text.String())
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if findings, _ := Check(objects, Outside{}); len(findings) != c.findings {
					b.Fatalf("%d findings, want %d", len(findings), c.findings)
				}
			}
		})
	}
}

func TestWarningsThatStopNoPlan(t *testing.T) {
	const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce]}}\n---\n"
	rolling := func(strategy string) string {
		return claim + "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {strategy: " + strategy + ", selector: {matchLabels: {a: b}}, " +
			"template: {metadata: {labels: {a: b}}, spec: {containers: [], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}}}"
	}
	webhook := func(policy string) string {
		return "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: w}, " +
			"webhooks: [{failurePolicy: " + policy + ", clientConfig: {service: {name: later, namespace: default}}}]}"
	}
	for text, want := range map[string]Severity{
		rolling("{}"): Warning, rolling("{type: Recreate}"): "", rolling("{rollingUpdate: {maxSurge: 0}}"): "",
		webhook("Ignore"): Warning, webhook("Fail"): Error,
	} {
		var got Severity
		for _, finding := range inCluster(parse(t, text)) {
			got += finding.Severity
		}
		if got != want {
			t.Errorf("got %q, want %q, for\n%s", got, want, text)
		}
	}
}
