package approval

import (
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
)

// verdict is what a gate makes of a write.
type verdict string

const (
	admitted verdict = "admitted"
	deviates verdict = "deviates"
	needsYes verdict = "needs a yes"
)

func verdictOf(t *testing.T, err error) verdict {
	t.Helper()
	if _, ok := errors.AsType[*DeviationError](err); ok {
		return deviates
	}
	if _, ok := errors.AsType[*NeededError](err); ok {
		return needsYes
	}
	if err != nil {
		t.Fatal(err)
	}
	return admitted
}

func TestAdmit(t *testing.T) {
	id := object.Deployments.ID("shop", "web")
	createA, updateA, updateB := Write{Action: ssa.Create, Digest: "a"}, Write{Action: ssa.Update, Digest: "a"}, Write{Action: ssa.Update, Digest: "b"}
	provisionalA := Write{Action: ssa.Update, Digest: "a", Provisional: true}
	for name, c := range map[string]struct {
		planned          []Write
		unforeseen, open bool
		// All but the last of the run's writes must be admitted.
		run   []Write
		power string
		want  verdict
	}{
		"as planned":                               {planned: []Write{updateA}, run: []Write{updateA}, want: admitted},
		"as planned, whatever it grants":           {planned: []Write{updateA}, run: []Write{updateA}, power: "new", want: admitted},
		"already done by someone else":             {planned: []Write{updateA}, run: []Write{{Action: ssa.Unchanged, Digest: "a"}}, want: admitted},
		"a deletion that has finished meanwhile":   {planned: []Write{{Action: ssa.Recreate, Digest: "a"}}, run: []Write{createA}, want: admitted},
		"a second write, over the run's own":       {planned: []Write{createA, {Action: ssa.Create, Digest: "b"}}, run: []Write{createA, updateB}, want: admitted},
		"other content":                            {planned: []Write{updateA}, run: []Write{updateB}, want: deviates},
		"another action":                           {planned: []Write{updateA}, run: []Write{createA}, want: deviates},
		"an object that was to be left alone":      {planned: []Write{{Action: ssa.Unchanged, Digest: "a"}}, run: []Write{updateA}, want: deviates},
		"an object that the plan didn't show":      {run: []Write{createA}, want: deviates},
		"a second write that the plan didn't show": {planned: []Write{updateA}, run: []Write{updateA, updateB}, want: deviates},
		"other content before the unknown":         {planned: []Write{updateA}, unforeseen: true, run: []Write{updateB}, want: deviates},
		"a second write past the unknown":          {planned: []Write{updateA}, unforeseen: true, run: []Write{updateA, updateB}, want: admitted},
		"a new object past the unknown":            {unforeseen: true, run: []Write{createA}, want: admitted},
		"a new power past the unknown":             {unforeseen: true, run: []Write{createA}, power: "new", want: needsYes},
		"provisional content":                      {planned: []Write{provisionalA}, run: []Write{updateB}, want: admitted},
		"provisional, with a power that was shown": {planned: []Write{provisionalA}, run: []Write{updateB}, power: "shown", want: admitted},
		"provisional, with a new power":            {planned: []Write{provisionalA}, run: []Write{updateB}, power: "new", want: needsYes},
		"undo code":                                {open: true, run: []Write{createA}, want: admitted},
		"undo code with a new power":               {open: true, run: []Write{createA}, power: "new", want: needsYes},
	} {
		t.Run(name, func(t *testing.T) {
			gate := NewGate(&Approval{Writes: map[object.ID][]Write{id: c.planned}, Unforeseen: c.unforeseen, CalledOut: sets.New("shown")})
			if c.open {
				gate = gate.Open()
			}
			powers := func() []string { return sets.List(sets.New(c.power).Delete("")) }
			for i, write := range c.run {
				want := admitted
				if i == len(c.run)-1 {
					want = c.want
				}
				if got := verdictOf(t, gate.Admit(id, write, powers)); got != want {
					t.Errorf("write %d: got %q, want %q", i, got, want)
				}
			}
		})
	}
}

func TestAdmitDelete(t *testing.T) {
	const uid = "1234"
	for name, c := range map[string]struct {
		resource            object.Resource
		planned             []Write
		unforeseen, scratch bool
		want                verdict
	}{
		"as planned":                     {resource: object.ConfigMaps, planned: []Write{{Action: ssa.Delete}}, want: admitted},
		"not shown":                      {resource: object.ConfigMaps, want: deviates},
		"shown as staying":               {resource: object.ConfigMaps, planned: []Write{{Action: ssa.Unchanged}}, unforeseen: true, want: deviates},
		"the change's own":               {resource: object.ConfigMaps, scratch: true, want: admitted},
		"past the unknown":               {resource: object.ConfigMaps, unforeseen: true, want: admitted},
		"the data that was shown":        {resource: object.Claims, planned: []Write{{Action: ssa.Delete, Digest: uid}}, want: admitted},
		"other data of the same name":    {resource: object.Claims, planned: []Write{{Action: ssa.Delete, Digest: "5678"}}, want: deviates},
		"data past the unknown":          {resource: object.Claims, unforeseen: true, want: deviates},
		"data that the change has made":  {resource: object.Claims, scratch: true, want: deviates},
		"data that was shown as written": {resource: object.Claims, planned: []Write{{Action: ssa.Update, Provisional: true}}, want: deviates},
	} {
		live := object.Live{Target: object.Target{Resource: c.resource, Namespace: "shop", Name: "web"}, Object: &object.Object{}}
		live.Object.SetUID(types.UID(uid))
		gate := NewGate(&Approval{Writes: map[object.ID][]Write{live.ID(): c.planned}, Unforeseen: c.unforeseen})
		if got := verdictOf(t, gate.AdmitDelete(live, c.scratch)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAdmitResult(t *testing.T) {
	target := object.Target{Resource: object.ConfigMaps, Namespace: "shop", Name: "web"}
	inventory := func(content string) *object.Inventory {
		var made object.Inventory
		if content != "" {
			made.Add(object.Item{Target: target, Encoded: []byte(content)})
		}
		return &made
	}
	for _, c := range []struct {
		made        string
		provisional bool
		want        verdict
	}{{"a", false, admitted}, {"b", false, deviates}, {"", false, deviates}, {"b", true, admitted}, {"", true, admitted}} {
		gate := NewGate(&Approval{Writes: map[object.ID][]Write{target.ID(): {{Action: ssa.Create, Provisional: c.provisional}}}})
		if got := verdictOf(t, gate.AdmitResult(inventory("a"), inventory(c.made))); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
