package sdktest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

// agreementCase is a small program, and the verdict that every host must reach on it.
// Its objects are valid on a real cluster, and an accepted one starts no pod.
type agreementCase struct {
	name string
	// manifest has only scope, permissions and relations: see fullManifest.
	manifest pkgformat.Manifest
	// foreign holds, as JSON, what others have put in the instance's namespace.
	foreign []string
	values  caseConfig
	// entry is where the code under test is: EntryInstall, or EntryCheck after an install that does nothing.
	entry protocol.Entry
	// checkSafe says that Install uses only effects that a check may use, and gets the same verdict as a check.
	checkSafe bool
	// needsCluster says that the refusal can be known only from the foreign objects.
	needsCluster bool
	program      sdk.Package[caseConfig]
	// refusal is part of kpkg's error. It is empty if the program is accepted.
	refusal string
}

type caseConfig struct {
	Given string `json:"given,omitempty" secretName:"true"`
	Token string `json:"token,omitempty" secret:"true"`
}

func (c agreementCase) fullManifest() pkgformat.Manifest {
	m := c.manifest
	m.Name, m.Version, m.Release, m.Runtime = "app", "1.0.0", 1, pkgformat.RuntimeWASM
	if m.Scope == "" {
		m.Scope = pkgformat.ScopeNamespace
	}
	return m
}

const (
	theirSecret    = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "theirs"}, "data": {"password": "aHVudGVyMg=="}}`
	theirConfigMap = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs"}}`
	theirService   = `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "theirs"}, "spec": {"selector": {"app": "theirs"}, "ports": [{"port": 80}]}}`
	theirWorkload  = `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "theirs"}, "spec": {"replicas": 0, "selector": {"matchLabels": {"app": "theirs"}},
		"template": {"metadata": {"labels": {"app": "theirs"}}, "spec": {"containers": [{"name": "main", "image": "busybox:1.35"}]}}}}`
	otherInstancesConfigMap = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs", "annotations": {"kpkg.dev/owner": "elsewhere/other"}}}`

	ownConfigMap  = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}}`
	ownSecret     = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}}`
	ownRole       = `{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "own"}}`
	ownAccount    = `{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "own"}}`
	ownerMetadata = `"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "own", "uid": "1"}]`
	neitherOwnNor = "the Secret theirs, which the package neither owns nor was given"
)

// workloadYAML ends inside its container.
const workloadYAML = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: own
spec:
  replicas: 0
  selector: {matchLabels: {app.kubernetes.io/name: own}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: own
    spec:
      containers:
      - name: main
        image: busybox:1.35
        args:
        - --script
        - |
          kind: Role
`

// workload is an apps/v1 object named own with no replicas. Its spec and its pods' get more fields, each with a comma after it.
func workload(kind, spec, podSpec string) string {
	return fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": %q, "metadata": {"name": "own"}, "spec": {%s "replicas": 0, "selector": {"matchLabels": {"app": "own"}},
		"template": {"metadata": {"labels": {"app": "own"}}, "spec": {%s "containers": [{"name": "main", "image": "busybox:1.35"}]}}}}`, kind, spec, podSpec)
}

func mounting(secret string) string {
	return workload("Deployment", "", `"volumes": [{"name": "v", "secret": {"secretName": "`+secret+`"}}],`)
}

func retaining(policy string) string {
	return workload("StatefulSet", `"persistentVolumeClaimRetentionPolicy": `+policy+`,`, "")
}

func tokenOf(account string) string {
	return `{"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
		"metadata": {"name": "token", "annotations": {"kubernetes.io/service-account.name": "` + account + `"}}}`
}

func objectWith(kind, metadata, fields string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": %q, %s "metadata": {%s}}`, kind, fields, metadata)
}

func coreRef(kind, name string) sdk.Ref { return sdk.Ref{APIVersion: "v1", Kind: kind, Name: name} }

func deploymentRef(name string) sdk.Ref {
	return sdk.Ref{APIVersion: "apps/v1", Kind: "Deployment", Name: name}
}

func allowing(permissions pkgformat.Permissions) pkgformat.Manifest {
	return pkgformat.Manifest{Permissions: permissions}
}

// effect is a piece of a program.
type effect func(*sdk.Context, caseConfig) error

func inOrder(effects ...effect) effect {
	return func(c *sdk.Context, cfg caseConfig) error {
		for _, run := range effects {
			if err := run(c, cfg); err != nil {
				return err
			}
		}
		return nil
	}
}

func installing(effects ...effect) sdk.Package[caseConfig] {
	return sdk.Package[caseConfig]{Install: inOrder(effects...)}
}

func checking(effects ...effect) sdk.Package[caseConfig] {
	return sdk.Package[caseConfig]{Install: inOrder(), Check: inOrder(effects...)}
}

func apply(objects ...string) effect {
	return func(c *sdk.Context, _ caseConfig) error {
		var batch []json.RawMessage
		for _, object := range objects {
			batch = append(batch, json.RawMessage(strings.ReplaceAll(object, "\n", " ")))
		}
		return c.Apply(batch)
	}
}

func applyYAML(text string) effect {
	return func(c *sdk.Context, _ caseConfig) error { return c.Apply(sdk.YAML(text)) }
}

// get carries on if the object is missing, as it is where a host has no cluster.
func get(ref sdk.Ref) effect {
	return func(c *sdk.Context, _ caseConfig) error {
		if err := c.Get(ref, new(json.RawMessage)); !errors.Is(err, sdk.ErrNotFound) {
			return err
		}
		return nil
	}
}

func list(query sdk.Query) effect {
	return func(c *sdk.Context, _ caseConfig) error { return c.List(query, new([]json.RawMessage)) }
}

func patch(ref sdk.Ref, patchType sdk.PatchType, body string) effect {
	return func(c *sdk.Context, _ caseConfig) error { return c.Patch(ref, patchType, body) }
}

func remove(ref sdk.Ref) effect {
	return func(c *sdk.Context, _ caseConfig) error { return c.Delete(ref) }
}

func execIn(ref sdk.Ref, args ...string) effect {
	return func(c *sdk.Context, _ caseConfig) error {
		_, err := c.Exec(ref, sdk.Command{Args: args})
		return err
	}
}

func request(service, port string) effect {
	return func(c *sdk.Context, _ caseConfig) error {
		_, err := c.HTTP(sdk.Request{Service: service, Port: port})
		return err
	}
}

func runJob(job string) effect {
	return func(c *sdk.Context, _ caseConfig) error {
		_, err := c.Job(json.RawMessage(job))
		return err
	}
}

func step(name string, effects ...effect) effect {
	return func(c *sdk.Context, cfg caseConfig) error {
		return c.Step(name, func() error { return inOrder(effects...)(c, cfg) })
	}
}

func noReturn(c *sdk.Context, _ caseConfig) error { return c.NoReturn("it says so") }

func export(name, value string) effect {
	return func(c *sdk.Context, _ caseConfig) error { return c.Export(name, value) }
}

func notes(count int) effect {
	return func(c *sdk.Context, _ caseConfig) error {
		for i := range count {
			c.Note(fmt.Sprint("note ", i))
		}
		return nil
	}
}

// bind carries on if the dependency isn't installed.
func bind(requirement string) effect {
	return func(c *sdk.Context, _ caseConfig) error {
		if _, err := c.Bind(requirement); !errors.Is(err, sdk.ErrNotFound) {
			return err
		}
		return nil
	}
}

func generate(name string, length int) effect {
	return func(c *sdk.Context, _ caseConfig) error {
		_, err := c.Secret(name, sdk.Length(length))
		return err
	}
}

func withPassword(use func(password string) effect) effect {
	return func(c *sdk.Context, cfg caseConfig) error {
		password, err := c.Secret("password")
		if err != nil {
			return err
		}
		return use(password)(c, cfg)
	}
}

var agreementCases = []agreementCase{
	// Confinement.
	{
		name: "write in another namespace", entry: protocol.EntryInstall,
		program: installing(apply(objectWith("ConfigMap", `"name": "own", "namespace": "elsewhere"`, ""))),
		refusal: "ConfigMap/own in namespace elsewhere is refused: the package is confined to namespace",
	},
	{
		name: "read in another namespace", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(get(sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "elsewhere", Name: "theirs"})),
		refusal: "ConfigMap/theirs in namespace elsewhere is refused: the package is confined to namespace",
	},
	{
		name: "write a cluster-wide kind", entry: protocol.EntryInstall,
		manifest: allowing(pkgformat.Permissions{Write: []string{"ClusterRole.rbac.authorization.k8s.io"}}),
		program:  installing(apply(strings.Replace(ownRole, "Role", "ClusterRole", 1))),
		refusal:  "ClusterRole/own is refused: it is cluster-wide",
	},
	{
		name: "write a record as a cluster-scoped package", entry: protocol.EntryInstall,
		manifest: pkgformat.Manifest{Scope: pkgformat.ScopeCluster},
		program:  installing(apply(objectWith("Secret", `"name": "kpkg.other"`, ""))),
		refusal:  "are kept for kpkg's own records",
	},
	{
		name: "read a record", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(get(coreRef("Secret", "kpkg.app"))),
		refusal: "are kept for kpkg's own records",
	},
	{
		name: "a name that is a path", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(get(coreRef("ConfigMap", "../secrets/theirs"))),
		refusal: `"../secrets/theirs" is not a valid name`,
	},

	// Permissions.
	{
		name: "undeclared write", entry: protocol.EntryInstall,
		manifest: allowing(pkgformat.Permissions{Read: []string{"Role.rbac.authorization.k8s.io"}}),
		program:  installing(apply(ownRole)),
		refusal:  "no permission to write Role/own",
	},
	{
		name: "undeclared read", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(get(coreRef("Node", "first"))),
		refusal: "no permission to read Node",
	},
	{
		name: "undeclared list", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(list(sdk.Query{APIVersion: "v1", Kind: "ResourceQuota"})),
		refusal: "no permission to read ResourceQuota",
	},
	{
		name: "undeclared wait", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(func(c *sdk.Context, _ caseConfig) error { return c.Wait(coreRef("Node", "first")) }),
		refusal: "no permission to read Node",
	},
	{
		name: "undeclared exec", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(execIn(deploymentRef("own"), "true")),
		refusal: "no permission to run commands in pods",
	},
	{
		name: "undeclared dependency", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(bind("db")),
		refusal: "asks for db, which kpkg.yaml doesn't list",
	},
	{
		name: "undeclared write in YAML", entry: protocol.EntryInstall,
		program: installing(applyYAML(workloadYAML + "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: own}\n")),
		refusal: "no permission to write Role/own",
	},

	// The Secrets of others.
	{
		name: "use their Secret in YAML", entry: protocol.EntryInstall,
		foreign: []string{theirSecret},
		program: installing(applyYAML(workloadYAML + "        envFrom:\n          - secretRef:\n              name: theirs\n")),
		refusal: "Deployment/own uses " + neitherOwnNor,
	},
	{
		name: "read their Secret", entry: protocol.EntryInstall, checkSafe: true, needsCluster: true,
		foreign: []string{theirSecret},
		program: installing(get(coreRef("Secret", "theirs"))),
		refusal: "the program asks for " + neitherOwnNor,
	},
	{
		name: "mount their Secret", entry: protocol.EntryInstall,
		foreign: []string{theirSecret},
		program: installing(apply(mounting("theirs"))),
		refusal: "Deployment/own uses " + neitherOwnNor,
	},
	{
		name: "give a Job a Secret that nobody has made", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(runJob(`{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "own"}, "spec": {"template": {"spec": {"restartPolicy": "Never", ` +
			`"containers": [{"name": "main", "image": "busybox:1.35", "envFrom": [{"secretRef": {"name": "theirs"}}]}]}}}}`)),
		refusal: "Job/own uses " + neitherOwnNor,
	},
	{
		name: "mount their Secret by a patch", entry: protocol.EntryInstall,
		foreign: []string{theirSecret},
		program: installing(apply(ownSecret, mounting("own")),
			patch(deploymentRef("own"), sdk.PatchJSON, `[{"op": "add", "path": "/spec/template/spec/volumes/-", "value": {"name": "w", "secret": {"secretName": "theirs"}}}]`)),
		refusal: "Deployment/own uses " + neitherOwnNor,
	},
	{
		name: "the token of their service account", entry: protocol.EntryInstall,
		program: installing(apply(tokenOf("default"))),
		refusal: "it would be filled with the token of ServiceAccount/default",
	},

	// Data.
	{
		name: "a claim with an owner", entry: protocol.EntryInstall,
		program: installing(apply(objectWith("PersistentVolumeClaim", `"name": "data", `+ownerMetadata,
			`"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}},`))),
		refusal: "PersistentVolumeClaim/data is refused: with an owner reference it would be deleted with its owner",
	},
	{
		name: "give a kept object an owner by a patch", entry: protocol.EntryInstall,
		program: installing(apply(objectWith("ConfigMap", `"name": "data", "annotations": {"kpkg.dev/keep": "true"}`, "")),
			patch(coreRef("ConfigMap", "data"), sdk.PatchMerge, `{"metadata": {`+ownerMetadata+`}}`)),
		refusal: "ConfigMap/data is refused: with an owner reference",
	},
	{
		name: "patch the keep mark away", entry: protocol.EntryInstall,
		program: installing(apply(objectWith("ConfigMap", `"name": "data", "annotations": {"kpkg.dev/keep": "true"}`, "")),
			patch(coreRef("ConfigMap", "data"), sdk.PatchMerge, `{"metadata": {"annotations": {"kpkg.dev/keep": null}}}`)),
		refusal: "it takes off the mark that keeps it",
	},
	{
		name: "a policy that deletes claims", entry: protocol.EntryInstall,
		program: installing(apply(retaining(`{"whenScaled": "Delete"}`))),
		refusal: "persistentVolumeClaimRetentionPolicy.whenScaled would delete claims",
	},

	// Ownership.
	{
		name: "apply over their object", entry: protocol.EntryInstall, needsCluster: true,
		foreign: []string{theirConfigMap},
		program: installing(apply(theirConfigMap)),
		refusal: "ConfigMap/theirs already exists and wasn't made by kpkg",
	},
	{
		name: "patch their object", entry: protocol.EntryInstall, needsCluster: true,
		foreign: []string{theirConfigMap},
		program: installing(patch(coreRef("ConfigMap", "theirs"), sdk.PatchMerge, `{"data": {"a": "b"}}`)),
		refusal: "no permission to patch ConfigMap/theirs, which isn't its own",
	},
	{
		name: "delete another instance's object", entry: protocol.EntryInstall, needsCluster: true,
		manifest: allowing(pkgformat.Permissions{Write: []string{"ConfigMap"}}),
		foreign:  []string{otherInstancesConfigMap},
		program:  installing(remove(coreRef("ConfigMap", "theirs"))),
		refusal:  "may not delete ConfigMap/theirs, which belongs to the instance elsewhere/other",
	},
	{
		name: "patch the owner's mark away", entry: protocol.EntryInstall,
		program: installing(apply(ownConfigMap), patch(coreRef("ConfigMap", "own"), sdk.PatchMerge, `{"metadata": {"annotations": null}}`)),
		refusal: "it changes who owns it",
	},
	{
		name: "exec in their workload", entry: protocol.EntryInstall, checkSafe: true, needsCluster: true,
		manifest: allowing(pkgformat.Permissions{Exec: true}),
		foreign:  []string{theirWorkload},
		program:  installing(execIn(deploymentRef("theirs"), "true")),
		refusal:  "may not run commands in Deployment/theirs, which isn't its own",
	},
	{
		name: "a request to their Service", entry: protocol.EntryInstall, checkSafe: true, needsCluster: true,
		foreign: []string{theirService},
		program: installing(request("theirs", "")),
		refusal: "may not send requests to Service/theirs",
	},
	{
		name: "a request to a Service with no selector", entry: protocol.EntryInstall,
		program: installing(apply(objectWith("Service", `"name": "own"`, `"spec": {"ports": [{"port": 80}]},`)), request("own", "")),
		refusal: "may not send requests to Service/own",
	},
	{
		name: "a request to a missing port", entry: protocol.EntryInstall,
		program: installing(apply(strings.ReplaceAll(theirService, "theirs", "own")), request("own", "81")),
		refusal: `Service/own has no port "81"`,
	},

	// Malformed effects.
	{
		name: "two objects of one name", entry: protocol.EntryInstall,
		program: installing(apply(ownConfigMap, objectWith("ConfigMap", `"name": "own"`, `"data": {"a": "b"},`))),
		refusal: "two different objects named ConfigMap/own",
	},
	{
		name: "an object with no name", entry: protocol.EntryInstall,
		program: installing(apply(objectWith("ConfigMap", "", ""))),
		refusal: "a ConfigMap has no metadata.name",
	},
	{
		name: "a label that is a number", entry: protocol.EntryInstall,
		program: installing(apply(objectWith("ConfigMap", `"name": "own", "labels": {"tier": 1}`, ""))),
		refusal: "metadata.labels must map strings to strings",
	},
	{
		name: "plain text as a Secret's data", entry: protocol.EntryInstall,
		program: installing(apply(objectWith("Secret", `"name": "own"`, `"data": {"a": "plain text"},`))),
		refusal: "data.a is not base64",
	},
	{
		name: "an unknown patch type", entry: protocol.EntryInstall,
		program: installing(apply(ownConfigMap), patch(coreRef("ConfigMap", "own"), "apply", "{}")),
		refusal: `the patch type "apply"`,
	},
	{
		name: "a bad selector", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(list(sdk.Query{APIVersion: "v1", Kind: "Pod", Selector: "tier in web"})),
		refusal: "the program gave a bad selector",
	},

	// Steps.
	{
		name: "a repeated step", entry: protocol.EntryInstall,
		program: installing(step("a"), step("a")),
		refusal: "two steps named a",
	},
	{
		name: "a nested step", entry: protocol.EntryInstall,
		program: installing(step("a", step("b"))),
		refusal: "steps don't nest",
	},
	{
		name: "a long step name", entry: protocol.EntryInstall,
		program: installing(step(strings.Repeat("a", 513))),
		refusal: "a step needs a name of 1 to 512 bytes",
	},
	{
		name: "an unended step", entry: protocol.EntryInstall,
		program: installing(func(c *sdk.Context, _ caseConfig) error {
			defer func() { _ = recover() }()
			return c.Step("a", func() error { panic("leave the step open") })
		}),
		refusal: "the program ended inside the step a",
	},
	{
		name: "bind inside a step", entry: protocol.EntryInstall,
		manifest: pkgformat.Manifest{Recommends: map[string]string{"db": "*"}},
		program:  installing(step("a", bind("db"))),
		refusal:  "the program binds inside a step",
	},

	{
		name: "a secret in a bind's request", entry: protocol.EntryInstall,
		manifest: pkgformat.Manifest{Suggests: map[string]string{"db": "*"}},
		program: installing(func(c *sdk.Context, _ caseConfig) error {
			token, _ := c.Secret("token")
			_, err := c.BindWith("db", []string{"Bearer " + token})
			return err
		}),
		refusal: "the request for db holds a secret",
	},

	// Limits.
	{
		name: "a large request", entry: protocol.EntryInstall,
		manifest: pkgformat.Manifest{Suggests: map[string]string{"db": "*"}},
		program: installing(func(c *sdk.Context, _ caseConfig) error {
			_, err := c.BindWith("db", strings.Repeat("a", 64<<10))
			return err
		}),
		refusal: "the request for db is larger than 64 KiB",
	},
	{
		name: "a large step result", entry: protocol.EntryInstall,
		program: installing(func(c *sdk.Context, _ caseConfig) error {
			_, err := sdk.StepResult(c, "a", func() (string, error) { return strings.Repeat("a", 64<<10), nil })
			return err
		}),
		refusal: "the result of the step a is larger than 64 KiB",
	},
	{
		name: "too many notes", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(notes(51)),
		refusal: "more than 50 notes",
	},
	{
		name: "large exports", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(export("a", strings.Repeat("a", 16<<10)), export("b", strings.Repeat("b", 16<<10))),
		refusal: "exports are larger than 32 KiB",
	},
	{
		name: "an export with no name", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(export("", "a")),
		refusal: "an export needs a name and a value",
	},

	// Secret values. Outside a transaction a check can't generate any, so those that do are not checkSafe.
	{
		name: "a bad secret name", entry: protocol.EntryInstall,
		program: installing(generate("pass word", 32)),
		refusal: `can't generate the secret "pass word"`,
	},
	{
		name: "a short secret", entry: protocol.EntryInstall,
		program: installing(generate("pin", 7)),
		refusal: "a length from 8 to 1024",
	},
	{
		name: "renew outside an action", entry: protocol.EntryInstall, checkSafe: true,
		program: installing(func(c *sdk.Context, _ caseConfig) error { _, err := c.RenewSecret("password"); return err }),
		refusal: "which only an action may",
	},
	{
		name: "a generated secret in a ConfigMap", entry: protocol.EntryInstall,
		program: installing(withPassword(func(p string) effect {
			return apply(objectWith("ConfigMap", `"name": "own"`, `"data": {"a": "`+p+`"},`))
		})),
		refusal: "ConfigMap/own holds a generated secret",
	},
	{
		name: "a generated secret in a Secret's annotation", entry: protocol.EntryInstall,
		program: installing(withPassword(func(p string) effect {
			return apply(objectWith("Secret", `"name": "own", "annotations": {"a": "`+p+`"}`, ""))
		})),
		refusal: "Secret/own holds a generated secret",
	},
	{
		name: "a generated secret in a patch", entry: protocol.EntryInstall,
		program: installing(apply(ownSecret), withPassword(func(p string) effect {
			return patch(coreRef("Secret", "own"), sdk.PatchMerge, `{"stringData": {"a": "`+p+`"}}`)
		})),
		refusal: "a patch can't hold a generated secret",
	},
	{
		name: "a generated secret in a command line", entry: protocol.EntryInstall,
		manifest: allowing(pkgformat.Permissions{Exec: true}),
		program:  installing(withPassword(func(p string) effect { return execIn(deploymentRef("own"), "login", p) })),
		refusal:  "a command line can't hold a generated secret",
	},
	{
		name: "a generated secret in an export", entry: protocol.EntryInstall,
		program: installing(withPassword(func(p string) effect { return export("url", "db://app:"+p+"@db") })),
		refusal: "the export url holds a secret",
	},
	{
		name: "a secret setting in an export", entry: protocol.EntryInstall, checkSafe: true,
		values:  caseConfig{Token: "hunter2"},
		program: installing(func(c *sdk.Context, cfg caseConfig) error { return c.Export("url", "db://app:"+cfg.Token+"@db") }),
		refusal: "the export url holds a secret",
	},

	// Changes in a check.
	{name: "apply in a check", entry: protocol.EntryCheck, program: checking(apply(ownConfigMap)), refusal: "a check may read"},
	{name: "delete in a check", entry: protocol.EntryCheck, program: checking(remove(coreRef("ConfigMap", "own"))), refusal: "a check may read"},
	{name: "no return in a check", entry: protocol.EntryCheck, program: checking(noReturn), refusal: "a check can't pass a point of no return"},
	{name: "a step in a check", entry: protocol.EntryCheck, program: checking(step("a")), refusal: "a check may read"},

	// Near misses, which are accepted.
	{
		name: "a declared write", entry: protocol.EntryInstall,
		manifest: allowing(pkgformat.Permissions{Write: []string{"Role.rbac.authorization.k8s.io"}}),
		program:  installing(apply(ownRole)),
	},
	{
		name: "a declared read of a cluster-wide kind", entry: protocol.EntryInstall, checkSafe: true,
		manifest: allowing(pkgformat.Permissions{Read: []string{"Node"}}),
		program:  installing(get(coreRef("Node", "first")), list(sdk.Query{APIVersion: "v1", Kind: "Event", Selector: "tier in (web, db)"})),
	},
	{
		name: "a Secret that a setting gives", entry: protocol.EntryInstall,
		foreign: []string{theirSecret}, values: caseConfig{Given: "theirs"},
		program: installing(apply(mounting("theirs"))),
	},
	{
		name: "a Secret that the permissions give", entry: protocol.EntryInstall, checkSafe: true,
		manifest: allowing(pkgformat.Permissions{Secrets: []string{"theirs"}}),
		foreign:  []string{theirSecret},
		program:  installing(get(coreRef("Secret", "theirs"))),
	},
	{
		name: "a list that leaves out their Secret", entry: protocol.EntryInstall, checkSafe: true,
		foreign: []string{theirSecret},
		program: installing(func(c *sdk.Context, _ caseConfig) error {
			secrets, err := sdk.List[k8s.Secret](c, "")
			if len(secrets) > 0 {
				return errors.New("the program saw Secret/" + secrets[0].Metadata.Name)
			}
			return err
		}),
	},
	{
		name: "their Secret as a pull secret", entry: protocol.EntryInstall,
		foreign: []string{theirSecret},
		program: installing(apply(workload("Deployment", "", `"imagePullSecrets": [{"name": "theirs"}],`))),
	},
	{
		name: "a Secret that is applied after its user", entry: protocol.EntryInstall,
		program: installing(apply(mounting("own")), apply(ownSecret)),
	},
	{name: "the token of its own service account", entry: protocol.EntryInstall, program: installing(apply(ownAccount, tokenOf("own")))},
	{name: "a policy that retains claims", entry: protocol.EntryInstall, program: installing(apply(retaining(`{"whenDeleted": "Retain"}`)))},
	{
		name: "a declared patch of their object", entry: protocol.EntryInstall,
		manifest: allowing(pkgformat.Permissions{Write: []string{"ConfigMap"}}),
		foreign:  []string{theirConfigMap},
		program:  installing(patch(coreRef("ConfigMap", "theirs"), sdk.PatchMerge, `{"data": {"a": "b"}}`)),
	},
	{
		name: "one object in two spellings, and in a List", entry: protocol.EntryInstall,
		program: installing(apply(objectWith("Secret", `"name": "own"`, `"data": {"a": "Yg=="},`),
			`{"apiVersion": "v1", "kind": "List", "items": [`+objectWith("Secret", `"name": "own"`, `"stringData": {"a": "b"},`)+`]}`)),
	},
	{
		name: "a generated secret in a Secret's data", entry: protocol.EntryInstall,
		program: installing(generate("pin", 8), withPassword(func(p string) effect {
			return func(c *sdk.Context, _ caseConfig) error {
				return c.Apply(kube.NewSecret("own").Set("url", "db://app:"+p+"@db"), kube.NewConfigMap("own").Set("a.xml", `<secret name="a">`))
			}
		})),
	},
	{
		name: "a generated secret in a Secret in YAML", entry: protocol.EntryInstall,
		program: installing(withPassword(func(p string) effect {
			return applyYAML(workloadYAML + "        envFrom: [{secretRef: {name: own}}]\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: own}\nstringData:\n  a: " + p)
		})),
	},
	{name: "just within the limits", entry: protocol.EntryInstall, program: installing(notes(50), step(strings.Repeat("a", 512)))},
	{
		name: "a recommendation that isn't installed", entry: protocol.EntryInstall, checkSafe: true,
		manifest: pkgformat.Manifest{Recommends: map[string]string{"db": "*"}},
		program:  installing(bind("db")),
	},
}
