package mysql

import (
	"errors"
	"fmt"
	"hash/fnv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

const (
	bindingSecret = "password"
	// bindingLabel marks the Secrets of an instance's dependents.
	bindingLabel = "mysql.kpkg.dev/binding-of"
	// madeInAnnotation names the series whose files are known to have the Secret's user and password.
	madeInAnnotation = "mysql.kpkg.dev/made-in"
)

// userOf names a dependent's user and database. An instance's name has no underscore, so no two that fit share a
// user. A longer one is cut and given a hash, and the script refuses a user that was made for another dependent.
func userOf(dependent string) string {
	const longest, hashLength = 32, 8
	user := "kpkg_" + strings.ReplaceAll(dependent, "-", "_")
	if len(user) <= longest {
		return user
	}
	hash := fnv.New32a()
	hash.Write([]byte(dependent))
	return fmt.Sprintf("%s_%08x", user[:longest-hashLength-1], hash.Sum32())
}

func bind(c *sdk.Context, _ config, b sdk.Binding) error {
	password, err := c.Secret(bindingSecret)
	if err != nil {
		return err
	}
	// No instance's name has a dot, so this is no other binding's or instance's Secret.
	name, user, series := "binding."+c.Name+"."+b.Dependent, userOf(b.Dependent), string(seriesOf(c.Version))
	secret := login(c, name, user, password, user)
	secret.Object.Metadata.Labels = map[string]string{bindingLabel: c.Name}
	secret.Object.Metadata.Annotations = map[string]string{madeInAnnotation: series}

	// The Secret, written last, marks the work as done. After a rollback the files may lack the user, or have an older password.
	live, err := sdk.Get[k8s.Secret](c, name)
	if err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return err
	}
	if b.Remake || live == nil || live.Metadata.Annotations[madeInAnnotation] != series {
		if err := runTask(c, password+"\n", "bind", user, b.Dependent); err != nil {
			return err
		}
	}
	return errors.Join(c.Apply(secret),
		c.Export("database", user), c.Export("username", user),
		c.Export("password", sdk.SecretKey{Secret: name, Key: "password"}),
		c.Export("url", sdk.SecretKey{Secret: name, Key: "url"}))
}

func unbind(c *sdk.Context, _ config, b sdk.Binding) error {
	if !b.Purge {
		return nil
	}
	c.Warn(fmt.Sprintf("the database %s is deleted from %s", userOf(b.Dependent), c.Name))
	return runTask(c, "", "purge", userOf(b.Dependent), b.Dependent)
}

// rotate has the account take both passwords until the old one is retired, so it needs no stand-in user.
func rotate(c *sdk.Context, _ config, r sdk.Rotation) error {
	user, secret := "root", rootSecret
	if r.Binding != nil {
		user, secret = userOf(r.Binding.Dependent), bindingSecret
	}
	renewal, renewed := r.Secrets[secret]
	switch {
	case !renewed:
		return nil
	case r.Phase == sdk.Retire:
		return runTask(c, renewal.New+"\n", "keep-one-password", user)
	}
	return runTask(c, renewal.Old+"\n"+renewal.New+"\n", "take-two-passwords", user)
}
