package caddy

import (
	"fmt"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

const maxCaddyfileBytes = 512 << 10

// Config is the config of the newest version. An earlier one declares the same fields, with its own default image.
type Config struct {
	Settings
	Image string `json:"image" doc:"Container image, with caddy, sh, cat, tar, find and touch" default:"docker.io/library/caddy:2.11.9" min:"1"`
}

// Settings are the same in every version.
type Settings struct {
	Site      sdk.Files      `json:"site" doc:"Folder to serve, up to 10 MiB and 5,000 files: --set-file site=./public; for more, use siteClaim" maxBytes:"10485760"`
	SiteClaim string         `json:"siteClaim" doc:"Existing PersistentVolumeClaim to serve, read-only" max:"253" pattern:"^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$"`
	Proxy     string         `json:"proxy" doc:"Upstream that gets every request, such as app:3000 or https://app.example.com"`
	Caddyfile string         `json:"caddyfile" doc:"Your own Caddyfile, which must serve HTTP on port; the site is in /srv"`
	Port      int32          `json:"port" doc:"Port that Caddy listens on in the pod; the Service's is always 80" default:"8080" min:"1" max:"65535"`
	Replicas  int32          `json:"replicas" doc:"Number of pods" default:"1" min:"0"`
	Resources kube.Resources `json:"resources" doc:"CPU and memory; by default each pod requests 10m and 32Mi"`
	kube.Exposure
}

func (cfg Config) validate() error {
	port := strconv.Itoa(int(cfg.Port))
	switch {
	case cfg.Site != nil && cfg.SiteClaim != "":
		return contradiction("site", "siteClaim", "both give the files to serve")
	case cfg.Proxy != "" && cfg.Caddyfile != "":
		return contradiction("proxy", "caddyfile", "your Caddyfile replaces the one that would proxy")
	case cfg.Proxy != "" && cfg.Site != nil:
		return contradiction("proxy", "site", "the proxy takes every request; to mix them, write a caddyfile")
	case cfg.Proxy != "" && cfg.SiteClaim != "":
		return contradiction("proxy", "siteClaim", "the proxy takes every request; to mix them, write a caddyfile")
	case cfg.Proxy != "" && !isUpstream(cfg.Proxy):
		return fmt.Errorf("proxy %q is not an upstream's address: write HOST:PORT or http(s)://HOST[:PORT] with no path, or use a caddyfile", cfg.Proxy)
	case len(cfg.Caddyfile) > maxCaddyfileBytes:
		return fmt.Errorf("caddyfile has %d bytes, and the limit is 512 KiB: move large content into site", len(cfg.Caddyfile))
	case cfg.Caddyfile != "" && port != "80" && !strings.Contains(cfg.Caddyfile, port) && !strings.Contains(cfg.Caddyfile, "PORT"):
		// Port 80 can be implied by http://. Any other must be spelt out, or the pods would never be ready.
		return fmt.Errorf("caddyfile doesn't mention port %s, where traffic is sent: give its site the address :%[1]s, or --set port to the one that it serves HTTP on", port)
	}
	return nil
}

func contradiction(a, b, why string) error {
	return fmt.Errorf("%s and %s can't both be set (%s): leave one out, or drop an earlier one with --unset", a, b, why)
}

// isUpstream admits no character that means anything in a Caddyfile.
func isUpstream(address string) bool {
	const inName, inIPv6 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-._", "0123456789abcdefABCDEF:."
	address = strings.TrimSuffix(address, "/")
	if scheme, rest, ok := strings.Cut(address, "://"); ok {
		if scheme != "http" && scheme != "https" {
			return false
		}
		address = rest
	}
	if i := strings.LastIndexByte(address, ':'); i > strings.LastIndexByte(address, ']') {
		if port, err := strconv.ParseUint(address[i+1:], 10, 16); err != nil || port == 0 {
			return false
		}
		address = address[:i]
	}
	if len(address) > 2 && address[0] == '[' && address[len(address)-1] == ']' {
		return strings.Trim(address[1:len(address)-1], inIPv6) == ""
	}
	return address != "" && strings.Trim(address, inName) == ""
}

// metricsPort is never the site's, to which the route leads.
func (cfg Config) metricsPort() int32 {
	const usual = 9180
	if cfg.Port == usual {
		return usual + 1
	}
	return usual
}

func (cfg Config) caddyfile(withMetrics bool) string {
	if cfg.Caddyfile != "" {
		return cfg.Caddyfile
	}
	options := "\tadmin off\n\tauto_https off\n\tpersist_config off\n\tgrace_period 20s\n"
	handlers := refuseHidden + "\troot * " + siteRoot + "\n\tencode zstd gzip\n\tfile_server\n"
	if cfg.Proxy != "" {
		handlers = "\treverse_proxy " + strings.TrimSuffix(cfg.Proxy, "/")
		if strings.HasPrefix(cfg.Proxy, "https://") {
			handlers += " {\n\t\theader_up Host {upstream_hostport}\n\t}"
		}
		handlers += "\n"
	}
	if cfg.Proxy != "" && cfg.Host != "" {
		// Pass on what the ingress controller says of the client and its scheme.
		options += "\tservers {\n\t\ttrusted_proxies static private_ranges\n\t}\n"
	}
	sites := fmt.Sprintf("\n:%d {\n%s}\n", cfg.Port, handlers)
	if withMetrics {
		options += "\tmetrics\n"
		sites += fmt.Sprintf("\n:%d {\n\tmetrics /metrics\n}\n", cfg.metricsPort())
	}
	return "{\n" + options + "}\n" + sites
}
