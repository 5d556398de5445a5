package postgres

import (
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

// standInSuffix, as in logins.sh, names the role that clients log in as while their own gets a new password.
// No dependent's role has a hyphen.
const standInSuffix = "-standin"

// rotate moves clients to a stand-in and back, as a role has only one password.
func rotate(c *sdk.Context, cfg config, rotation sdk.Rotation) error {
	in, err := serving(c, cfg)
	if err != nil {
		return err
	}
	role, name := superuser, passwordSecret
	if rotation.Binding != nil {
		role, name = roleOf(*rotation.Binding), bindingPassword
	}
	password, isRenewed := rotation.Secrets[name]
	if !isRenewed {
		return nil
	}
	switch rotation.Phase {
	case sdk.Prepare:
		if err := in.exec(password.Old+"\n", "stand_in", role); err != nil {
			return err
		}
		return c.Apply(in.secretOf(rotation.Binding, role+standInSuffix, password.Old))
	case sdk.Switch:
		return in.exec(password.New+"\n", "password", role)
	default:
		return in.exec(password.New+"\n", "retire", role)
	}
}

// secretOf returns a binding's Secret or, with none, the superuser's.
func (in *instance) secretOf(b *sdk.Binding, user, password string) *kube.Secret {
	if b == nil {
		return in.login(in.c.Name, user, password, "postgres")
	}
	return in.bindingSecret(*b, user, password)
}
