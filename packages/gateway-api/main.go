// The gateway-api package installs the CRDs of Gateway API.
package main

import (
	"embed"
	"fmt"
	"io/fs"

	"kpkg.dev/kpkg/sdk"
)

//go:embed upstream
var embedded embed.FS

const group = "gateway.networking.k8s.io"

type config struct {
	Channel      string `json:"channel" doc:"Upstream's release channel. It can't be changed while the CRDs exist" default:"standard" enum:"standard,experimental"`
	SafeUpgrades bool   `json:"safeUpgrades" doc:"Install upstream's admission policy, which keeps other tools too from putting old or experimental CRDs over these" default:"true"`
}

func main() { sdk.Main(newPackage(embedded)) }

// newPackage takes the files that hold the folder upstream.
func newPackage(files fs.FS) sdk.Package[config] {
	return sdk.Package[config]{Check: check, Install: func(c *sdk.Context, cfg config) error {
		wanted, err := readBundle(files, cfg.Channel)
		if err != nil {
			return err
		}
		return install(c, cfg, wanted)
	}}
}

func install(c *sdk.Context, cfg config, wanted bundle) error {
	live, err := readLive(c, wanted.names)
	if err != nil {
		return err
	}
	if err := refuseManaged(c, live); err != nil {
		return err
	}
	upgrades, err := live.checkVersions(c.Version)
	if err != nil {
		return err
	}
	if err := live.checkChannel(cfg.Channel); err != nil {
		return err
	}
	if upgrades {
		if err := c.NoReturn("the earlier CRDs may not hold what is stored under the new ones"); err != nil {
			return err
		}
	}
	if err := c.Apply(wanted.definitions); err != nil || !cfg.SafeUpgrades {
		return err
	}
	// The policy refuses every write to an old CRD, even of its field managers. So it comes once those have been adopted.
	return c.Apply(wanted.policy)
}

func check(c *sdk.Context, _ config) error {
	var classes []struct{}
	if err := c.List(sdk.Query{APIVersion: group + "/v1", Kind: "GatewayClass"}, &classes); err != nil {
		return fmt.Errorf("the cluster doesn't serve Gateway API: %w", err)
	}
	return nil
}
