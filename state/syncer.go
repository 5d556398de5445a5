package state

// Syncer identifies the file that keeps an instance. It is zero for one that was installed by hand.
type Syncer struct {
	ID string `json:"id"`
	// File is the file's base name, unless the file gives itself a name.
	File string `json:"file,omitempty"`
	// Namespace is the command's, if the instance is there because the file names none.
	Namespace string `json:"namespace,omitempty"`
}
