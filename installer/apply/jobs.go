package apply

import (
	"cmp"
	"context"
	"errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/collect"
)

// maxJobLogBytes is how much of the end of a Job's log its program gets.
const maxJobLogBytes = 256 << 10

// RunJob implements [effects.Actor]. It takes up the Job that this transaction has already
// started under that name, unless that has failed or has another spec. Otherwise it starts a new one.
func (b *Backend) RunJob(ctx context.Context, job object.Item) (protocol.Reply, error) {
	var none protocol.Reply
	live, err := b.Get(ctx, job.Target)
	if err != nil {
		return none, err
	}
	if live != nil && !b.inst.Owns(live) {
		return none, ssa.ForeignError(live)
	}
	desired := b.inst.Desired(job, nil)
	refusal := b.allow(ctx, approval.Write{Action: ssa.Run, Digest: object.Digest(job.Encoded)}, desired, nil)
	if err := b.journalRefusals(ctx, refusal); err != nil {
		return none, err
	}
	if err := b.journalWrites(ctx, []object.ID{job.ID()}, nil, nil); err != nil {
		return none, err
	}
	desired.SetAnnotations(collect.With(desired.GetAnnotations(), object.RunAnnotation, b.journal.Pending().Transaction+b.jobSuffix))
	if live != nil && !b.canTakeUp(desired, live) {
		earlier := object.Live{Target: job.Target, Object: live}
		if err := cluster.MustOwnNoData(ctx, b.config.Kinds, earlier); err != nil {
			return none, err
		}
		if err := b.clear(ctx, earlier); err != nil {
			return none, err
		}
		live = nil
	}
	b.progress.ranJobs.Insert(job.ID())
	b.progress.setUnready(job.ID(), false)
	b.Progress("running " + job.ID().String())
	if live == nil {
		live, err = b.send(ctx, ssa.Write{Target: job.Target, Desired: desired})
		if err != nil {
			return none, err
		}
	}
	return b.followJob(ctx, object.Live{Target: job.Target, Object: live})
}

// canTakeUp reports whether a live Job is the very one that an earlier run of this change started.
func (b *Backend) canTakeUp(desired, live *object.Object) bool {
	lostItsLog := object.Annotation(live, health.EndedAnnotation) != ""
	if b.progress.ranJobs.Has(object.IDOf(live)) || live.GetDeletionTimestamp() != nil || health.OfJob(live).Failed || lostItsLog {
		return false
	}
	same := func(key string) bool { return object.Annotation(live, key) == object.Annotation(desired, key) }
	return same(object.RunAnnotation) && same(object.DigestAnnotation)
}

// RanJobs returns the Jobs that the program has run.
func (b *Backend) RanJobs() []object.ID { return b.progress.ranJobs.UnsortedList() }

func (b *Backend) followJob(ctx context.Context, job object.Live) (protocol.Reply, error) {
	var log []byte
	stop := b.config.Client.StreamLogs(ctx, job.Object, func(line string) {
		b.Log(line)
		log = append(append(log, line...), '\n')
		if len(log) > 2*maxJobLogBytes {
			log = append(log[:0], log[len(log)-maxJobLogBytes:]...)
		}
	})
	waiting, cancel := cluster.WithTimeout(ctx, b.timeout)
	defer cancel()
	wait := cluster.Wait{Target: job.Target, JobVersion: job.Object.GetResourceVersion(), ToEnd: true, Outlived: b.onOutlived(job.Target)}
	err := b.config.Client.Await(waiting, []cluster.Wait{wait}, "", func(problem cluster.Problem) {
		problem.Log = nil // it is being streamed
		b.reportProblem(problem)
	})
	incomplete := cmp.Or(stop(), b.stopSidecars(ctx))
	reply := protocol.Reply{Output: &protocol.Output{Text: string(log[max(0, len(log)-maxJobLogBytes):])}}
	if _, failed := errors.AsType[*cluster.NotReadyError](err); failed {
		reply.Output.Code = 1
		err = &protocol.Error{Code: protocol.CodeFailed, Message: err.Error()}
	}
	return reply, cmp.Or(err, incomplete)
}
