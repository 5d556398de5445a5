package postgres

import (
	"cmp"
	_ "embed"
	"fmt"
	"strconv"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	port           = 5432
	portName       = "postgresql"
	superuser      = "postgres"
	passwordSecret = "superuser"
	postgresUID    = 999

	// The official image declares a volume at dataPath, which would hide a mount above it.
	dataPath    = "/var/lib/postgresql/data"
	backupsPath = "/backups"
	scriptsPath = "/kpkg"

	// The StatefulSet's variables that say which data it serves.
	majorVariable  = "MAJOR"
	originVariable = "MIGRATED_FROM"
)

var (
	//go:embed scripts/common.sh
	commonScript string
	//go:embed scripts/server.sh
	serverScript string
	//go:embed scripts/logins.sh
	loginsScript string
	//go:embed scripts/dumps.sh
	dumpsScript string
	//go:embed scripts/transfer.sh
	transferScript string
	//go:embed scripts/job.sh
	jobScript string
	//go:embed scripts/contents.sql
	contentsQuery string
	//go:embed scripts/obstacles.sql
	obstaclesQuery string
	//go:embed scripts/unquotable.sql
	unquotableQuery string
	//go:embed scripts/reader.awk
	readerScript string
	//go:embed scripts/load.awk
	loadScript string
	//go:embed scripts/load.sql
	loadHelpers string

	// These two travel in commands and not in the ConfigMap, as a change to that restarts the server.

	//go:embed scripts/assigned-user.sh
	assignedUserScript string
	//go:embed scripts/beside-server.sh
	besideServerScript string
)

// instance builds the objects of one server.
type instance struct {
	c    *sdk.Context
	cfg  config
	data store
	// password is a reference, which kpkg fills in.
	password string
	// migrating says that the data's claim is still being filled.
	migrating bool
	// assignedUser says that the cluster chooses the pods' user.
	assignedUser bool
	// readOnly has Jobs mount the scripts and the backups as they are, and not apply them.
	readOnly bool
}

func newInstance(c *sdk.Context, cfg config, data store) (*instance, error) {
	password, err := c.Secret(passwordSecret)
	if err != nil {
		return nil, err
	}
	platform, err := c.Platform()
	return &instance{c: c, cfg: cfg, data: data, password: password, assignedUser: platform.AssignsIDs}, err
}

// installed returns the instance as its revision left it.
func installed(c *sdk.Context, cfg config) (*instance, error) {
	data, err := currentStore(c)
	if err != nil {
		return nil, err
	}
	return newInstance(c, cfg, data)
}

func (in *instance) host() string { return kube.Name(in.c.Name) + "." + in.c.Namespace + ".svc" }

func (in *instance) serverRef() sdk.Ref { return in.server().Ref() }

func (in *instance) pod() sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Pod", Name: in.c.Name + "-0"}
}

func (in *instance) secret() *kube.Secret {
	return in.login(in.c.Name, superuser, in.password, "postgres")
}

// login returns a Secret with all that a client needs.
func (in *instance) login(name, role, password, database string) *kube.Secret {
	return kube.NewSecret(name).
		Set("host", in.host()).Set("port", strconv.Itoa(port)).Set("database", database).
		Set("username", role).Set("password", password).
		Set("url", fmt.Sprintf("postgresql://%s:%s@%s:%d/%s?sslmode=disable", role, password, in.host(), port, database))
}

func (in *instance) dataClaim() *kube.Claim {
	claim := kube.NewClaim(in.data.Claim, in.cfg.Storage).Class(in.cfg.StorageClass)
	claim.Object.Metadata.Labels = map[string]string{dataLabel: in.c.Name}
	if in.migrating {
		claim.Object.Metadata.Annotations = map[string]string{unusedAnnotation: "true"}
	}
	return claim
}

// backupClaim is made on first use: many classes bind a claim only when a pod mounts it.
func (in *instance) backupClaim() *kube.Claim {
	return kube.NewClaim(kube.Name(in.c.Name, "backups"), cmp.Or(in.cfg.BackupStorage, in.cfg.Storage)).Class(in.cfg.StorageClass)
}

func (in *instance) backups() kube.Volume {
	if in.readOnly {
		return kube.ExistingClaim(in.backupClaim().Ref().Name)
	}
	return in.backupClaim()
}

func (in *instance) scripts() kube.Volume {
	name := kube.Name(in.c.Name, "scripts")
	if in.readOnly {
		return kube.ExistingConfigMap(name)
	}
	return kube.NewConfigMap(name).
		Set("common.sh", commonScript).Set("logins.sh", loginsScript).Set("dumps.sh", dumpsScript).
		Set("server.sh", serverScript).Set("job.sh", jobScript).Set(transferFile, transferScript).
		Set("contents.sql", contentsQuery).Set("obstacles.sql", obstaclesQuery).Set("unquotable.sql", unquotableQuery).
		Set("reader.awk", readerScript).Set("load.awk", loadScript).Set("load.sql", loadHelpers)
}

// equip gives a workload what all the scripts expect. With no volume of data, it is one that runs beside the server.
func equip[T any](in *instance, w *kube.Workload[T], data kube.Volume) *kube.Workload[T] {
	scripts := in.scripts()
	// Parallel queries need more shared memory than a container's 64 MiB.
	shared := kube.VolumeOf(k8s.Volume{Name: "shm", EmptyDir: &k8s.EmptyDirVolumeSource{Medium: "Memory"}})
	w.Pod().TerminationGracePeriodSeconds = new(int64(120))
	resources := in.cfg.serverResources()
	if data == nil {
		resources = in.cfg.besideServerResources()
	}
	w.RunAs(postgresUID, postgresUID).Resources(resources).
		Mount(scriptsPath, scripts).Mount("/dev/shm", shared).
		Env(majorVariable, strconv.Itoa(in.data.Major)).Env("PARAMETERS", in.cfg.parameterFile()).
		Env("PGDATA", dataPath+"/pgdata").Env("PGHOST", "/tmp").Env("PGUSER", superuser)
	if data != nil {
		w.Mount(dataPath, data)
	}
	if !in.assignedUser {
		return w
	}

	passwd := kube.Scratch("passwd")
	setUp := w.Init(assignedUserContainer, in.data.Image).Resources(resources).Command("sh", "-c", assignedUserScript).
		Env(majorVariable, strconv.Itoa(in.data.Major)).Env("PGDATA", dataPath+"/pgdata").
		Mount(scriptsPath, scripts).Mount("/passwd", passwd)
	if data != nil {
		setUp.Mount(dataPath, data)
	}
	main := w.Container()
	main.VolumeMounts = append(main.VolumeMounts, k8s.VolumeMount{Name: passwd.Volume().Name, MountPath: "/etc/passwd", SubPath: "passwd", ReadOnly: true})
	return w
}

// server is a StatefulSet, because that never runs two pods at once.
func (in *instance) server() *kube.StatefulSet {
	login := in.secret()
	server := equip(in, kube.NewStatefulSet(in.c.Name, in.data.Image), in.dataClaim()).Replicas(1).
		Command("sh", scriptsPath+"/server.sh", "serve").
		Env(originVariable, in.data.Origin).
		EnvFrom("SUPERUSER_NAME", login.Key("username")).EnvFrom("SUPERUSER_PASSWORD", login.Key("password"))
	// The probes and tasks use the socket, which needs no password.
	server.Object.Metadata.Annotations = map[string]string{sdk.RestartAnnotation: "false"}
	// Under the default policy, a pod that never gets ready is not replaced, not even by a rollback.
	server.Object.Spec.PodManagementPolicy = "Parallel"
	server.Port(portName, port)

	// A probe that runs a command is costly, so only the startup probe is frequent.
	accepting := kube.ExecProbe("pg_isready", "-q")
	accepting.TimeoutSeconds, accepting.PeriodSeconds = 5, 10
	// Status 1 is a server that is recovering or shutting down, which a restart would only set back.
	alive := kube.ExecProbe("sh", "-c", "pg_isready -q || test $? = 1")
	alive.TimeoutSeconds, alive.PeriodSeconds, alive.FailureThreshold = 5, 30, 3
	server.Ready(accepting).Live(alive)
	// Recovery after a crash may take hours.
	accepting.PeriodSeconds, accepting.FailureThreshold = 1, 24*60*60
	server.Container().StartupProbe = &accepting
	return server
}

// job runs a task that needs only the backups, and so can run while the server does.
func (in *instance) job(task string, args ...string) *kube.Job {
	return equip(in, kube.NewJob(kube.Name(in.c.Name, task), in.data.Image), nil).
		Command(append([]string{"sh", "-c", besideServerScript, scriptsPath + "/job.sh", task}, args...)...).
		Mount(backupsPath, in.backups())
}

// volumeJob runs a task of job.sh on a volume of data, with the server's resources. The server must be stopped:
// a second pod may be refused the volume, or have SELinux relabel it and so shut the server out.
func (in *instance) volumeJob(data kube.Volume, task string, args ...string) *kube.Job {
	return equip(in, kube.NewJob(kube.Name(in.c.Name, task), in.data.Image), data).
		Command(append([]string{"sh", scriptsPath + "/job.sh", task}, args...)...)
}

// dataJob is a volumeJob that also has the backups.
func (in *instance) dataJob(data kube.Volume, task string, args ...string) *kube.Job {
	return in.volumeJob(data, task, args...).Mount(backupsPath, in.backups())
}

// besideServer puts a Job on the server's node, so that a new volume for the backups
// lands where a later Job can mount it together with the data's.
func (in *instance) besideServer(job *kube.Job) *kube.Job {
	job.Pod().Affinity = &k8s.Affinity{PodAffinity: &k8s.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []k8s.PodAffinityTerm{{
			LabelSelector: &k8s.LabelSelector{MatchLabels: in.server().Selector()},
			TopologyKey:   "kubernetes.io/hostname",
		}},
	}}
	return job
}

// jobStep runs a Job once. What it mounts is part of the step, so that a resumed run doesn't apply that again.
func (in *instance) jobStep(name string, job *kube.Job) error {
	return in.c.Step(name, func() error {
		_, err := in.c.Job(job)
		return err
	})
}

// exec runs a task of server.sh in the server's pod, once that is ready.
func (in *instance) exec(stdin string, task ...string) error {
	return in.execScript("server.sh", stdin, task...)
}

func (in *instance) execScript(script, stdin string, args ...string) error {
	command := scriptCommand(script, args...)
	command.Stdin = stdin
	_, err := in.c.Exec(in.serverRef(), command)
	return err
}

func scriptCommand(script string, args ...string) sdk.Command {
	return sdk.Command{Container: kube.MainContainer, Args: append([]string{"sh", scriptsPath + "/" + script}, args...)}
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
	return in.c.WaitGone(in.pod())
}
