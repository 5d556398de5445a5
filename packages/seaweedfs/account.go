package main

import (
	"errors"
	"fmt"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// These name keys of an account's Secret, and the exports that refer to them. The second also names the generated secret.
const (
	accessKeyName = "accessKey"
	secretKeyName = "secretKey"
)

// account is the administrator's, or a dependent's.
type account struct {
	secretName string
	accessKey  string
	// bucket is empty for the administrator, who may use all.
	bucket string
}

// accountOf returns the administrator's account for a nil binding.
func accountOf(c *sdk.Context, b *sdk.Binding) account {
	if b == nil {
		return account{secretName: c.Name, accessKey: "kpkg.admin"}
	}
	return account{
		// No instance's name has a dot, so this is no other binding's or instance's Secret.
		secretName: "binding." + c.Name + "." + b.Dependent,
		// kpkg hides an access key in all that it prints, so it must not be the bucket's name.
		accessKey: "kpkg.for." + b.Dependent,
		// The prefix makes a short name long enough for a bucket, and keeps it
		// off the administrator's buckets and the server's own paths, such as /status.
		bucket: "kpkg-" + b.Dependent,
	}
}

// standIn is the access key that clients use while the usual one gets a new secret.
func (a account) standIn() string { return a.accessKey + ".renewing" }

// secret returns a Secret with all that a client needs.
func (a account) secret(c *sdk.Context, accessKey, secretKey string) *kube.Secret {
	secret := kube.NewSecret(a.secretName).Set("endpoint", endpoint(c)).Set("region", region).
		Set(accessKeyName, accessKey).Set(secretKeyName, secretKey)
	if a.bucket != "" {
		secret.Set("bucket", a.bucket)
	}
	return secret
}

// grant makes a key work, with the account's rights. It replaces any secret that the access key had.
func (a account) grant(c *sdk.Context, accessKey, secretKey string) error {
	return run(c, secretKey+"\n", "grant", accessKey, a.bucket)
}

func bind(c *sdk.Context, _ config, b sdk.Binding) error {
	secretKey, err := c.Secret(secretKeyName)
	if err != nil {
		return err
	}
	a := accountOf(c, &b)
	// The Secret, written last, marks the work as done. A step's mark would outlast a deleted volume.
	_, err = sdk.Get[k8s.Secret](c, a.secretName)
	if b.Remake || errors.Is(err, sdk.ErrNotFound) {
		err = run(c, secretKey+"\n", "bind", a.accessKey, a.bucket)
	}
	if err != nil {
		return err
	}
	return errors.Join(c.Apply(a.secret(c, a.accessKey, secretKey)), c.Export("bucket", a.bucket),
		c.Export(accessKeyName, sdk.SecretKey{Secret: a.secretName, Key: accessKeyName}),
		c.Export(secretKeyName, sdk.SecretKey{Secret: a.secretName, Key: secretKeyName}))
}

func unbind(c *sdk.Context, _ config, b sdk.Binding) error {
	if !b.Purge {
		return nil
	}
	a := accountOf(c, &b)
	c.Warn(fmt.Sprintf("the bucket %s is deleted from %s, with its objects", a.bucket, c.Name))
	return run(c, "", "purge", a.bucket, a.accessKey, a.standIn())
}

// rotate moves clients to a stand-in meanwhile, since an access key has only one secret at a time.
func rotate(c *sdk.Context, _ config, r sdk.Rotation) error {
	a := accountOf(c, r.Binding)
	renewal, renewed := r.Secrets[secretKeyName]
	if !renewed {
		return nil
	}
	var accessKey, secretKey string
	switch r.Phase {
	case sdk.Prepare:
		accessKey, secretKey = a.standIn(), renewal.Old
	case sdk.Switch:
		accessKey, secretKey = a.accessKey, renewal.New
	default:
		return run(c, "", "revoke", a.standIn())
	}
	if err := a.grant(c, accessKey, secretKey); err != nil {
		return err
	}
	return c.Apply(a.secret(c, accessKey, secretKey))
}
