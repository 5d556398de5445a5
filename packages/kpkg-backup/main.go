// The kpkg-backup package runs `kpkg backup` on a schedule.
package main

import (
	"fmt"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// The marks by which `kpkg status` and `kpkg verify` find a schedule.
const (
	scheduleLabel       = "kpkg.dev/backup-schedule"
	instancesAnnotation = "kpkg.dev/backs-up"
)

var kpkgBackup = sdk.Package[config]{
	Install: install,
	Actions: []sdk.Action[config]{{Name: "now", Summary: "Make a backup at once, as the schedule would", Run: now}},
}

func main() { sdk.Main(kpkgBackup) }

func install(c *sdk.Context, cfg config) error {
	deadline, err := cfg.validate()
	if err != nil {
		return err
	}
	schedule := equip(c, cfg, kube.NewCronJob(c.Name, cfg.Schedule, cfg.Image))
	cronJob := schedule.Object
	cronJob.Metadata.Labels = map[string]string{scheduleLabel: "true"}
	if len(cfg.Instances) > 0 {
		cronJob.Metadata.Annotations = map[string]string{instancesAnnotation: strings.Join(cfg.Instances, ",")}
	}
	cronJob.Spec.TimeZone = &cfg.TimeZone
	job := &cronJob.Spec.JobTemplate.Spec
	job.ActiveDeadlineSeconds, job.BackoffLimit = new(int64(deadline.Seconds())), new(int32(2))
	c.Note(fmt.Sprintf("Backups go to %s. Try it with\n  kpkg run %s now -n %s\nKeep their key outside the cluster: nothing else opens them.", cfg.To, c.Name, c.Namespace))
	return c.Apply(schedule)
}

func now(c *sdk.Context, cfg config, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("it takes no argument: run `kpkg run %s now`", c.Name)
	}
	_, err := c.Job(equip(c, cfg, kube.NewJob(kube.Name(c.Name, "now"), cfg.Image)))
	return err
}

// equip makes a workload run the backup.
func equip[T any](c *sdk.Context, cfg config, w *kube.Workload[T]) *kube.Workload[T] {
	w.Command(command(c.Namespace, cfg)...).Resources(cfg.Resources.OrRequests("100m", "192Mi")).ServiceAccount(account(c.Name)).
		Env("KPKG_HOME", "/tmp/kpkg").Env("KPKG_BACKGROUND_COMPILE", "false").Env("KPKG_BACKUP_SCHEDULE", c.Name)
	if cfg.FromSecret != "" {
		w.EnvAll(kube.ExistingSecret(cfg.FromSecret))
	}
	variables := kube.NewSecret(kube.Name(c.Name, "env"))
	for name, value := range map[string]string{
		"KPKG_BACKUP_PASSPHRASE": cfg.Passphrase, "AWS_ACCESS_KEY_ID": cfg.AccessKey, "AWS_SECRET_ACCESS_KEY": cfg.SecretKey,
	} {
		if value != "" {
			variables.Set(name, strings.TrimRight(value, "\r\n"))
		}
	}
	if len(variables.Object.Data) > 0 {
		w.EnvAll(variables)
	}
	for _, variable := range []k8s.EnvVar{{Name: "AWS_ENDPOINT_URL", Value: cfg.Endpoint}, {Name: "AWS_REGION", Value: cfg.Region}} {
		if variable.Value != "" {
			w.Env(variable.Name, variable.Value)
		}
	}
	if cfg.CA != "" {
		w.Mount("/s3", kube.NewConfigMap(kube.Name(c.Name, "ca")).Set("ca.pem", cfg.CA)).Env("AWS_CA_BUNDLE", "/s3/ca.pem")
	}
	return w
}

func command(namespace string, cfg config) []string {
	words := []string{"/kpkg", "backup", "--namespace=" + namespace, "--to=" + cfg.To}
	if cfg.Keep > 0 {
		words = append(words, "--keep="+strconv.Itoa(cfg.Keep))
	}
	for _, recipient := range cfg.Recipients {
		words = append(words, "--recipient="+recipient)
	}
	if cfg.HelperImage != "" {
		words = append(words, "--helper-image="+cfg.HelperImage)
	}
	return append(words, cfg.Instances...)
}

// account may read what packages make, run commands in pods, take locks, note a backup in a record, and start the Jobs that copy claims.
func account(name string) *kube.ServiceAccount {
	a := kube.NewServiceAccount(name)
	for _, resource := range []string{
		"configmaps", "services", "persistentvolumeclaims", "events", "pods/log",
		"deployments.apps", "replicasets.apps", "statefulsets.apps", "daemonsets.apps", "cronjobs.batch",
	} {
		a.Grant(resource, "get", "list", "watch")
	}
	return a.Grant("secrets", "get", "list", "update").
		Grant("leases.coordination.k8s.io", "get", "list", "create", "update", "delete").
		Grant("jobs.batch", "get", "list", "watch", "create", "delete").
		Grant("pods", "get", "list", "watch", "create").
		Grant("pods/exec", "get", "create").Grant("pods/portforward", "get", "create").Grant("services/proxy", "get", "create")
}
