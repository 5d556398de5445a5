package protocol

// RotationPhase says how far the renewal of generated secrets has come.
type RotationPhase string

// The phases, in order. One that was cut short runs again; one that has ended doesn't.
const (
	// RotationPrepare gives clients a login that will work throughout. A server that takes two
	// passwords learns the new one. Any other gets a stand-in user with the old one, and the program
	// applies its Secret with that user's name. The host then restarts what uses a Secret that has changed.
	RotationPrepare RotationPhase = "prepare"
	// RotationSwitch makes the new values work under the usual names. The host then
	// stores them, puts them in the instance's Secrets, and restarts what uses those.
	RotationSwitch RotationPhase = "switch"
	// RotationRetire makes the old values, and any stand-in user, stop working.
	RotationRetire RotationPhase = "retire"
)

// Rotation is one phase of `kpkg rotate`.
type Rotation struct {
	Phase RotationPhase `json:"phase"`
	// Secrets holds those that are renewed, by the names that the program gave them.
	Secrets map[string]Renewal `json:"secrets"`
}

// Renewal holds references to a generated secret's two values.
type Renewal struct {
	Old string `json:"old"`
	New string `json:"new"`
}

// RestartAnnotation, with the value "false" on a workload, keeps a rotation from restarting its pods.
const RestartAnnotation = "kpkg.dev/restart-on-rotation"
