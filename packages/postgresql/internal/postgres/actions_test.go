package postgres

import (
	"errors"
	"slices"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestWhatCannotBeUndoneComesAfterThePointOfNoReturn(t *testing.T) {
	for action, want := range map[string][]string{
		"restore":       {checkStep, stopStep, loadStep, "no return", swapStep},
		"delete-backup": {findStep, "no return", deleteStep},
	} {
		t.Run(action, func(t *testing.T) {
			major, last := 17, want[len(want)-1]
			in := testInstance(t, &major)
			must(t, in.Install(nil))
			in.Job = func(job k8s.Job) (output sdktest.Output) {
				if job.Metadata.Name == "app-"+last {
					output.Code = 1
				}
				return output
			}
			if in.Action(action, "b") == nil {
				t.Fatal("the action outlived its failed Job")
			}
			var got []string
			for _, effect := range in.Last.Effects {
				if effect.StepBegin != nil {
					got = append(got, effect.StepBegin.Name)
				} else if effect.NoReturn != nil {
					got = append(got, "no return")
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			if err := in.Undo(last); !errors.Is(err, sdk.ErrUnhandled) {
				t.Errorf("undoing %s gave %v", last, err)
			}
		})
	}
}
