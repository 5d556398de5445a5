package main

import "kpkg.dev/kpkg/sdk"

// rotate has the user take both passwords until the old one is retired.
func rotate(c *sdk.Context, _ config, rotation sdk.Rotation) error {
	user, name := defaultUser, defaultPassword
	if rotation.Binding != nil {
		user, name = userOf(*rotation.Binding), bindingPassword
	}
	password, isRenewed := rotation.Secrets[name]
	switch {
	case isRenewed && rotation.Phase == sdk.Prepare:
		return run(c, password.New+"\n"+password.Old+"\n", "passwords", user)
	case isRenewed && rotation.Phase == sdk.Retire:
		return run(c, password.New+"\n", "passwords", user)
	}
	return nil
}
