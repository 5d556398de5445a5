package health

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/expect"
)

// of returns an object at its second generation.
func of(kind, metadata, rest string) *object.Object {
	apiVersion := map[string]string{"Widget": "example.test/v1", "Job": "batch/v1", "Service": "v1"}[kind]
	if apiVersion == "" {
		apiVersion = "apps/v1"
	}
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: it, uid: u, generation: 2, %s}, %s}", apiVersion, kind, metadata, rest)
	return expect.Must(object.Decode(expect.Must(yaml.YAMLToJSON([]byte(text)))))
}

func waitingFor(condition string) string {
	return fmt.Sprintf("annotations: {kpkg.dev/wait: %q}", condition)
}

func podsOf(text string) (pods []corev1.Pod) {
	if err := yaml.Unmarshal([]byte(text), &pods); err != nil {
		panic(err)
	}
	return pods
}

func TestOf(t *testing.T) {
	const (
		onDelete   = "spec: {replicas: 2, updateStrategy: {type: OnDelete}}, "
		notReady   = `conditions: [{type: Ready, status: "False"}]`
		sameWriter = `managedFields: [{manager: operator, operation: Update, fieldsV1: {"f:status": {"f:observedGeneration": {}}}}]`
	)
	for name, c := range map[string]struct {
		obj  *object.Object
		want string
	}{
		"paused":                      {of("Deployment", "", "spec: {paused: true}, status: {observedGeneration: 2}"), "ready"},
		"OnDelete, with old pods":     {of("DaemonSet", "", onDelete+"status: {observedGeneration: 2, desiredNumberScheduled: 3, numberAvailable: 3}"), "ready"},
		"OnDelete, still starting":    {of("StatefulSet", "", onDelete+"status: {observedGeneration: 2, availableReplicas: 1}"), "waiting"},
		"OnDelete, not yet seen":      {of("StatefulSet", "", onDelete+"status: {observedGeneration: 1, availableReplicas: 2}"), "waiting"},
		"a partition":                 {of("StatefulSet", "", "spec: {replicas: 2, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {observedGeneration: 2, replicas: 2, readyReplicas: 2}"), "ready"},
		"suspended by its spec":       {of("Widget", "", "spec: {suspend: true}, status: {observedGeneration: 1}"), "ready"},
		"paused by an annotation":     {of("Widget", `annotations: {crossplane.io/paused: "true"}`, "status: {"+notReady+"}"), "ready"},
		"resumed":                     {of("Widget", "", `status: {observedGeneration: 1, conditions: [{type: Suspended, status: "True"}]}`), "waiting"},
		"a generation as text":        {of("Widget", "", `status: {observedGeneration: "2", phase: Healthy}`), "ready"},
		"an old generation as text":   {of("Widget", "", `status: {observedGeneration: "1"}`), "waiting"},
		"a hash for a generation":     {of("Widget", "", "status: {observedGeneration: 7d9f5b}"), "ready"},
		"no status subresource":       {of("Widget", sameWriter, "status: {observedGeneration: 1}"), "ready"},
		"a status that is text":       {of("Widget", "", "status: fine"), "ready"},
		"conditions in a map":         {of("Widget", "", "status: {conditions: {Ready: {status: false}}}"), "waiting"},
		"a stale condition":           {of("Widget", "", `status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`), "waiting"},
		"appended conditions":         {of("Widget", "", `status: {conditions: [{type: Ready, status: "False"}, {type: Ready, status: "True"}]}`), "ready"},
		"only Available":              {of("Widget", "", `status: {conditions: [{type: Available, status: "False"}]}`), "waiting"},
		"only a phase":                {of("Widget", "", "status: {phase: Provisioning}"), "waiting"},
		"a certificate being issued":  {of("Widget", "", `status: {conditions: [{type: Issuing, status: "True"}]}`), "waiting"},
		"a run under way":             {of("Widget", "", `status: {conditions: [{type: Succeeded, status: Unknown}]}`), "waiting"},
		"only Failed":                 {of("Widget", "", `status: {conditions: [{type: Failed, status: "True"}]}`), "failed"},
		"NotReady":                    {of("Widget", "", `status: {conditions: [{type: NotReady, status: "True"}]}`), "waiting"},
		"available while it rolls":    {of("Widget", "", `status: {phase: Progressing, conditions: [{type: Available, status: "True"}]}`), "waiting"},
		"its own path, false":         {of("Widget", waitingFor("jsonpath={.status.ready}"), "status: {ready: false}"), "waiting"},
		"stalled":                     {of("Widget", "", `status: {conditions: [{type: Stalled, status: "True"}]}`), "failed"},
		"its own condition":           {of("Widget", waitingFor("condition=ready=false"), "status: {"+notReady+"}"), "ready"},
		"its own path":                {of("Widget", waitingFor(`jsonpath='{.status.conditions[?(@.type=="Ready")].status}'=False`), "status: {"+notReady+"}"), "ready"},
		"its own path, not yet there": {of("Service", waitingFor("jsonpath={.status.loadBalancer.ingress[0]}"), "status: {loadBalancer: {}}"), "waiting"},
		"a Job that was stopped":      {of("Job", "annotations: {kpkg.dev/ended: failed}", "spec: {suspend: true}"), "failed"},
	} {
		got := "waiting"
		if health := Of(c.obj); health.Failed {
			got = "failed"
		} else if health.Ready {
			got = "ready"
		}
		if got != c.want {
			t.Errorf("%s: it is %s, want %s", name, got, c.want)
		}
	}
}

func TestWaitsThatCannotEndAreRefused(t *testing.T) {
	slow := of("Deployment", "", "spec: {minReadySeconds: 200, template: {spec: {containers: [{readinessProbe: {initialDelaySeconds: 100}}]}}}")
	for want, err := range map[string]error{
		"never has the condition Ready": CheckAnnotation(of("StatefulSet", waitingFor("condition=Ready"), "")),
		"none of the three forms":       CheckAnnotation(of("Widget", waitingFor("false"), "")),
		"must be in braces":             CheckAnnotation(of("Widget", waitingFor("jsonpath=.status.phase=Up"), "")),
		"can't end within 5m0s":         CheckTimeout(slow, 5*time.Minute),
		"it is suspended":               CheckRuns(of("Job", "", "spec: {parallelism: 0}")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
	for _, err := range []error{
		CheckAnnotation(of("Deployment", waitingFor("condition=available"), "")), CheckTimeout(slow, 6*time.Minute),
		CheckRuns(of("Job", "labels: {kueue.x-k8s.io/queue-name: q}", "spec: {suspend: true}")),
	} {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestOutlived(t *testing.T) {
	job := of("Job", "", "spec: {backoffLimit: 1, template: {spec: {containers: [{name: main}]}}}")
	spent := of("Job", "", "spec: {backoffLimit: 1, template: {spec: {containers: [{name: main}]}}}, status: {failed: 1}")
	pods := func(main, proxy string) []corev1.Pod {
		return podsOf(fmt.Sprintf("[{metadata: {ownerReferences: [{uid: u, controller: true}]}, spec: {restartPolicy: Never}, status: {phase: Running, containerStatuses: [{name: injected, state: %s}, {name: main, state: %s}]}}]", proxy, main))
	}
	const running, done, crashed = "{running: {}}", "{terminated: {exitCode: 0}}", "{terminated: {exitCode: 3}}"
	for name, c := range map[string]struct {
		job                     *object.Object
		pods                    []corev1.Pod
		outlived, ready, failed bool
	}{
		"working":           {job: job, pods: pods(running, running)},
		"ending by itself":  {job: job, pods: pods(done, done)},
		"another's":         {job: job, pods: podsOf("[{status: {phase: Running, containerStatuses: [{name: web, state: {running: {}}}]}}]")},
		"done":              {job: job, pods: pods(done, running), outlived: true, ready: true},
		"to be tried again": {job: job, pods: pods(crashed, running), outlived: true},
		"out of tries":      {job: spent, pods: pods(crashed, running), outlived: true, failed: true},
	} {
		if pod, got := Outlived(c.job, c.pods); (pod != nil) != c.outlived || got.Ready != c.ready || got.Failed != c.failed {
			t.Errorf("%s: got the pod %t and %+v", name, pod != nil, got)
		}
	}
}

func TestOwnContainers(t *testing.T) {
	job := of("Job", "annotations: {kpkg.dev/sidecars: shipper}", "spec: {template: {spec: {"+
		"initContainers: [{name: prepare}, {name: native, restartPolicy: Always}], containers: [{name: istio-proxy}, {name: shipper}, {name: main}]}}}")
	if got := OwnContainers(job); !slices.Equal(got, []string{"main", "prepare"}) {
		t.Errorf("got %v", got)
	}
}

func TestOldPods(t *testing.T) {
	const owned = "ownerReferences: [{uid: u, controller: true}]"
	set := of("StatefulSet", "", "spec: {updateStrategy: {type: OnDelete}}, status: {observedGeneration: 2, updateRevision: new}")
	revision := func(name string) []corev1.Pod {
		return podsOf("[{metadata: {labels: {controller-revision-hash: " + name + "}, " + owned + "}}]")
	}
	if Stranded(set, revision("old")) == nil || Stranded(set, revision("new")) != nil {
		t.Error("only an outdated pod is stranded")
	}
	ending, end := podsOf("[{metadata: {deletionTimestamp: '2026-01-01T00:00:00Z', "+owned+"}}]"), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	if Terminating(set, ending, end) == nil || Terminating(set, ending, end.Add(time.Minute)) != nil {
		t.Error("a pod is waited for until it is overdue")
	}
}

func TestARolloutSaysWhatItWaitsFor(t *testing.T) {
	for status, want := range map[string]string{
		"replicas: 2, updatedReplicas: 1, availableReplicas: 1": "its new pod is not ready",
		"replicas: 3, updatedReplicas: 2, availableReplicas: 2": "not all of its new pods are ready",
		"replicas: 2, updatedReplicas: 1, availableReplicas: 2": "it still has old pods",
	} {
		if got := Of(of("Deployment", "", "spec: {replicas: 1}, status: {observedGeneration: 2, "+status+"}")); got.Ready || got.Detail != want {
			t.Errorf("with %s: %+v", status, got)
		}
	}
}

func TestSuperseded(t *testing.T) {
	const seen, ready = "status: {observedGeneration: 2, updateRevision: new}", `status: {conditions: [{type: Ready, status: "True"}]}`
	revision := func(number int) string {
		return fmt.Sprintf(`annotations: {deployment.kubernetes.io/revision: "%d"}`, number)
	}
	web, old := of("Deployment", revision(10), seen), of("ReplicaSet", revision(9), "")
	for name, c := range map[string]struct {
		workload, replicaSet *object.Object
		pod                  string
		want                 bool
	}{
		"an earlier ReplicaSet's":    {web, old, "", true},
		"the latest ReplicaSet's":    {web, of("ReplicaSet", revision(10), ""), "", false},
		"an unreadable ReplicaSet's": {web, nil, "", false},
		"before the rollout begins":  {of("Deployment", revision(9), "status: {observedGeneration: 1}"), old, "", true},
		"a paused Deployment's":      {of("Deployment", revision(10), "spec: {paused: true}, "+seen), old, "", false},
		"an old member":              {of("StatefulSet", "", seen), nil, "metadata: {labels: {controller-revision-hash: old}}, " + ready, true},
		"an old member in the way":   {of("StatefulSet", "", seen), nil, "metadata: {labels: {controller-revision-hash: old}}", false},
		"a new member":               {of("StatefulSet", "", seen), nil, "metadata: {labels: {controller-revision-hash: new}}, " + ready, false},
		"a Job's":                    {of("Job", "", ""), nil, "", false},
	} {
		if got := Superseded(c.workload, c.replicaSet, &podsOf("[{" + c.pod + "}]")[0]); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
