// The webapp package runs any image as a web application, with its migrations, workers and scheduled jobs.
package main

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	migrateStep     = "migrate-"
	generatedLength = 64
	defaultUser     = 1000
)

var webapp = sdk.Package[config]{Install: install, Undo: undo, Check: check}

func main() { sdk.Main(webapp) }

func install(c *sdk.Context, cfg config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	app := newApp(c.Name, cfg)
	if err := insistOnUser(c, cfg, app); err != nil {
		return err
	}
	if err := setVariables(c, cfg, app); err != nil {
		return err
	}
	cfg.Volume.mount(c.Name, app)
	web := app.Port("http", cfg.Port)
	if cfg.HealthPath == "" {
		app.Ready(web.TCPProbe())
	} else {
		app.Ready(web.HTTPProbe(cfg.HealthPath))
	}
	scale(cfg, app)
	service := web.ServiceOn(80)
	route, err := service.Expose(c, cfg.Exposure)
	if err != nil {
		return err
	}
	if err := migrate(c, cfg, app); err != nil {
		return err
	}
	switch {
	case route.URL == "":
		c.Note("To reach the application, run\n  kpkg open " + c.Name + " -n " + c.Namespace)
	case cfg.TLS == kube.TLSAuto: // kpkg says so if the name doesn't point to the cluster
		c.Note("The application is at " + route.URL)
	default:
		c.Note("The application is at " + route.URL + " once that name points to the cluster.")
	}
	return c.Apply(app, route, background(cfg, app))
}

func newApp(name string, cfg config) *kube.Deployment {
	user := *cmp.Or(cfg.User, new(int64(defaultUser)))
	app := kube.NewDeployment(name, cfg.Image).Command(cfg.Command.words()...).
		RunAs(user, user).Resources(requesting(cfg.Resources))
	security := app.Container().SecurityContext
	security.ReadOnlyRootFilesystem = &cfg.ReadOnly
	if user == 0 {
		// An image that starts as root goes on to change owners and users.
		security.Capabilities = nil
	} else {
		// A binary with this file capability can't be started without it.
		security.Capabilities.Add = []string{"NET_BIND_SERVICE"}
	}
	if user != 0 && cfg.Port < 1024 {
		app.Pod().SecurityContext.Sysctls = []k8s.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: strconv.Itoa(int(cfg.Port))}}
	}
	if cfg.PullSecret != "" {
		app.Pod().ImagePullSecrets = []k8s.LocalObjectReference{{Name: cfg.PullSecret}}
	}
	return app
}

// insistOnUser keeps a user that was asked for on a cluster that would assign another.
func insistOnUser(c *sdk.Context, cfg config, app *kube.Deployment) error {
	if cfg.User == nil {
		return nil
	}
	platform, err := c.Platform()
	if err != nil || !platform.AssignsIDs {
		return err
	}
	security := app.Container().SecurityContext
	security.RunAsUser, security.RunAsGroup = cfg.User, cfg.User
	c.Warn(fmt.Sprintf("OpenShift refuses user %d unless it is in the namespace's range, or a security context constraint allows it: to run as the assigned user, add --unset user", *cfg.User))
	return nil
}

func requesting(r kube.Resources) kube.Resources { return r.OrRequests("100m", "128Mi") }

func setVariables(c *sdk.Context, cfg config, app *kube.Deployment) error {
	for _, b := range cfg.bindings() {
		if err := b.bind(c, app); err != nil {
			return err
		}
	}
	app.Env("PORT", strconv.Itoa(int(cfg.Port)))
	for _, name := range sorted(cfg.Env) {
		app.Env(name, cfg.Env[name])
	}
	private := kube.NewSecret(kube.Name(c.Name, "env"))
	for name, value := range cfg.Secrets {
		private.Set(name, value)
	}
	for _, name := range cfg.Generate {
		value, err := c.Secret("env."+name, sdk.Length(generatedLength))
		if err != nil {
			return err
		}
		private.Set(name, value)
	}
	for _, name := range cfg.FromSecrets {
		app.EnvAll(kube.ExistingSecret(name))
	}
	if len(private.Object.Data) > 0 {
		app.EnvAll(private)
	}
	return nil
}

func scale(cfg config, app *kube.Deployment) {
	most := cfg.Autoscale.Max
	if most > 0 {
		app.Autoscale(cfg.Autoscale.Min, most, cfg.Autoscale.CPU)
	} else {
		most = *cmp.Or(cfg.Replicas, new(int32(1)))
		app.Replicas(most)
	}
	// Pods that share a volume can leave their node only all together, which a budget would never allow.
	if most > 1 && !cfg.Volume.wanted() {
		app.DisruptionBudget("1")
	}
}

func migrate(c *sdk.Context, cfg config, app *kube.Deployment) error {
	words := cfg.Migrate.words()
	if len(words) == 0 {
		return nil
	}
	migration := app.Job(words...)
	keepWithVolume(&migration.Object.Spec.Template)
	if len(cfg.bindings()) > 0 {
		// The Service may lag a moment behind a server that has just started.
		migration.Object.Spec.BackoffLimit = new(int32(1))
	}
	// Another command, or a database or volume that is new to the application, is another migration.
	// Finished steps are stored by name, so a setting that is off must add nothing to it.
	variant := fnv.New32a()
	fmt.Fprintf(variant, "%q %t", words, cfg.Database)
	if cfg.MySQL {
		fmt.Fprint(variant, " mysql")
	}
	if cfg.Volume.wanted() {
		fmt.Fprint(variant, " volume")
	}
	return c.Step(fmt.Sprintf("%s%s-%08x", migrateStep, cfg.Image, variant.Sum32()), migration)
}

func background(cfg config, app *kube.Deployment) (processes []sdk.Group) {
	for _, name := range sorted(cfg.Workers) {
		settings := cfg.Workers[name]
		worker := app.Worker("worker-"+name, settings.Command.words()...).Replicas(settings.Replicas)
		keepWithVolume(&worker.Object.Spec.Template)
		processes = append(processes, resize(worker, settings.Resources))
	}
	for _, name := range sorted(cfg.Jobs) {
		settings := cfg.Jobs[name]
		job := app.CronJob("job-"+name, settings.Schedule, settings.Command.words()...)
		keepWithVolume(&job.Object.Spec.JobTemplate.Spec.Template)
		if settings.TimeZone != "" {
			job.Object.Spec.TimeZone = &settings.TimeZone
		}
		processes = append(processes, resize(job, settings.Resources))
	}
	return processes
}

// resize replaces the web pods' resources as a whole: mixed, a request could exceed a limit.
func resize[T any](process *kube.Workload[T], own kube.Resources) *kube.Workload[T] {
	if own == (kube.Resources{}) {
		return process
	}
	process.Container().Resources = k8s.ResourceRequirements{}
	return process.Resources(requesting(own))
}

// undo can't take a migration back, which so stays done.
func undo(c *sdk.Context, _ config, step sdk.UndoStep) error {
	if strings.HasPrefix(step.Name, migrateStep) && c.From != nil {
		c.Warn("what the migration changed stays changed: if the earlier image can't work with that, restore a backup")
	}
	return sdk.ErrUnhandled
}

func check(c *sdk.Context, cfg config) error {
	if cfg.Replicas != nil && *cfg.Replicas == 0 {
		return nil
	}
	path := cmp.Or(cfg.HealthPath, "/")
	response, err := c.HTTP(sdk.Request{Service: kube.Name(c.Name), Path: path})
	if err != nil || !response.Known() || response.Code() < 500 {
		return err
	}
	// With no healthPath, nothing says that / should work for a request that doesn't name the host.
	problem := fmt.Errorf("the application answers %s with status %d: see kpkg logs %s -n %s", path, response.Code(), c.Name, c.Namespace)
	if cfg.HealthPath == "" {
		c.Warn(problem.Error())
		return nil
	}
	return problem
}
