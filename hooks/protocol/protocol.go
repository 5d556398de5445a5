// Package protocol is the wire format between kpkg and a package's program.
//
// Each message is one line of JSON. The host writes a [Start] to the program's
// stdin. The program then writes a [Request] to its stdout and reads a [Reply],
// in turns, until it sends a request with Done set and exits. Stderr is its log.
//
// Both sides ignore fields that they don't know, so fields can be added within
// a version. A host answers an effect that it doesn't know with [CodeUnsupported].
package protocol

import "encoding/json"

// Version is the version of the protocol that this package describes.
const Version = 1

// MaxMessageBytes is the longest line that the host accepts from a program.
const MaxMessageBytes = 64 << 20

// MaxRequestBytes bounds the request of a [Bind].
const MaxRequestBytes = 64 << 10

// Entry names the reason for which a program is run.
type Entry string

// The entry points. A program that handles EntryInstall must accept
// EntryUpgrade too; the others are run only if its [Description] lists them.
const (
	EntryDescribe  Entry = "describe"
	EntryInstall   Entry = "install"
	EntryUpgrade   Entry = "upgrade"
	EntryUninstall Entry = "uninstall"
	EntryUndo      Entry = "undo"
	EntryBind      Entry = "bind"
	EntryUnbind    Entry = "unbind"
	EntryCheck     Entry = "check"
	EntryAction    Entry = "action"
	EntryBackup    Entry = "backup"
	EntryRestore   Entry = "restore"
	EntryRotate    Entry = "rotate"
)

// Start is the host's first message. For EntryDescribe only Protocol and Entry are set.
type Start struct {
	Protocol int   `json:"protocol"`
	Entry    Entry `json:"entry"`
	// Name and Namespace are the instance's. Objects with no namespace go to Namespace.
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Package and Version are from kpkg.yaml.
	Package string `json:"package,omitempty"`
	Version string `json:"version,omitempty"`
	// Config is the schema's defaults under the user's values, validated.
	Config json.RawMessage `json:"config,omitempty"`
	// Exports is the JSON object that the instance last exported. Like the
	// instance's data, it outlasts a removal without --purge.
	Exports json.RawMessage `json:"exports,omitempty"`
	// From is set for EntryUpgrade, and for EntryUndo of a step that an upgrade ran.
	From *Previous `json:"from,omitempty"`
	// Step is set for EntryUndo.
	Step *StepState `json:"step,omitempty"`
	// RollbackTo is the version that a rollback ends at. It is set for EntryUndo in a rollback.
	RollbackTo string `json:"rollbackTo,omitempty"`
	// Verifying says that an EntryCheck follows no change, as in `kpkg verify`, so that its failure undoes nothing.
	Verifying bool `json:"verifying,omitempty"`
	// Action is set for EntryAction.
	Action *ActionCall `json:"action,omitempty"`
	// Binding is set for EntryBind and EntryUnbind. For EntryBackup, EntryRestore
	// and EntryRotate it is set if they are about one dependent's data or secrets.
	Binding *Binding `json:"binding,omitempty"`
	// Backup is set for EntryRestore.
	Backup *Backup `json:"backup,omitempty"`
	// Rotation is set for EntryRotate.
	Rotation *Rotation `json:"rotation,omitempty"`
}

// Previous is the release that an upgrade leaves.
type Previous struct {
	Version string          `json:"version"`
	Config  json.RawMessage `json:"config,omitempty"`
}

// StepState is what the host has stored about a step.
type StepState struct {
	Name string `json:"name"`
	// Finished is false for a step that has not run, or was cut short.
	Finished bool            `json:"finished,omitempty"`
	Result   json.RawMessage `json:"result,omitempty"`
}

// ActionCall is the action that the user asked for with `kpkg run`.
type ActionCall struct {
	Name string   `json:"name"`
	Args []string `json:"args,omitempty"`
	// ReadOnly says that the action runs outside a transaction, and is held to reading.
	ReadOnly bool `json:"readOnly,omitempty"`
}

// Binding tells a provider which dependent it serves.
type Binding struct {
	// Dependent is the dependent's name, made unique among the provider's if it is in another namespace.
	// It is always valid as an instance's name. Name after it all that is made for the dependent.
	Dependent string `json:"dependent"`
	// Instance is the dependent's own name, and Namespace is where its objects are.
	Instance  string `json:"instance,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Request is what the dependent last sent with its bind, if anything. It is another package's input: check it.
	Request json.RawMessage `json:"request,omitempty"`
	// Purge is set for EntryUnbind when the binding's data is to be deleted.
	Purge bool `json:"purge,omitempty"`
	// Remake is set for EntryBind after a restore of all the provider's data, which
	// may lack the dependent's login or have another password for it.
	Remake bool `json:"remake,omitempty"`
}

// Done ends a run. The host doesn't reply to it.
type Done struct {
	// Error is empty when the run succeeded.
	Error string `json:"error,omitempty"`
	// Unhandled says that the program has no code for the step that it was asked to undo.
	Unhandled bool `json:"unhandled,omitempty"`
	// Description answers EntryDescribe.
	Description *Description `json:"description,omitempty"`
}

// Description is what a program says of itself when its package is built.
type Description struct {
	Protocol int `json:"protocol"`
	// Schema is the JSON Schema (2020-12) of the config; absent, there are no settings.
	//
	// Three keywords are kpkg's own. "x-kpkg-secret": true keeps a value out of
	// all output. "x-kpkg-secret-name": true marks a string that names a Secret
	// which the user gives to the package. "x-kpkg-files": true marks an object
	// that maps slash-separated paths to base64 contents.
	Schema json.RawMessage `json:"schema,omitempty"`
	// Images are the container images that the package runs by default.
	Images  []string `json:"images,omitempty"`
	Entries []Entry  `json:"entries,omitempty"`
	Actions []Action `json:"actions,omitempty"`
}

// Action describes something that `kpkg run` can ask of an instance.
type Action struct {
	Name    string `json:"name"`
	Summary string `json:"summary,omitempty"`
	// ReadOnly says that it changes no object and runs no step, and so runs outside any transaction.
	ReadOnly bool `json:"readOnly,omitempty"`
}
