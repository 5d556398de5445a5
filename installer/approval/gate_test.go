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
	allowed  verdict = "allowed"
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
	return allowed
}

func TestAllow(t *testing.T) {
	id := object.Deployments.ID("shop", "web")
	createA, updateA, updateB := Write{Action: ssa.Create, Digest: "a"}, Write{Action: ssa.Update, Digest: "a"}, Write{Action: ssa.Update, Digest: "b"}
	forcing := func(fields ...string) Write { return Write{Action: ssa.Update, Digest: "a", Forces: fields} }
	provisionalA := Write{Action: ssa.Update, Digest: "a", Provisional: true}
	for name, c := range map[string]struct {
		planned          []Write
		unforeseen, open bool
		// All but the last of the run's writes must be allowed.
		run   []Write
		power string
		want  verdict
	}{
		"as planned":                               {planned: []Write{updateA}, run: []Write{updateA}, want: allowed},
		"as planned, whatever it grants":           {planned: []Write{updateA}, run: []Write{updateA}, power: "new", want: allowed},
		"already done by someone else":             {planned: []Write{updateA}, run: []Write{{Action: ssa.Unchanged, Digest: "a"}}, want: allowed},
		"a deletion that has finished meanwhile":   {planned: []Write{{Action: ssa.Recreate, Digest: "a"}}, run: []Write{createA}, want: allowed},
		"a second write, over the run's own":       {planned: []Write{createA, {Action: ssa.Create, Digest: "b"}}, run: []Write{createA, updateB}, want: allowed},
		"other content":                            {planned: []Write{updateA}, run: []Write{updateB}, want: deviates},
		"an overwrite that was shown":              {planned: []Write{forcing(".a", ".b")}, run: []Write{forcing(".a")}, want: allowed},
		"an overwrite of a later edit":             {planned: []Write{forcing(".a")}, run: []Write{forcing(".a", ".b")}, want: deviates},
		"another action":                           {planned: []Write{updateA}, run: []Write{createA}, want: deviates},
		"an object that was to be left alone":      {planned: []Write{{Action: ssa.Unchanged, Digest: "a"}}, run: []Write{updateA}, want: deviates},
		"an object that the plan didn't show":      {run: []Write{createA}, want: deviates},
		"a second write that the plan didn't show": {planned: []Write{updateA}, run: []Write{updateA, updateB}, want: deviates},
		"other content before the unknown":         {planned: []Write{updateA}, unforeseen: true, run: []Write{updateB}, want: deviates},
		"a second write past the unknown":          {planned: []Write{updateA}, unforeseen: true, run: []Write{updateA, updateB}, want: allowed},
		"a new object past the unknown":            {unforeseen: true, run: []Write{createA}, want: allowed},
		"a new power past the unknown":             {unforeseen: true, run: []Write{createA}, power: "new", want: needsYes},
		"provisional content":                      {planned: []Write{provisionalA}, run: []Write{updateB}, want: allowed},
		"provisional, with a power that was shown": {planned: []Write{provisionalA}, run: []Write{updateB}, power: "shown", want: allowed},
		"provisional, with a new power":            {planned: []Write{provisionalA}, run: []Write{updateB}, power: "new", want: needsYes},
		"undo code":                                {open: true, run: []Write{createA}, want: allowed},
		"undo code with a new power":               {open: true, run: []Write{createA}, power: "new", want: needsYes},
	} {
		t.Run(name, func(t *testing.T) {
			gate := NewGate(&Approval{Writes: map[object.ID][]Write{id: c.planned}, Provisional: c.unforeseen, CalledOut: sets.New("shown")})
			if c.open {
				gate = gate.Open()
			}
			powers := func() []string { return sets.List(sets.New(c.power).Delete("")) }
			for i, write := range c.run {
				want := allowed
				if i == len(c.run)-1 {
					want = c.want
				}
				if got := verdictOf(t, gate.Allow(id, write, powers)); got != want {
					t.Errorf("write %d: got %q, want %q", i, got, want)
				}
			}
		})
	}
}

func TestAllowDelete(t *testing.T) {
	const uid = "1234"
	for name, c := range map[string]struct {
		resource            object.Resource
		planned             []Write
		unforeseen, scratch bool
		want                verdict
	}{
		"as planned":                     {resource: object.ConfigMaps, planned: []Write{{Action: ssa.Delete}}, want: allowed},
		"not shown":                      {resource: object.ConfigMaps, want: deviates},
		"shown as staying":               {resource: object.ConfigMaps, planned: []Write{{Action: ssa.Unchanged}}, unforeseen: true, want: deviates},
		"the change's own":               {resource: object.ConfigMaps, scratch: true, want: allowed},
		"past the unknown":               {resource: object.ConfigMaps, unforeseen: true, want: allowed},
		"the data that was shown":        {resource: object.Claims, planned: []Write{{Action: ssa.Delete, Digest: uid}}, want: allowed},
		"other data of the same name":    {resource: object.Claims, planned: []Write{{Action: ssa.Delete, Digest: "5678"}}, want: deviates},
		"data past the unknown":          {resource: object.Claims, unforeseen: true, want: deviates},
		"data that the change has made":  {resource: object.Claims, scratch: true, want: deviates},
		"data that was shown as written": {resource: object.Claims, planned: []Write{{Action: ssa.Update, Provisional: true}}, want: deviates},
	} {
		live := object.Live{Target: object.Target{Resource: c.resource, Namespace: "shop", Name: "web"}, Object: &object.Object{}}
		live.Object.SetUID(types.UID(uid))
		gate := NewGate(&Approval{Writes: map[object.ID][]Write{live.ID(): c.planned}, Provisional: c.unforeseen})
		if got := verdictOf(t, gate.AllowDelete(live, c.scratch)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAllowResult(t *testing.T) {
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
	}{{"a", false, allowed}, {"b", false, deviates}, {"", false, deviates}, {"b", true, allowed}, {"", true, allowed}} {
		gate := NewGate(&Approval{Writes: map[object.ID][]Write{target.ID(): {{Action: ssa.Create, Provisional: c.provisional}}}})
		if got := verdictOf(t, gate.AllowResult(inventory("a"), inventory(c.made))); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
