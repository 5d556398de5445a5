package engine

import (
	"context"
	"testing"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/pkgformat"
)

func TestAPreloadedWorkerServesOneRenderingOrEnds(t *testing.T) {
	request := rendering.Request{
		Files:        pkgformat.ChartFiles{"Chart.yaml": []byte("{apiVersion: v2, name: app, version: 1.0.0}"), "templates/NOTES.txt": []byte("done")},
		Capabilities: rendering.Capabilities{Version: "v1.34.0"},
	}
	e := New(DefaultLimits)
	render := func() {
		t.Helper()
		if result := expect.Must(e.Render(t.Context(), request, nil)); result.Notes != "done" {
			t.Errorf("got the notes %q", result.Notes)
		}
	}
	e.Preload(t.Context())
	spare := e.spare()
	e.Preload(t.Context())
	if e.spare() != spare {
		t.Error("a second worker is waiting")
	}
	render()
	if spare.process.ProcessState == nil || e.spare != nil {
		t.Error("the waiting worker wasn't used")
	}

	ctx, cancel := context.WithCancel(t.Context())
	e.Preload(ctx)
	spare = e.spare()
	cancel()
	if err := spare.out.Decode(new(report)); err == nil {
		t.Error("a worker with no job has reported")
	}
	render()
}
