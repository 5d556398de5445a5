package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/state"
)

// onlyRemoves reports whether a plan removes instances, with their bindings, and does nothing else.
func onlyRemoves(p *plan.Plan) bool {
	removes := func(m *plan.Member) bool { return m.Change.Op.Removes() }
	others := slices.DeleteFunc(p.Changing(), func(m *plan.Member) bool { return removes(m) || m.Change.Op == state.OpBind })
	return len(others) == 0 && slices.ContainsFunc(p.Changing(), removes)
}

// removeFromTerminating is for a plan whose locks were refused. If that is because their namespace is being deleted,
// it does the part of a removal that Kubernetes won't: it deletes the planned objects outside the namespace.
// That needs no lock, as no run can take one there, and no journal, as the records go with the namespace.
func (in *Installer) removeFromTerminating(ctx context.Context, p *plan.Plan, lockErr error) error {
	cause, terminating := apierrors.StatusCause(lockErr, corev1.NamespaceTerminatingCause)
	if !terminating || !onlyRemoves(p) {
		return lockErr
	}
	var left []string
	for _, m := range p.Changing() {
		c := m.Change
		if !c.Op.Removes() {
			continue
		}
		if !strings.HasPrefix(cause.Message, "namespace "+c.Key.Namespace+" ") {
			left = append(left, c.Key.Name)
			continue
		}
		var outside []object.ID
		for _, shown := range m.Objects {
			if shown.Action == ssa.Delete && shown.Namespace != c.Key.Namespace {
				outside = append(outside, shown.ObjectID)
			}
		}
		targets, err := cluster.Locate(ctx, in.config.Cluster, c.Scope, outside)
		if err != nil {
			return err
		}
		for _, target := range targets {
			if err := in.deleteAsPlanned(ctx, m, target); err != nil {
				return err
			}
		}
		in.report.Warn(c.Key.Name, "namespace "+c.Key.Namespace+" is being deleted, and takes its objects, data and record with it; its uninstall code is not run")
	}
	if len(left) > 0 {
		return fmt.Errorf("%s, so what is installed elsewhere was left: %s\nRemove that once the namespace is gone", cause.Message, strings.Join(left, ", "))
	}
	return nil
}

func (in *Installer) deleteAsPlanned(ctx context.Context, m *plan.Member, target object.Target) error {
	live, err := in.config.Cluster.Get(ctx, target.Resource, target.Namespace, target.Name)
	if err != nil || live == nil || !m.Change.Owns(live) {
		return err
	}
	// The deletion of data is approved for one UID.
	approved := slices.ContainsFunc(m.Approval.Writes[target.ID()], func(write approval.Write) bool {
		return write.Action == ssa.Delete && (write.Digest == "" || write.Digest == string(live.GetUID()))
	})
	if !approved {
		return nil
	}
	in.report.Progress(m.Change.Key, "deleting "+target.ID().String())
	return in.config.Cluster.Delete(ctx, target.Resource, live)
}
