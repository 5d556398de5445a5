package sdktest

import (
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
)

// Renewal returns the references that [Instance.Rotate] gives for a secret's two values.
func Renewal(name string) sdk.Renewal {
	return sdk.Renewal{Old: Secret("old." + name), New: Secret("new." + name)}
}

// Rotate runs one phase of renewing the named secrets of a dependent's binding or, with no dependent, of the instance.
func (in *Instance) Rotate(phase sdk.RotationPhase, dependent string, secrets ...string) error {
	in.t.Helper()
	rotation := protocol.Rotation{Phase: phase, Secrets: map[string]sdk.Renewal{}}
	for _, name := range secrets {
		rotation.Secrets[name] = Renewal(name)
		in.generated.add(Renewal(name).Old)
		in.generated.add(Renewal(name).New)
	}
	binding, scope := in.bindingOrOwn(dependent)
	_, err := in.run(protocol.Start{Entry: protocol.EntryRotate, Binding: binding, Rotation: &rotation}, scope)
	return err
}
