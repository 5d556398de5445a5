package mysql

import (
	"cmp"
	_ "embed"
	"fmt"
	"strconv"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	port       = 3306
	portName   = "mysql"
	rootSecret = "root"
	mysqlUID   = 999

	// The official image declares a volume at dataPath, and its clients look for the socket in socketPath.
	dataPath    = "/var/lib/mysql"
	socketPath  = "/var/run/mysqld"
	scriptsPath = "/kpkg"
)

var (
	//go:embed scripts/task.sh
	taskScript string
	//go:embed scripts/common.sh
	commonScript string
	//go:embed scripts/server.sh
	serverScript string
	//go:embed scripts/accounts.sh
	accountsScript string
	//go:embed scripts/json.sh
	jsonScript string
	//go:embed scripts/rows.sh
	rowsScript string
	//go:embed scripts/backup.sh
	backupScript string
	//go:embed scripts/upgrade.sh
	upgradeScript string
)

// instance builds the objects of one server.
type instance struct {
	c      *sdk.Context
	cfg    config
	series Series
	data   data
	// password is a reference to root's, which kpkg fills in.
	password string
}

func newInstance(c *sdk.Context, cfg config) (*instance, error) {
	password, err := c.Secret(rootSecret)
	if err != nil {
		return nil, err
	}
	data, err := readData(c)
	return &instance{c: c, cfg: cfg, series: seriesOf(c.Version), data: data, password: password}, err
}

// former returns the instance with the series and settings of the release that is being left.
func (in *instance) former() (*instance, error) {
	former := *in
	former.series, former.cfg = seriesOf(in.c.From.Version), config{}
	return &former, in.c.From.Config(&former.cfg)
}

func host(c *sdk.Context) string { return kube.Name(c.Name) + "." + c.Namespace + ".svc" }

func serverRef(c *sdk.Context) sdk.Ref {
	return sdk.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Name: c.Name}
}

func podRef(c *sdk.Context) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Pod", Name: c.Name + "-0"}
}

// login returns a Secret with all that a client needs.
func login(c *sdk.Context, name, user, password, database string) *kube.Secret {
	return kube.NewSecret(name).
		Set("host", host(c)).Set("port", strconv.Itoa(port)).Set("database", database).
		Set("username", user).Set("password", password).
		Set("url", fmt.Sprintf("mysql://%s:%s@%s:%d/%s", user, password, host(c), port, database))
}

func (in *instance) image() string { return cmp.Or(in.cfg.Image, officialImages[in.series]) }

func (in *instance) scripts() *kube.ConfigMap {
	return kube.NewConfigMap(kube.Name(in.c.Name, "scripts")).
		Set("task.sh", taskScript).Set("common.sh", commonScript).Set("server.sh", serverScript).
		Set("accounts.sh", accountsScript).Set("json.sh", jsonScript).Set("rows.sh", rowsScript).
		Set("backup.sh", backupScript).Set("upgrade.sh", upgradeScript)
}

// equip gives a workload what all the scripts expect.
func equip[T any](in *instance, w *kube.Workload[T]) *kube.Workload[T] {
	return w.RunAs(mysqlUID, mysqlUID).Resources(in.cfg.Resources.OrRequests("100m", "512Mi")).
		Env("SERIES", string(in.series)).Env("PARAMETERS", in.cfg.optionFile()).Env("HOME", "/tmp").
		Mount(socketPath, kube.Scratch("socket"))
}

// server is a StatefulSet, because that never runs two pods at once.
func (in *instance) server() *kube.StatefulSet {
	server := equip(in, kube.NewStatefulSet(in.c.Name, in.image())).Replicas(1).Command(taskArgs("serve")...).
		Mount(scriptsPath, in.scripts()).Mount(dataPath, in.claim()).
		EnvFrom("ROOT_PASSWORD", login(in.c, in.c.Name, "root", in.password, "").Key("password"))
	server.Object.Metadata.Annotations = map[string]string{sdk.RestartAnnotation: "false"}
	// Under the default policy, a pod that never gets ready is not replaced, not even by a rollback.
	server.Object.Spec.PodManagementPolicy = "Parallel"
	server.Pod().TerminationGracePeriodSeconds = new(int64(120))
	server.Port(portName, port)

	// There is no liveness probe: the container ends with the server, and a restart would set back a long shutdown.
	answering := kube.ExecProbe("mysqladmin", "--no-defaults", "--socket="+socketPath+"/mysqld.sock", "--user=root", "--silent", "ping")
	answering.TimeoutSeconds, answering.PeriodSeconds = 5, 10
	server.Ready(answering)
	// A probe that runs a command is costly, so only this one is frequent. Recovery after a crash may take hours.
	answering.PeriodSeconds, answering.FailureThreshold = 1, 24*60*60
	server.Container().StartupProbe = &answering
	return server
}

// stop shuts the server down. If the change fails, kpkg restores the StatefulSet, and so starts it again.
func (in *instance) stop() error {
	server := in.server().Replicas(0)
	if err := in.c.Apply(server); err != nil {
		return err
	}
	if err := in.c.Wait(server); err != nil {
		return err
	}
	return in.c.WaitGone(podRef(in.c))
}

// dataJob runs a task on the volume. The server must be stopped.
func (in *instance) dataJob(task string) *kube.Job {
	return equip(in, kube.NewJob(kube.Name(in.c.Name, task), in.image())).Command(taskArgs(task)...).
		Mount(scriptsPath, in.scripts()).Mount(dataPath, kube.ExistingClaim(claimRef(in.c).Name))
}

func taskArgs(task ...string) []string {
	return append([]string{"bash", scriptsPath + "/task.sh"}, task...)
}

func taskCommand(stdin string, task ...string) sdk.Command {
	return sdk.Command{Container: kube.MainContainer, Args: taskArgs(task...), Stdin: stdin}
}

// runTask runs a task of the scripts in the server's pod, once that is ready.
func runTask(c *sdk.Context, stdin string, task ...string) error {
	_, err := c.Exec(serverRef(c), taskCommand(stdin, task...))
	return err
}
