package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk/kube"
)

type config struct {
	Host          string            `json:"host" doc:"Public host name in lower case, such as feeds.example.com; adds an Ingress" max:"253" pattern:"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$"`
	IngressClass  string            `json:"ingressClass" doc:"Class of the Ingress; by default the cluster's"`
	TLSSecret     string            `json:"tlsSecret" doc:"Secret with the certificate for host" secretName:"true"`
	Admin         string            `json:"admin" doc:"Name of the administrator, in lower case" default:"admin" max:"64" pattern:"^[a-z0-9][-_.@a-z0-9]*$"`
	Options       map[string]string `json:"options" doc:"Miniflux's own options, such as POLLING_FREQUENCY"`
	OptionsSecret string            `json:"optionsSecret" doc:"Secret with more options, such as OAUTH2_CLIENT_SECRET" secretName:"true"`
	Resources     kube.Resources    `json:"resources" doc:"CPU and memory; by default the pod requests 20m and 64Mi"`
	Image         string            `json:"image" doc:"Container image, with /usr/bin/miniflux" default:"docker.io/miniflux/miniflux:2.3.5" min:"1"`
}

// reservedOptions are set by the package, or would override what it sets. So would each with _FILE after it.
var reservedOptions = []string{"DATABASE_URL", "LISTEN_ADDR", "PORT", "ADMIN_USERNAME", "ADMIN_PASSWORD"}

func (cfg config) validate() error {
	switch {
	case cfg.Host == "" && cfg.IngressClass != "":
		return errors.New("ingressClass is set, but without host there is no Ingress: set host too")
	case cfg.Host == "" && cfg.TLSSecret != "":
		return errors.New("tlsSecret is set, but without host there is no Ingress: set host too")
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Options)) {
		switch {
		case name == "" || strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != "":
			return fmt.Errorf("options: %q is not an option's name: write it in capitals, as in POLLING_FREQUENCY", name)
		case slices.Contains(reservedOptions, strings.TrimSuffix(name, "_FILE")):
			return fmt.Errorf("options: %s can't be set, as the package manages it: leave it out", name)
		}
	}
	return nil
}

// url is where users reach the application: at its host, or else through a port-forward.
func (cfg config) url() string {
	switch {
	case cfg.Options["BASE_URL"] != "":
		return cfg.Options["BASE_URL"]
	case cfg.Host == "":
		return "http://localhost:8080/"
	case cfg.TLSSecret != "":
		return "https://" + cfg.Host + "/"
	}
	return "http://" + cfg.Host + "/"
}
