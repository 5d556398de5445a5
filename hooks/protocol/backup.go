package protocol

// Backup describes what a restore is to load.
type Backup struct {
	// Version is that of the package which saved it.
	Version string `json:"version"`
	// Streams names what was saved, in order.
	Streams []string `json:"streams,omitempty"`
	// Dependent is what [Binding.Dependent] was when one dependent's data was saved. It is another now if that has changed namespaces.
	Dependent string `json:"dependent,omitempty"`
}

// Stream runs a command whose stdout goes into a backup, or whose stdin comes from one, after the
// Exec's own Stdin. The data never passes through the program. The container must have sh, cat and head.
type Stream struct {
	// Name has up to 100 letters, digits and "-._".
	Name string `json:"name"`
	Exec Exec   `json:"exec"`
}
