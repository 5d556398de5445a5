package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	nobody = 65534

	scriptsPath  = "/kpkg/scripts"
	sourcePath   = "/kpkg/source"
	sourceVolume = "kpkg-source"
	dataPath     = "/prometheus"
	dataVariable = "KPKG_DATA"
)

var (
	//go:embed scripts/server.sh
	serverScript string
	//go:embed scripts/config.sh
	configScript string
	//go:embed scripts/data.sh
	dataScript string
)

func configName(c *sdk.Context) string        { return kube.Name(c.Name, "config") }
func registrationsName(c *sdk.Context) string { return kube.Name(c.Name, "registrations") }

func script(args ...string) []string {
	return append([]string{"sh", scriptsPath + "/server.sh"}, args...)
}

func (e exports) task(args ...string) sdk.Command {
	return sdk.Command{Container: e.Container, Args: script(args...)}
}

func (e exports) deployment() sdk.Ref {
	return sdk.Ref{APIVersion: "apps/v1", Kind: "Deployment", Name: e.Server}
}

// extent says whether some files are the whole config.
type extent string

const (
	someFiles extent = "some"
	allFiles  extent = "all"
)

// load has the running server validate files, together with any rest of its config, and use them at once.
func (e exports) load(c *sdk.Context, which extent, files fileSet) error {
	command := e.task("load", string(which))
	command.Stdin = files.encode()
	result, err := c.Exec(e.deployment(), command)
	if errors.Is(err, sdk.ErrFailed) && result.Stderr() != "" {
		return errors.New(strings.TrimSpace(result.Stderr()))
	}
	return err
}

// server holds the objects that run Prometheus. It has an account or a claim apart from its Deployment only if it is from Helm.
type server struct {
	deployment *kube.Deployment
	service    *k8s.Service
	route      *kube.Route
	scripts    *kube.ConfigMap
	account    *k8s.ServiceAccount
	claim      *kube.Claim
}

func newServer(c *sdk.Context, cfg config, helm *inheritance) (*server, error) {
	name := c.Name
	if helm != nil {
		name = helm.Metadata.Name
	}
	s := &server{scripts: kube.NewConfigMap(kube.Name(c.Name, "scripts")).
		Set("server.sh", serverScript).Set("config.sh", configScript).Set("data.sh", dataScript)}
	// The config is mounted as a plain volume, so that a change to it restarts nothing.
	s.deployment = kube.NewDeployment(name, cfg.Image).Replicas(1).RunAs(nobody, nobody).Command(script("serve")...).
		Mount(scriptsPath, s.scripts).MountReadOnly(sourcePath, kube.VolumeOf(source(c, configName(c))))
	s.deployment.Object.Spec.Strategy.Type = "Recreate"
	// Stopping may have to wait for a compaction.
	s.deployment.Pod().TerminationGracePeriodSeconds = new(int64(300))
	web := s.deployment.Port("http", 9090)
	// It is healthy, and not yet ready, while it replays its WAL.
	s.deployment.Ready(web.HTTPProbe("/-/ready")).Live(web.HTTPProbe("/-/healthy"))
	service := web.Service()
	s.service = service.Object

	if helm == nil {
		data := kube.ExistingClaim(cfg.ExistingClaim)
		if cfg.ExistingClaim == "" {
			data = newClaim(c, cfg)
		}
		s.deployment.Resources(cfg.Resources.OrRequests("100m", "256Mi")).Env(dataVariable, dataPath).Mount(dataPath, data)
	} else {
		helm.shape(c, cfg, s)
	}
	for _, secret := range cfg.Secrets {
		s.deployment.MountReadOnly("/etc/prometheus/secrets/"+secret, kube.ExistingSecret(secret))
	}
	if cfg.ServiceAccount != "" {
		s.deployment.Pod().ServiceAccountName, s.deployment.Pod().AutomountServiceAccountToken = cfg.ServiceAccount, new(true)
	}
	var err error
	s.route, err = service.Expose(c, cfg.Exposure)
	if err != nil {
		return nil, err
	}
	if main := s.deployment.Container(); s.route.URL != "" && !strings.Contains(s.route.URL, "*") {
		// Alerts link to this address.
		main.Args = append(slices.DeleteFunc(main.Args, isFlag(externalURLFlag)), externalURLFlag+"="+s.route.URL)
	}
	return s, nil
}

func newClaim(c *sdk.Context, cfg config) *kube.Claim {
	return kube.NewClaim(kube.Name(c.Name, "data"), cmp.Or(cfg.Storage, "10Gi")).Class(cfg.StorageClass)
}

// source is one folder with the files of a Secret and those of the dependents, which a first install has yet to make.
func source(c *sdk.Context, secret string) k8s.Volume {
	return k8s.Volume{Name: sourceVolume, Projected: &k8s.ProjectedVolumeSource{Sources: []k8s.VolumeProjection{
		{Secret: &k8s.SecretProjection{Name: secret}},
		{ConfigMap: &k8s.ConfigMapProjection{Name: registrationsName(c), Optional: new(true)}},
	}}}
}

// validate has the promtool of the new image judge the new config, unless it has passed before. That takes a Job and a
// Secret of its own, so that the server sees nothing of a bad config, and needn't be running.
func (s *server) validate(c *sdk.Context, files fileSet) error {
	hash := fnv.New64a()
	hash.Write([]byte(s.deployment.Container().Image + "\n" + files.encode()))
	digest := strconv.FormatUint(hash.Sum64(), 16)
	last, err := exported(c)
	if err == nil && last.Validated != digest {
		err = s.runPromtool(c, files)
	}
	if err != nil {
		return err
	}
	return c.Export("validated", digest)
}

func (s *server) runPromtool(c *sdk.Context, files fileSet) error {
	candidate := files.secret(kube.Name(c.Name, "candidate"))
	job := s.deployment.Job(script("validate")...)
	job.Object.Metadata.Name = kube.Name(c.Name, "promtool")
	// It needs little, and must find room beside the server. It has limits only if that has, as a quota may demand them.
	resources := kube.Resources{Requests: kube.Amounts{CPU: "10m", Memory: "64Mi"}}
	if len(job.Container().Resources.Limits) > 0 {
		resources.Limits = kube.Amounts{CPU: "500m", Memory: "512Mi"}
	}
	job.Container().Resources = k8s.ResourceRequirements{}
	job.Resources(resources)
	pod := job.Pod()
	pod.InitContainers, pod.Affinity, pod.TopologySpreadConstraints, pod.HostNetwork = nil, nil, nil, false
	for i, volume := range pod.Volumes {
		switch {
		case volume.Name == sourceVolume:
			pod.Volumes[i] = source(c, candidate.Ref().Name)
		case volume.PersistentVolumeClaim != nil: // the server may hold it on another node
			pod.Volumes[i] = k8s.Volume{Name: volume.Name, EmptyDir: &k8s.EmptyDirVolumeSource{}}
		}
	}
	// The Job's object is run alone, as its helper would bring the server's claim.
	if err := errors.Join(job.Adapt(c), c.Apply(candidate, s.scripts, s.account)); err != nil {
		return err
	}
	if _, err := c.Job(job.Object); err != nil {
		return fmt.Errorf("the config can't be loaded: %w", err)
	}
	return errors.Join(c.Delete(job), c.Delete(candidate))
}
