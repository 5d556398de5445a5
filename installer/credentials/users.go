package credentials

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/operate"
)

// environment is what one container is told. Many charts keep only the password in a Secret, and the user's name here.
type environment struct {
	// plain holds the variables whose values are no secret.
	plain map[string]string
	// secret holds those that come from a Secret.
	secret map[string]corev1.SecretKeySelector
}

func environmentsOf(ctx context.Context, app *operate.App) ([]environment, error) {
	workloads, err := app.Workloads(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := app.Objects(ctx, object.ConfigMaps)
	if err != nil {
		return nil, err
	}
	configMaps := map[string]map[string]string{}
	for _, obj := range objects {
		configMaps[obj.GetName()] = object.Field[map[string]string](obj, "data")
	}
	var environments []environment
	for _, workload := range workloads {
		for _, container := range object.Field[[]corev1.Container](workload.Object, "spec", "template", "spec", "containers") {
			environments = append(environments, environmentOf(container, configMaps))
		}
	}
	return environments, nil
}

func environmentOf(container corev1.Container, configMaps map[string]map[string]string) environment {
	env := environment{plain: map[string]string{}, secret: map[string]corev1.SecretKeySelector{}}
	for _, source := range container.EnvFrom {
		if source.ConfigMapRef == nil {
			continue
		}
		for name, value := range configMaps[source.ConfigMapRef.Name] {
			env.plain[source.Prefix+name] = value
		}
	}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			env.plain[variable.Name] = variable.Value
		case from.SecretKeyRef != nil:
			env.secret[variable.Name] = *from.SecretKeyRef
		case from.ConfigMapKeyRef != nil:
			env.plain[variable.Name] = configMaps[from.ConfigMapKeyRef.Name][from.ConfigMapKeyRef.Key]
		}
	}
	return env
}

// variablesFor names the variables that have a login's password, or the path of a file with it, less the suffix _FILE.
func (e environment) variablesFor(login Login) []string {
	var names []string
	for name, from := range e.secret {
		if from.Name == login.Secret && from.Key == login.Key {
			names = append(names, name)
		}
	}
	for name, value := range e.plain {
		if stem, isFile := strings.CutSuffix(name, "_FILE"); isFile && path.Base(value) == login.Key {
			names = append(names, stem)
		}
	}
	slices.Sort(names)
	return names
}

// userFor returns the user whose variable is beside the password's, as APP_USER is beside APP_PASSWORD.
// Failing that, it is the superuser that the key names, or "".
func userFor(login Login, environments []environment) string {
	for _, env := range environments {
		for _, variable := range env.variablesFor(login) {
			stem := passwordKey.FindStringSubmatch(normal(variable))
			if stem == nil {
				continue
			}
			if user := env.plain[partner(slices.Sorted(maps.Keys(env.plain)), userKey, stem[1])]; user != "" {
				return user
			}
		}
	}
	for _, user := range []string{"root", "postgres"} {
		if strings.HasSuffix("-"+normal(login.Key), "-"+user+"-password") {
			return user
		}
	}
	return ""
}
