// The miniflux package runs the feed reader on a database that postgresql makes for it.
package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	officialImage = "docker.io/miniflux/miniflux:2.3.5"
	program       = "/usr/bin/miniflux"
	nobody        = 65534
	migrateStep   = "migrate-"
)

func main() {
	sdk.Main(sdk.Package[config]{Images: []string{officialImage}, Install: install, Undo: undo, Check: check})
}

func install(c *sdk.Context, cfg config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	database, err := c.Bind("postgresql")
	if err != nil {
		return err
	}
	app := kube.NewDeployment(c.Name, cfg.Image).Replicas(1).RunAs(nobody, nobody).
		Resources(cfg.Resources.OrRequests("20m", "64Mi")).
		Command(program).EnvFrom("DATABASE_URL", database.Secret("url"))

	migration := app.Job(program, "-migrate")
	// The Service may lag a moment behind a database that has just started.
	migration.Object.Spec.BackoffLimit = new(int32(2))
	if err := c.Step(migrateStep+c.Version, migration); err != nil {
		return err
	}

	if err := configure(c, cfg, app); err != nil {
		return err
	}
	web := app.Port("http", 8080)
	// Only readiness asks the database, whose outage a restart wouldn't mend.
	ready := web.HTTPProbe("/readiness")
	ready.TimeoutSeconds = 5
	app.Ready(ready).Live(web.HTTPProbe("/liveness"))
	class, err := ingressClass(c, cfg)
	if err != nil {
		return err
	}
	service := web.ServiceOn(80)
	c.Note(directions(c, cfg))
	return c.Apply(app, service, service.Ingress(cfg.Host).Class(class).TLS(cfg.TLSSecret))
}

func configure(c *sdk.Context, cfg config, app *kube.Deployment) error {
	password, err := c.Secret("admin")
	admin := kube.NewSecret(c.Name).Set("username", cfg.Admin).Set("password", password)
	app.Env("LISTEN_ADDR", ":8080").Env("BASE_URL", cfg.url()).
		Env("CREATE_ADMIN", "1").EnvFrom("ADMIN_USERNAME", admin.Key("username")).EnvFrom("ADMIN_PASSWORD", admin.Key("password")).
		// The step ran once, and the database may since have been restored from an older backup, or purged.
		Env("RUN_MIGRATIONS", "1")
	for _, name := range slices.Sorted(maps.Keys(cfg.Options)) {
		app.Env(name, cfg.Options[name])
	}
	if cfg.OptionsSecret != "" {
		app.Container().EnvFrom = []k8s.EnvFromSource{{SecretRef: &k8s.SecretEnvSource{Name: cfg.OptionsSecret}}}
	}
	return err
}

// ingressClass is the one that is set, else the cluster's default, else that of the controller that kpkg
// installed, else the only one. Empty leaves the choice to the cluster.
func ingressClass(c *sdk.Context, cfg config) (string, error) {
	if cfg.Host == "" || cfg.IngressClass != "" {
		return cfg.IngressClass, nil
	}
	facts, err := c.Facts()
	classes := facts.IngressClasses
	if err != nil || classes.Default != "" {
		return classes.Default, err
	}
	var class string
	controller, err := c.Bind("ingress")
	if err == nil {
		err = controller.Get("class", &class)
	}
	switch {
	case !errors.Is(err, sdk.ErrNotFound):
		return class, err
	case len(classes.Names) == 1:
		return classes.Names[0], nil
	case len(classes.Names) > 1:
		c.Warn("no IngressClass is the default, so " + cfg.Host + " may not be served: set ingressClass to one of " + strings.Join(classes.Names, ", "))
	case classes.Known:
		c.Warn("the cluster has no IngressClass, so " + cfg.Host + " may not be served: install an ingress controller, such as traefik")
	}
	return "", nil
}

func directions(c *sdk.Context, cfg config) string {
	way := "Miniflux is at " + cfg.url() + " once that name points to the cluster's ingress controller."
	if cfg.Host == "" {
		way = fmt.Sprintf("Miniflux is at http://localhost:8080/ while you run\n  kubectl port-forward -n %s service/%s 8080:80", c.Namespace, kube.Name(c.Name))
	}
	return fmt.Sprintf("%s\nSign in as %s, whose first password is printed by\n  kubectl get secret -n %s %s -o go-template='{{.data.password | base64decode}}'",
		way, cfg.Admin, c.Namespace, c.Name)
}

// undo can't take a migration back, but one is safe to run again.
func undo(c *sdk.Context, _ config, step sdk.UndoStep) error {
	version, isMigration := strings.CutPrefix(step.Name, migrateStep)
	if !isMigration {
		return sdk.ErrUnhandled
	}
	if c.From != nil {
		c.Warn("the database keeps the schema of Miniflux " + version + ": if " + c.From.Version + " can't work with it, restore a backup of postgresql")
	}
	return nil
}

func check(c *sdk.Context, _ config) error {
	response, err := c.HTTP(sdk.Request{Service: kube.Name(c.Name), Path: "/readiness"})
	if err == nil && response.Known() && response.Code() != 200 {
		return fmt.Errorf("the application can't reach its database (status %d): see kubectl logs -n %s deployment/%s", response.Code(), c.Namespace, c.Name)
	}
	return err
}
