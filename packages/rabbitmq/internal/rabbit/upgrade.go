package rabbit

import (
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// upgrade converts the previous series' files, and leaves the server stopped. No client can connect from the
// stop to the point of no return, and the old series goes back to a copy of its files whenever it starts.
//
// The work is in no step, as all of it is safe to repeat, and a step's mark would outlast the files.
func (n node) upgrade() (data, error) {
	c, converted := n.c, data{series: n.series.name, upgradedFrom: n.data.series}
	old, err := n.predecessor()
	if err != nil {
		return data{}, err
	}
	c.Warn(fmt.Sprintf("the data moves from RabbitMQ %s to %s for good, and no client can connect until that is done; as in any restart, only durable queues and persistent messages stay",
		old.series.name, n.series.name))
	if err := old.inspect(); err != nil {
		return data{}, err
	}
	if err := old.stop(); err != nil {
		return data{}, err
	}
	job := n.conversion(old)
	if _, err := c.Job(job); err != nil {
		return data{}, err
	}
	if err := c.NoReturn(fmt.Sprintf("RabbitMQ %s takes messages, in files that %s can't read", n.series.name, old.series.name)); err != nil {
		return data{}, err
	}
	n.data = converted
	if err := c.Apply(n.claim()); err != nil {
		return data{}, err
	}
	// No later run has the Job, so it would show as a change to be made.
	return converted, c.Delete(job)
}

// predecessor returns the node that wrote the files, with its own settings if they are known.
func (n node) predecessor() (node, error) {
	old := n
	old.series, old.cfg.Image = *n.series.previous, ""
	if n.c.From == nil {
		return old, nil
	}
	var former config
	err := n.c.From.Config(&former)
	old.cfg.Image, old.cfg.Plugins, old.cfg.Parameters = former.Image, former.Plugins, former.Parameters
	return old, err
}

// inspect refuses what the next series can't boot on, while clients are still served. The conversion
// looks again, which also covers a node that isn't running.
func (n node) inspect() error {
	pod, err := sdk.Get[k8s.Pod](n.c, podOf(n.c).Name)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil
	}
	if err != nil || n.c.From == nil || !isServing(pod) {
		return err
	}
	_, err = n.c.Exec(podOf(n.c), task("", "inspect"))
	return err
}

func isServing(pod *k8s.Pod) bool {
	return pod.Metadata.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition k8s.PodCondition) bool {
		return condition.Type == "Ready" && condition.Status == "True"
	})
}

// stop shuts the server down. If the change fails, kpkg restores the StatefulSet, and so starts it again.
func (n node) stop() error {
	server := n.server().Replicas(0)
	if err := n.c.Apply(server); err != nil {
		return err
	}
	if err := n.c.Wait(server); err != nil {
		return err
	}
	return n.c.WaitGone(podOf(n.c))
}

// conversion boots the old node and then the new one. They share a Job, so that every attempt starts from the
// old files. Neither forwards messages: what it took from another broker would be lost with an undo.
func (n node) conversion(old node) *kube.Job {
	old.cfg, n.cfg = old.cfg.withoutForwarding(), n.cfg.withoutForwarding()
	job := kube.NewJob(kube.Name(n.c.Name, "upgrade"), n.image()).RunAs(rabbitmqUID, rabbitmqUID)
	equip(old, job.Init("prepare", old.image()), "prepare")
	equip(n, job, "convert")
	return job
}

func (s Series) oneWayStep() string { return "one-way-to-" + s.name }

// barRollback names a step that has no work. A rollback across the upgrade must undo it, which is refused.
func (s Series) barRollback(c *sdk.Context) error {
	return c.Step(s.oneWayStep(), func() error { return nil })
}

func (s Series) undo(c *sdk.Context, _ config, step sdk.UndoStep) error {
	switch {
	case step.Name != s.oneWayStep():
		return sdk.ErrUnhandled
	case step.RollbackTo != "" && seriesOf(step.RollbackTo) != s.name:
		return unreadableError(c, s.name, seriesOf(step.RollbackTo))
	}
	return nil
}
