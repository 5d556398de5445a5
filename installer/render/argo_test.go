package render

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/expect"
)

func fitted(t *testing.T, texts ...string) *object.Object {
	t.Helper()
	var objects []*object.Object
	for _, text := range texts {
		objects = append(objects, expect.Must(object.Decode(expect.Must(yaml.YAMLToJSON([]byte(text))))))
	}
	if err := fitForGitOps(objects); err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

func job(metadata, image string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {" + metadata + "}, spec: {ttlSecondsAfterFinished: 1, template: {spec: {containers: [{image: " + image + "}]}}}}"
}

func TestAJobsNameFollowsItsSpec(t *testing.T) {
	name := "name: " + strings.Repeat("a", maxJobName)
	first, same, changed := fitted(t, job(name, "v1")), fitted(t, job(name, "v1")), fitted(t, job(name, "v2"))
	if first.GetName() != same.GetName() || first.GetName() == changed.GetName() || len(first.GetName()) > maxJobName {
		t.Errorf("got the names %s, %s and %s", first.GetName(), same.GetName(), changed.GetName())
	}
	if object.JobTTL(first) != nil {
		t.Error("it would clear itself, and be made again")
	}
	if hook := fitted(t, job("name: seed, annotations: {helm.sh/hook: pre-install}", "v1")); hook.GetName() != "seed" {
		t.Errorf("a hook is renamed to %s", hook.GetName())
	}
}

func TestAJobThatIsReferredToIsReplacedInstead(t *testing.T) {
	got := fitted(t, job("name: seed", "v1"), "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{args: [wait, job/seed]}]}}")
	if options := object.Annotation(got, syncOptionsAnnotation); got.GetName() != "seed" || options != "Force=true,Replace=true" {
		t.Errorf("got %s with %q", got.GetName(), options)
	}
}

func TestALargeObjectIsAppliedOnTheServer(t *testing.T) {
	got := fitted(t, `{apiVersion: v1, kind: ConfigMap, data: {a: `+strings.Repeat("x", maxClientSideBytes)+`},
		metadata: {name: big, annotations: {kpkg.dev/keep: "true", argocd.argoproj.io/sync-options: Prune=confirm}}}`)
	if options := object.Annotation(got, syncOptionsAnnotation); options != "Prune=confirm,Delete=false,ServerSideApply=true" {
		t.Errorf("got %q", options)
	}
}
