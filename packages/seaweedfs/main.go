// The seaweedfs package runs one SeaweedFS server as an S3 store, and gives each dependent a bucket and a key.
package main

import (
	"embed"
	"errors"
	"fmt"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	officialImage = "docker.io/chrislusf/seaweedfs:4.53"
	port          = 8333
	seaweedUID    = 1000
	// region is the one that clients assume when they are told none. The server takes any.
	region     = "us-east-1"
	scriptPath = "/kpkg/tasks.sh"
)

//go:embed scripts
var scripts embed.FS

type config struct {
	Storage      k8s.Quantity   `json:"storage" doc:"Size of the data's volume" default:"10Gi" pattern:"^[0-9]*\\.?[0-9]+([KMGTPE]i|[kMGTPE])$"`
	StorageClass string         `json:"storageClass" doc:"Class of the volume; by default the cluster's"`
	Resources    kube.Resources `json:"resources" doc:"CPU and memory; by default the server requests 50m and 256Mi"`
	Image        string         `json:"image" doc:"Container image of SeaweedFS 4.53 or later, with a shell and curl" default:"docker.io/chrislusf/seaweedfs:4.53" min:"1"`
}

var seaweedfs = sdk.Package[config]{
	Images: []string{officialImage}, Install: install, Check: check,
	Bind: bind, Unbind: unbind, Backup: backup, Restore: restore, Rotate: rotate,
}

func main() { sdk.Main(seaweedfs) }

func install(c *sdk.Context, cfg config) error {
	secretKey, err := c.Secret(secretKeyName)
	if err != nil {
		return err
	}
	tasks, err := scriptsMap(c)
	if err != nil {
		return err
	}
	admin := accountOf(c, nil)
	login := admin.secret(c, admin.accessKey, secretKey)
	server := kube.NewStatefulSet(c.Name, cfg.Image).Replicas(1).RunAs(seaweedUID, seaweedUID).
		Resources(cfg.Resources.OrRequests("50m", "256Mi")).
		Command("sh", scriptPath, "serve").
		EnvFrom("ADMIN_ACCESS_KEY", login.Key(accessKeyName)).EnvFrom("ADMIN_SECRET_KEY", login.Key(secretKeyName)).
		Mount("/kpkg", tasks).
		Mount("/data", kube.NewClaim(kube.Name(c.Name, "data"), cfg.Storage).Class(cfg.StorageClass))
	// The server reads the Secret only as it starts, and learns of a new key from rotate.
	server.Object.Metadata.Annotations = map[string]string{sdk.RestartAnnotation: "false"}
	// Under the default policy, a pod that never gets ready is not replaced, not even by a rollback.
	server.Object.Spec.PodManagementPolicy = "Parallel"
	clients := server.Port("s3", port)
	answering := clients.HTTPProbe("/healthz")
	answering.PeriodSeconds = 5
	server.Ready(answering).Live(clients.TCPProbe())
	// The port opens before the server can store anything. Loading many volumes takes long, and a restart would only set it back.
	started := kube.ExecProbe("test", "-e", "/tmp/started")
	started.TimeoutSeconds, started.PeriodSeconds, started.FailureThreshold = 5, 1, 24*60*60
	server.Container().StartupProbe = &started

	c.Note(fmt.Sprintf("S3 is at %s, with buckets in the path. The Secret %s holds the administrator's key.", endpoint(c), c.Name))
	return errors.Join(c.Apply(server, clients.Service()), c.Export("endpoint", endpoint(c)), c.Export("region", region))
}

func scriptsMap(c *sdk.Context) (*kube.ConfigMap, error) {
	files, err := scripts.ReadDir("scripts")
	if err != nil {
		return nil, err
	}
	tasks := kube.NewConfigMap(kube.Name(c.Name, "scripts"))
	for _, file := range files {
		text, err := scripts.ReadFile("scripts/" + file.Name())
		if err != nil {
			return nil, err
		}
		tasks.Set(file.Name(), string(text))
	}
	return tasks, nil
}

func endpoint(c *sdk.Context) string {
	return fmt.Sprintf("http://%s.%s.svc:%d", kube.Name(c.Name), c.Namespace, port)
}

func serverOf(c *sdk.Context) sdk.Ref {
	return sdk.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: c.Name}
}

// task is the command for one of the scripts' task_ functions.
func task(stdin string, args ...string) sdk.Command {
	return sdk.Command{Container: kube.MainContainer, Args: append([]string{"sh", scriptPath}, args...), Stdin: stdin}
}

// run runs a task in the server's pod, once that is ready.
func run(c *sdk.Context, stdin string, args ...string) error {
	_, err := c.Exec(serverOf(c), task(stdin, args...))
	return err
}

func check(c *sdk.Context, _ config) error { return run(c, "", "check") }
