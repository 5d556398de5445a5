package sdk

import "kpkg.dev/kpkg/hooks/protocol"

// Data says what a package's Backup or Restore function is to work on.
type Data struct {
	// Binding is the dependent whose data is meant. If it is nil, all the instance's data is, that of its dependents too.
	Binding *Binding
	// Version is that of the package which saved the data, and Streams names what it saved. Both are set only for Restore.
	Version string
	Streams []string
	// SavedAs is what Binding.Dependent was then. If it differs, the data is to go under the new name all the same.
	SavedAs string
}

// Save runs a command as [Context.Exec] does, and puts its stdout in the backup under a name. The data doesn't pass
// through the program, and --timeout doesn't bound the command. The container must have sh, cat and head. It is for a Backup function.
func (c *Context) Save(name string, target Target, command Command) error {
	exec, err := command.in(target)
	if err != nil {
		return err
	}
	return c.fail(c.send(protocol.Request{Save: &protocol.Stream{Name: name, Exec: exec}}))
}

// Load is the reverse of [Context.Save], for a Restore function: the command reads its own Stdin, and then all that
// was saved under the name. If kpkg is killed, that input ends early, and the function later runs again.
func (c *Context) Load(name string, target Target, command Command) error {
	exec, err := command.in(target)
	if err != nil {
		return err
	}
	return c.send(protocol.Request{Load: &protocol.Stream{Name: name, Exec: exec}})
}
