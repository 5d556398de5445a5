package rendering

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/pkgformat"
)

// countingEngine renders a chart that draws a password, looks up a ConfigMap and, if that is there, a Secret.
type countingEngine struct{ renderings int }

func (*countingEngine) Preload(context.Context) {}

func (e *countingEngine) Render(_ context.Context, request Request, lookup func(Lookup) (json.RawMessage, error)) (Result, error) {
	e.renderings++
	password, given := request.Draws["password"]
	if !given {
		password = Draw{Func: "randAlpha", Value: fmt.Appendf(nil, `"drawn %d"`, e.renderings)}
	}
	found, err := lookup(Lookup{Kind: "ConfigMap"})
	if found != nil {
		found, err = lookup(Lookup{Kind: "Secret"})
	}
	return Result{Objects: []json.RawMessage{password.Value}, Notes: string(found), Draws: Draws{"password": password}}, err
}

// lookups answers by kind, and notes the questions.
type lookups struct {
	objects map[string]json.RawMessage
	asked   []string
	err     error
}

func (l *lookups) answer(question Lookup) (json.RawMessage, error) {
	l.asked = append(l.asked, question.Kind)
	return l.objects[question.Kind], l.err
}

func TestAChartIsRenderedAgainOnlyIfItMayDiffer(t *testing.T) {
	both := []string{"ConfigMap", "Secret"}
	for name, test := range map[string]struct {
		change     func(*Request, *lookups)
		renderings int
		asked      []string
	}{
		"nothing":          {func(*Request, *lookups) {}, 1, both},
		"an unused draw":   {func(r *Request, _ *lookups) { r.Draws["other"] = Draw{Value: []byte("1")} }, 1, both},
		"another draw":     {func(r *Request, _ *lookups) { r.Draws["password"] = Draw{Value: []byte(`"kept"`)} }, 2, both},
		"no draw":          {func(r *Request, _ *lookups) { r.Draws = nil }, 2, both},
		"a file":           {func(r *Request, _ *lookups) { r.Files = pkgformat.ChartFiles{"a": []byte("2")} }, 2, both},
		"a file's name":    {func(r *Request, _ *lookups) { r.Files = pkgformat.ChartFiles{"b": []byte("1")} }, 2, both},
		"the values":       {func(r *Request, _ *lookups) { r.Values = []byte(`{"a":1.0}`) }, 2, both},
		"the revision":     {func(r *Request, _ *lookups) { r.Release.Revision++ }, 2, both},
		"an API":           {func(r *Request, _ *lookups) { r.Capabilities.APIs = []string{"x.io/v1"} }, 2, both},
		"the last lookup":  {func(_ *Request, l *lookups) { l.objects["Secret"] = []byte("2") }, 2, both},
		"the first lookup": {func(_ *Request, l *lookups) { l.objects["ConfigMap"] = nil }, 2, both[:1]},
	} {
		t.Run(name, func(t *testing.T) {
			engine, cluster := &countingEngine{}, &lookups{objects: map[string]json.RawMessage{"ConfigMap": []byte("1"), "Secret": []byte("1")}}
			memo, request := NewMemo(engine), Request{Files: pkgformat.ChartFiles{"a": []byte("1")}, Values: []byte(`{"a":1}`)}
			first := expect.Must(memo.Render(t.Context(), request, cluster.answer))
			first.Objects[0] = []byte("a caller's edit")
			request.Draws, cluster.asked = first.Draws, nil
			test.change(&request, cluster)

			got := expect.Must(memo.Render(t.Context(), request, cluster.answer))
			if engine.renderings != test.renderings || !slices.Equal(cluster.asked, test.asked) {
				t.Errorf("got %d renderings and the lookups %q, want %d and %q", engine.renderings, cluster.asked, test.renderings, test.asked)
			}
			want := expect.Must((&countingEngine{renderings: 1}).Render(t.Context(), request, cluster.answer))
			if string(got.Objects[0]) != string(want.Objects[0]) || got.Notes != want.Notes {
				t.Errorf("got %s and %q, want %s and %q", got.Objects, got.Notes, want.Objects, want.Notes)
			}
		})
	}
}

func TestALookupThatIsRefusedFailsARememberedRendering(t *testing.T) {
	memo, cluster := NewMemo(&countingEngine{}), &lookups{}
	first := expect.Must(memo.Render(t.Context(), Request{}, cluster.answer))
	cluster.err = errors.New("forbidden")
	_, err := memo.Render(t.Context(), Request{Draws: first.Draws}, cluster.answer)
	expect.Error(t, err, "forbidden")
}
