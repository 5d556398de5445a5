package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/pkgformat"
)

// UnreadableError says that one instance's record is damaged, is from a newer kpkg, or is from another namespace.
type UnreadableError struct {
	Key Key
	// Newer says that the record's format is the obstacle.
	Newer bool
	// Moved says that it was saved in another namespace. See [Store.LoadMoved].
	Moved bool
	// cause is nil if only the summary was read.
	cause error
}

func (e *UnreadableError) Error() string {
	subject := fmt.Sprintf("the record of %s in namespace %s", e.Key.Name, e.Key.Namespace)
	arguments := e.Key.Name + " -n " + e.Key.Namespace
	detail := ""
	if e.cause != nil {
		detail = ": " + e.cause.Error()
	}
	if e.Moved {
		return fmt.Sprintf("%s is a copy from another namespace, as a backup tool restores one\nTake up what was restored with `kpkg recover -n %s`", subject, e.Key.Namespace)
	}
	if e.Newer {
		return fmt.Sprintf("%s is from a newer kpkg%s: upgrade kpkg\nOr drop the record with `kpkg forget %s`", subject, detail, arguments)
	}
	return fmt.Sprintf("%s is damaged%s\nRebuild it from the live objects with `kpkg recover %s`, or drop it with `kpkg forget %[3]s`", subject, detail, arguments)
}

func (e *UnreadableError) Unwrap() error { return e.cause }

// Status is how lists show the instance.
func (e *UnreadableError) Status() Status {
	switch {
	case e.Newer:
		return StatusNewer
	case e.Moved:
		return StatusRestored
	}
	return StatusDamaged
}

// Unreadable reports whether an error is the fault of one record, and not of the cluster or the user's permissions.
func Unreadable(err error) bool {
	_, unreadable := errors.AsType[*UnreadableError](err)
	return unreadable
}

// Damaged returns the error for a record that holds what no kpkg would have written.
func Damaged(key Key, cause error) error { return &UnreadableError{Key: key, cause: cause} }

func newerFormatError(key Key, format int) error {
	return &UnreadableError{Key: key, Newer: true, cause: fmt.Errorf("it has format %d, and this kpkg reads up to %d", format, Format)}
}

// Fault returns the [UnreadableError] of a summary whose status is unreadable.
func (s Summary) Fault() error {
	return &UnreadableError{Key: s.Key(), Newer: s.Status == StatusNewer, Moved: s.Status == StatusRestored}
}

// validate checks the invariants that the rest of kpkg relies on.
func (r *Record) validate() error {
	if r.Installed && len(r.Revisions) == 0 {
		return errors.New("it is installed, and has no revision")
	}
	bindings := r.Bindings
	if r.Pending != nil {
		bindings = slices.Concat(bindings, r.Pending.Bindings)
	}
	for _, binding := range bindings {
		if err := binding.Validate(); err != nil {
			return err
		}
	}
	revisions := r.Revisions
	if p := r.Pending; p != nil {
		if err := p.validate(r.Installed); err != nil {
			return fmt.Errorf("its pending change %w", err)
		}
		if p.Target != nil {
			revisions = append(slices.Clone(revisions), *p.Target)
		}
	}
	for _, revision := range revisions {
		if err := validateRelease(revision.Release, revision.Relations); err != nil {
			return fmt.Errorf("revision %d: %w", revision.Number, err)
		}
	}
	return nil
}

func (p *Pending) validate(installed bool) error {
	var needsTarget, needsInstalled bool
	switch p.Operation {
	case OpInstall:
		needsTarget = true
	case OpUpgrade, OpDowngrade, OpReinstall, OpRollback:
		needsTarget, needsInstalled = true, true
	case OpRun, OpBind:
		needsInstalled = true
	case OpRemove, OpPurge:
	default:
		return fmt.Errorf("has the unknown operation %.40q", p.Operation)
	}
	switch {
	case len(p.Members) == 0:
		return errors.New("has no members")
	case needsTarget && p.Target == nil:
		return errors.New("has no target")
	case needsInstalled && !installed:
		return errors.New("is of an instance that isn't installed")
	}
	return nil
}

// validateRelease checks what the resolver parses, as one bad version there would stop every change in the cluster.
func validateRelease(release Release, relations Relations) error {
	versions := slices.Concat([]string{release.Version}, slices.Collect(maps.Values(relations.Provides)))
	for _, declared := range relations.Declared {
		versions = append(versions, cmp.Or(declared, "0"))
	}
	for _, version := range versions {
		if _, err := semver.NewVersion(version); err != nil {
			return fmt.Errorf("%.40q is not a version", version)
		}
	}
	for _, ranges := range []map[string]string{relations.Requires, relations.Recommends, relations.Suggests, relations.Conflicts} {
		for _, text := range ranges {
			if err := pkgformat.ValidateRange(text); err != nil {
				return err
			}
		}
	}
	return pkgformat.ValidateName(release.Package)
}

// valid reports whether a summary can be taken as it is.
func (s Summary) valid() bool {
	known := slices.Contains([]Status{StatusInstalled, StatusRemoved, StatusPending, StatusFailed}, s.Status)
	// After a purge, or a first install that was undone, there is no release.
	noRelease := s.Release.Version == "" && s.Revision == 0 && s.Status != StatusInstalled
	if s.Format > Format || !known {
		return false
	}
	return noRelease || validateRelease(s.Release, s.Relations) == nil
}
