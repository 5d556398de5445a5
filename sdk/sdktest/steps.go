package sdktest

import (
	"encoding/json"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
)

// beginStep leaves steps that nest or have no name to the SDK, which refuses them before it asks.
func (h *host) beginStep(name string) (*protocol.StepState, error) {
	switch {
	case len(name) > maxStepName:
		return nil, fmt.Errorf("a step needs a name of 1 to %d bytes", maxStepName)
	case slices.Contains(h.named, name):
		return nil, fmt.Errorf("the program has two steps named %s", name)
	case len(h.named) == maxSteps:
		return nil, fmt.Errorf("the program has more than %d steps", maxSteps)
	}
	h.named = append(h.named, name)
	id := stepID{h.scope, name}
	if mark := h.in.steps[id]; mark != nil && mark.Finished {
		h.made.add(mark.made)
		for id, made := range mark.made.objects {
			h.applied[id] = true
			if !h.in.exists(id) && id.groupKind() != kindJob {
				h.in.objects[id] = made
			}
		}
		return &mark.StepState, nil
	}
	h.open = &step{StepState: protocol.StepState{Name: name}}
	h.in.steps[id], h.in.Last.Steps = h.open, append(h.in.Last.Steps, name)
	return &h.open.StepState, nil
}

func (h *host) endStep(result json.RawMessage) error {
	if len(result) > maxStepResultBytes {
		return fmt.Errorf("the result of the step %s is larger than %d KiB", h.open.Name, maxStepResultBytes>>10)
	}
	h.open.Finished, h.open.Result = true, result
	h.open = nil
	return nil
}
