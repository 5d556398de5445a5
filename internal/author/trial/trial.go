// Package trial takes a package through its life on a cluster, in a namespace that it then deletes.
package trial

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Outcome says how a stage ended.
type Outcome string

// The outcomes.
const (
	Passed Outcome = "passed"
	Failed Outcome = "failed"
	// Skipped is for a stage that had nothing to test.
	Skipped Outcome = "skipped"
	// NotRun is for a check that couldn't reach the app. The test goes on, but doesn't pass.
	NotRun Outcome = "notRun"
)

// Stage is one thing that was tested.
type Stage struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`
}

// Release is a package with the values to install it with.
type Release struct {
	*registry.Package
	Settings instance.Settings
}

// Trial is one test of one package.
type Trial struct {
	// Installer should be disposable: see [installer.Options].
	Installer *installer.Installer
	Cluster   *kube.Cluster
	// Namespace must not exist.
	Namespace string
	Subject   Release
	// Previous has no package if there is nothing to upgrade from. NoPrevious then says why.
	Previous   Release
	NoPrevious string
	// Report is told of each stage as it ends.
	Report func(Stage)

	// unchecked is why the last of the subject's checks to come to no verdict did so.
	unchecked string
	footprint
}

// Run goes through the stages until one fails. It then cleans up, even if ctx has ended.
func (t *Trial) Run(ctx context.Context) error {
	if err := t.checkRoom(ctx); err != nil {
		return err
	}
	err := t.stages(ctx)
	if failure := t.cleanUp(context.WithoutCancel(ctx)); failure != nil {
		return errors.Join(err, t.end("clean-up", "", failure))
	}
	if err == nil && t.unchecked != "" {
		return fmt.Errorf("nothing failed, but the test is incomplete: %s\nRun it on a cluster whose API server can reach pods or kubelets", t.unchecked)
	}
	return err
}

func (t *Trial) stages(ctx context.Context) error {
	err := t.install(ctx, t.Subject)
	if check, ok := errors.AsType[*txn.CheckError](err); ok && check.Instance == t.key() {
		return t.end("check", "", err)
	}
	if err := t.end("install", t.Subject.FullVersion(), err); err != nil {
		return err
	}
	// The check is the last part of every install.
	switch {
	case t.unchecked != "":
		t.Report(Stage{"check", NotRun, t.unchecked})
	case t.Subject.Handles("check"):
		t.Report(Stage{"check", Passed, "the package finds that it works"})
	default:
		t.Report(Stage{"check", Skipped, "the package has no check"})
	}
	if err := t.end("install again", "no writes", t.installAgain(ctx)); err != nil {
		return err
	}
	if t.Subject.SeveralInstances {
		if err := t.end("second", "another instance would fit beside it", t.planSecond(ctx)); err != nil {
			return err
		}
	}
	if t.Previous.Package == nil {
		t.Report(Stage{"upgrade", Skipped, t.NoPrevious})
	} else {
		if err := t.remove(ctx); err != nil {
			return t.end("remove", "", err)
		}
		if err := t.end("upgrade", "from "+t.Previous.FullVersion(), t.upgrade(ctx)); err != nil {
			return err
		}
	}
	return t.end("remove", "nothing left", t.remove(ctx))
}

// end reports a stage, and returns its error.
func (t *Trial) end(name, success string, err error) error {
	if err != nil {
		t.Report(Stage{name, Failed, err.Error()})
	} else {
		t.Report(Stage{name, Passed, success})
	}
	return err
}

func (t *Trial) place() installed.Place {
	return installed.Place{Namespace: t.Namespace, Explicit: true}
}

func (t *Trial) key() state.Key {
	return instance.KeyFor(t.Subject.Manifest, t.Namespace, t.Subject.Name)
}

func (t *Trial) planInstall(ctx context.Context, release Release) (*plan.Plan, error) {
	request := choose.InstallRequest{Spec: repoindex.Spec{Kind: repoindex.SpecName, Location: release.Name}, Package: release.Package}
	return t.Installer.Install(ctx, t.place(), []choose.InstallRequest{request}, release.Settings)
}

func (t *Trial) install(ctx context.Context, release Release) error {
	for {
		p, err := t.planInstall(ctx, release)
		if err != nil {
			return err
		}
		if err := t.execute(ctx, p); err != nil || len(p.Routes) == 0 {
			return err
		}
	}
}

// installAgain fails if the same input would change anything.
func (t *Trial) installAgain(ctx context.Context) error {
	p, err := t.planInstall(ctx, t.Subject)
	if err != nil {
		return err
	}
	if len(p.Changes) == 0 {
		return t.execute(ctx, p)
	}
	lines := p.Problems
	for _, change := range p.Changes {
		for _, obj := range change.Objects {
			if obj.Action != ssa.Unchanged {
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s: %s %s\n%s", change.Name, obj.Action, obj.ObjectID, obj.Diff())))
			}
		}
		for _, work := range change.Work {
			lines = append(lines, change.Name+": "+work)
		}
	}
	return fmt.Errorf("installing it again with the same values would write:\n%s\n"+
		"A program must give the same objects and step names each time: look for times, random values, the order of a map, and reads of what has changed meanwhile", listing(lines))
}

func (t *Trial) upgrade(ctx context.Context) error {
	if err := t.install(ctx, t.Previous); err != nil {
		return fmt.Errorf("the previous release, %s, doesn't install: %w\nGive it values of its own with --previous-values, name another with --previous, or add --no-upgrade", t.Previous.FullVersion(), err)
	}
	if err := t.install(ctx, t.Subject); err != nil {
		return fmt.Errorf("upgrading from %s: %w", t.Previous.FullVersion(), err)
	}
	return nil
}

// remove does as a user would: it removes the instance, then purges its data, and then its dependencies.
func (t *Trial) remove(ctx context.Context) error {
	own := []state.Key{t.key()}
	for _, purge := range []bool{false, true} {
		if err := t.removeKeys(ctx, own, purge); err != nil {
			return err
		}
	}
	if err := t.removeKeys(ctx, t.instances, true); err != nil {
		return err
	}
	return t.awaitVacant(ctx)
}

func (t *Trial) removeKeys(ctx context.Context, keys []state.Key, purge bool) error {
	p, err := t.Installer.RemoveKeys(ctx, t.place(), keys, purge)
	if err != nil {
		return err
	}
	return t.execute(ctx, p)
}

func listing(lines []string) string {
	const most = 20
	if len(lines) > most {
		lines = append(lines[:most:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return "  " + strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  ")
}
