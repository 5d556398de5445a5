package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/apply"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/https"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/prune"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

// cleanUpTimeout bounds the deletion of a check's Jobs, which goes on after a cancellation.
const cleanUpTimeout = 10 * time.Second

var (
	// ErrCheckWrites says that a check was stopped before a Job, as [Options.RunJobs] is not set.
	ErrCheckWrites  = errors.New("it has to write")
	errNoPermission = errors.New("you lack the right")
)

// HasCheck reports whether the instance's package can say if the app works.
func (i *Inspection) HasCheck() bool {
	return i.subject != nil && (i.subject.inst.Current.Handles(protocol.EntryCheck) || len(i.subject.certificates()) > 0)
}

// certificates returns those of the instance's routes. One that isn't ready fails the check, as the site is then no use.
func (s *subject) certificates() []object.Item {
	return slices.DeleteFunc(slices.Clone(s.objects.Items()), func(item object.Item) bool { return !cluster.IsServedCertificate(item.Manifest) })
}

// Check runs the package's check, and deletes any Jobs that it was let run. The verdict is empty if it passes.
// The error is for a check that couldn't be run to its end.
func (i *Inspection) Check(ctx context.Context) (verdict string, err error) {
	s := i.subject
	current, redactor := s.inst.Current, s.in.Store.Redactor
	if _, err := s.in.Programs.Load(ctx, current); err != nil {
		return "", redactor.Error(err)
	}
	config, err := s.backendConfig()
	if err != nil {
		return "", err
	}
	base := apply.New(config)
	for _, certificate := range s.certificates() {
		fault, err := https.Fault(ctx, base, certificate.Target)
		if fault != "" || err != nil {
			return redactor.Clean(fault), redactor.Error(err)
		}
	}
	if !current.Handles(protocol.EntryCheck) {
		return "", nil
	}
	backend := checkBackend{Backend: base.ForCheck(), access: s.in.Client, runJobs: s.in.Options.RunJobs}
	start := protocol.Start{Entry: protocol.EntryCheck, Verifying: true}
	call := effects.Call{Release: current, Start: start, Steps: state.ScopeRun, Exports: current.Output.Exports}
	_, failure := s.newRunner(config.Journal, backend).Run(ctx, call)
	err = s.deleteJobs(ctx, base, config.Journal)
	switch {
	case failure == nil:
	case isNoVerdict(ctx, failure):
		err = failure
	default:
		verdict = redactor.Text(failure.Error())
	}
	return verdict, redactor.Error(err)
}

// isNoVerdict reports whether a check's failure says nothing about the app.
func isNoVerdict(ctx context.Context, failure error) bool {
	_, secretsLost := errors.AsType[*secret.LostError](failure)
	notAllowed := apierrors.IsForbidden(failure) || errors.Is(failure, errNoPermission) || errors.Is(failure, ErrCheckWrites)
	_, unchecked := errors.AsType[*cluster.UncheckedError](failure)
	return secretsLost || notAllowed || unchecked || cluster.Interrupted(ctx, failure)
}

func (s *subject) deleteJobs(ctx context.Context, backend *apply.Backend, journal *instance.Journal) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	finder := prune.Finder{Instance: s.inst, Journal: journal, View: backend, Cluster: s.kinds, Wanted: &s.objects}
	jobs, err := finder.Unwanted(ctx, backend.RanJobs())
	if err != nil || len(jobs) == 0 {
		return err
	}
	if err := cluster.MustOwnNoData(ctx, s.kinds, jobs...); err != nil {
		return err
	}
	return backend.Delete(ctx, jobs, false)
}

// checkBackend is for a check outside a transaction, where no plan has asked for the user's permissions or for their yes.
type checkBackend struct {
	effects.Backend
	access  cluster.Authorizer
	runJobs bool
}

func (b checkBackend) StoreSecret(_ context.Context, name string, recovered bool) error {
	if recovered {
		return nil
	}
	return fmt.Errorf("the check asks for the secret %s, which the instance has never generated", name)
}

func (b checkBackend) RunJob(ctx context.Context, job object.Item) (protocol.Reply, error) {
	if !b.runJobs {
		return protocol.Reply{}, fmt.Errorf("%w: it would create %s", ErrCheckWrites, job.ID())
	}
	return b.Backend.RunJob(ctx, job)
}

func (b checkBackend) Exec(ctx context.Context, target *object.Object, call protocol.Exec) (protocol.Reply, error) {
	reply, err := b.Backend.Exec(ctx, target, call)
	if err != nil && reply.Output == nil {
		err = cmp.Or(b.lacks(ctx, object.ExecPermission(target.GetNamespace())), err)
	}
	return reply, err
}

func (b checkBackend) HTTP(ctx context.Context, namespace string, call protocol.HTTP) (protocol.Reply, error) {
	reply, err := b.Backend.HTTP(ctx, namespace, call)
	if _, unchecked := errors.AsType[*cluster.UncheckedError](err); unchecked {
		err = cmp.Or(b.lacks(ctx, object.ProxyPermission(namespace, call)), err)
	}
	return reply, err
}

// lacks names the permission whose lack explains a failure, if there is one.
func (b checkBackend) lacks(ctx context.Context, permission object.Permission) error {
	missing, err := cluster.MissingPermissions(ctx, b.access, []object.Permission{permission})
	if err != nil || len(missing) == 0 {
		return err
	}
	return fmt.Errorf("couldn't check: %w to %s %s in namespace %s", errNoPermission, permission.Verb, permission.Object(), permission.Namespace)
}
