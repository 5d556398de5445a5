package rendering

import (
	"maps"
	"slices"
	"strings"
)

// maxInheritRounds bounds a chain of draws that each take the one before, such as a key, its CA and a certificate.
const maxInheritRounds = 5

// render renders with the memory's draws, and adds the new ones to it.
//
// A slot that is new takes over the draw of one that the last rendering had and this one hasn't, if both are of one group.
// Mostly a new version of the chart has just edited the line, or other values lead to the same call by another way.
// The old slot keeps its draw too, for a change that is taken back.
func (s Settler) render(memory *Memory) (Result, error) {
	candidates := slices.Clone(memory.Last)
	for round := 0; ; round++ {
		result, err := s.Render(memory.Draws)
		candidates = slices.DeleteFunc(candidates, func(slot string) bool { return result.Draws[slot].Func != "" || memory.Draws[slot].Func == "" })
		inherited := false
		for _, slot := range result.Slots {
			if _, known := memory.Draws[slot]; known || round == maxInheritRounds {
				continue
			}
			if i := slices.IndexFunc(candidates, func(old string) bool { return groupOf(old) == groupOf(slot) }); i >= 0 {
				memory.Draws[slot], inherited = memory.Draws[candidates[i]], true
				candidates = slices.Delete(candidates, i, i+1)
			}
		}
		if !inherited {
			maps.Copy(memory.Draws, result.Draws)
			return memory.renamed(result), err
		}
	}
}

func groupOf(slot string) string { return slot[:max(0, strings.LastIndex(slot, SitesMark))] }
