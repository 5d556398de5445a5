// Package miniflux runs the feed reader on a database that postgresql makes for it.
package miniflux

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	repository  = "docker.io/miniflux/miniflux"
	program     = "/usr/bin/miniflux"
	nobody      = 65534
	migrateStep = "migrate-"
)

//go:embed migrate.sh
var migrateScript string

// hashesKeys is the version whose migration drops the columns api_keys.token and integrations.fever_token.
// An older one still starts on that schema, and then fails its queries.
const (
	hashesKeys       = "2.3.6"
	hashesKeysReason = "Miniflux " + hashesKeys + " replaces the API keys in its database by hashes, which older versions can't use"
)

// Main runs the program of one version, whose config C has that version's official image as its default.
func Main[C any](image string, convert func(C) Config) {
	sdk.Main(sdk.Package[C]{
		Images:  []string{image},
		Install: func(c *sdk.Context, cfg C) error { return install(c, convert(cfg)) },
		Undo:    func(c *sdk.Context, cfg C, step sdk.UndoStep) error { return undo(c, convert(cfg), step) },
		Check:   func(c *sdk.Context, cfg C) error { return check(c, convert(cfg)) },
		Rotate:  func(c *sdk.Context, cfg C, rotation sdk.Rotation) error { return rotate(c, convert(cfg), rotation) },
	})
}

func hasHashedKeys(version string) bool { return sdk.CompareVersions(version, hashesKeys) >= 0 }

func install(c *sdk.Context, cfg Config) error {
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

	migration := app.Job(migrateCommand(cfg.Image, c.Version)...)
	// The Service may lag a moment behind a database that has just started.
	migration.Object.Spec.BackoffLimit = new(int32(2))

	web := app.Port("http", 8080)
	// Only readiness asks the database, whose outage a restart wouldn't mend.
	ready := web.HTTPProbe("/readiness")
	ready.TimeoutSeconds = 5
	app.Ready(ready).Live(web.HTTPProbe("/liveness"))
	route, err := expose(c, cfg.Exposure, web.ServiceOn(80))
	if err != nil {
		return err
	}
	if c.From.Before(hashesKeys) && hasHashedKeys(c.Version) {
		if err := c.NoReturn(hashesKeysReason); err != nil {
			return err
		}
	}
	if err := c.Step(migrateStep+c.Version, migration); err != nil {
		return err
	}
	if err := configure(c, cfg, app.Env("BASE_URL", cfg.url(route))); err != nil {
		return err
	}
	c.Note(directions(c, cfg, route))
	return c.Apply(app, route)
}

// migrateCommand retries in a shell, which only the official image is known to have.
func migrateCommand(image, version string) []string {
	command := []string{program, "-migrate"}
	if image != repository+":"+version {
		return command
	}
	return append([]string{"sh", "-c", migrateScript, "migrate"}, command...)
}

func configure(c *sdk.Context, cfg Config, app *kube.Deployment) error {
	password, err := c.Secret(adminPassword)
	admin := login(c, cfg.Admin, password)
	app.Env("LISTEN_ADDR", ":8080").
		Env("CREATE_ADMIN", "1").EnvFrom("ADMIN_USERNAME", admin.Key("username")).EnvFrom("ADMIN_PASSWORD", admin.Key("password")).
		// The step ran once, and the database may since have been restored from an older backup, or purged.
		Env("RUN_MIGRATIONS", "1")
	for _, name := range slices.Sorted(maps.Keys(cfg.Options)) {
		app.Env(name, cfg.Options[name])
	}
	if cfg.OptionsSecret != "" {
		app.EnvAll(kube.ExistingSecret(cfg.OptionsSecret))
	}
	return err
}

// expose falls back on the class of the controller that kpkg installed, which even a user who may not list classes can learn.
func expose(c *sdk.Context, exposure kube.Exposure, service *kube.Service) (*kube.Route, error) {
	if exposure.Host != "" {
		controller, err := c.Bind("ingress")
		if err == nil {
			err = controller.Get("class", &exposure.FallbackClass)
		}
		if err != nil && !errors.Is(err, sdk.ErrNotFound) {
			return nil, err
		}
	}
	return service.Expose(c, exposure)
}

func directions(c *sdk.Context, cfg Config, route *kube.Route) string {
	way := "Miniflux is at " + cfg.url(route) + " once that name points to the cluster."
	if cfg.TLS == kube.TLSAuto { // kpkg says so if it doesn't
		way = "Miniflux is at " + cfg.url(route)
	}
	if cfg.Host == "" {
		way = fmt.Sprintf("Miniflux is at http://localhost:8080/ while you run\n  kpkg open %s -n %s", c.Name, c.Namespace)
	}
	return fmt.Sprintf("%s\nSign in as %s, whose first password is printed by\n  kpkg credentials %s -n %s", way, cfg.Admin, c.Name, c.Namespace)
}

// undo can't take a migration back, which so stays done.
func undo(c *sdk.Context, _ Config, step sdk.UndoStep) error {
	version, isMigration := strings.CutPrefix(step.Name, migrateStep)
	rollsBackPastHashing := isMigration && hasHashedKeys(version) && step.RollbackTo != "" && !hasHashedKeys(step.RollbackTo)
	if rollsBackPastHashing {
		return fmt.Errorf("%s: to go back to %s, restore a backup from before the upgrade", hashesKeysReason, step.RollbackTo)
	}
	if isMigration && c.From != nil {
		c.Warn("the database keeps the schema of Miniflux " + version + ": if " + c.From.Version + " can't work with it, restore a backup")
	}
	return sdk.ErrUnhandled
}

func check(c *sdk.Context, _ Config) error {
	response, err := c.HTTP(sdk.Request{Service: kube.Name(c.Name), Path: "/readiness"})
	if err == nil && response.Known() && response.Code() != 200 {
		return fmt.Errorf("the application can't reach its database (status %d): see kpkg logs %s -n %s", response.Code(), c.Name, c.Namespace)
	}
	return err
}
