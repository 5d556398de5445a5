package overview_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/overview"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state"
)

// site is a cluster that holds its objects just as they are given. An object's UID is its name.
type site struct {
	cluster.Reader
	t        *testing.T
	objects  []*object.Object
	listings []state.Listing
	// forbidden is a kind that can't be listed.
	forbidden string
	lists     atomic.Int32
}

func newSite(t *testing.T) *site { return &site{Reader: installertest.NewCluster(), t: t} }

func (s *site) List(_ context.Context, query cluster.Query) (found []*object.Object, err error) {
	s.lists.Add(1)
	if query.Resource.Kind == s.forbidden {
		return nil, apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
	}
	for _, obj := range s.objects {
		selected := query.Labels == "" || obj.GetLabels()[state.InstanceLabel] != ""
		inPlace := query.Namespace == "" || query.Namespace == obj.GetNamespace()
		if obj.GetKind() == query.Resource.Kind && selected && inPlace {
			found = append(found, obj)
		}
	}
	return found, nil
}

func (s *site) ListMetadata(ctx context.Context, query cluster.Query) (items []metav1.PartialObjectMetadata, err error) {
	objects, err := s.List(ctx, query)
	for _, obj := range objects {
		items = append(items, metav1.PartialObjectMetadata{ObjectMeta: object.Field[metav1.ObjectMeta](obj, "metadata")})
	}
	return items, err
}

var apiVersions = map[string]string{"Deployment": "apps/v1", "StatefulSet": "apps/v1", "Job": "batch/v1", "CronJob": "batch/v1", "Database": "db.test/v1", "Shard": "db.test/v1"}

func apiVersionOf(kind string) string {
	if version, known := apiVersions[kind]; known {
		return version
	}
	return "v1"
}

// parse reads "KIND NAME [<OWNERKIND/OWNER] {YAML}". An object is an hour old unless it says otherwise.
func (s *site) parse(text string) *object.Object {
	head, body, _ := strings.Cut(text, "{")
	words := strings.Fields(head)
	obj := &object.Object{}
	encoded, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, %s", apiVersionOf(words[0]), words[0], body))
	if err := errors.Join(err, obj.UnmarshalJSON(encoded)); err != nil {
		s.t.Fatal(text, err)
	}
	obj.SetName(words[1])
	obj.SetNamespace("shop")
	obj.SetUID(types.UID(words[1]))
	if obj.GetCreationTimestamp().Time.IsZero() {
		obj.SetCreationTimestamp(metav1.NewTime(time.Now().Add(-time.Hour)))
	}
	if len(words) > 2 {
		kind, name, _ := strings.Cut(words[2][1:], "/")
		obj.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: apiVersionOf(kind), Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}})
	}
	return obj
}

// install records an instance. An object that starts with + is recorded and live, with - only recorded, and any other only live.
func (s *site) install(name string, objects ...string) {
	record := state.NewRecord(state.Key{Namespace: "shop", Name: name})
	record.Installed, record.Revisions = true, []state.Revision{{Number: 1}}
	listing := state.Listing{Summary: record.Summary(), Record: record}
	for _, text := range objects {
		obj := s.parse(strings.TrimLeft(text, "+-"))
		if text[0] == '+' || text[0] == '-' {
			encoded, _ := json.Marshal(obj)
			listing.Objects = append(listing.Objects, encoded)
		}
		if text[0] != '-' {
			s.objects = append(s.objects, obj)
		}
	}
	s.listings = append(s.listings, listing)
}

func (s *site) read() overview.Overview {
	result, err := overview.Read(s.t.Context(), s, "", s.listings)
	if err != nil {
		s.t.Fatal(err)
	}
	return result
}

func ago(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }

func deployment(ready int, condition string) string {
	return fmt.Sprintf(`+Deployment web {spec: {replicas: 1, template: {spec: {containers: [{name: app, image: "web:2"}]}}},
		status: {replicas: 1, updatedReplicas: 1, readyReplicas: %d, availableReplicas: %[1]d, conditions: [{type: Available, status: "True"}, %s]}}`, ready, condition)
}

func webPod(age time.Duration, status string) string {
	return fmt.Sprintf(`Pod web-abc-1 <ReplicaSet/web-abc {metadata: {creationTimestamp: %q, labels: {pod-template-hash: abc}},
		spec: {restartPolicy: Always, containers: [{name: app, image: "web:1"}]}, status: {%s}}`, ago(age), status)
}

func restarted(count int, lastRun, thisRun time.Duration) string {
	return fmt.Sprintf(`containerStatuses: [{name: app, restartCount: %d, state: {running: {startedAt: %q}},
		lastState: {terminated: {exitCode: 3, startedAt: %q, finishedAt: %[2]q}}}]`, count, ago(thisRun), ago(thisRun+lastRun))
}

func TestHealth(t *testing.T) {
	up, down := deployment(1, "{}"), deployment(0, "{}")
	waiting := func(reason string) string {
		return webPod(0, `containerStatuses: [{name: app, image: "web:1", state: {waiting: {reason: `+reason+`, message: sesame}}}]`)
	}
	const claim = "+PersistentVolumeClaim data {status: {phase: Pending}}"
	for name, c := range map[string]struct {
		objects         []string
		forbidden, want string
	}{
		"ready":                  {objects: []string{up, webPod(0, ""), "+ConfigMap files {}"}, want: "healthy"},
		"deleted workload":       {objects: []string{"-" + up[1:]}, want: "unhealthy Deployment/web: missing"},
		"deleted ConfigMap":      {objects: []string{up, "-ConfigMap files {}"}, want: "unhealthy ConfigMap/files: missing"},
		"being deleted":          {objects: []string{`+Service web {metadata: {deletionTimestamp: "` + ago(0) + `"}}`}, want: "unhealthy Service/web: being deleted"},
		"taken over":             {objects: []string{`+Deployment web {metadata: {annotations: {kpkg.dev/owner: shop/other}}}`, waiting("CrashLoopBackOff")}, want: "unhealthy Deployment/web: it now belongs to another instance"},
		"cleared Job":            {objects: []string{"-Job seed {}"}, want: "healthy"},
		"failed Job":             {objects: []string{`+Job seed {status: {conditions: [{type: Failed, status: "True"}]}}`}, want: "unhealthy Job/seed: failed"},
		"starting":               {objects: []string{down, webPod(time.Second, "")}, want: "progressing Deployment/web: 0 of 1 pods ready"},
		"never ready":            {objects: []string{down, webPod(time.Hour, "")}, want: "unhealthy Deployment/web: 0 of 1 pods ready"},
		"paused and down":        {objects: []string{"+Deployment web {spec: {paused: true}}"}, want: "unhealthy Deployment/web: 0 of 1 pods ready"},
		"stuck":                  {objects: []string{deployment(1, `{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}`)}, want: "unhealthy Deployment/web: its rollout is stuck"},
		"quota":                  {objects: []string{deployment(0, `{type: ReplicaFailure, status: "True"}`)}, want: "unhealthy Deployment/web: its pods can't be created"},
		"crash loop":             {objects: []string{down, waiting("CrashLoopBackOff")}, want: "unhealthy Deployment/web: crash loop of app"},
		"ready between crashes":  {objects: []string{up, webPod(time.Hour, restarted(5, 3*time.Minute, 2*time.Minute))}, want: "unhealthy Deployment/web: crash loop of app, exit code 3"},
		"one restart":            {objects: []string{up, webPod(time.Hour, restarted(1, time.Second, time.Second))}, want: "progressing Deployment/web: app has just restarted"},
		"recovered":              {objects: []string{up, webPod(time.Hour, restarted(5, time.Second, 2*time.Minute))}, want: "healthy"},
		"no image":               {objects: []string{up, waiting("ImagePullBackOff")}, want: "unhealthy Deployment/web: can't pull web:1"},
		"no Secret":              {objects: []string{down, waiting("CreateContainerConfigError")}, want: "unhealthy Deployment/web: app can't start (CreateContainerConfigError)"},
		"unschedulable":          {objects: []string{down, webPod(0, "conditions: [{type: PodScheduled, reason: Unschedulable}]")}, want: "unhealthy Deployment/web: a pod is unschedulable"},
		"unbound claim":          {objects: []string{claim}, want: "unhealthy PersistentVolumeClaim/data: unbound"},
		"claim that awaits pods": {objects: []string{claim, "Event e {involvedObject: {uid: data}}"}, want: "healthy"},
		"custom resource":        {objects: []string{`+Database db {status: {conditions: [{type: Ready, status: "False", message: sesame}]}}`}, want: "unhealthy Database/db: Ready is False"},
		"own condition":          {objects: []string{`+Service lb {metadata: {annotations: {kpkg.dev/wait: "jsonpath={.status.x}"}}}`}, want: "unhealthy Service/lb: waiting for jsonpath={.status.x}"},
		"no right to workloads":  {objects: []string{up}, forbidden: "Deployment", want: "unknown /: you may not list deployments"},
		"no right to pods":       {objects: []string{up}, forbidden: "Pod", want: "unknown /: you may not list pods"},
		"trouble that was seen":  {objects: []string{"+Service web {}", down}, forbidden: "Service", want: "unhealthy Deployment/web: 0 of 1 pods ready"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.forbidden = c.forbidden
			s.install("web", c.objects...)
			instance := s.read().Instances[0]
			got := string(instance.Health)
			if len(instance.Causes) > 0 {
				got += fmt.Sprintf(" %s: %s", instance.Causes[0].Object, instance.Causes[0].Reason)
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestWhatWasNotReadIsNotHealthy(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"shared", "damaged", "begun"} {
		s.install(name)
	}
	s.listings[0].Record = nil
	s.listings[1].Record, s.listings[1].Fault = nil, state.Damaged(state.Key{}, errors.New("junk"))
	s.listings[2].Record.Installed = false
	for i, instance := range s.read().Instances {
		if instance.Health != overview.Unknown || (instance.ImagesIncomplete != "") != (i < 2) {
			t.Errorf("%s is %s, and its images are incomplete as %q", instance.Summary.Name, instance.Health, instance.ImagesIncomplete)
		}
	}
}

func describe(uses []overview.ImageUse) (lines []string) {
	for _, use := range uses {
		lines = append(lines, fmt.Sprintf("%s %s %d %s", use.Image, use.Object, use.Pods, use.Digests))
	}
	return lines
}

func TestImages(t *testing.T) {
	s := newSite(t)
	s.install("web", deployment(1, "{}"),
		webPod(0, `containerStatuses: [{name: app, image: "docker.io/library/web:1", imageID: "docker.io/library/web@sha256:abc"}]`),
		`+CronJob nightly {spec: {jobTemplate: {spec: {template: {spec: {initContainers: [{image: init}], containers: [{image: cron}]}}}}}}`,
		`Pod ended <CronJob/nightly {spec: {containers: [{image: old-cron}]}, status: {phase: Succeeded}}`,
		`+Pod edited {spec: {containers: [{name: a, image: after}], ephemeralContainers: [{image: debug}], volumes: [{image: {reference: model}}]},
			status: {containerStatuses: [{name: a, image: before}]}}`,
		`Job step {metadata: {annotations: {kpkg.dev/owner: shop/web}}, spec: {template: {spec: {containers: [{image: migrate}]}}}}`,
		"+Database db {}", "Shard shard <Database/db {}", "StatefulSet set <Shard/shard {}",
		"Pod set-0 <StatefulSet/set {spec: {containers: [{image: postgres}]}}",
		"Pod stray {spec: {containers: [{image: stray}]}}")
	result := s.read()
	want := []string{
		"after Pod/edited 1 []", "before Pod/edited 1 []", "cron CronJob/nightly 0 []", "debug Pod/edited 1 []", "init CronJob/nightly 0 []",
		"migrate Job/step 0 []", "model Pod/edited 1 []", "postgres Database/db 1 []", "web:1 Deployment/web 1 [sha256:abc]", "web:2 Deployment/web 0 []",
	}
	if got := describe(result.Instances[0].Images); !slices.Equal(got, want) || result.Instances[0].ImagesIncomplete != "" {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if got := describe(result.OtherImages); !slices.Equal(got, []string{"stray Pod/stray 1 []"}) {
		t.Errorf("the other images are %q", got)
	}

	for _, s.forbidden = range []string{"Pod", "Shard", "Deployment"} {
		instance := s.read().Instances[0]
		if instance.ImagesIncomplete == "" || !slices.Contains(instance.ImageNames(), "web:2") {
			t.Errorf("with no right to %s the images are %q, and incomplete as %q", s.forbidden, instance.ImageNames(), instance.ImagesIncomplete)
		}
	}
}

func TestAMarkCountsAsItDoesForLogs(t *testing.T) {
	const mark = "metadata: {annotations: {kpkg.dev/owner: shop/web}}"
	s := newSite(t)
	s.install("web",
		"+StatefulSet taken {metadata: {annotations: {kpkg.dev/owner: shop/other}}}", "Pod taken-0 <StatefulSet/taken {spec: {containers: [{image: taken}]}}",
		"StatefulSet theirs {}", "Pod copy <StatefulSet/theirs {"+mark+", spec: {containers: [{image: copy}]}}",
		"Pod step {"+mark+", spec: {containers: [{image: step}]}}")
	s.install("other")
	result := s.read()
	got := fmt.Sprint(result.Instances[0].ImageNames(), result.Instances[1].ImageNames(), describe(result.OtherImages))
	if want := "[step] [taken] [copy StatefulSet/theirs 1 []]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestListsDontGrow(t *testing.T) {
	count := func(instances int) int32 {
		s := newSite(t)
		for i := range instances {
			s.install(fmt.Sprint("app", i), fmt.Sprintf("+Database db%d {}", i), fmt.Sprintf("Shard s%d <Database/db%[1]d {}", i),
				fmt.Sprintf("Pod p%d <Shard/s%[1]d {}", i), fmt.Sprintf("-Service gone%d {}", i), fmt.Sprintf("+PersistentVolumeClaim c%d {status: {phase: Pending}}", i))
		}
		s.read()
		return s.lists.Load()
	}
	if few, many := count(1), count(200); few != many {
		t.Errorf("1 instance took %d lists, and 200 took %d", few, many)
	}
}

func TestAFailedFirstInstallHasOneCause(t *testing.T) {
	s := newSite(t)
	s.install("web", "-Service web {}")
	s.listings[0].Record.Installed = false
	if causes := s.read().Instances[0].Causes; len(causes) != 1 || causes[0].Health != overview.Unhealthy {
		t.Errorf("the causes are %v", causes)
	}
}
