package rabbit

import (
	"cmp"
	_ "embed"
	"slices"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	amqpPort    = 5672
	rabbitmqUID = 999

	// The official image declares a volume at dataPath.
	dataPath    = "/var/lib/rabbitmq"
	scriptsPath = "/kpkg"
	nodeScript  = scriptsPath + "/node.sh"
)

var (
	//go:embed scripts/node.sh
	nodeSource string
	//go:embed scripts/kpkg_task.erl
	taskSource string
	//go:embed scripts/kpkg_accounts.erl
	accountsSource string
	//go:embed scripts/kpkg_queues.erl
	queuesSource string
	//go:embed scripts/kpkg_backup.erl
	backupSource string
	//go:embed scripts/kpkg_restore.erl
	restoreSource string
	//go:embed scripts/kpkg_upgrade.erl
	upgradeSource string
)

// pluginPorts are those that the Service gets if their plugin is enabled.
var pluginPorts = []struct {
	plugin, name string
	number       int32
}{
	{"rabbitmq_management", "http-management", 15672},
	{"rabbitmq_prometheus", "http-metrics", 15692},
}

// node builds the objects of one RabbitMQ node.
type node struct {
	c      *sdk.Context
	series Series
	cfg    config
	data   data
	// password is a reference to the administrator's, which kpkg fills in.
	password string
}

func host(c *sdk.Context) string { return kube.Name(c.Name) + "." + c.Namespace + ".svc" }

func podOf(c *sdk.Context) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Pod", Name: c.Name + "-0"}
}

func serverOf(c *sdk.Context) sdk.Ref {
	return sdk.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: c.Name}
}

// task is a command that runs a task of kpkg_task.erl against the node beside it.
func task(stdin string, args ...string) sdk.Command {
	return sdk.Command{Container: kube.MainContainer, Args: append([]string{"sh", nodeScript, "task"}, args...), Stdin: stdin}
}

// run runs a task in the server's pod, once that is ready.
func run(c *sdk.Context, stdin string, args ...string) error {
	_, err := c.Exec(serverOf(c), task(stdin, args...))
	return err
}

func (n node) image() string { return cmp.Or(n.cfg.Image, n.series.image) }

func (n node) scripts() *kube.ConfigMap {
	return kube.NewConfigMap(kube.Name(n.c.Name, "scripts")).Set("node.sh", nodeSource).
		Set("kpkg_task.erl", taskSource).Set("kpkg_accounts.erl", accountsSource).Set("kpkg_queues.erl", queuesSource).
		Set("kpkg_backup.erl", backupSource).Set("kpkg_restore.erl", restoreSource).Set("kpkg_upgrade.erl", upgradeSource)
}

// container is what a workload, for its main container, has in common with a [kube.Container].
type container[T any] interface {
	Command(command ...string) T
	Env(name, value string) T
	EnvFrom(name string, source kube.EnvSource) T
	Mount(path string, volume kube.Volume) T
	Resources(kube.Resources) T
}

// memoryLimit is the container's limit in bytes, or all that its Kubernetes node can give.
type memoryLimit struct{}

func (memoryLimit) EnvVarSource() k8s.EnvVarSource {
	return k8s.EnvVarSource{ResourceFieldRef: &k8s.ResourceFieldSelector{Resource: "limits.memory", Divisor: "1"}}
}

// equip makes a container run the node, by a command of node.sh.
func equip[T any](n node, c container[T], command string) {
	c.Command("sh", nodeScript, command)
	c.Resources(n.cfg.Resources.OrRequests("100m", "256Mi"))
	c.Mount(scriptsPath, n.scripts())
	c.Mount(dataPath, n.claim())

	admin := adminLogin(n.password).secret(n.c, n.c.Name)
	c.EnvFrom("ADMIN_USER", admin.Key(userKey))
	c.EnvFrom("ADMIN_PASSWORD", admin.Key(passwordKey))
	c.EnvFrom("MEMORY_LIMIT", memoryLimit{})
	c.Env("SERIES", n.series.name)
	c.Env("PARAMETERS", n.cfg.parameterFile())
	c.Env("PLUGINS", n.cfg.pluginFile())

	// These are not left to node.sh, as `kubectl exec` of rabbitmqctl needs them too.
	// The node's name is in its files, which must open in any pod and any namespace.
	c.Env("RABBITMQ_NODENAME", "rabbit@localhost")
	c.Env("RABBITMQ_ENABLED_PLUGINS_FILE", "/tmp/enabled_plugins")
	c.Env("RABBITMQ_CTL_ERL_ARGS", "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none")
	c.Env("ERL_EPMD_ADDRESS", "127.0.0.1")
	// Erlang refuses a cookie that its group can read, as the kubelet would make one on the volume.
	c.Env("HOME", "/tmp")
}

// server is a StatefulSet, because that never runs two pods at once.
func (n node) server() *kube.StatefulSet {
	server := kube.NewStatefulSet(n.c.Name, n.image()).Replicas(1).RunAs(rabbitmqUID, rabbitmqUID)
	equip(n, server, "serve")
	// Only a start reads the password from the environment.
	server.Object.Metadata.Annotations = map[string]string{sdk.RestartAnnotation: "false"}
	// Under the default policy, a pod that never gets ready is not replaced, not even by a rollback.
	server.Object.Spec.PodManagementPolicy = "Parallel"
	server.Pod().TerminationGracePeriodSeconds = new(int64(120))

	// Any command of RabbitMQ's boots an Erlang VM, which is too costly for a probe.
	listening := server.Port("amqp", amqpPort).TCPProbe()
	server.Ready(listening).Live(listening)
	// The port opens only when the queues are recovered, which may take hours.
	listening.PeriodSeconds, listening.FailureThreshold = 1, 24*60*60
	server.Container().StartupProbe = &listening
	return server
}

func (n node) service(server *kube.StatefulSet) *kube.Service {
	service := server.Port("amqp", amqpPort).Service().AppProtocol("tcp")
	for _, port := range pluginPorts {
		if slices.Contains(n.cfg.Plugins, port.plugin) {
			server.Port(port.name, port.number).Service()
		}
	}
	return service
}
