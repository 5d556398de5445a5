package postgres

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
	bindingsPath    = "/bindings"
	bindingPassword = "password"
	// bindingLabel marks the Secrets of an instance's dependents.
	bindingLabel = "postgresql.kpkg.dev/binding-of"
	// madeInAnnotation names the claim whose data is known to have the Secret's role and database.
	madeInAnnotation = "postgresql.kpkg.dev/made-in"
)

// roleOf names a dependent's role and database. An instance's name has no underscore and at most 40
// characters, so no two share a role; the prefix keeps clear of postgres, template1 and public.
func roleOf(b sdk.Binding) string { return "kpkg_" + strings.ReplaceAll(b.Dependent, "-", "_") }

// serving returns the instance without the superuser's password, which a binding can't have.
func serving(c *sdk.Context, cfg config) (*instance, error) {
	data, err := currentStore(c)
	return &instance{c: c, cfg: cfg, data: data}, err
}

func bind(c *sdk.Context, cfg config, b sdk.Binding) error {
	in, err := serving(c, cfg)
	if err != nil {
		return err
	}
	password, err := c.Secret(bindingPassword)
	if err != nil {
		return err
	}
	role := roleOf(b)
	secret := in.bindingSecret(b, role, password)
	name := secret.Ref().Name

	// The Secret, written last, marks the work as done. A step's mark would outlast the role
	// when a rollback or a restore brings back older data while the dependent is away.
	live, err := sdk.Get[k8s.Secret](c, name)
	isMade := err == nil && !b.Remake && live.Metadata.Annotations[madeInAnnotation] == in.data.Claim
	if !isMade && (err == nil || errors.Is(err, sdk.ErrNotFound)) {
		err = in.exec(password+"\n", "bind", role)
	}
	if err != nil {
		return err
	}
	return errors.Join(c.Apply(secret),
		c.Export("database", role), c.Export("username", role),
		c.Export("user", sdk.SecretKey{Secret: name, Key: "username"}),
		c.Export("password", sdk.SecretKey{Secret: name, Key: "password"}),
		c.Export("url", sdk.SecretKey{Secret: name, Key: "url"}))
}

func (in *instance) bindingSecret(b sdk.Binding, user, password string) *kube.Secret {
	// No instance's name has a dot, so this is no other binding's or instance's Secret.
	secret := in.login("binding."+in.c.Name+"."+b.Dependent, user, password, roleOf(b))
	secret.Object.Metadata.Labels = map[string]string{bindingLabel: in.c.Name}
	secret.Object.Metadata.Annotations = map[string]string{madeInAnnotation: in.data.Claim}
	return secret
}

func unbind(c *sdk.Context, cfg config, b sdk.Binding) error {
	if !b.Purge {
		return nil
	}
	in, err := serving(c, cfg)
	if err != nil {
		return err
	}
	c.Warn(fmt.Sprintf("the database %s is deleted from %s; its backups are not", roleOf(b), c.Name))
	return in.exec("", "purge", roleOf(b))
}

// mountBindings gives a Job each dependent's Secret, so that it can make their roles in other data.
func (in *instance) mountBindings(job *kube.Job) error {
	secrets, err := sdk.List[k8s.Secret](in.c, bindingLabel+"="+in.c.Name)
	for i, secret := range secrets {
		n := strconv.Itoa(i)
		job.MountReadOnly(bindingsPath+"/"+n, kube.VolumeOf(k8s.Volume{
			Name: "binding-" + n, Secret: &k8s.SecretVolumeSource{SecretName: secret.Metadata.Name},
		}))
	}
	return err
}
