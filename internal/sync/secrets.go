package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

const secretForms = "{env: VARIABLE}, {file: PATH}, {file: PATH, key: KEY} or {secret: NAME, key: KEY}"

// secretRef says where the value of a setting, or of a patch's field, is.
type secretRef struct {
	reader *reader
	at     yamldoc.Document
	// setting is the setting's key, or the field's pointer.
	setting string
	// One of Env, File and Secret is set. Secret is in the instance's namespace. Key is one of the Secret's or, optionally, of the file's.
	Env    string
	File   string
	Secret string
	Key    string
	// Keep leaves the setting as the cluster has stored it, if the value isn't there.
	Keep bool
}

func (e *entry) laySecrets(secrets yamldoc.Document) error {
	return eachMember(secrets, "password: {env: VARIABLE}", func(setting string, value yamldoc.Document) error {
		e.secrets = slices.DeleteFunc(e.secrets, func(ref secretRef) bool { return ref.setting == setting })
		if string(value.JSON) == "null" {
			return nil
		}
		ref, err := e.reader.secretRef(setting, value)
		e.secrets = append(e.secrets, ref)
		return err
	})
}

func (r *reader) secretRef(setting string, value yamldoc.Document) (secretRef, error) {
	ref := secretRef{reader: r, at: value, setting: setting}
	if value.Node.Kind == yaml.MappingNode {
		if err := value.Fill(yamldoc.Fields{"env": &ref.Env, "file": &ref.File, "secret": &ref.Secret, "key": &ref.Key, "keep": &ref.Keep}); err != nil {
			return ref, err
		}
	}
	places := slices.DeleteFunc([]string{ref.Env, ref.File, ref.Secret}, func(place string) bool { return place == "" })
	keyFits := ref.File != "" || (ref.Secret == "") == (ref.Key == "")
	if len(places) != 1 || !keyFits || object.CheckPathSegments(ref.Secret) != nil {
		return ref, value.Errorf("the secret %s must say where its value is: %s", setting, secretForms)
	}
	return ref, nil
}

// read returns the value or, if it isn't there, why.
func (ref secretRef) read(ctx context.Context, cluster *kube.Cluster, namespace string) (value []byte, missing string, err error) {
	switch {
	case ref.Env != "" && ref.reader.Confined:
		missing = "the agent gives a file none of its variables, such as " + ref.Env + "; use a Secret, or a file that SOPS has encrypted"
	case ref.Env != "":
		// CI systems set a secret that they lack to nothing.
		value = []byte(os.Getenv(ref.Env))
		if len(value) == 0 {
			missing = "the variable " + ref.Env + " is not set, or is empty"
		}
	case ref.File != "":
		return ref.readFile()
	default:
		secret, err := cluster.Get(ctx, object.Secrets, namespace, ref.Secret)
		if secret == nil {
			return nil, fmt.Sprintf("namespace %s has no Secret %s", namespace, ref.Secret), err
		}
		var found bool
		value, found = object.Field[map[string][]byte](secret, "data")[ref.Key]
		if !found {
			missing = fmt.Sprintf("the Secret %s has no key %s", ref.Secret, ref.Key)
		}
	}
	return value, missing, err
}

// resolve returns the value or, if the stored one is to be kept, why it isn't there.
func (ref secretRef) resolve(ctx context.Context, cluster *kube.Cluster, namespace string) (value []byte, kept string, err error) {
	value, missing, err := ref.read(ctx, cluster, namespace)
	switch {
	case err != nil:
		return nil, "", ref.at.Errorf("the secret %s: %w", ref.setting, err)
	case missing != "" && !ref.Keep:
		return nil, "", ref.at.Errorf("the secret %s: %s\nProvide it; or, to keep the stored value when it is missing, add `keep: true`", ref.setting, missing)
	}
	return value, missing, nil
}

func (ref secretRef) nothingToKeep(missing, instance string) error {
	return ref.at.Errorf("the secret %s: %s, and %s has no stored value to keep\nProvide it, and run the command again", ref.setting, missing, instance)
}

// giveSecrets reads an entry's secrets into its instance. It fails for an entry that isn't whole.
func (e *entry) giveSecrets(ctx context.Context, cluster *kube.Cluster, namespace string, instance *reconcile.DesiredInstance) error {
	if e.fault != nil {
		return e.fault
	}
	instance.Keep, instance.Hidden = map[string]error{}, append(instance.Hidden, e.hidden...)
	for _, value := range e.decrypted {
		instance.Secrets, instance.Hidden = append(instance.Secrets, pkgvalues.Secrecy(value.key)), append(instance.Hidden, value.text)
	}
	// All that are missing are named at once.
	var missing []error
	for _, ref := range e.secrets {
		value, kept, err := ref.resolve(ctx, cluster, namespace)
		if err != nil {
			missing = append(missing, err)
			continue
		}
		edit, err := pkgvalues.SetSecret(ref.setting, value)
		switch {
		case err != nil:
			return ref.at.Errorf("the secret %s: %w", ref.setting, err)
		case kept != "":
			instance.Keep[ref.setting] = ref.nothingToKeep(kept, e.name)
		default:
			instance.Secrets, instance.Hidden = append(instance.Secrets, edit), append(instance.Hidden, string(value))
		}
	}
	return cmp.Or(errors.Join(missing...), e.givePatchSecrets(ctx, cluster, namespace, instance))
}
