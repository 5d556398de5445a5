// The kpkg-agent package runs `kpkg repair --watch`, and `kpkg sync --watch`, in the cluster.
package main

import (
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

const rbac = "rbac.authorization.k8s.io"

type config struct {
	Image      string         `json:"image" doc:"Image of kpkg, from make image" required:"true" min:"1"`
	Namespaces []string       `json:"namespaces" doc:"The only namespaces to look after, which must exist; by default, all" pattern:"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"`
	Kinds      []string       `json:"kinds" doc:"What it may watch and repair, as kubectl api-resources -o name writes it" pattern:"^[a-z0-9]+(\\.[-a-z0-9]+)*$" default:"[\"configmaps\",\"secrets\",\"services\",\"serviceaccounts\",\"persistentvolumeclaims\",\"deployments.apps\",\"statefulsets.apps\",\"daemonsets.apps\",\"cronjobs.batch\",\"horizontalpodautoscalers.autoscaling\",\"poddisruptionbudgets.policy\",\"ingresses.networking.k8s.io\",\"networkpolicies.networking.k8s.io\"]"`
	ExtraKinds []string       `json:"extraKinds" doc:"More of the same, such as httproutes.gateway.networking.k8s.io" pattern:"^[a-z0-9]+(\\.[-a-z0-9]+)*$"`
	Resources  kube.Resources `json:"resources" doc:"CPU and memory; by default the pod requests 10m and 64Mi"`
	Sync       syncConfig     `json:"sync" doc:"Pulls a packages.yaml from Git or a registry, and syncs it"`
}

var (
	notWatching = kube.Rule{
		Alert: "KpkgAgentNotWatching", Expr: `absent(kpkg_agent_ready{job="$job"} == 1)`, For: "15m",
		Labels:      map[string]string{"severity": "warning"},
		Annotations: map[string]string{"summary": "The kpkg agent is down or can't watch, so drift isn't repaired. See its log."},
	}
	cannotRepair = kube.Rule{
		Alert: "KpkgAgentCannotRepair", Expr: `increase(kpkg_agent_events_total{job="$job", reason="RepairFailed"}[1h]) > 0`,
		Labels:      map[string]string{"severity": "warning"},
		Annotations: map[string]string{"summary": "The kpkg agent has failed to repair an object. Run kpkg verify -A."},
	}
)

func main() { sdk.Main(sdk.Package[config]{Install: install, Check: check}) }

func install(c *sdk.Context, cfg config) error {
	namespaces := slices.Compact(slices.Sorted(slices.Values(cfg.Namespaces)))
	scope := "--all-namespaces"
	if len(namespaces) > 0 {
		scope = "--namespaces=" + strings.Join(namespaces, ",")
	}
	// The rights are among the variables, so that changing them restarts the agent, which remembers a denial.
	agent := kube.NewDeployment(c.Name, cfg.Image).Resources(cfg.Resources.OrRequests("10m", "64Mi")).
		Command("/kpkg", "repair", "--watch", scope, "--health-address=:8080").
		Env("KPKG_HOME", "/tmp/kpkg").Env("KINDS", strings.Join(slices.Concat(cfg.Kinds, cfg.ExtraKinds), ",")).
		ServiceAccount(kube.NewServiceAccount(c.Name))
	health := agent.Port("health", 8080)
	agent.Ready(health.HTTPProbe("/readyz")).Live(health.HTTPProbe("/healthz"))

	access := append([]any{&k8s.ClusterRole{Metadata: k8s.ObjectMeta{Name: c.Name}, Rules: rules(cfg)}}, bind(c, c.Name, c.Name, kube.Name(c.Name), namespaces)...)
	objects := []any{access, agent, health.Service()}
	offers := []kube.Offer{agent.Metrics(8080), notWatching, cannotRepair}
	if cfg.Sync.Source != "" {
		syncer, syncAccess, err := newSyncer(c, cfg, namespaces)
		if err != nil {
			return err
		}
		objects, offers = append(objects, syncAccess, syncer), append(offers, syncer.Metrics(8080), syncFailing, sourceDown)
		c.Note("See which commit is applied with\n  kpkg status -n " + c.Namespace)
	}
	if _, err := kube.OfferMetrics(c, offers...); err != nil {
		return err
	}
	c.Note(fmt.Sprintf("See what it does with\n  kpkg logs %s\nTo edit an instance by hand, first run: kpkg repair --pause NAME", c.Name))
	return c.Apply(objects...)
}

// bind gives a service account a ClusterRole in some namespaces or, with none, everywhere.
func bind(c *sdk.Context, name, clusterRole, account string, namespaces []string) []any {
	role := k8s.RoleRef{APIGroup: rbac, Kind: "ClusterRole", Name: clusterRole}
	subjects := []k8s.Subject{{Kind: "ServiceAccount", Name: account, Namespace: c.Namespace}}
	if len(namespaces) == 0 {
		return []any{&k8s.ClusterRoleBinding{Metadata: k8s.ObjectMeta{Name: name}, RoleRef: role, Subjects: subjects}}
	}
	var bindings []any
	for _, namespace := range namespaces {
		bindings = append(bindings, &k8s.RoleBinding{Metadata: k8s.ObjectMeta{Name: name, Namespace: namespace}, RoleRef: role, Subjects: subjects})
	}
	return bindings
}

// rules lets it restore what it watches, read records, take locks and emit Events. It can delete only Leases.
func rules(cfg config) []k8s.PolicyRule {
	rule := func(kind string, verbs ...string) k8s.PolicyRule {
		resource, group, _ := strings.Cut(kind, ".")
		return k8s.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
	}
	edit := rule("clusterroles."+rbac, "get")
	edit.ResourceNames = []string{"edit"}
	rules := []k8s.PolicyRule{
		rule("secrets", "get", "list", "watch"), rule("leases.coordination.k8s.io", "get", "list", "create", "update", "delete"),
		rule("events", "create"), rule("horizontalpodautoscalers.autoscaling", "list"), edit,
	}
	for _, kind := range slices.Concat(cfg.Kinds, cfg.ExtraKinds) {
		rules = append(rules, rule(kind, "get", "list", "watch", "create", "patch"))
	}
	return rules
}

func check(c *sdk.Context, _ config) error {
	answer, err := c.HTTP(sdk.Request{Service: kube.Name(c.Name), Path: "/readyz"})
	if err == nil && answer.Code() != 200 {
		err = fmt.Errorf("the agent isn't watching: %s", answer.Text())
	}
	return err
}
