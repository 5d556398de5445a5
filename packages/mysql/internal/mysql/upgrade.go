package mysql

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// The steps of the upgrade, in order.
const (
	inspectStep = "inspect-for-8.4"
	stopStep    = "stop-for-8.4"
	backupStep  = "backup-for-8.4"
	convertStep = "convert-for-8.4"
	switchStep  = "switch-for-8.4"
	verifyStep  = "verify-for-8.4"
	openStep    = "open-for-8.4"
)

const bindingsPath = "/bindings"

// upgrade converts a copy of 8.0's files, and leaves 8.4 running on it but closed to clients. None
// can connect from the second step to the point of no return, so a failure loses no write.
func (in *instance) upgrade() error {
	c := in.c
	old, err := in.former()
	if err != nil {
		return err
	}
	c.Warn("the data is converted for MySQL 8.4, and no client can connect until that is done; 8.0's files stay on the volume as a backup")

	// A read that follows a command would leave the rest of the plan unforeseen.
	running, err := isReady(c)
	if err != nil {
		return err
	}
	convert := in.dataJob("convert")
	if err := mountBindings(c, convert); err != nil {
		return err
	}
	backup := old.dataJob("copy").Env("NATIVE_PASSWORDS", in.cfg.nativePasswords())

	for _, step := range []struct {
		name string
		work func() error
	}{
		{inspectStep, func() error { return in.inspect(running) }},
		{stopStep, in.stop},
		{backupStep, func() error { return runJob(c, backup) }},
		{convertStep, func() error { return runJob(c, convert) }},
		{switchStep, in.startClosed},
		{verifyStep, in.verify},
	} {
		if err := c.Step(step.name, step.work); err != nil {
			return err
		}
	}
	return c.NoReturn("MySQL 8.4 takes writes that 8.0's files don't get")
}

// inspect refuses what would fail the upgrade, while clients are still served. It brings its scripts
// along, as the pod has another release's. The backup checks again, which covers a server that isn't running.
func (in *instance) inspect(running bool) error {
	scripts := commonScript + upgradeScript
	if running {
		command := sdk.Command{
			Container: kube.MainContainer, Args: []string{"bash", "-s"},
			Stdin: scripts + "NATIVE_PASSWORDS=" + in.cfg.nativePasswords() + " refuse_obstacles\n",
		}
		if _, err := in.c.Exec(podRef(in.c), command); err != nil {
			return err
		}
	}
	// The Job also has a node pull the new image before the downtime. It runs beside the server, and so asks for little.
	job := equip(in, kube.NewJob(kube.Name(in.c.Name, "inspect"), in.image())).
		Resources(kube.Resources{Requests: kube.Amounts{CPU: "10m", Memory: "64Mi"}}).
		Command("bash", "-c", commonScript+"check_settings\n")
	return runJob(in.c, job)
}

func (in *instance) startClosed() error {
	server := in.server()
	if err := in.c.Apply(server); err != nil {
		return err
	}
	return in.c.Wait(server)
}

// verify marks the claim before the point of no return, so that no kill leaves 8.4's writes on a claim that says 8.0.
func (in *instance) verify() error {
	if err := runTask(in.c, "", "verify"); err != nil {
		return err
	}
	return annotateClaim(in.c, upgradedToAnnotation, string(in.series))
}

func runJob(c *sdk.Context, job *kube.Job) error {
	_, err := c.Job(job)
	return err
}

func isReady(c *sdk.Context) (bool, error) {
	pod, err := sdk.Get[k8s.Pod](c, podRef(c).Name)
	if errors.Is(err, sdk.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(pod.Status.Conditions, func(condition k8s.PodCondition) bool {
		return condition.Type == "Ready" && condition.Status == "True"
	}), nil
}

// mountBindings gives a Job each dependent's Secret.
func mountBindings(c *sdk.Context, job *kube.Job) error {
	secrets, err := sdk.List[k8s.Secret](c, bindingLabel+"="+c.Name)
	for i, secret := range secrets {
		n := strconv.Itoa(i)
		job.MountReadOnly(bindingsPath+"/"+n, kube.VolumeOf(k8s.Volume{
			Name: "binding-" + n, Secret: &k8s.SecretVolumeSource{SecretName: secret.Metadata.Name},
		}))
	}
	return err
}

// undo has little to do before the point of no return, as the upgrade leaves 8.0's rows alone: kpkg puts the old
// StatefulSet back, whose server deletes the copy. The next attempt runs every step again, and so gets the later writes.
func undo(c *sdk.Context, cfg config, step sdk.UndoStep) error {
	switch step.Name {
	case inspectStep, stopStep, backupStep, convertStep, switchStep:
		return nil
	case verifyStep:
		if step.RollbackTo != "" {
			return nil // the undoing of openStep has seen to the claim
		}
		return annotateClaim(c, upgradedToAnnotation, "")
	case openStep:
		if step.RollbackTo == "" || seriesOf(step.RollbackTo) >= Series84 {
			return nil
		}
		return goBack(c, cfg)
	}
	return sdk.ErrUnhandled
}

// goBack makes 8.0's files the current ones again, and sets 8.4's aside.
func goBack(c *sdk.Context, cfg config) error {
	in, err := newInstance(c, cfg)
	if err != nil {
		return err
	}
	if !in.data.canGoBack {
		return fmt.Errorf("MySQL 8.0's files are no longer in the claim %s, and it can't read 8.4's\nStay on 8.4, or restore a backup that 8.0 made into another namespace", claimRef(c).Name)
	}
	c.Warn(fmt.Sprintf("going back to 8.0 returns to the rows from before the upgrade; what was written since is then only in a folder 8.4-rolled-back-TIME of the claim %s, which is kept", claimRef(c).Name))
	if err := c.DataReplaced(); err != nil {
		return err
	}
	if err := in.stop(); err != nil {
		return err
	}
	if err := runJob(c, in.dataJob("go-back")); err != nil {
		return err
	}
	return annotateClaim(c, upgradedToAnnotation, "")
}
