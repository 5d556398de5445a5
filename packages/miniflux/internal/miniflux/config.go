package miniflux

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk/kube"
)

// Config is the config of the newest version. An earlier one declares the same fields, with its own default image.
type Config struct {
	Settings
	Image string `json:"image" doc:"Container image, with /usr/bin/miniflux" default:"docker.io/miniflux/miniflux:2.3.6" min:"1"`
}

// Settings are the same in every version.
type Settings struct {
	kube.Exposure
	Admin         string            `json:"admin" doc:"Name of the administrator, in lower case" default:"admin" max:"64" pattern:"^[a-z0-9][-_.@a-z0-9]*$"`
	Options       map[string]string `json:"options" doc:"Miniflux's own options, such as POLLING_FREQUENCY"`
	OptionsSecret string            `json:"optionsSecret" doc:"Secret with more options, such as OAUTH2_CLIENT_SECRET" secretName:"true"`
	Resources     kube.Resources    `json:"resources" doc:"CPU and memory; by default the pod requests 20m and 64Mi"`
}

// reservedOptions are set by the package, or would override what it sets. So would each with _FILE after it.
var reservedOptions = []string{"DATABASE_URL", "LISTEN_ADDR", "PORT", "ADMIN_USERNAME", "ADMIN_PASSWORD"}

func (cfg Config) validate() error {
	if strings.HasPrefix(cfg.Host, "*") {
		return errors.New("host can't be a wildcard, as Miniflux makes its links from it: give one name, such as feeds.example.com")
	}
	if cfg.Admin == standIn {
		return fmt.Errorf("admin can't be %s, which a rotation makes and deletes: choose another name", standIn)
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
func (cfg Config) url(route *kube.Route) string {
	return cmp.Or(cfg.Options["BASE_URL"], route.URL, "http://localhost:8080/")
}
