package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/internal/tools/bench/objects"
)

func resultOf(t *testing.T, name string, samples map[tool][]sample, requests ...string) *result {
	t.Helper()
	chosen, err := choose(rows, name)
	if err != nil {
		t.Fatal(err)
	}
	r := newResult(chosen[0])
	maps.Copy(r.samples, samples)
	for _, line := range requests {
		method, target, _ := strings.Cut(line, " ")
		r.requests[kpkg] = append(r.requests[kpkg], request{Request: httptest.NewRequest(method, target, nil)})
	}
	return r
}

func TestGoals(t *testing.T) {
	runs := func(peakKiB int64, milliseconds ...int) (samples []sample) {
		for _, ms := range milliseconds {
			samples = append(samples, sample{wall: time.Duration(ms) * time.Millisecond, peakKiB: peakKiB})
		}
		return samples
	}
	against := func(r, baseline *result) *result {
		r.baseline = baseline
		return r
	}
	failed := func(r *result) *result {
		r.fail(kpkg)
		return r
	}
	slowSync := func(writes int, leases ...string) *result {
		return resultOf(t, "sync-500", map[tool][]sample{kpkg: runs(1, 1)}, append(slices.Repeat([]string{"PUT /secrets/a"}, writes), leases...)...)
	}
	ten := resultOf(t, "list-10", nil, "GET /secrets?continue=")
	for want, r := range map[string]*result{
		"time at most 0.8 × Helm: met (0.80 ×); memory at most 1.5 × Helm: **missed** (2.00 ×)": resultOf(t, "chart",
			map[tool][]sample{kpkg: runs(200, 800), helm: runs(100, 1000)}),
		"time at most 0.04 × Helm: **missed** (0.044 ×); no write: not measured": resultOf(t, "unchanged",
			map[tool][]sample{kpkg: runs(1, 44), helm: runs(1, 1000)}),
		"at most 2 s of CPU: **missed** (3.000 s); at most 250 MB: met (205 MB)": resultOf(t, "site",
			map[tool][]sample{kpkg: {{wall: time.Second, cpu: 3 * time.Second, peakKiB: 200_000}}}),
		"at most 2 s of CPU: met (2.000 s)": resultOf(t, "sync-30-second", map[tool][]sample{kpkg: {{wall: time.Minute, cpu: 2 * time.Second}}}),
		"succeeds: met (result checked); one lock timeout in all, so under 24 s: met (14.000 s)":           resultOf(t, "undo", map[tool][]sample{kpkg: runs(1, 14_000)}),
		"succeeds: met (result checked); one lock timeout in all, so under 24 s: **missed** (24.000 s)":    resultOf(t, "undo", map[tool][]sample{kpkg: runs(1, 24_000)}),
		"succeeds: met (result checked); Lease requests under a tenth of the writes: met (1 to 11)":        slowSync(10, "PUT /leases/a"),
		"succeeds: met (result checked); Lease requests under a tenth of the writes: **missed** (2 to 11)": slowSync(10, "PUT /leases/a", "GET /leases"),
		"succeeds: **missed** (see the log); Lease requests under a tenth of the writes: not measured":     failed(slowSync(10)),
		"time at most 0.5 × Helm: met (0.50 ×)": resultOf(t, "later",
			map[tool][]sample{kpkg: runs(200, 900, 100, 150), helm: runs(100, 200, 400)}),
		"time at most 1.25 × Helm: not measured; at most 130 MB: **missed** (133 MB)": resultOf(t, "second",
			map[tool][]sample{kpkg: runs(130_000, 1)}),
		"time at most 0.04 × Helm: not measured; no write: not measured":   resultOf(t, "unchanged", nil),
		"time at most 0.04 × Helm: not measured; no write: met (0)":        resultOf(t, "unchanged", nil, "GET /a", "PATCH /a?dryRun=All"),
		"time at most 0.04 × Helm: not measured; no write: **missed** (1)": resultOf(t, "unchanged", nil, "GET /a", "PUT /a"),
		"time at most 12 × that of 300: **missed** (13.00 ×); memory at most 12 × that of 300: met (3.00 ×)": against(
			resultOf(t, "3000", map[tool][]sample{kpkg: runs(300, 130)}), resultOf(t, "300", map[tool][]sample{kpkg: runs(100, 10)})),
		"under 2 s: met (0.900 s); no more requests than for 10, but for further pages: met (1 + 1, against 1)": against(
			resultOf(t, "list", map[tool][]sample{kpkg: runs(1, 900)}, "GET /secrets", "GET /secrets?continue=x"), ten),
		"under 2 s: **missed** (2.000 s); no more requests than for 10, but for further pages: **missed** (2 + 0, against 1)": against(
			resultOf(t, "list", map[tool][]sample{kpkg: runs(1, 2000)}, "GET /secrets", "GET /secrets/one"), ten),
	} {
		if got := goalsCell(r); got != want {
			t.Errorf("row %s:\n got %s\nwant %s", r.name, got, want)
		}
	}
}

func TestARunMustMakeItsObjects(t *testing.T) {
	objects, err := web[0].objects()
	if err != nil || len(objects) != 3 {
		t.Fatalf("the web server has %d objects: %v", len(objects), err)
	}
	var live []unstructured.Unstructured
	for _, o := range objects {
		made := o.DeepCopy()
		made.SetAnnotations(map[string]string{"made-by": "a tool"})
		live = append(live, *made)
	}
	expect := func(w install, live []unstructured.Unstructured, want string) {
		t.Helper()
		if err := w.compare(objects, live); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	expect(install{}, live, "")
	if noneLeft(objects[1:], live[:1]) != nil || noneLeft(objects, live[2:]) == nil {
		t.Error("an undo must remove its own objects, and only those")
	}
	expect(install{}, live[1:], "didn't make ConfigMap/web")
	expect(install{wait: true}, live, "before Deployment/web was ready")
	live[0].Object["data"] = map[string]any{"index.html": "other"}
	expect(install{}, live, "not the one that the others make")
}

func TestEachProgramDiffersInItsData(t *testing.T) {
	p := &program{module: []byte("code" + objects.Marker + "more")}
	one, err1 := p.moduleFor("app-1")
	other, err2 := p.moduleFor("app-10")
	if err := errors.Join(err1, err2); err != nil || bytes.Equal(one, other) || len(one) != len(p.module) {
		t.Errorf("got %q and %q: %v", one, other, err)
	}
	if _, err := (&program{module: []byte("code")}).moduleFor("app-1"); err == nil {
		t.Error("a program with no marker was accepted")
	}
}

func TestBackgroundCell(t *testing.T) {
	r := resultOf(t, "second", map[tool][]sample{kpkg: {{}, {background: background{2 * time.Second, 100_000, true}}, {}}})
	if got, want := backgroundCell(r), "2.000 s, 102 MB, until it was killed unfinished"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnUpgradeMustLeaveOnlyTheNewSite(t *testing.T) {
	chunksOf := func(content string) (chunks []corev1.ConfigMap) {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		if err := errors.Join(writer.AddFS(fstest.MapFS{"index.html": {Data: []byte(content)}}), writer.Close()); err != nil {
			t.Fatal(err)
		}
		for data := range slices.Chunk(archive.Bytes(), 515) {
			chunk := corev1.ConfigMap{BinaryData: map[string][]byte{fmt.Sprint(len(chunks)): data}}
			chunk.Name = "caddy-site-" + content
			chunks = append(chunks, chunk)
		}
		return chunks
	}
	wanted := site{"index.html": []byte("new page")}
	if err := wanted.check(chunksOf("new page")); err != nil {
		t.Error(err)
	}
	for name, live := range map[string][]corev1.ConfigMap{
		"no site":      nil,
		"the old site": chunksOf("old page"),
		"both sites":   append(chunksOf("old page"), chunksOf("new page")...),
		"a cut site":   chunksOf("new page")[:1],
	} {
		if wanted.check(live) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestPathsOfAChartsObjects(t *testing.T) {
	objects, err := parseObjects(`---
# Source: empty.yaml
---
{apiVersion: v1, kind: Service, metadata: {name: a, namespace: here}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: b}}`)
	var got []string
	for _, o := range objects {
		got = append(got, o.path(o.GetNamespace()))
	}
	want := []string{"/api/v1/namespaces/here/services/a", "/apis/rbac.authorization.k8s.io/v1/clusterroles/b"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q: %v", got, err)
	}
}

func TestParseBenchmark(t *testing.T) {
	got, err := parseBenchmark("cpu: Some\nBenchmarkIndex/fetch-2 \t 3\t 2.500 cpu-s\t 102.4 peak-MB\t 1.250 wall-s\nPASS")
	if want := (sample{wall: 1250 * time.Millisecond, cpu: 2500 * time.Millisecond, peakKiB: 100_000}); err != nil || got != want {
		t.Errorf("got %+v: %v", got, err)
	}
	if _, err := parseBenchmark("PASS"); err == nil {
		t.Error("a skipped benchmark gave figures")
	}
}
