package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// credentialFlags are all the flags of external-dns 0.21 whose value is a secret.
var credentialFlags = []string{
	"akamai-access-token", "akamai-client-secret", "akamai-client-token", "aws-assume-role-external-id",
	"exoscale-apikey", "exoscale-apisecret", "godaddy-api-key", "godaddy-api-secret", "pdns-api-key", "pihole-password",
	"rfc2136-kerberos-password", tsigSecretFlag, "txt-encrypt-aes-key",
}

// variableOf names the variable that external-dns reads in place of a flag.
func variableOf(flag string) string {
	return "EXTERNAL_DNS_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// setCredentials gives the server its credentials as variables, and returns the Secret that holds them, or nil.
// Those that the chart's values put in arguments, where anyone who may see pods or processes can read them, are moved there too.
func setCredentials(server addon.Server, cfg config) (*kube.Secret, error) {
	values := takeCredentialFlags(server)
	maps.Copy(values, cfg.Credentials)
	if cfg.RFC2136.Secret != "" {
		values[variableOf(tsigSecretFlag)] = strings.TrimSpace(cfg.RFC2136.Secret)
	}

	// A webhook provider is a second container, and is the one that logs in.
	users := []*k8s.Container{server.Main}
	for i, container := range server.Pod().Containers {
		if container.Name == "webhook" {
			users = append(users, &server.Pod().Containers[i])
		}
	}
	if cfg.CredentialsSecret != "" {
		for _, container := range users {
			container.EnvFrom = append(container.EnvFrom, k8s.EnvFromSource{SecretRef: &k8s.SecretEnvSource{Name: cfg.CredentialsSecret}})
		}
	}
	if len(values) == 0 {
		return nil, nil
	}

	secret := kube.NewSecret(kube.Name(server.Name(), "credentials"))
	var contents []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !isVariableName(name) {
			return nil, fmt.Errorf("credentials has the key %q, which can't be a variable's name\nUse the name that the provider reads, such as CF_API_TOKEN", name)
		}
		secret.Set(name, values[name])
		contents = append(contents, name, values[name])
		for _, container := range users {
			// It comes first, so that another variable can refer to it.
			variable := k8s.EnvVar{Name: name, ValueFrom: new(secret.Key(name).EnvVarSource())}
			container.Env = slices.Insert(withoutVariable(container.Env, name), 0, variable)
		}
	}
	server.RollWith(contents...)
	return secret, nil
}

// takeCredentialFlags removes those flags, and returns their values by the names of their variables.
func takeCredentialFlags(server addon.Server) map[string]string {
	main, values := server.Main, map[string]string{}
	for _, name := range credentialFlags {
		value, found := addon.Flag(main.Args, name)
		main.Args = addon.SetFlag(main.Args, name)
		variable := variableOf(name)
		switch {
		case !found, value == "$("+variable+")":
		case refersToVariable(value):
			// The kubelet would put the secret into the process's arguments. It expands a variable's value in the same way.
			main.Env = append(withoutVariable(main.Env, variable), k8s.EnvVar{Name: variable, Value: value})
		default:
			values[variable] = strings.ReplaceAll(value, "$$", "$")
		}
	}
	return values
}

// refersToVariable reports whether Kubernetes would expand a $(NAME) in the text, where $$ stands for $.
func refersToVariable(text string) bool {
	return strings.Contains(strings.ReplaceAll(text, "$$", ""), "$(")
}

func isVariableName(name string) bool {
	const digits, others = "0123456789", "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	return name != "" && strings.Trim(name, digits+others) == "" && !strings.Contains(digits, name[:1])
}

func withoutVariable(variables []k8s.EnvVar, name string) []k8s.EnvVar {
	return slices.DeleteFunc(variables, func(v k8s.EnvVar) bool { return v.Name == name })
}

func hasVariable(server addon.Server, name string) bool {
	return slices.ContainsFunc(server.Main.Env, func(v k8s.EnvVar) bool { return v.Name == name })
}
