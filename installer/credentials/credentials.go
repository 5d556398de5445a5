// Package credentials finds the logins that an instance has made, and the address at which they work. It is not for import.
//
// Neither a chart nor a program declares its logins, so they are told from other secrets by the names of their keys.
package credentials

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/operate"
)

// The names by which [Credentials.Value] gives a part of the main login, whatever its key.
const (
	Username = "username"
	Password = "password"
	Address  = "address"
)

// Credentials are an instance's logins, the main one first.
type Credentials struct {
	Name      string  `json:"name"`
	Namespace string  `json:"namespace"`
	Logins    []Login `json:"logins"`
	// Addresses are the public ones or, if there are none, that of the main Service.
	Addresses []string `json:"addresses"`
	// Internal says that the address works only inside the cluster.
	Internal bool `json:"internal,omitempty"`

	app     *operate.App
	secrets []corev1.Secret
}

// Login is a password, or a token, with what goes with it.
type Login struct {
	// Secret and Key are where the password is.
	Secret string `json:"secret"`
	Key    string `json:"key"`
	// Username is empty if there is none, or it can't be told.
	Username string `json:"username,omitempty"`
	// UsernameKey is set if the Secret has that too.
	UsernameKey string `json:"usernameKey,omitempty"`
	Password    string `json:"password"`
	// Details holds, by key, what else the Secret has for a client, such as a host or a URL.
	Details map[string]string `json:"details,omitempty"`

	// rank is lower for a likelier main login.
	rank [2]int
}

// Find reads the instance's logins from its live Secrets, which are right after a rotation or an edit too.
// It looks in one Secret if that is named, and else in all but those that it has made for its dependents.
func Find(ctx context.Context, app *operate.App, secretName string) (*Credentials, error) {
	c := &Credentials{Name: app.Name(), Namespace: app.Instance.Namespace, Logins: []Login{}, app: app}
	if err := c.readSecrets(ctx, secretName); err != nil {
		return nil, err
	}
	environments, err := environmentsOf(ctx, app)
	if err != nil {
		return nil, err
	}
	origin := originOf(app.Instance.Active())
	for _, secret := range c.secrets {
		for _, login := range loginsIn(secret, origin) {
			if login.Username == "" {
				login.Username = userFor(login, environments)
			}
			login.rank[0] = app.Prominence(object.Secrets.ID(secret.Namespace, secret.Name))
			c.Logins = append(c.Logins, login)
		}
	}
	slices.SortStableFunc(c.Logins, func(a, b Login) int { return slices.Compare(a.rank[:], b.rank[:]) })
	c.Addresses, c.Internal, err = addressesOf(ctx, app)
	return c, err
}

func (c *Credentials) readSecrets(ctx context.Context, only string) error {
	inst := &c.app.Instance
	secrets, err := c.app.Objects(ctx, object.Secrets)
	if err != nil {
		return err
	}
	bindings := inst.Record.Bindings
	if inst.Record.Pending != nil {
		bindings = slices.Concat(bindings, inst.Record.Pending.Bindings)
	}
	ofDependents, err := inst.BindingIDs(bindings)
	if err != nil {
		return err
	}
	var names []string
	for _, secret := range secrets {
		names = append(names, secret.GetName())
		id := object.IDOf(secret)
		// What is only kept, such as the login of a dependent that has left, is in no use.
		isOwnLogin := !slices.Contains(ofDependents, id) && inst.Record.KeptObject(id) == nil
		if secret.GetName() == only || (only == "" && isOwnLogin) {
			c.secrets = append(c.secrets, object.Field[corev1.Secret](secret))
		}
	}
	if only != "" && len(c.secrets) == 0 {
		return fmt.Errorf("%s has no Secret %q. It has: %s", c.Name, only, cmp.Or(strings.Join(names, ", "), "none"))
	}
	return nil
}

// Keys lists what [Credentials.Value] can be asked for.
func (c *Credentials) Keys() []string {
	var keys []string
	if len(c.Logins) > 0 {
		keys = append(keys, Password)
		if c.Logins[0].Username != "" {
			keys = append(keys, Username)
		}
	}
	if len(c.Addresses) > 0 {
		keys = append(keys, Address)
	}
	for _, secret := range c.secrets {
		keys = slices.AppendSeq(keys, maps.Keys(secret.Data))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// NoLoginError is the error for an instance with no logins.
func (c *Credentials) NoLoginError() error {
	if len(c.secrets) == 0 {
		return fmt.Errorf("%s has made no login, and has no Secret of its own\nIf you gave it one, `%s` has its name among the settings", c.Name, c.app.Command("status"))
	}
	return fmt.Errorf("%s has made no login\nTo print another value, name it, as in `%s`. There are: %s", c.Name, c.app.Command("credentials", "KEY"), strings.Join(c.Keys(), ", "))
}

// Value returns a part of the main login, or the value of any key of the Secrets. It refuses to guess between two.
func (c *Credentials) Value(key string) (string, error) {
	if key == Address && len(c.Addresses) > 0 {
		return c.Addresses[0], nil
	}
	if (key == Password || key == Username) && len(c.Logins) > 0 {
		return c.partOfMainLogin(key)
	}
	var values, choices []string
	for _, secret := range c.secrets {
		if value, found := secret.Data[key]; found {
			values, choices = append(values, string(value)), append(choices, c.app.Command("credentials", key, "--secret", secret.Name))
		}
	}
	switch {
	case len(values) == 0:
		return "", fmt.Errorf("%s has no value %q. It has: %s", c.Name, key, cmp.Or(strings.Join(c.Keys(), ", "), "none"))
	case len(slices.Compact(values)) > 1:
		return "", c.ambiguous(key, choices)
	}
	return values[0], nil
}

func (c *Credentials) partOfMainLogin(part string) (string, error) {
	main := c.Logins[0]
	var choices []string
	differ := false
	for _, login := range c.Logins {
		if login.rank == main.rank {
			choices = append(choices, c.app.Command("credentials", login.Key, "--secret", login.Secret))
			differ = differ || login.Password != main.Password || login.Username != main.Username
		}
	}
	switch {
	case differ:
		return "", c.ambiguous("login", choices)
	case part == Password:
		return main.Password, nil
	case main.Username == "":
		return "", fmt.Errorf("%s names no user for the key %s of Secret/%s\nIts notes may: see `%s`", c.Name, main.Key, main.Secret, c.app.Command("status"))
	}
	return main.Username, nil
}

func (c *Credentials) ambiguous(what string, choices []string) error {
	return fmt.Errorf("%s has more than one %s. The choices are:\n  %s", c.Name, what, strings.Join(choices, "\n  "))
}
