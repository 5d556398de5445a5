package planfile

import (
	"fmt"
	"testing"

	"kpkg.dev/kpkg/installer/ssa"
)

func TestAResumedPlanTakesAndDestroysNoMoreThanWasSaved(t *testing.T) {
	for actions, refused := range map[[2]ssa.Action]bool{
		{ssa.Create, ssa.Adopt}: true, {ssa.Keep, ssa.Delete}: true, {ssa.Update, ssa.Delete}: true, {ssa.Update, ssa.Recreate}: true,
		{ssa.Create, ssa.Update}: false, {ssa.Adopt, ssa.Adopt}: false, {ssa.Adopt, ssa.Update}: false, {ssa.Temporary, ssa.Delete}: false, {ssa.Recreate, ssa.Create}: false,
	} {
		saved, now := Change{Objects: []Object{{Action: actions[0]}}}, Change{Objects: []Object{{Action: actions[1]}}}
		if found := compareRest(saved, now, true); (len(found) > 0) != refused {
			t.Errorf("from %s to %s gives %q", actions[0], actions[1], found)
		}
	}
}

func TestAMaskedChangeIsMarked(t *testing.T) {
	const diff = "@@ -1,4 +1,5 @@\n-  g: ***\n-  h: old\n+  g: ***%s\n+  h: ***\n   i: same\n+  g: ***\n"
	if got := markMaskedChanges(fmt.Sprintf(diff, "")); got != fmt.Sprintf(diff, " (changed)") {
		t.Errorf("got\n%s", got)
	}
}
