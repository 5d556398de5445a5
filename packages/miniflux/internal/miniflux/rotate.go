package miniflux

import (
	_ "embed"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	adminPassword = "admin"
	// standIn is a second administrator, whom the Secret names while the first gets a new password.
	standIn = "kpkg-stand-in"
)

//go:embed rotate.sh
var rotateScript string

// rotate changes the administrator's password in the database, which reads the Secret only to make a missing user.
func rotate(c *sdk.Context, cfg Config, rotation sdk.Rotation) error {
	password, isRenewed := rotation.Secrets[adminPassword]
	if !isRenewed {
		return nil
	}
	_, err := c.Exec(sdk.Ref{APIVersion: "apps/v1", Kind: "Deployment", Name: c.Name}, sdk.Command{
		Container: kube.MainContainer,
		Args:      []string{"sh", "-c", rotateScript, "rotate", string(rotation.Phase), cfg.Admin, standIn},
		Stdin:     password.Old + "\n" + password.New + "\n",
	})
	if err != nil || rotation.Phase != sdk.Prepare {
		return err
	}
	return c.Apply(login(c, standIn, password.Old))
}

func login(c *sdk.Context, user, password string) *kube.Secret {
	return kube.NewSecret(c.Name).Set("username", user).Set("password", password)
}
