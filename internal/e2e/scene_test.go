package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/state"
)

// scene is a namespace of the fixture killable, read without kpkg, in a form that two namespaces can share.
type scene struct {
	// objects are the packages', and records kpkg's own.
	objects, records []string
	statuses         map[string]state.Status
	// runs holds the steps' counters, and passwords the generated secrets, by their object's name.
	runs      map[string]int
	passwords map[string]string
}

func (s *site) scene() scene {
	sc := scene{statuses: map[string]state.Status{}, runs: map[string]int{}, passwords: map[string]string{}}
	for _, m := range listIn[corev1.ConfigMap](s, "configmaps") {
		if runs, err := strconv.Atoi(m.Data["runs"]); err == nil {
			sc.runs[m.Name] = runs
			delete(m.Data, "runs")
		}
		if m.Name != "kube-root-ca.crt" {
			sc.objects = append(sc.objects, fmt.Sprintf("ConfigMap/%s %v %d", m.Name, m.Data, len(m.BinaryData["bulk"])))
		}
	}
	secrets := listIn[corev1.Secret](s, "secrets")
	for _, secret := range secrets {
		instance := secret.Labels[state.InstanceLabel]
		switch part := secret.Labels["kpkg.dev/record"]; part {
		case "head":
			var summary state.Summary
			noError(s.t, json.Unmarshal([]byte(secret.Annotations["kpkg.dev/summary"]), &summary))
			sc.statuses[instance] = summary.Status
			sc.records = append(sc.records, fmt.Sprintf("%s: %s, revision %d, %d kept", instance, summary.Status, summary.Revision, summary.Kept))
		case "generated":
			sc.passwords[instance] = string(secret.Data["password"])
			fallthrough
		case "part":
			sc.records = append(sc.records, instance+": "+part)
		}
	}
	for _, secret := range secrets {
		if password := string(secret.Data["password"]); !state.Reserved(secret.Name) {
			sc.objects = append(sc.objects, fmt.Sprintf("Secret/%s, generated: %t", secret.Name, password != "" && password == sc.passwords[secret.Name]))
		}
	}
	for _, lease := range listIn[metav1.PartialObjectMetadata](s, "leases") {
		sc.records = append(sc.records, "Lease/"+lease.Name)
	}
	slices.Sort(sc.records)
	return sc
}

func (sc scene) String() string { return strings.Join(slices.Concat(sc.objects, sc.records), "\n") }

func (sc scene) has(configMap string) bool {
	return slices.ContainsFunc(sc.objects, func(object string) bool { return strings.HasPrefix(object, "ConfigMap/"+configMap+" ") })
}

func (sc scene) unfinished() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(sc.statuses)), func(status state.Status) bool {
		return status == state.StatusPending || status == state.StatusFailed
	})
}

func (s *site) mustEqual(got, want scene) {
	s.t.Helper()
	if got.String() != want.String() {
		s.t.Fatalf("the namespace holds\n%s\n\nand a clean run leaves\n%s", got, want)
	}
}
