package e2e

import (
	"encoding/json"
	"os/exec"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// restore imitates a backup tool. It copies the objects of a namespace, and the files of its claims, into another or over themselves.
// As with Velero, the copies have new UIDs, no status and one field manager, and what a controller made or has finished is left out.
func (s *suite) restore(ts *testscript.TestScript, args []string) {
	from, to, manager := args[0], args[1], args[2]
	const kinds = "persistentvolumeclaims,secrets,configmaps,serviceaccounts,roles,rolebindings,services,deployments,statefulsets"
	var backup unstructured.UnstructuredList
	ts.Check(backup.UnmarshalJSON([]byte(s.mustKubectl(ts, "get", kinds, "-n", from, "-o", "json"))))
	folderOf := func(namespace, claim string) string {
		s.mustKubectl(ts, "wait", "-n", namespace, "pvc", claim, "--for", "jsonpath={.status.phase}=Bound", "--timeout", "90s")
		volume := s.mustKubectl(ts, "get", "-n", namespace, "pvc", claim, "-o", "jsonpath={.spec.volumeName}")
		return s.mustKubectl(ts, "get", "pv", volume, "-o", "jsonpath={.spec.local.path}")
	}
	copyFiles := func(from, to string) {
		if output, err := exec.Command("cp", "-a", from+"/.", to).CombinedOutput(); err != nil {
			ts.Fatalf("copying a volume: %v: %s", err, output)
		}
	}
	for _, obj := range backup.Items {
		if obj.GetKind() == "PersistentVolumeClaim" {
			copyFiles(folderOf(from, obj.GetName()), ts.MkAbs("volume-"+obj.GetName()))
		}
	}
	if from == to {
		s.mustKubectl(ts, "delete", "namespace", from)
	}
	s.mustKubectl(ts, "create", "namespace", to)
	for _, obj := range backup.Items {
		if obj.GetName() == "default" || obj.GetName() == "kube-root-ca.crt" {
			continue
		}
		copied := asRestored(obj, to)
		encoded, err := json.Marshal(copied.Object)
		ts.Check(err)
		create := s.kubectlCommand("create", "--field-manager", manager, "-f", "-")
		create.Stdin = strings.NewReader(string(encoded))
		if output, err := create.CombinedOutput(); err != nil {
			ts.Fatalf("restoring %s: %v: %s", obj.GetName(), err, output)
		}
		if obj.GetKind() == "PersistentVolumeClaim" {
			copyFiles(ts.MkAbs("volume-"+obj.GetName()), folderOf(to, obj.GetName()))
		}
	}
}

func asRestored(obj unstructured.Unstructured, namespace string) unstructured.Unstructured {
	labels, annotations := obj.GetLabels(), obj.GetAnnotations()
	delete(annotations, "pv.kubernetes.io/bind-completed")
	delete(annotations, "pv.kubernetes.io/bound-by-controller")
	obj.Object["metadata"] = map[string]any{"name": obj.GetName(), "namespace": namespace}
	obj.SetLabels(labels)
	obj.SetAnnotations(annotations)
	delete(obj.Object, "status")
	unstructured.RemoveNestedField(obj.Object, "spec", "volumeName")
	if address, _, _ := unstructured.NestedString(obj.Object, "spec", "clusterIP"); address != "None" {
		unstructured.RemoveNestedField(obj.Object, "spec", "clusterIP")
		unstructured.RemoveNestedField(obj.Object, "spec", "clusterIPs")
	}
	return obj
}
