package main

import (
	"bytes"
	"errors"
	"maps"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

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
	ten := resultOf(t, "list-10", nil, "GET /secrets?continue=")
	for want, r := range map[string]*result{
		"time at most 0.5 × Helm: met (0.50 ×)": resultOf(t, "later",
			map[tool][]sample{kpkg: runs(200, 900, 100, 150), helm: runs(100, 200, 400)}),
		"time at most 1.25 × Helm: not measured; at most 130 MB: **missed** (133 MB)": resultOf(t, "second",
			map[tool][]sample{kpkg: runs(130_000, 1)}),
		"time at most 0.04 × Helm: not measured; no write: not measured":   resultOf(t, "unchanged", nil),
		"time at most 0.04 × Helm: not measured; no write: met (0)":        resultOf(t, "unchanged", nil, "GET /a", "PATCH /a?dryRun=All"),
		"time at most 0.04 × Helm: not measured; no write: **missed** (1)": resultOf(t, "unchanged", nil, "GET /a", "PUT /a"),
		"time at most 12 × that of 300: **missed** (13.00 ×); memory at most 12 × that of 300: met (3.00 ×)": against(
			resultOf(t, "3000", map[tool][]sample{kpkg: runs(300, 130)}), resultOf(t, "300", map[tool][]sample{kpkg: runs(100, 10)})),
		"under 1 s: met (0.900 s); no more requests than for 10, but for further pages: met (1 + 1, against 1)": against(
			resultOf(t, "list", map[tool][]sample{kpkg: runs(1, 900)}, "GET /secrets", "GET /secrets?continue=x"), ten),
		"under 1 s: **missed** (1.000 s); no more requests than for 10, but for further pages: **missed** (2 + 0, against 1)": against(
			resultOf(t, "list", map[tool][]sample{kpkg: runs(1, 1000)}, "GET /secrets", "GET /secrets/one"), ten),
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
