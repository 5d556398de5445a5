package sdk

import "kpkg.dev/kpkg/hooks/protocol"

// RotationPhase says how far a [Rotation] has come.
type RotationPhase = protocol.RotationPhase

// The phases, in order. A Rotate function runs for each, and again for one that was cut short.
const (
	// Prepare gives clients a login that will work throughout. A server that takes two passwords
	// learns the new one. Any other gets a stand-in user with the old one, and the function applies
	// its Secret with that user's name. kpkg then restarts what uses a Secret that has changed.
	Prepare = protocol.RotationPrepare
	// Switch makes the new values work under the usual names. kpkg then stores
	// them, puts them in the instance's Secrets, and restarts what uses those.
	Switch = protocol.RotationSwitch
	// Retire makes the old values, and any stand-in user, stop working.
	Retire = protocol.RotationRetire
)

// Renewal holds references to a generated secret's old and new value, to be used as those from [Context.Secret] are.
type Renewal = protocol.Renewal

// Rotation is one phase of `kpkg rotate`. [Context.Secret] gives the old value until [Retire].
type Rotation struct {
	Phase RotationPhase
	// Binding is the dependent whose secrets are renewed, all together. It is nil for the instance's own.
	Binding *Binding
	// Secrets holds those that are renewed, by the names that [Context.Secret] was given.
	Secrets map[string]Renewal
}

// RestartAnnotation, with the value "false", marks a workload that needs no restart when one of its Secrets is renewed.
const RestartAnnotation = protocol.RestartAnnotation
