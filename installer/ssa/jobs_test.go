package ssa

import (
	"testing"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/expect"
)

func TestAJobThatExpiresDoesNotStopAnAdoption(t *testing.T) {
	job := func(metadata string) *object.Object {
		return expect.Must(object.Decode([]byte(`{"apiVersion":"batch/v1","kind":"Job","metadata":{` + metadata + `"name":"seed"},"spec":{"ttlSecondsAfterFinished":1}}`)))
	}
	terminating := job(`"deletionTimestamp":"2026-01-01T00:00:00Z",`)
	for name, c := range map[string]struct {
		live          *object.Object
		hasRun, adopt bool
		want          Action
	}{
		"there":                      {job(""), true, true, Adopt},
		"going, with the same input": {terminating, true, true, Unchanged},
		"gone, with the same input":  {nil, true, true, Unchanged},
		"going, with another input":  {terminating, false, true, Recreate},
		"gone, with another input":   {nil, false, true, Create},
		"going, and not adopted":     {terminating, false, false, Foreign},
	} {
		item := object.Item{Target: object.Target{Resource: object.Jobs, Name: "seed"}, HasRun: c.hasRun}
		decider := Decider{Policy: Policy{Adopt: c.adopt}}
		if got := decider.DecideItem(item, Write{Desired: job(""), Live: c.live}); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
