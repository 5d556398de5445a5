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
	scriptPath    = "/kpkg/server.sh"
)

//go:embed server.sh
var script string

type config struct {
	Storage         k8s.Quantity   `json:"storage" doc:"Size of the data's volume" default:"2Gi" pattern:"^[0-9]*\\.?[0-9]+([KMGTPE]i|[kMGTPE])$"`
	StorageClass    string         `json:"storageClass" doc:"Class of the volume; by default the cluster's"`
	MaxMemory       string         `json:"maxMemory" doc:"Memory for keys, such as 200mb or 2gb; by default there is no bound" pattern:"^([0-9]{1,9}[kmg]b)?$"`
	MaxMemoryPolicy string         `json:"maxMemoryPolicy" doc:"Which keys to evict at maxMemory" default:"noeviction" enum:"noeviction,allkeys-lru,allkeys-lfu,allkeys-random,volatile-lru,volatile-lfu,volatile-random,volatile-ttl"`
	Resources       kube.Resources `json:"resources" doc:"CPU and memory; by default the server requests 50m and 64Mi"`
	Image           string         `json:"image" doc:"Container image of Valkey 9.1 or later, with a shell" default:"docker.io/valkey/valkey:9.1.0" min:"1"`
}

func main() {
	sdk.Main(sdk.Package[config]{Images: []string{officialImage}, Install: install, Check: check, Bind: bind, Unbind: unbind})
}

func install(c *sdk.Context, cfg config) error {
	password, err := c.Secret("default-user")
	if err != nil {
		return err
	}
	server := kube.NewStatefulSet(c.Name, cfg.Image).Replicas(1).RunAs(valkeyUID, valkeyUID).
		Resources(cfg.Resources.OrRequests("50m", "64Mi")).
		Command("sh", scriptPath, "serve", "--databases", strconv.Itoa(databases),
			"--maxmemory", cmp.Or(cfg.MaxMemory, "0"), "--maxmemory-policy", cfg.MaxMemoryPolicy).
		EnvFrom("REDISCLI_AUTH", login(c, c.Name, "default", password, 0).Key("password")).
		Mount("/kpkg", kube.NewConfigMap(kube.Name(c.Name, "scripts")).Set("server.sh", script)).
		Mount("/data", kube.NewClaim(kube.Name(c.Name, "data"), cfg.Storage).Class(cfg.StorageClass))
	// Under the default policy, a pod that never gets ready is not replaced, not even by a rollback.
	server.Object.Spec.PodManagementPolicy = "Parallel"
	clients := server.Port("valkey", port)
	answering := kube.ExecProbe("sh", scriptPath, "ping")
	answering.TimeoutSeconds, answering.PeriodSeconds = 5, 10
	// The server listens while it loads its data, which a restart would only set back.
	server.Ready(answering).Live(clients.TCPProbe())
	// A probe that runs a command is costly, so it is frequent only until the data is loaded.
	answering.PeriodSeconds, answering.FailureThreshold = 1, 24*60*60
	server.Container().StartupProbe = &answering

	c.Note(fmt.Sprintf("Valkey is at %s:%d. The Secret %s holds the default user's password and a url.\nFor a prompt, run\n  kubectl exec -it -n %s %[3]s-0 -c main -- valkey-cli",
		host(c), port, c.Name, c.Namespace))
	return errors.Join(c.Apply(server, clients.Service().AppProtocol("tcp")), c.Export("host", host(c)), c.Export("port", port))
}

func host(c *sdk.Context) string { return kube.Name(c.Name) + "." + c.Namespace + ".svc" }

// login returns a Secret with all that a client needs.
func login(c *sdk.Context, name, user, password string, database int) *kube.Secret {
	return kube.NewSecret(name).
		Set("host", host(c)).Set("port", strconv.Itoa(port)).Set("database", strconv.Itoa(database)).
		Set("username", user).Set("password", password).
		Set("url", fmt.Sprintf("redis://%s:%s@%s:%d/%d", user, password, host(c), port, database))
}

// run runs a task of server.sh in the server's pod, once that is ready.
func run(c *sdk.Context, stdin string, task ...string) error {
	server := sdk.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: c.Name}
	_, err := c.Exec(server, sdk.Command{Container: kube.MainContainer, Args: append([]string{"sh", scriptPath}, task...), Stdin: stdin})
	return err
}

func check(c *sdk.Context, _ config) error { return run(c, "", "check") }
