package instance

import (
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/state"
)

// Served returns a binding as the provider's program is told of it.
func (inst *Instance) Served(binding state.Binding) *protocol.Binding {
	return &protocol.Binding{Dependent: binding.Dependent, Instance: binding.Dependent, Namespace: inst.Namespace, Request: binding.Request}
}
