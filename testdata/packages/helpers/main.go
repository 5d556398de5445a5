// The helpers fixture uses every helper of sdk/kube. The Go code in docs/sdk.md is taken from it.
package main

import (
	"errors"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

const image = "docker.io/library/busybox:1.35"

type Config struct {
	kube.Exposure
	Part     string `json:"part" enum:"all,web,gpu,cluster" default:"all"`
	Greeting string `json:"greeting" default:"hello"`
}

func main() {
	parts := map[string]func(*sdk.Context, Config) error{"all": all, "web": install, "gpu": train, "cluster": clusterWide}
	sdk.Main(sdk.Package[Config]{Install: func(c *sdk.Context, cfg Config) error { return parts[cfg.Part](c, cfg) }})
}

func all(c *sdk.Context, cfg Config) error {
	settings := kube.NewConfigMap(c.Name).Set("GREETING", cfg.Greeting)
	login := kube.NewSecret(c.Name).Set("password", "hunter22")
	app := kube.NewDeployment(c.Name, image).EnvAll(settings).EnvFrom("PASSWORD", login.Key("password")).Mount("/etc/login", login)

	account := kube.NewServiceAccount(c.Name).Grant("pods/log", "get").GrantOn(settings, "get", "update")
	app.ServiceAccount(account.Grant("deployments.apps/scale", "get"))

	small := kube.Resources{}.OrRequests("1m", "8Mi")
	files := kube.Scratch("files")
	app.Init("fill", image).EnvAll(settings).Mount("/srv", files).Command("sh", "-c", "echo $GREETING >/srv/index.html")
	app.Command("httpd", "-f").Args("-p", "8080", "-h", "/srv").MountReadOnly("/srv", files).Resources(small)
	side := app.Sidecar("side", image).Command("httpd", "-f", "-p", "9090").Resources(small)
	side.Ready(side.Port("side", 9090).TCPProbe())
	app.Pod().TerminationGracePeriodSeconds = new(int64(0))
	web := app.Port("http", 8080)
	app.Ready(web.HTTPProbe("/")).Live(kube.ExecProbe("true"))
	app.Autoscale(2, 4, 80)
	app.DisruptionBudget("25%")

	db := kube.NewStatefulSet(kube.Name(c.Name, "db"), image).Command("httpd", "-f", "-p", "5432").
		MountPerPod("/data", kube.NewClaim("data", "1Mi")).Mount("/etc/all", kube.Merge("all", settings))
	sql := db.Port("sql", 5432)
	db.Ready(sql.TCPProbe()).Pod().TerminationGracePeriodSeconds = new(int64(0))
	agent := kube.NewDaemonSet(kube.Name(c.Name, "agent"), image).Command("sleep", "1d").Mount("/data", kube.NewClaim(c.Name, "1Mi")).
		EnvFrom("CA", kube.ExistingConfigMap("kube-root-ca.crt").Key("ca.crt"))
	agent.Ready(kube.ExecProbe("true")).Pod().TerminationGracePeriodSeconds = new(int64(0))
	statistics := agent.UDPPort("statsd", 8125)
	worker := app.Worker("mail", "sleep", "1d").Env("DB", sql.Service().Address())

	db.NetworkPolicy().Allow(sql, app, worker)
	app.NetworkPolicy().AllowAnyone(web).ReachOnly(sql, statistics)

	return errors.Join(
		c.Step("once", app.Job("true")),
		c.Apply(app, web.Service().Ingress("a.example.test").Class("none").TLS("certificate"), db, sql.Service(), agent, statistics.Service(), worker,
			app.CronJob("a-name-that-is-far-longer-than-a-cron-job-may-have", "@yearly", "true"),
			kube.NewCronJob(c.Name, "0 0 1 1 *", image).Command("true")))
}

func clusterWide(c *sdk.Context, _ Config) error {
	return c.Apply(kube.NewServiceAccount(c.Name).GrantClusterWide(c, "nodes", "list"))
}
