// Package sdk is what a kpkg package's program is written with.
//
// A program hands its lifecycle functions to [Main]. They reach the cluster only
// through their [Context], whose methods ask kpkg for effects. kpkg runs a function
// twice, to plan and then for real, and again after an interruption: so it must be
// safe to repeat, and work that is not belongs in a [Context.Step].
//
// # Settings
//
// The config struct becomes a JSON Schema, by these tags:
//
//	json:"name"        the setting's name
//	doc:"text"         what it is for
//	default:"1"        text for a string, JSON for the rest
//	required:"true"    the user must set it
//	enum:"a,b"         the allowed values
//	min:"1" max:"9"    the range of a number, or the length of the rest
//	pattern:"^[a-z]+$" a regular expression for a string
//	secret:"true"      never shown
//	secretName:"true"  names a Secret that the user gives to the package
//	chart:"name"       on [ChartValues]: the chart whose values it holds
package sdk

import (
	"errors"
	"fmt"
	"os"
	"reflect"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/internal/schema"
	"kpkg.dev/kpkg/sdk/internal/wire"
)

// Package is a program's lifecycle. C is its config struct. Only Install is required.
type Package[C any] struct {
	// Images are the container images that the package runs by default.
	Images []string
	// Install applies every object of the instance; kpkg prunes those that it no longer applies.
	Install func(*Context, C) error
	// Upgrade runs instead of Install for a new version or config. It defaults to Install.
	Upgrade func(*Context, C) error
	// Uninstall runs before kpkg deletes the objects.
	Uninstall func(*Context, C) error
	// Undo takes back one step, or returns [ErrUnhandled].
	Undo func(*Context, C, UndoStep) error
	// Check tests that the application really works.
	Check   func(*Context, C) error
	Actions []Action[C]
	// Bind and Unbind run in a provider when a dependent arrives or leaves.
	Bind, Unbind func(*Context, C, Binding) error
	// Backup saves data with [Context.Save], and Restore replaces it with [Context.Load]. A package
	// has both or neither. With neither, kpkg copies the files of the instance's claims.
	Backup, Restore func(*Context, C, Data) error
	// Rotate tells the application of new values for generated secrets. Without it, kpkg only replaces them and restarts the pods.
	Rotate func(*Context, C, Rotation) error
}

// Action is something that a user can ask for with `kpkg run`.
type Action[C any] struct {
	Name    string
	Summary string
	// ReadOnly has the action run with no plan, question, lock or history. Like a check, it may read, run
	// commands, send requests and run Jobs, and must change no data by them. Its notes are its output.
	// It can't apply what a Job mounts: give [Context.Job] the Job's Object alone.
	ReadOnly bool
	Run      func(c *Context, config C, args []string) error
}

// Binding tells a provider which dependent it serves.
type Binding = protocol.Binding

// Files is a setting that holds a folder: contents by slash-separated path.
type Files map[string][]byte

// Paths returns the files' paths in order.
func (f Files) Paths() []string { return codec.SortedKeys(f) }

// Main serves one run of the program, and exits. From its start, os.Stdout is the program's log.
func Main[C any](p Package[C]) {
	const startHeap, workingHeap, copiesOfConfig = 128 << 20, 32 << 20, 12
	deferFirstCollection(startHeap)
	out := os.Stdout
	os.Stdout = os.Stderr
	host, start, err := wire.Open(os.Stdin, out)
	if err == nil {
		deferFirstCollection(min(workingHeap+copiesOfConfig*len(start.Config), 2*startHeap))
		err = p.serve(host, start)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "this is a kpkg package's program, to be run by kpkg:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func init() {
	type server interface {
		serve(wire.Host, protocol.Start) error
	}
	wire.Serve = func(program any, host wire.Host, start protocol.Start) error {
		return program.(server).serve(host, start)
	}
}

// serve runs one entry point and tells the host how it went.
func (p Package[C]) serve(host wire.Host, start protocol.Start) (err error) {
	defer func() {
		if r := recover(); r != nil && r != (unforeseen{}) {
			panic(r)
		}
	}()
	var done protocol.Done
	switch {
	case start.Protocol != protocol.Version:
		err = fmt.Errorf("the package speaks protocol %d and kpkg speaks %d: rebuild the package with this kpkg", protocol.Version, start.Protocol)
	case p.Install == nil:
		err = errors.New("the package has no Install function")
	case start.Entry == protocol.EntryDescribe:
		done.Description, err = p.describe()
	default:
		c := newContext(host, start)
		if err = p.run(c, &start); err == nil {
			err = c.failure
		}
	}
	if start.Entry == protocol.EntryUndo && errors.Is(err, ErrUnhandled) {
		done.Unhandled = true
	} else if err != nil {
		if done.Error = err.Error(); done.Error == "" {
			done.Error = "the program failed and gave no reason"
		}
	}
	_, err = host.Call(protocol.Request{Done: &done})
	return err
}

func (p *Package[C]) run(c *Context, start *protocol.Start) error {
	var config C
	if err := decodeIfSet(start.Config, &config); err != nil {
		return fmt.Errorf("read the settings: %w", err)
	}
	// Entry points of one signature share a call, as each copy of the config adds to every program's size.
	var (
		plainCode   func(*Context, C) error
		bindingCode func(*Context, C, Binding) error
		dataCode    func(*Context, C, Data) error
	)
	switch start.Entry {
	case protocol.EntryInstall, protocol.EntryUpgrade:
		plainCode = p.Install
		if start.Entry == protocol.EntryUpgrade && p.Upgrade != nil {
			plainCode = p.Upgrade
		}
	case protocol.EntryUninstall:
		plainCode = p.Uninstall
	case protocol.EntryCheck:
		plainCode = p.Check
	case protocol.EntryBind:
		bindingCode = p.Bind
	case protocol.EntryUnbind:
		bindingCode = p.Unbind
	case protocol.EntryBackup:
		dataCode = p.Backup
	case protocol.EntryRestore:
		dataCode = p.Restore
	}
	switch entry := start.Entry; {
	case plainCode != nil:
		return plainCode(c, config)
	case entry == protocol.EntryUndo && p.Undo == nil:
		return ErrUnhandled
	case entry == protocol.EntryUndo && start.Step != nil:
		step := start.Step
		return p.Undo(c, config, UndoStep{Name: step.Name, Finished: step.Finished, RollbackTo: start.RollbackTo, result: step.Result})
	case bindingCode != nil && start.Binding != nil:
		return bindingCode(c, config, *start.Binding)
	case dataCode != nil:
		data := Data{Binding: start.Binding}
		if start.Backup != nil {
			data.Version, data.Streams, data.SavedAs = start.Backup.Version, start.Backup.Streams, start.Backup.Dependent
		}
		return dataCode(c, config, data)
	case entry == protocol.EntryRotate && p.Rotate != nil && start.Rotation != nil:
		return p.Rotate(c, config, Rotation{Phase: start.Rotation.Phase, Binding: start.Binding, Secrets: start.Rotation.Secrets})
	case entry == protocol.EntryAction && start.Action != nil:
		for _, action := range p.Actions {
			if action.Name == start.Action.Name {
				return action.Run(c, config, start.Action.Args)
			}
		}
		return fmt.Errorf("the package has no action %q", start.Action.Name)
	default:
		return fmt.Errorf("the package has no code for %q", entry)
	}
}

func (p Package[C]) describe() (*protocol.Description, error) {
	settings, err := schema.Of(reflect.TypeFor[C](), reflect.TypeFor[Files]())
	if err != nil {
		return nil, err
	}
	d := &protocol.Description{Protocol: protocol.Version, Schema: settings, Images: p.Images}
	for _, offer := range []struct {
		entry   protocol.Entry
		handled bool
	}{
		{protocol.EntryInstall, true}, {protocol.EntryUpgrade, true}, {protocol.EntryUninstall, p.Uninstall != nil},
		{protocol.EntryUndo, p.Undo != nil}, {protocol.EntryBind, p.Bind != nil}, {protocol.EntryUnbind, p.Unbind != nil},
		{protocol.EntryCheck, p.Check != nil}, {protocol.EntryAction, len(p.Actions) > 0},
		{protocol.EntryBackup, p.Backup != nil}, {protocol.EntryRestore, p.Restore != nil}, {protocol.EntryRotate, p.Rotate != nil},
	} {
		if offer.handled {
			d.Entries = append(d.Entries, offer.entry)
		}
	}
	named := map[string]bool{}
	for _, action := range p.Actions {
		if action.Name == "" || action.Run == nil || named[action.Name] {
			return nil, fmt.Errorf("the action %q needs a name of its own and a Run function", action.Name)
		}
		named[action.Name] = true
		d.Actions = append(d.Actions, protocol.Action{Name: action.Name, Summary: action.Summary, ReadOnly: action.ReadOnly})
	}
	return d, nil
}

func decodeIfSet(data []byte, into any) error {
	if len(data) == 0 {
		return nil
	}
	return codec.Unmarshal(data, into)
}
