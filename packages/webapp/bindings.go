package main

import (
	"fmt"
	"slices"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

const databaseVariable = "DATABASE_URL"

// binding is a dependency that a setting asks for.
type binding struct {
	setting, requirement string
	variables            []variable
}

// variable takes its value from one of a provider's exports: an sdk.SecretKey or, if plain is set, a string.
type variable struct {
	name, export string
	plain        bool
}

var bucketVariables = []variable{
	{name: "AWS_SECRET_ACCESS_KEY", export: "secretKey"},
	{name: "AWS_ACCESS_KEY_ID", export: "accessKey"},
	{name: "AWS_ENDPOINT_URL", export: "endpoint", plain: true},
	{name: "AWS_ENDPOINT_URL_S3", export: "endpoint", plain: true},
	{name: "AWS_REGION", export: "region", plain: true},
	{name: "AWS_DEFAULT_REGION", export: "region", plain: true},
	{name: "S3_BUCKET", export: "bucket", plain: true},
}

// bindings returns those that are asked for. Their order is that of the variables, so changing it rolls the pods.
func (cfg config) bindings() []binding {
	var wanted []binding
	add := func(isSet bool, setting, requirement string, variables ...variable) {
		if isSet {
			wanted = append(wanted, binding{setting, requirement, variables})
		}
	}
	url := func(name string) variable { return variable{name: name, export: "url"} }
	mysql := []variable{url("MYSQL_URL")}
	if !cfg.Database && !cfg.setsVariable(databaseVariable) {
		mysql = append(mysql, url(databaseVariable))
	}
	add(cfg.Database, "database", "postgresql", url(databaseVariable))
	add(cfg.Cache, "cache", "valkey", url("REDIS_URL"))
	add(cfg.MySQL, "mysql", "mysql", mysql...)
	add(cfg.Queue, "queue", "rabbitmq", url("AMQP_URL"))
	add(cfg.Bucket, "bucket", "s3", bucketVariables...)
	return wanted
}

func (cfg config) setsVariable(name string) bool {
	return slices.Contains(slices.Concat(sorted(cfg.Env), sorted(cfg.Secrets), cfg.Generate), name)
}

func (b binding) bind(c *sdk.Context, app *kube.Deployment) error {
	exports, err := c.Bind(b.requirement)
	if err != nil {
		return fmt.Errorf("%w\nTo use a server that kpkg didn't install, set secrets.%s instead", err, b.variables[0].name)
	}
	for _, v := range b.variables {
		if !v.plain {
			app.EnvFrom(v.name, exports.Secret(v.export))
			continue
		}
		var value string
		if err := exports.Get(v.export, &value); err != nil {
			return err
		}
		app.Env(v.name, value)
	}
	return nil
}
