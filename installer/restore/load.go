package restore

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/backup"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

const noReturn = "it has begun to load a backup"

// load is the [txn.Procedure] of one instance.
type load struct {
	restorer *Restorer
	change   *txn.Change
	// part is nil for a provider that was there already.
	part *part
	// bindings holds, by dependent, the data that is loaded for it.
	bindings map[string]transfer
	// gone holds the marks from [load.findGoneData].
	gone []string
	// replaces says that the instance has data which is overwritten.
	replaces bool
	// planned holds the objects that the program made when it last ran, as it first does for the plan.
	planned []*object.Object
}

func (l *load) isWhole() bool { return l.part != nil && l.part.whole }

// Declare implements [txn.Procedure].
func (l *load) Declare(pending, earlier *state.Pending) {
	id := l.restorer.Contents.ID
	pending.Loaded = state.Loaded{Backup: id, Parts: slices.Clone(l.gone)}
	if earlier != nil && earlier.Loaded.Backup == id {
		pending.Loaded = earlier.Loaded
	}
	if l.part == nil {
		return
	}
	pending.Restore = &state.Restore{Backup: id, From: l.restorer.Address}
	if l.hasBegun() {
		pending.Restore.Undo, pending.Restore.Replaces = earlier.Restore.Undo, earlier.Restore.Replaces
	}
}

// Preparations implements [txn.Procedure]. No data is loaded anywhere until every app has stopped, and has been saved.
func (l *load) Preparations() []func(context.Context, txn.Stage) error {
	return []func(context.Context, txn.Stage) error{l.stopUnlessServer, l.begin, l.stopServerIfStale, l.fillPresentClaims}
}

// stopUnlessServer leaves running an instance with backup code, which needs its pods.
func (l *load) stopUnlessServer(ctx context.Context, stage txn.Stage) error {
	if !l.isWhole() || l.part.HasCode() {
		return nil
	}
	if err := l.checkClaimsAreFree(ctx); err != nil {
		return err
	}
	return l.stop(ctx, stage)
}

func (l *load) begin(ctx context.Context, stage txn.Stage) (err error) {
	if l.part == nil {
		return nil
	}
	undo := ""
	if !stage.Planning() {
		undo, err = l.restorer.saveUndo(ctx)
	}
	if err != nil {
		return err
	}
	return stage.Journal().Update(ctx, func(record *state.Record) {
		pending := record.Pending
		pending.NoReturn, pending.Restore.Undo, pending.Restore.Replaces = noReturn, undo, l.replaces
		record.Held = record.Held || l.part.Held && !record.Installed
	})
}

// stopServerIfStale restarts the pods of an instance with backup code if they hold other secrets, or use data that is about to be replaced.
func (l *load) stopServerIfStale(ctx context.Context, stage txn.Stage) error {
	if !l.isWhole() || !l.part.HasCode() || l.change.Current == nil {
		return nil
	}
	_, replaced, err := l.secrets(ctx)
	if err != nil || len(replaced)+len(l.change.Current.Output.Bound) == 0 {
		return err
	}
	return l.stop(ctx, stage)
}

// stop deletes the workloads, which the program then makes again. Scaled down, they would start their old pods on the restored data.
func (l *load) stop(ctx context.Context, stage txn.Stage) error {
	c := l.change
	ids, err := c.InstalledIDs()
	if err != nil {
		return err
	}
	ids = slices.DeleteFunc(collect.Union(ids, stage.Journal().Pending().Touched), func(id object.ID) bool { return !isStopped(id) })
	targets := cluster.LocateReachable(ctx, l.restorer.Saver.Client, c.Scope, ids)
	found, err := stage.Backend().Lookup(ctx, targets)
	var running []object.Live
	for _, target := range targets {
		if live := found[target.ID()].Object; live != nil && c.Owns(live) && !object.RunsOnce(live) {
			running = append(running, object.Live{Target: target, Object: live})
		}
	}
	if err != nil || len(running) == 0 {
		return err
	}
	if err := cluster.MustOwnNoData(ctx, l.restorer.Saver.Client, running...); err != nil {
		return err
	}
	stage.Backend().Work("stop its pods until the data is loaded")
	return stage.Backend().Delete(ctx, running, true)
}

func isStopped(id object.ID) bool {
	return slices.Contains(object.WorkloadKinds, object.KindOf(id)) && !object.IsJob(id)
}

// Perform implements [txn.Procedure].
func (l *load) Perform(ctx context.Context, stage txn.Stage) error {
	if err := l.bringSecrets(ctx, stage); err != nil {
		return err
	}
	if err := l.install(ctx, stage); err != nil {
		return err
	}
	if l.restorer.Proof {
		stage.Result().Notes = nil // they tell how to reach what is about to be deleted
	}
	if l.isWhole() && l.part.HasCode() {
		if err := l.runCode(ctx, stage, "", l.part, l.part.Whole.Streams); err != nil {
			return err
		}
	}
	if l.isWhole() {
		stage.Server().Remake = true
	}
	for _, dependent := range slices.Sorted(maps.Keys(l.bindings)) {
		moving := l.bindings[dependent]
		if _, err := stage.Server().Bind(ctx, moving.to); err != nil {
			return err
		}
		if err := l.runCode(ctx, stage, dependent, moving.from, moving.from.Bindings[moving.savedAs]); err != nil {
			return fmt.Errorf("loading the data of %s: %w", moving.to, err)
		}
	}
	return nil
}

// install runs the program, if the instance gets a revision, and waits until its objects are ready.
func (l *load) install(ctx context.Context, stage txn.Stage) error {
	c, front := l.change, &frontBackend{Backend: stage.Backend(), load: l, stage: stage}
	if c.Target == nil {
		if err := stage.RestoreInstalled(ctx, stage.Journal().Touched().Has); err != nil {
			return err
		}
		return front.Await(ctx, cluster.Readiness(stage.Result().Objects.Items()))
	}
	call := stage.InstallCall()
	if l.isWhole() && !l.part.HasCode() && !c.Target.Declarative() {
		// The data that the program finds is the backup's, and so needs no upgrade from what was installed.
		call.Start, call.Exports = protocol.Start{Entry: protocol.EntryInstall}, l.part.Whole.Exports
	}
	if err := l.bringSteps(ctx, stage); err != nil {
		return err
	}
	if err := l.bringObjects(ctx, stage.Backend()); err != nil {
		return err
	}
	err := stage.Install(ctx, front, call)
	l.planned = nil
	made := &stage.Result().Objects
	for _, item := range made.Items() {
		if front.leavesOutItem(item) {
			made.Remove(item.ID())
		} else {
			l.planned = append(l.planned, item.Manifest)
		}
	}
	if err != nil {
		return err
	}
	if err := l.fillRemainingClaims(ctx, front); err != nil {
		return err
	}
	return front.Await(ctx, cluster.Readiness(stage.Result().Objects.Items()))
}

// isLoaded reports whether this run, or one that it resumes, has loaded a part of the backup.
func isLoaded(stage txn.Stage, name string) bool {
	return slices.Contains(stage.Journal().Pending().Loaded.Parts, name)
}

func markLoaded(ctx context.Context, stage txn.Stage, name string) error {
	return stage.Journal().Update(ctx, func(record *state.Record) {
		record.Pending.Loaded.Parts = append(record.Pending.Loaded.Parts, name)
	})
}

// runCode has the package load a dependent's data or, with no name, all of its own.
func (l *load) runCode(ctx context.Context, stage txn.Stage, dependent string, saved *part, streams []backup.Stream) error {
	mark, moving := "data/"+dependent, l.bindings[dependent]
	if isLoaded(stage, mark) {
		return nil
	}
	stage.Backend().Work(fmt.Sprintf("load the data of %s (%s)", cmp.Or(moving.to.String(), "the whole instance"), message.Size(backup.Size(streams))))
	start := protocol.Start{Entry: protocol.EntryRestore, Backup: &protocol.Backup{Version: saved.Release.Version, Dependent: moving.savedAs}}
	for _, stream := range streams {
		start.Backup.Streams = append(start.Backup.Streams, stream.Name)
	}
	touched := stage.Journal().Touched()
	made, err := stage.Run(ctx, dependent, start, func(name string, run func(cluster.Streams) error) error {
		i := slices.Index(start.Backup.Streams, name)
		if i < 0 {
			return &protocol.Error{Code: protocol.CodeNotFound, Message: fmt.Sprintf("the backup has no stream %s, but only: %s", name, strings.Join(start.Backup.Streams, ", "))}
		}
		if stage.Planning() {
			return run(cluster.Streams{})
		}
		l.restorer.turn.Lock()
		defer l.restorer.turn.Unlock()
		return l.read(streams[i], backup.Label(name, moving.to.String()), func(in io.Reader) error { return run(cluster.Streams{In: in}) })
	})
	if err != nil {
		return err
	}
	result := stage.Result()
	result.Notes = append(result.Notes, made.Notes...)
	if err := markLoaded(ctx, stage, mark); err != nil {
		return err
	}
	written := stage.Journal().Touched().Difference(touched)
	return stage.Reapply(ctx, result.Output(), func(id object.ID) bool { return made.Objects.Has(id) || written.Has(id) })
}

// read gives a stream to use, and shows its progress.
func (l *load) read(stream backup.Stream, label string, use func(io.Reader) error) error {
	return l.restorer.Archive.Read(stream.Entry, func(in io.Reader) error {
		meter := l.restorer.Saver.Report.Meter(l.change.Key.Name, "load "+label, stream.Size)
		err := use(io.TeeReader(in, meter))
		meter.End(err)
		return err
	})
}
