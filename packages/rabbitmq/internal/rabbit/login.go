package rabbit

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	// The names of the generated secrets.
	adminSecret   = "admin"
	bindingSecret = "password"

	userKey     = "username"
	passwordKey = "password"
	urlKey      = "url"

	// standInSuffix has a dot, which no instance's name has. The scripts know it too.
	standInSuffix = ".stand-in"
)

// login is what a client connects with.
type login struct{ user, password, vhost string }

func adminLogin(password string) login { return login{user: "admin", password: password, vhost: "/"} }

// accountOf names both a dependent's user and its vhost. The prefix keeps clear of admin and guest.
func accountOf(b sdk.Binding) string { return "kpkg-" + b.Dependent }

func bindingLogin(b sdk.Binding, password string) login {
	return login{user: accountOf(b), password: password, vhost: accountOf(b)}
}

// secretOf has dots, so it is no other binding's or instance's Secret.
func secretOf(c *sdk.Context, b sdk.Binding) string { return "binding." + c.Name + "." + b.Dependent }

// secret returns a Secret with all that a client needs.
func (l login) secret(c *sdk.Context, name string) *kube.Secret {
	return kube.NewSecret(name).
		Set("host", host(c)).Set("port", strconv.Itoa(amqpPort)).Set("vhost", l.vhost).
		Set(userKey, l.user).Set(passwordKey, l.password).
		Set(urlKey, fmt.Sprintf("amqp://%s:%s@%s:%d/%s", l.user, l.password, host(c), amqpPort, strings.ReplaceAll(l.vhost, "/", "%2F")))
}

func bind(c *sdk.Context, _ config, b sdk.Binding) error {
	password, err := c.Secret(bindingSecret)
	if err != nil {
		return err
	}
	name, l := secretOf(c, b), bindingLogin(b, password)

	// The Secret, written last, marks the work as done. A step's mark would outlast a deleted volume.
	_, err = sdk.Get[k8s.Secret](c, name)
	switch {
	case b.Remake:
		err = run(c, password+"\n", "remake", l.user)
	case errors.Is(err, sdk.ErrNotFound):
		err = run(c, password+"\n", "bind", l.user)
	}
	if err != nil {
		return err
	}
	return errors.Join(c.Apply(l.secret(c, name)), c.Export("vhost", l.vhost),
		c.Export("user", sdk.SecretKey{Secret: name, Key: userKey}),
		c.Export("password", sdk.SecretKey{Secret: name, Key: passwordKey}),
		c.Export("url", sdk.SecretKey{Secret: name, Key: urlKey}))
}

func unbind(c *sdk.Context, _ config, b sdk.Binding) error {
	if !b.Purge {
		return nil
	}
	c.Warn(fmt.Sprintf("the vhost %s is deleted from %s, with its queues and their messages", accountOf(b), c.Name))
	return run(c, "", "purge", accountOf(b))
}

// rotate moves clients to a stand-in user for the while, as a user of RabbitMQ has only one password.
func rotate(c *sdk.Context, _ config, r sdk.Rotation) error {
	renewal, renewed := r.Secrets[adminSecret]
	name, l := c.Name, adminLogin(renewal.Old)
	if r.Binding != nil {
		renewal, renewed = r.Secrets[bindingSecret]
		name, l = secretOf(c, *r.Binding), bindingLogin(*r.Binding, renewal.Old)
	}
	if !renewed {
		return nil
	}
	switch r.Phase {
	case sdk.Prepare:
		if err := run(c, renewal.Old+"\n", "add-stand-in", l.user); err != nil {
			return err
		}
		l.user += standInSuffix
		return c.Apply(l.secret(c, name))
	case sdk.Switch:
		return run(c, renewal.New+"\n", "set-password", l.user)
	default:
		return run(c, renewal.New+"\n", "retire-stand-in", l.user)
	}
}
