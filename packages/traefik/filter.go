package main

import (
	"embed"
	"io/fs"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/kube"
)

// filterSource is the plugin that Traefik interprets, without its tests.
//
//go:embed ingressfilter/api.go ingressfilter/claim.go ingressfilter/ingress.go ingressfilter/plugin.go
//go:embed ingressfilter/proxy.go ingressfilter/redirects.go ingressfilter/rules.go
var filterSource embed.FS

const (
	filterModule   = "kpkg.dev/ingressfilter"
	filterManifest = "displayName: Ingress filter\nsummary: Class-less Ingresses and HTTPS redirects\ntype: provider\nimport: " + filterModule + "\ntestData: {}\n"
	filterAddress  = "127.0.0.1:8001"
	filterFlag     = "--providers.plugin.ingressfilter."
	inheritedFlag  = filterFlag + "inherited="
	classFlag      = "--providers.kubernetesIngress.ingressClass="

	// fieldManager marks the addresses that the main instance writes to Ingresses.
	fieldManager = protocol.OwnControllerPrefix + "traefik"
)

// mountFilter puts the plugin where Traefik looks for local ones: under its working directory.
func mountFilter(proxy *kube.Deployment, name string) error {
	source := kube.NewConfigMap(kube.Name(name, "ingressfilter")).Set(".traefik.yml", filterManifest)
	proxy.Mount("/plugins-local/src/"+filterModule, source)
	proxy.Container().WorkingDir = "/"
	return fs.WalkDir(filterSource, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := filterSource.ReadFile(path)
		source.Set(entry.Name(), string(text))
		return err
	})
}

// filterFlags confines the Ingress provider to the class, and has it read the cluster through the plugin.
func filterFlags(class string, r role, inherited []string) []string {
	flags := []string{
		"--experimental.localPlugins.ingressfilter.moduleName=" + filterModule, "--experimental.abortOnPluginFailure=true",
		classFlag + class,
		"--providers.kubernetesIngress.endpoint=http://" + filterAddress,
		// Only the routes are throttled, so a redirect is never later than the route that it shadows.
		"--providers.providersThrottleDuration=0s", "--providers.kubernetesIngress.throttleDuration=2s",
		filterFlag + "listen=" + filterAddress,
		filterFlag + "class=" + class,
		filterFlag + "fieldManager=" + managerFor(class, r),
		filterFlag + "classless=" + strconv.FormatBool(r == mainRole),
	}
	if len(inherited) > 0 {
		flags = append(flags, inheritedFlag+strings.Join(inherited, ","))
	}
	return flags
}
