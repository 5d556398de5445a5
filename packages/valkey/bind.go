package main

import (
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

// databases must never change, as it decides which one is a dependent's. Valkey allocates only those in use.
const databases = 4096

const bindingPassword = "password"

// databaseOf goes by the name alone, so that a plan knows the number. It passes over the
// sixteen that people pick by hand. The server's script refuses a number that is taken.
func databaseOf(b sdk.Binding) int {
	const byHand = 16
	hash := fnv.New32a()
	hash.Write([]byte(b.Dependent))
	return byHand + int(hash.Sum32()%(databases-byHand))
}

// userOf has a prefix, so that a dependent named "default" is not the default user.
func userOf(b sdk.Binding) string { return "kpkg-" + b.Dependent }

func bind(c *sdk.Context, _ config, b sdk.Binding) error {
	password, err := c.Secret(bindingPassword)
	if err != nil {
		return err
	}
	// No instance's name has a dot, so this is no other binding's or instance's Secret.
	name, user, database, channels := "binding."+c.Name+"."+b.Dependent, userOf(b), databaseOf(b), b.Dependent+":"

	// The Secret, written last, marks the work as done. A step's mark would outlast a deleted volume.
	_, err = sdk.Get[k8s.Secret](c, name)
	if errors.Is(err, sdk.ErrNotFound) || err == nil && b.Remake {
		err = run(c, password+"\n", "bind", user, strconv.Itoa(database), channels)
	}
	if err != nil {
		return err
	}
	return errors.Join(c.Apply(login(c, name, user, password, database)),
		c.Export("database", database), c.Export("username", user), c.Export("channelPrefix", channels),
		c.Export("password", sdk.SecretKey{Secret: name, Key: "password"}),
		c.Export("url", sdk.SecretKey{Secret: name, Key: "url"}))
}

func unbind(c *sdk.Context, _ config, b sdk.Binding) error {
	if !b.Purge {
		return nil
	}
	c.Warn(fmt.Sprintf("the keys in database %d are deleted from %s", databaseOf(b), c.Name))
	return run(c, "", "purge", userOf(b), strconv.Itoa(databaseOf(b)))
}
