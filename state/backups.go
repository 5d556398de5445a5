package state

import "time"

// OpRestore is how summaries, histories and plans show an install, an upgrade or a downgrade that loads a backup. No pending change has it.
const OpRestore Operation = "restore"

// BackupMark notes a backup that was completed.
type BackupMark struct {
	// Time is when it began.
	Time time.Time `json:"time"`
	To   string    `json:"to,omitempty"`
	// Skipped lists the providers in other namespaces whose part of the instance's data the backup lacks.
	Skipped []Key `json:"skipped,omitempty"`
}

// Restore describes a change that loads a backup into an instance.
type Restore struct {
	// Backup is the backup's ID, and From its address.
	Backup string `json:"backup"`
	From   string `json:"from"`
	// Undo is the address of the copy of what the transaction has replaced, if it has made one.
	Undo string `json:"undo,omitempty"`
	// Replaces says that the instance had data before.
	Replaces bool `json:"replaces,omitempty"`
}

// Loaded lists the parts of a backup that a pending change has loaded. They may have been written to since, and so are not loaded again.
type Loaded struct {
	Backup string   `json:"backup"`
	Parts  []string `json:"parts,omitempty"`
}

// Rotation is the journal of a change that renews generated secrets.
type Rotation struct {
	// Old and New hold the values by name.
	Old map[string]string `json:"old,omitempty"`
	New map[string]string `json:"new,omitempty"`
	// Done lists the stages that have ended.
	Done []string `json:"done,omitempty"`
	// Interim names the Secrets that the package has given a stand-in login.
	Interim []string `json:"interim,omitempty"`
	// Unready lists the workloads that were not ready to begin with, and so aren't waited for.
	Unready []ObjectID `json:"unready,omitempty"`
}
