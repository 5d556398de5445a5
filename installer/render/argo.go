package render

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
)

const (
	syncOptionsAnnotation = "argocd.argoproj.io/sync-options"
	// maxClientSideBytes leaves room under the 256 KiB for all annotations, where a client-side apply keeps a copy of the object.
	maxClientSideBytes = 200 << 10
	// maxJobName is that of a label's value, which a Job's name becomes.
	maxJobName      = 63
	jobSuffixLength = 8
)

// fitForGitOps changes objects so that Argo CD and Flux, with their defaults, apply them as an install would.
func fitForGitOps(objects []*object.Object) error {
	for _, obj := range objects {
		if object.IsData(object.IDOf(obj), obj) {
			addSyncOptions(obj, "Prune=false", "Delete=false")
			annotate(obj, "kustomize.toolkit.fluxcd.io/prune", "disabled")
		}
		// Argo CD makes a hook anew for each sync.
		isHook := object.IsHook(obj) || object.Annotation(obj, "argocd.argoproj.io/hook") != ""
		if object.Is(obj, object.KindJob) && !isHook {
			if err := fitJob(obj, objects); err != nil {
				return err
			}
		}
		encoded, err := json.Marshal(obj.Object)
		if err != nil {
			return err
		}
		annotations, _ := json.Marshal(obj.GetAnnotations()) // strings always encode
		if len(encoded)+len(annotations) > maxClientSideBytes {
			addSyncOptions(obj, "ServerSideApply=true")
		}
	}
	return nil
}

// fitJob has a Job run once for each spec. A spec is immutable, so its digest goes into the name.
func fitJob(job *object.Object, all []*object.Object) error {
	// The tool would make again a Job that has cleared itself.
	unstructured.RemoveNestedField(job.Object, object.JobTTLPath...)
	if slices.ContainsFunc(all, func(other *object.Object) bool { return other != job && namesJob(other, job.GetName()) }) {
		addSyncOptions(job, "Force=true", "Replace=true")
		annotate(job, "kustomize.toolkit.fluxcd.io/force", "enabled")
		return nil
	}
	spec, err := json.Marshal(job.Object["spec"])
	name := job.GetName()
	stem := strings.TrimRight(name[:min(len(name), maxJobName-1-jobSuffixLength)], "-.")
	job.SetName(stem + "-" + object.Digest(append(spec, name...))[:jobSuffixLength])
	return err
}

// namesJob reports whether an object seems to refer to a Job, as does a pod that waits for it, or the Role that lets it.
func namesJob(obj *object.Object, name string) bool {
	var texts []string
	if template, _ := object.PodTemplate(obj); template != nil {
		for _, container := range object.Containers(&template.Spec) {
			texts = slices.Concat(texts, container.Command, container.Args)
			for _, variable := range container.Env {
				texts = append(texts, variable.Name, variable.Value)
			}
		}
	}
	type rule struct {
		Resources     []string `json:"resources"`
		ResourceNames []string `json:"resourceNames"`
	}
	for _, rule := range object.Field[[]rule](obj, "rules") {
		texts = slices.Concat(texts, rule.Resources, rule.ResourceNames)
	}
	for _, script := range object.Field[map[string]string](obj, "data") {
		texts = append(texts, script)
	}
	text := strings.Join(texts, " ")
	asWord := regexp.MustCompile(`(^|[^a-z0-9.-])` + regexp.QuoteMeta(name) + `($|[^a-z0-9.-])`)
	return strings.Contains(strings.ToLower(text), "job") && asWord.MatchString(text)
}

// annotate leaves a value that the package has set.
func annotate(obj *object.Object, key, value string) {
	if object.Annotation(obj, key) == "" {
		obj.SetAnnotations(collect.With(obj.GetAnnotations(), key, value))
	}
}

// addSyncOptions leaves an option that the package has set.
func addSyncOptions(obj *object.Object, options ...string) {
	all := object.Annotation(obj, syncOptionsAnnotation)
	for _, option := range options {
		if name, _, _ := strings.Cut(option, "="); !strings.Contains(all, name+"=") {
			all = strings.TrimPrefix(all+","+option, ",")
		}
	}
	obj.SetAnnotations(collect.With(obj.GetAnnotations(), syncOptionsAnnotation, all))
}
