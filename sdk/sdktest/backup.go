package sdktest

import (
	"cmp"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
)

// Backup is what a package's Backup function has saved.
type Backup struct {
	Version string
	// Dependent is empty for all the instance's data.
	Dependent string
	Streams   []Stream

	// savedAs stays if a test changes Dependent, to restore the data for another.
	savedAs string
}

// Stream is the stdout that [Instance.Exec] gave for a command.
type Stream struct{ Name, Data string }

// Backup saves a dependent's data or, with no name, all the instance's.
func (in *Instance) Backup(dependent string) (Backup, error) {
	in.t.Helper()
	in.backup = &Backup{Version: in.Version, Dependent: dependent, savedAs: dependent}
	binding, scope := in.bindingOrOwn(dependent)
	_, err := in.run(protocol.Start{Entry: protocol.EntryBackup, Binding: binding}, scope)
	return *in.backup, err
}

// Restore loads a backup. [Instance.Exec] sees each stream at the end of its command's Stdin.
func (in *Instance) Restore(backup Backup) error {
	in.t.Helper()
	in.backup = &backup
	described := protocol.Backup{Version: backup.Version, Dependent: cmp.Or(backup.savedAs, backup.Dependent)}
	for _, stream := range backup.Streams {
		described.Streams = append(described.Streams, stream.Name)
	}
	binding, scope := in.bindingOrOwn(backup.Dependent)
	_, err := in.run(protocol.Start{Entry: protocol.EntryRestore, Binding: binding, Backup: &described}, scope)
	return err
}

func (in *Instance) bindingOrOwn(dependent string) (*sdk.Binding, scope) {
	if dependent == "" {
		return nil, actionScope
	}
	return in.known(sdk.Binding{Dependent: dependent}), bindingScope(dependent)
}

func (b *Backup) index(name string) int {
	return slices.IndexFunc(b.Streams, func(stream Stream) bool { return stream.Name == name })
}

func (h *host) save(call protocol.Stream) error {
	backup := h.in.backup
	if backup.index(call.Name) >= 0 {
		return fmt.Errorf("the program saved the stream %s twice", call.Name)
	}
	output, err := h.exec(call.Exec)
	if err == nil {
		backup.Streams = append(backup.Streams, Stream{call.Name, output.Text})
	}
	return err
}

func (h *host) load(call protocol.Stream) error {
	i := h.in.backup.index(call.Name)
	if i < 0 {
		return failure(protocol.CodeNotFound, "the backup has no stream %s", call.Name)
	}
	call.Exec.Stdin += h.in.backup.Streams[i].Data
	_, err := h.exec(call.Exec)
	return err
}
