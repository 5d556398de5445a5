// Package caddy serves a static site, a reverse proxy or the user's own Caddyfile.
package caddy

import (
	"fmt"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const siteRoot = "/srv"

// Main runs the program of one version, whose config C has that version's official image as its default.
func Main[C any](image string, convert func(C) Config) {
	sdk.Main(sdk.Package[C]{
		Images:  []string{image},
		Install: func(c *sdk.Context, cfg C) error { return install(c, convert(cfg)) },
		Check:   func(c *sdk.Context, cfg C) error { return check(c, convert(cfg)) },
	})
}

func install(c *sdk.Context, cfg Config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	server := newServer(c.Name, cfg)
	metrics, err := offerMetrics(c, server, cfg)
	if err != nil {
		return err
	}
	mountConfig(server, cfg.caddyfile(metrics))
	web := server.Port("http", cfg.Port)
	// Any path may rightly answer 404 or 502, so the probes ask only whether Caddy listens.
	server.Ready(web.TCPProbe()).Live(web.TCPProbe())

	switch {
	case cfg.SiteClaim != "":
		if err := mountClaim(c, server, cfg.SiteClaim); err != nil {
			return err
		}
	case cfg.Proxy == "":
		warnOfHidden(c, cfg.Site)
		if err := mountSite(server, cfg); err != nil {
			return err
		}
	}

	service := web.ServiceOn(80)
	route, err := service.Expose(c, cfg.Exposure)
	if err != nil {
		return err
	}
	c.Note(directions(c.Namespace, c.Name, route.URL, cfg.TLS == kube.TLSAuto))
	return c.Apply(server, route)
}

func newServer(name string, cfg Config) *kube.Deployment {
	server := kube.NewDeployment(name, cfg.Image).
		Replicas(cfg.Replicas).
		Resources(cfg.Resources.OrRequests("10m", "32Mi")).
		Command("caddy", "run", "--config", "/etc/caddy/Caddyfile", "--adapter", "caddyfile").
		Env("PORT", strconv.Itoa(int(cfg.Port))).
		Env("XDG_CONFIG_HOME", "/config").
		Env("XDG_DATA_HOME", "/data")
	// The image's binary has this file capability, and can't be started without it.
	server.Container().SecurityContext.Capabilities.Add = []string{"NET_BIND_SERVICE"}
	return server
}

func mountConfig(server *kube.Deployment, caddyfile string) {
	settings := kube.NewConfigMap(kube.Name(server.Ref().Name, "caddyfile")).Set("Caddyfile", caddyfile)
	server.Mount("/etc/caddy", settings).Mount("/config", kube.Scratch("config")).Mount("/data", kube.Scratch("data"))
}

// offerMetrics reports whether Caddy is to serve its metrics. A user's own Caddyfile is used as it stands, and so has none.
func offerMetrics(c *sdk.Context, server *kube.Deployment, cfg Config) (bool, error) {
	if cfg.Caddyfile != "" {
		return false, nil
	}
	return kube.OfferMetrics(c, server.Metrics(cfg.metricsPort()))
}

func mountClaim(c *sdk.Context, server *kube.Deployment, claim string) error {
	platform, err := c.Platform()
	if err != nil {
		return err
	}
	// With an fsGroup, the kubelet would change the owner of the user's files.
	// Where the cluster assigns one anyway, only a read-only volume is spared.
	server.Pod().SecurityContext.FSGroup = nil
	volume := kube.ExistingClaim(claim).Volume()
	volume.PersistentVolumeClaim.ReadOnly = platform.AssignsIDs
	server.MountReadOnly(siteRoot, kube.VolumeOf(volume))
	// Only one node may be able to attach the volume, so an old pod must go first.
	server.Object.Spec.Strategy = k8s.DeploymentStrategy{
		Type:          "RollingUpdate",
		RollingUpdate: &k8s.RollingUpdateDeployment{MaxSurge: new(k8s.Int(0)), MaxUnavailable: new(k8s.Int(1))},
	}
	return nil
}

// directions tells where the site is. Tested says that kpkg itself finds out whether the name points to the cluster.
func directions(namespace, name, url string, tested bool) string {
	forward := "kpkg open " + name + " -n " + namespace
	if url == "" {
		return "To reach the site, run\n  " + forward
	}
	if scheme, domain, isWildcard := strings.Cut(url, "*"); isWildcard {
		url = scheme + "www" + domain
	}
	if tested {
		return "The site is at " + url
	}
	return "The site is at " + url + " once that name points to the cluster.\nWithout it, run\n  " + forward
}

func check(c *sdk.Context, cfg Config) error {
	if cfg.Replicas == 0 {
		return nil
	}
	response, err := c.HTTP(sdk.Request{Service: kube.Name(c.Name), Method: "HEAD", Path: "/"})
	if err != nil || !response.Known() {
		return err
	}
	_, hasIndex := cfg.files()["index.html"]
	switch status := response.Code(); {
	case cfg.Proxy != "" || cfg.Caddyfile != "":
		// What Caddy proxies to may be installed later, and its faults are no reason to undo this install.
		if status >= 500 {
			c.Warn(fmt.Sprintf("Caddy answers / with status %d: if it is a proxy, check its upstream.", status))
		}
	case status >= 500, hasIndex && cfg.SiteClaim == "" && status != 200:
		return fmt.Errorf("the site answers / with status %d: see kpkg logs %s -n %s", status, c.Name, c.Namespace)
	case status == 403:
		c.Warn("Caddy may not read the claim " + cfg.SiteClaim + ": make its files readable by user 65532, or on OpenShift by group 0.")
	case status == 404:
		c.Warn("the site has no index.html at its top, so / answers with status 404: add one, or name the folder that has it.")
	}
	return nil
}
