package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// filesDir is where the sync's pod has its CA, its known hosts and its registry logins.
const filesDir = "/etc/kpkg"

type syncConfig struct {
	Source    string   `json:"source" doc:"What kpkg sync -f takes: git+URL#REF:PATH, or oci://HOST/NAME:TAG" pattern:"^((git\\+|oci://)\\S+)?$"`
	Overlays  []string `json:"overlays" doc:"Files of the source to lay over the first, from its folder"`
	Namespace string   `json:"namespace" doc:"For entries that name none; by default, default, or the first of the agent's namespaces if it has no rights there" pattern:"^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$"`
	Interval  string   `json:"interval" doc:"Time between two syncs" default:"1m"`
	Timeout   string   `json:"timeout" doc:"Limit for each wait: lock, rollout or Job" default:"5m"`
	PlanOnly  bool     `json:"planOnly" doc:"Change nothing, and only say what differs"`
	Atomic    bool     `json:"atomic" doc:"Undo all of a commit if one instance fails"`
	Adopt     bool     `json:"adopt" doc:"Take over objects that kubectl or Helm made"`

	ServiceAccount string `json:"serviceAccount" doc:"Existing service account, in the agent's namespace, whose rights the sync has"`
	ClusterRole    string `json:"clusterRole" doc:"Or a ClusterRole to give a new one, in the agent's namespaces or else everywhere"`

	Username       string `json:"username" doc:"Name for Git over HTTPS"`
	Password       string `json:"password" doc:"Password or token for Git over HTTPS" secret:"true"`
	SSHKey         string `json:"sshKey" doc:"Private key for Git over SSH" secret:"true"`
	KnownHosts     string `json:"knownHosts" doc:"The SSH server's keys, as ssh-keyscan prints them"`
	AgeKey         string `json:"ageKey" doc:"Private age keys for the files that SOPS has encrypted" secret:"true"`
	FromSecret     string `json:"fromSecret" doc:"Existing Secret whose keys become variables: KPKG_GIT_PASSWORD, KPKG_GIT_SSH_KEY or SOPS_AGE_KEY" secretName:"true"`
	RegistrySecret string `json:"registrySecret" doc:"Existing Secret with logins for registries, from kubectl create secret docker-registry" secretName:"true"`
	CA             string `json:"ca" doc:"Certificates of more CAs for Git and registries, in PEM form"`
	PlainHTTP      bool   `json:"plainHTTP" doc:"Allow Git servers and registries with no TLS"`

	Resources kube.Resources `json:"resources" doc:"CPU and memory; by default the pod requests 50m and 256Mi"`
}

var (
	syncFailing = kube.Rule{
		Alert: "KpkgSyncFailing", Expr: `kpkg_sync_failing{job="$job"} == 1`, For: "15m",
		Labels:      map[string]string{"severity": "warning"},
		Annotations: map[string]string{"summary": "The latest commit can't be applied. Run kpkg status -A."},
	}
	sourceDown = kube.Rule{
		Alert: "KpkgSyncNotPulling", Expr: `absent(kpkg_sync_source_up{job="$job"} == 1)`, For: "15m",
		Labels:      map[string]string{"severity": "warning"},
		Annotations: map[string]string{"summary": "The kpkg agent is down or can't fetch its source, so no commit is applied. Run kpkg status -A."},
	}
)

func (s syncConfig) validate() error {
	for _, setting := range [][2]string{{"interval", s.Interval}, {"timeout", s.Timeout}} {
		if length, err := time.ParseDuration(setting[1]); err != nil || length < time.Second {
			return fmt.Errorf("sync.%s is %q: write it as in 30s or 5m", setting[0], setting[1])
		}
	}
	scheme, rest, _ := strings.Cut(strings.TrimPrefix(s.Source, "git+"), "://")
	host, _, _ := strings.Cut(rest, "/")
	overSSH := scheme != "https" && scheme != "http" && scheme != "oci"
	switch {
	case !overSSH && strings.Contains(host, "@"):
		return errors.New("sync.source holds a login, which anyone who can list pods would see: give it as sync.username and sync.password")
	case overSSH && s.KnownHosts == "":
		return errors.New("a source over SSH needs the server's keys: check what ssh-keyscan HOST prints, and give it with --set-file sync.knownHosts=FILE")
	case overSSH && s.SSHKey == "" && s.FromSecret == "":
		return errors.New("a source over SSH needs a private key: give it with --set-file sync.sshKey=FILE")
	case (s.ServiceAccount == "") == (s.ClusterRole == ""):
		return errors.New("choose the rights of whoever can push to the source: set either sync.serviceAccount to an account of yours, or sync.clusterRole to a role such as edit or cluster-admin")
	}
	return nil
}

// newSyncer returns the Deployment that syncs, and what gives it its rights. It is apart from the one that repairs, so that neither has the other's.
// Its old pod stays until the new one is ready, and so can undo an upgrade of the agent that doesn't start.
func newSyncer(c *sdk.Context, cfg config, namespaces []string) (*kube.Deployment, []any, error) {
	s, name := cfg.Sync, kube.Name(c.Name, "sync")
	if err := s.validate(); err != nil {
		return nil, nil, err
	}
	if s.Namespace == "" && len(namespaces) > 0 && !slices.Contains(namespaces, "default") {
		s.Namespace = cfg.Namespaces[0]
	}
	s.Namespace = cmp.Or(s.Namespace, "default")
	syncer := kube.NewDeployment(name, cfg.Image).Resources(s.Resources.OrRequests("50m", "256Mi")).Command(s.command(c.Namespace)...).Env("KPKG_HOME", "/tmp/kpkg")
	health := syncer.Port("health", 8080)
	syncer.Ready(health.HTTPProbe("/readyz"))
	s.giveLogins(syncer, name)

	account := s.ServiceAccount
	var access []any
	if account == "" {
		account = name
		// A binding's role can't be changed, so its name has the role's.
		access = append(bind(c, name+":"+s.ClusterRole, s.ClusterRole, account, namespaces), kube.NewServiceAccount(account))
	}
	syncer.Pod().ServiceAccountName, syncer.Pod().AutomountServiceAccountToken = account, new(true)
	// A sync with rights in only some namespaces needs their names, to find what it installed in one that the file no longer mentions.
	lister := kube.Name(name, "namespaces")
	access = append(access, bind(c, lister, lister, account, nil), &k8s.ClusterRole{
		Metadata: k8s.ObjectMeta{Name: lister}, Rules: []k8s.PolicyRule{{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"list"}}},
	})
	named := k8s.ObjectMeta{Name: kube.Name(name, "status")}
	return syncer, append(access,
		&k8s.Role{Metadata: named, Rules: []k8s.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "create", "patch"}}}},
		&k8s.RoleBinding{
			Metadata: named, RoleRef: k8s.RoleRef{APIGroup: rbac, Kind: "Role", Name: named.Name},
			Subjects: []k8s.Subject{{Kind: "ServiceAccount", Name: account, Namespace: c.Namespace}},
		},
	), nil
}

func (s syncConfig) command(home string) []string {
	words := []string{
		"/kpkg", "sync", "--watch", "--file=" + s.Source, "--namespace=" + s.Namespace, "--status-namespace=" + home,
		"--interval=" + s.Interval, "--timeout=" + s.Timeout, "--health-address=:8080",
	}
	for _, overlay := range s.Overlays {
		words = append(words, "--file="+overlay)
	}
	for _, flag := range []struct {
		word string
		set  bool
	}{
		{"--check", s.PlanOnly}, {"--yes", !s.PlanOnly}, {"--atomic", s.Atomic}, {"--adopt", s.Adopt},
		{"--plain-http", s.PlainHTTP}, {"--registry-ca=" + filesDir + "/trust/ca.pem", s.CA != ""},
	} {
		if flag.set {
			words = append(words, flag.word)
		}
	}
	// Kubernetes would put the variable in the place of $(NAME).
	for i, word := range words {
		words[i] = strings.ReplaceAll(word, "$", "$$")
	}
	return words
}

// giveLogins keeps what the pod trusts in a Secret too, as the sync may write the namespace's ConfigMaps.
func (s syncConfig) giveLogins(syncer *kube.Deployment, name string) {
	if s.FromSecret != "" {
		syncer.EnvAll(kube.ExistingSecret(s.FromSecret))
	}
	variables := secretOf(kube.Name(name, "env"), map[string]string{
		"KPKG_GIT_USERNAME": s.Username, "KPKG_GIT_PASSWORD": s.Password, "KPKG_GIT_SSH_KEY": s.SSHKey, "SOPS_AGE_KEY": s.AgeKey,
	})
	if variables != nil {
		syncer.EnvAll(variables)
	}
	if trust := secretOf(kube.Name(name, "trust"), map[string]string{"ca.pem": s.CA, "known_hosts": s.KnownHosts}); trust != nil {
		syncer.Mount(filesDir+"/trust", trust).Env("SSH_KNOWN_HOSTS", filesDir+"/trust/known_hosts")
	}
	if s.RegistrySecret != "" {
		logins := kube.ExistingSecret(s.RegistrySecret).Volume()
		logins.Secret.Items = []k8s.KeyToPath{{Key: ".dockerconfigjson", Path: "config.json"}}
		syncer.Pod().Volumes = append(syncer.Pod().Volumes, logins)
		container := syncer.Env("DOCKER_CONFIG", filesDir+"/docker").Container()
		container.VolumeMounts = append(container.VolumeMounts, k8s.VolumeMount{Name: logins.Name, MountPath: filesDir + "/docker", ReadOnly: true})
	}
}

// secretOf returns a Secret with the values that aren't empty, or nil.
func secretOf(name string, values map[string]string) *kube.Secret {
	secret := kube.NewSecret(name)
	for key, value := range values {
		if value != "" {
			secret.Set(key, value)
		}
	}
	if len(secret.Object.Data) == 0 {
		return nil
	}
	return secret
}
