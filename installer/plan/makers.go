package plan

import (
	"fmt"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/state"
)

// refuseSecondMakers finds the objects that two members would each come to own. Members that are planned side by side may not see each other's.
func refuseSecondMakers(p *Plan) {
	makers := map[object.ID]state.Key{}
	for _, m := range p.Members {
		for _, shown := range m.recorder.found.objects {
			gains := shown.Action == ssa.Create || shown.Action == ssa.Adopt
			if !gains || shown.after == nil || !m.Change.Owns(shown.after) {
				continue
			}
			if first, isMade := makers[shown.ObjectID]; isMade {
				m.recorder.found.refuse(alsoMadeError(shown.ObjectID, first))
			} else {
				makers[shown.ObjectID] = m.Change.Key
			}
		}
	}
}

func alsoMadeError(id object.ID, other state.Key) error {
	return fmt.Errorf("%s is also made by the instance %s in this transaction\nGive one of them another --name or namespace", id, other)
}
