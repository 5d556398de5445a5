package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Image      string  `json:"image" doc:"Container image, such as ghcr.io/team/shop:1.4.0" required:"true" max:"400" pattern:"^[^\\s]+$"`
	PullSecret string  `json:"pullSecret" doc:"Secret with the login for the image's registry"`
	Command    command `json:"command" doc:"Command of the web process; by default the image's"`
	Port       int32   `json:"port" doc:"Port that it serves HTTP on, also in the variable PORT; the Service's is always 80" default:"8080" min:"1" max:"65535"`
	HealthPath string  `json:"healthPath" doc:"Path that answers when a pod is ready, such as /up; by default the port must only be open" pattern:"^(/[^\\s]*)?$"`
	kube.Exposure

	Replicas  *int32         `json:"replicas" doc:"Number of web pods; by default 1" min:"0"`
	Autoscale autoscale      `json:"autoscale" doc:"Scales the web pods by their use of CPU, once max is set"`
	Resources kube.Resources `json:"resources" doc:"CPU and memory; by default each pod requests 100m and 128Mi"`
	User      *int64         `json:"user" doc:"User and group that the processes run as; by default 1000, or what OpenShift assigns; 0 is root, with the container runtime's usual capabilities" min:"0" max:"2147483647"`
	ReadOnly  bool           `json:"readOnly" doc:"Let the processes write only to /tmp and the volume"`

	Env         map[string]string `json:"env" doc:"Environment variables, as in env.RAILS_ENV=production"`
	Secrets     map[string]string `json:"secrets" doc:"Variables that are kept in a Secret and never shown" secret:"true"`
	Generate    []string          `json:"generate" doc:"Variables that get a random value, made once and kept, as in [SECRET_KEY_BASE]"`
	FromSecrets []string          `json:"fromSecrets" doc:"Existing Secrets, each of whose keys becomes a variable" secretName:"true" pattern:"^[a-z0-9][-.a-z0-9]*$"`
	Database    bool              `json:"database" doc:"Bind a PostgreSQL database, as DATABASE_URL"`
	Cache       bool              `json:"cache" doc:"Bind a Valkey database, as REDIS_URL"`
	MySQL       bool              `json:"mysql" doc:"Bind a MySQL database, as MYSQL_URL, and as DATABASE_URL unless another setting gives that"`
	Queue       bool              `json:"queue" doc:"Bind a RabbitMQ virtual host, as AMQP_URL"`
	Bucket      bool              `json:"bucket" doc:"Bind an S3 bucket, as S3_BUCKET and the AWS_ variables"`
	Volume      volume            `json:"volume" doc:"A folder that outlasts the pods, once size is set. They then all run on one node"`

	Migrate command           `json:"migrate" doc:"Command that runs once for each image, before its pods start"`
	Workers map[string]worker `json:"workers" doc:"Background processes, by name"`
	Jobs    map[string]job    `json:"jobs" doc:"Scheduled commands, by name"`
}

type autoscale struct {
	Min int32 `json:"min" doc:"Fewest pods" default:"1" min:"1"`
	Max int32 `json:"max" doc:"Most pods" min:"0"`
	CPU int32 `json:"cpu" doc:"Percent of its requested CPU that a pod should use" default:"70" min:"1"`
}

type worker struct {
	Command   command        `json:"command" doc:"Command to keep running" required:"true" pattern:"\\S"`
	Replicas  int32          `json:"replicas" doc:"Number of pods" default:"1" min:"0"`
	Resources kube.Resources `json:"resources" doc:"CPU and memory; by default as for the web pods"`
}

type job struct {
	Command   command        `json:"command" doc:"Command to run" required:"true" pattern:"\\S"`
	Schedule  string         `json:"schedule" doc:"When, in cron's form, such as 0 3 * * * or @hourly" required:"true"`
	TimeZone  string         `json:"timeZone" doc:"Zone of the schedule, such as Europe/Paris; by default the cluster's"`
	Resources kube.Resources `json:"resources" doc:"CPU and memory; by default as for the web pods"`
}

func (cfg config) validate() error {
	switch scale := cfg.Autoscale; {
	case scale.Max > 0 && cfg.Replicas != nil:
		return errors.New("replicas and autoscale can't both be set, as the autoscaler decides the number of pods: leave one out, or drop an earlier one with --unset")
	case scale.Min > max(scale.Max, 1):
		return fmt.Errorf("autoscale.min is %d: set autoscale.max to that or more", scale.Min)
	}
	for _, name := range sorted(cfg.Workers) {
		if err := cmp.Or(checkProcessName("workers", name), cfg.Workers[name].Command.check("workers."+name+".command")); err != nil {
			return err
		}
	}
	for _, name := range sorted(cfg.Jobs) {
		if err := cmp.Or(checkProcessName("jobs", name), cfg.Jobs[name].Command.check("jobs."+name+".command")); err != nil {
			return err
		}
		if schedule := cfg.Jobs[name].Schedule; !strings.HasPrefix(schedule, "@") && len(strings.Fields(schedule)) != 5 {
			return fmt.Errorf("jobs.%s.schedule is %q: give minute, hour, day, month and weekday, as in '0 3 * * *', or a word such as @daily", name, schedule)
		}
	}
	return cmp.Or(cfg.Command.check("command"), cfg.Migrate.check("migrate"), cfg.Volume.validate(), cfg.checkVariables())
}

func checkProcessName(setting, name string) error {
	if name == "" || kube.Name(name) != name {
		return fmt.Errorf("%s: %q can't be part of an object's name: use up to 63 of a-z, 0-9 and hyphens", setting, name)
	}
	return nil
}

// checkVariables refuses a variable that two settings give, since one of them would silently lose.
func (cfg config) checkVariables() error {
	const inName = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	givenBy := map[string]string{"PORT": "port"}
	for _, b := range cfg.bindings() {
		for _, v := range b.variables {
			givenBy[v.name] = b.setting
		}
	}
	lists := map[string][]string{"env": sorted(cfg.Env), "secrets": sorted(cfg.Secrets), "generate": cfg.Generate}
	for _, setting := range sorted(lists) {
		for _, name := range lists[setting] {
			if name == "" || len(name) > 120 || strings.Trim(name, inName) != "" || strings.ContainsAny(name[:1], "0123456789.-") {
				return fmt.Errorf("%s: %q is not a variable's name: use up to 120 letters, digits and underscores, as in RAILS_ENV", setting, name)
			}
			if other := givenBy[name]; other != "" && other != setting {
				return fmt.Errorf("%s and %s both set the variable %s: take it out of %[2]s", other, setting, name)
			}
			givenBy[name] = setting
		}
	}
	return nil
}

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
