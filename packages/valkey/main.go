// The valkey package runs one Valkey server, and gives each dependent a user and a database.
package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"strconv"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	officialImage = "docker.io/valkey/valkey:9.1.0"
	port          = 6379
	valkeyUID     = 999

	defaultUser     = "default"
	defaultPassword = "default-user"

	scriptsPath    = "/kpkg"
	serverScript   = "server.sh"
	transferScript = "transfer.sh"
)

var (
	//go:embed scripts/common.sh
	commonText string
	//go:embed scripts/server.sh
	serverText string
	//go:embed scripts/transfer.sh
	transferText string
	//go:embed scripts/keys.lua
	keysText string
)

type config struct {
	Storage         k8s.Quantity   `json:"storage" doc:"Size of the data's volume" default:"2Gi" pattern:"^[0-9]*\\.?[0-9]+([KMGTPE]i|[kMGTPE])$"`
	StorageClass    string         `json:"storageClass" doc:"Class of the volume; by default the cluster's"`
	MaxMemory       string         `json:"maxMemory" doc:"Memory for keys, such as 200mb or 2gb; by default there is no bound" pattern:"^([0-9]{1,9}[kmg]b)?$"`
	MaxMemoryPolicy string         `json:"maxMemoryPolicy" doc:"Which keys to evict at maxMemory" default:"noeviction" enum:"noeviction,allkeys-lru,allkeys-lfu,allkeys-random,volatile-lru,volatile-lfu,volatile-random,volatile-ttl"`
	Resources       kube.Resources `json:"resources" doc:"CPU and memory; by default the server requests 50m and 64Mi"`
	Image           string         `json:"image" doc:"Container image of Valkey 9.1 or later, laid out like the official one" default:"docker.io/valkey/valkey:9.1.0" min:"1"`
}

var valkey = sdk.Package[config]{
	Images: []string{officialImage}, Install: install, Check: check, Bind: bind, Unbind: unbind,
	Backup: backup, Restore: restore, Rotate: rotate,
}

func main() { sdk.Main(valkey) }

func install(c *sdk.Context, cfg config) error {
	server, service, err := newServer(c, cfg)
	if err != nil {
		return err
	}
	c.Note(fmt.Sprintf("Valkey is at %s:%d. The Secret %s holds the default user's password and a url.\nFor a prompt, run\n  kpkg exec %[3]s -n %[4]s -it -- valkey-cli",
		host(c), port, c.Name, c.Namespace))
	return errors.Join(c.Apply(server, service), c.Export("host", host(c)), c.Export("port", port))
}

// newServer returns a server whose probes and prompt take the default user's password from
// the environment, and which so must restart when that is renewed.
func newServer(c *sdk.Context, cfg config) (*kube.StatefulSet, *kube.Service, error) {
	password, err := c.Secret(defaultPassword)
	if err != nil {
		return nil, nil, err
	}
	scripts := kube.NewConfigMap(kube.Name(c.Name, "scripts")).
		Set("common.sh", commonText).Set(serverScript, serverText).Set(transferScript, transferText).Set("keys.lua", keysText)
	serve := task(serverScript, "serve", "--databases", strconv.Itoa(databases),
		"--maxmemory", cmp.Or(cfg.MaxMemory, "0"), "--maxmemory-policy", cfg.MaxMemoryPolicy)
	server := kube.NewStatefulSet(c.Name, cfg.Image).Replicas(1).RunAs(valkeyUID, valkeyUID).
		Resources(cfg.Resources.OrRequests("50m", "64Mi")).Command(serve.Args...).
		EnvFrom("REDISCLI_AUTH", login(c, c.Name, defaultUser, password, 0).Key("password")).
		Mount(scriptsPath, scripts).
		Mount("/data", kube.NewClaim(kube.Name(c.Name, "data"), cfg.Storage).Class(cfg.StorageClass))
	// Under the default policy, a pod that never gets ready is not replaced, not even by a rollback.
	server.Object.Spec.PodManagementPolicy = "Parallel"
	clients := server.Port("valkey", port)
	answering := kube.ExecProbe(task(serverScript, "ping").Args...)
	answering.TimeoutSeconds, answering.PeriodSeconds = 5, 10
	// The server listens while it loads its data, which a restart would only set back.
	server.Ready(answering).Live(clients.TCPProbe())
	// A probe that runs a command is costly, so it is frequent only until the data is loaded.
	answering.PeriodSeconds, answering.FailureThreshold = 1, 24*60*60
	server.Container().StartupProbe = &answering
	return server, clients.Service().AppProtocol("tcp"), nil
}

func host(c *sdk.Context) string { return kube.Name(c.Name) + "." + c.Namespace + ".svc" }

// login returns a Secret with all that a client needs.
func login(c *sdk.Context, name, user, password string, database int) *kube.Secret {
	return kube.NewSecret(name).
		Set("host", host(c)).Set("port", strconv.Itoa(port)).Set("database", strconv.Itoa(database)).
		Set("username", user).Set("password", password).
		Set("url", fmt.Sprintf("redis://%s:%s@%s:%d/%d", user, password, host(c), port, database))
}

func serverRef(c *sdk.Context) sdk.Ref {
	return sdk.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: c.Name}
}

func task(script string, args ...string) sdk.Command {
	return sdk.Command{Container: kube.MainContainer, Args: append([]string{"sh", scriptsPath + "/" + script}, args...)}
}

// run runs a task of server.sh in the server's pod, once that is ready.
func run(c *sdk.Context, stdin string, args ...string) error {
	command := task(serverScript, args...)
	command.Stdin = stdin
	_, err := c.Exec(serverRef(c), command)
	return err
}

func check(c *sdk.Context, _ config) error { return run(c, "", "check") }
