package backup

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/apply"
	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/installer/claimfiles"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/program"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

// Saver makes backups. Its caller holds the instances' locks.
type Saver struct {
	Store    *instance.Store
	Client   cluster.Client
	Programs program.Loader
	Report   event.Reporter
	// Timeout bounds each wait, but no copy.
	Timeout time.Duration
	// HelperImage is that of the pods which copy claims. Empty is the default.
	HelperImage string
}

// Copier returns what copies the claims of a namespace.
func (s Saver) Copier(namespace string) claimfiles.Copier {
	return claimfiles.Copier{Client: s.Client, Namespace: namespace, Image: s.HelperImage, Timeout: s.Timeout}
}

// Save writes the installed revisions of a selection, with their data. Of contents, it fills in all but Namespace and Schedules.
func (s Saver) Save(ctx context.Context, to *archive.Writer, selection Selection, contents *Contents) error {
	contents.Format, contents.ID, contents.Time = firstFormat, rand.Text(), time.Now().UTC().Truncate(time.Second)
	// What can be refused comes before what takes long.
	for _, subject := range selection {
		saved, err := s.describe(ctx, to, subject)
		if err != nil {
			return fmt.Errorf("%s: %w", subject.Key.Name, err)
		}
		contents.Instances = append(contents.Instances, saved)
		if saved.crossesNamespaces() {
			contents.Format = sharedFormat
		}
	}
	for i, subject := range selection {
		if err := s.saveData(ctx, to, subject, contents.Instances[i]); err != nil {
			return fmt.Errorf("%s: %w", subject.Key.Name, err)
		}
	}
	encoded, err := json.Marshal(contents)
	if err != nil {
		return err
	}
	if len(encoded) > maxContentsBytes {
		return fmt.Errorf("the settings and Secrets of these instances take more than the limit of %d MiB: back them up in parts", maxContentsBytes>>20)
	}
	return to.AddBytes(contentsEntry, encoded)
}

// describe saves all of an instance but its data.
func (s Saver) describe(ctx context.Context, to *archive.Writer, subject *Subject) (_ *Instance, err error) {
	current := subject.Current
	saved := &Instance{
		Key: subject.Key, Namespace: subject.Namespace, Reason: subject.Record.Reason, Held: subject.Record.Held,
		Release: current.Release, Relations: current.Relations, Input: current.Input,
	}
	saved.Secrets, err = s.generatedSecrets(ctx, subject)
	if err != nil {
		return nil, err
	}
	for _, binding := range subject.Record.Bindings {
		if subject.Whole || slices.Contains(subject.Dependents, binding.Dependent) {
			saved.Served = append(saved.Served, binding.Release())
		}
	}
	if subject.Shared {
		// Whoever gets this backup is to learn nothing of the provider but its version.
		saved.Shared, saved.Relations, saved.Input = true, state.Relations{}, state.Input{Metadata: current.Input.Metadata}
		return saved, nil
	}
	if err := s.savePackage(ctx, to, subject, saved); err != nil {
		return nil, err
	}
	if subject.Whole {
		saved.Whole = &Whole{Exports: current.Output.Exports, Skipped: subject.Skipped}
		for _, binding := range subject.Record.Bindings {
			saved.Whole.Dependents = append(saved.Whole.Dependents, binding.Dependent)
		}
		saved.Whole.Steps, err = s.doneSteps(ctx, subject)
	}
	if err != nil {
		return nil, err
	}
	return saved, s.saveObjects(ctx, subject, saved)
}

// savePackage goes on without a package that is out of reach, unless its code is needed: the data matters more.
func (s Saver) savePackage(ctx context.Context, to *archive.Writer, subject *Subject, saved *Instance) error {
	pkg, err := s.Programs.Find(ctx, subject.Current)
	var data []byte
	if err == nil {
		data, err = pkg.Archive(ctx)
	}
	switch {
	case err != nil && (saved.HasCode() || ctx.Err() != nil):
		return err
	case err == nil && pkg.Handles(string(protocol.EntryBackup)) && !saved.HasCode():
		return fmt.Errorf("its release, %s, has no backup code, and %s has\nRun `kpkg upgrade %s%s` first", subject.Current.FullVersion(), pkg.FullVersion(), subject.Key.Name, subject.Key.NamespaceFlag())
	case data == nil || pkg.Version != saved.Release.Version:
		s.Report.Warn(subject.Key.Name, fmt.Sprintf("its package can't be had from %s, so the backup lacks it, and a restore will need it from there or with --from", saved.Release.Origin))
		return nil
	}
	saved.ImageMap = pkg.ImageMap
	return to.AddBytes(saved.PackageEntry(), data)
}

// generatedSecrets leaves out those of dependents whose data isn't saved.
func (s Saver) generatedSecrets(ctx context.Context, subject *Subject) (map[string]string, error) {
	recovered, lost, err := subject.RecoverSecrets(ctx, s.Client)
	if err != nil {
		return nil, err
	}
	if len(lost) > 0 {
		return nil, &secret.LostError{Key: subject.Key, Specs: lost}
	}
	values, err := subject.Secrets.Stored(ctx)
	if err != nil {
		return nil, err
	}
	known, _ := subject.Secrets.Known()
	for _, name := range recovered {
		values[name] = known[subject.Secrets.Reference(name)]
	}
	maps.DeleteFunc(values, func(name, _ string) bool {
		dependent, ofBinding := secret.DependentOf(name)
		if !ofBinding {
			return subject.Shared
		}
		return !subject.Whole && !slices.Contains(subject.Dependents, dependent)
	})
	return values, nil
}

func (s Saver) doneSteps(ctx context.Context, subject *Subject) ([]state.Step, error) {
	data, err := s.Store.BoundData(ctx, &subject.Instance)
	return slices.DeleteFunc(slices.Clone(subject.Record.Steps), func(step state.Step) bool {
		return step.Scope == state.ScopeRun || step.UndoOwed || !step.Done(data)
	}), err
}

func (s Saver) saveData(ctx context.Context, to *archive.Writer, subject *Subject, saved *Instance) (err error) {
	if !saved.HasCode() {
		saved.Whole.Claims, err = s.saveClaims(ctx, to, subject)
		return err
	}
	saved.Bindings = map[string][]Stream{}
	for _, dependent := range subject.Dependents {
		saved.Bindings[dependent], err = s.runCode(ctx, to, subject, dependent)
		if err != nil {
			return fmt.Errorf("saving the data of %s: %w", dependent, err)
		}
	}
	if subject.Whole {
		saved.Whole.Streams, err = s.runCode(ctx, to, subject, "")
	}
	return err
}

// runCode has the package save a dependent's data or, with no name, all of its own.
func (s Saver) runCode(ctx context.Context, to *archive.Writer, subject *Subject, dependent string) ([]Stream, error) {
	record, err := subject.Record.Clone()
	if err != nil {
		return nil, err
	}
	record.Pending = &state.Pending{Operation: state.OpRun}
	journal, kinds, current := instance.NewMemoryJournal(record), cluster.NewKinds(s.Client), subject.Current
	backend := apply.New(apply.Config{
		Instance: &subject.Instance, Release: current, Journal: journal, Client: s.Client, Kinds: kinds, Report: s.Report, Timeout: s.Timeout,
	})
	runner := effects.Runner{
		Instance: &subject.Instance, Journal: journal, Backend: readingBackend{backend}, Cluster: kinds, Programs: s.Programs,
		Providers: binding.Stored{Store: s.Store, Instance: &subject.Instance}, Redactor: s.Store.Redactor,
	}
	call := effects.Call{Release: current, Start: protocol.Start{Entry: protocol.EntryBackup}, Steps: state.ScopeRun, Exports: current.Output.Exports}
	folder := path.Join("data", subject.Key.Name, "all")
	label := ""
	if dependent != "" {
		label = record.Binding(dependent).String()
		call.Start.Binding, call.Steps = subject.Served(*record.Binding(dependent)), state.BindingScope(dependent)
		folder = path.Join("data", subject.Key.Name, "for", dependent)
	}
	streams := []Stream{}
	call.Archive = func(name string, run func(cluster.Streams) error) error {
		stream := Stream{Name: name, Entry: folder + "/" + name}
		err := s.add(to, subject, &stream, Label(name, label), func(out io.Writer) error { return run(cluster.Streams{Out: out}) })
		streams = append(streams, stream)
		return err
	}
	made, err := runner.Run(ctx, call)
	for _, note := range made.Notes {
		s.Report.Warn(subject.Key.Name, note)
	}
	return streams, err
}

// Label names, for the user, a stream of a dependent or of the instance itself.
func Label(stream, dependent string) string {
	if dependent == "" {
		return stream
	}
	return stream + " for " + dependent
}

// add has fill write a stream, and sets its size.
func (s Saver) add(to *archive.Writer, subject *Subject, stream *Stream, label string, fill func(io.Writer) error) error {
	meter := s.Report.Meter(subject.Key.Name, "save "+label, 0)
	err := to.Add(stream.Entry, func(out io.Writer) error { return fill(io.MultiWriter(out, meter)) })
	stream.Size = meter.End(err)
	return err
}

// readingBackend is for backup code, whose only way to write would be to ask for a new secret.
type readingBackend struct{ effects.Backend }

func (readingBackend) StoreSecret(_ context.Context, name string, recovered bool) error {
	if recovered {
		return nil
	}
	return fmt.Errorf("the backup code asks for the secret %s, which the instance has never generated", name)
}
