package sdktest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
	"kpkg.dev/kpkg/sdk/sdktest"
)

type config struct {
	Extra bool `json:"extra"`
}

type code = func(*sdk.Context, config) error

func nothing(*sdk.Context, config) error { return nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantList(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func mustInstall(t *testing.T, p sdk.Package[config]) *sdktest.Instance {
	t.Helper()
	in := sdktest.New(t, p)
	must(t, in.Install(nil))
	return in
}

func TestPruningKeepsData(t *testing.T) {
	uninstalls := 0
	in := sdktest.New(t, sdk.Package[config]{
		Install: func(c *sdk.Context, cfg config) error {
			if cfg.Extra {
				must(t, c.Apply(kube.NewConfigMap("extra"), kube.NewClaim("data", "1Gi")))
			}
			return c.Apply(kube.NewConfigMap(c.Name).Set("version", c.Version))
		},
		Uninstall: func(*sdk.Context, config) error { uninstalls++; return nil },
	})
	must(t, in.Install(sdktest.Values{"extra": true}))
	wantList(t, in.Objects(), "ConfigMap/app", "ConfigMap/extra", "PersistentVolumeClaim/data")
	in.Version = "1.1.0"
	must(t, in.Install(nil))
	wantList(t, in.Objects(), "ConfigMap/app", "PersistentVolumeClaim/data")
	wantList(t, []string{sdktest.Get[k8s.ConfigMap](in, "app").Data["version"]}, "1.1.0")
	must(t, in.Uninstall())
	wantList(t, in.Objects(), "PersistentVolumeClaim/data")
	if uninstalls != 1 {
		t.Errorf("the uninstall code ran %d times", uninstalls)
	}
}

func TestMarkedObjectOutlastsRemoval(t *testing.T) {
	in := mustInstall(t, sdk.Package[config]{Install: func(c *sdk.Context, _ config) error {
		key := kube.NewSecret("key").Set("key", "text")
		kube.Keep(&key.Object.Metadata)
		return c.Apply(key, kube.NewSecret("other"))
	}})
	must(t, in.Uninstall())
	wantList(t, in.Objects(), "Secret/key")
}

func TestUpgradeSeesWhatItLeaves(t *testing.T) {
	in := sdktest.New(t, sdk.Package[config]{
		Install: func(c *sdk.Context, _ config) error { return c.Export("first", c.Version) },
		Upgrade: func(c *sdk.Context, cfg config) error {
			var former config
			var first string
			err := errors.Join(c.From.Config(&former), c.Exported().Get("first", &first))
			c.Note(fmt.Sprint(c.From.Version, " ", former.Extra, " ", cfg.Extra, " ", first))
			return errors.Join(err, c.Export("first", first))
		},
	})
	must(t, in.Install(sdktest.Values{"extra": true}))
	in.Version = "2.0.0"
	must(t, in.Install(nil))
	wantList(t, in.Last.Notes, "1.0.0 true false 1.0.0")
	must(t, in.Upgrade("0.9.0", nil))
	wantList(t, in.Last.Notes, "0.9.0 false false 1.0.0")
}

func TestStepsResumeAndUndo(t *testing.T) {
	in := sdktest.New(t, sdk.Package[config]{
		Install: func(c *sdk.Context, _ config) error {
			_, err := sdk.StepResult(c, "prepare", func() (int, error) {
				temporary := kube.NewConfigMap("temporary")
				return 7, errors.Join(c.Apply(kube.NewConfigMap("made"), temporary), c.Delete(temporary))
			})
			return errors.Join(err, c.Step("migrate", kube.NewJob("migrate", "image")))
		},
		Undo: func(c *sdk.Context, _ config, step sdk.UndoStep) error {
			if step.Name != "prepare" {
				return sdk.ErrUnhandled
			}
			var result int
			err := step.Result(&result)
			c.Note(fmt.Sprint(result))
			return err
		},
	})
	in.Job = func(k8s.Job) sdktest.Output { return sdktest.Output{Code: 3, Text: "no disk"} }
	wantError(t, in.Install(nil), "no disk")
	wantList(t, in.Last.Steps, "prepare", "migrate")
	in.Job = nil
	must(t, in.Install(nil))
	wantList(t, in.Last.Steps, "migrate")
	must(t, in.Install(nil))
	wantList(t, in.Last.Steps)
	wantList(t, in.Objects(), "ConfigMap/made", "Job/migrate")

	if err := in.Undo("migrate"); !errors.Is(err, sdk.ErrUnhandled) {
		t.Errorf("got %v", err)
	}
	must(t, in.Undo("prepare"))
	wantList(t, in.Last.Notes, "7")
	must(t, in.Install(nil))
	wantList(t, in.Last.Steps, "prepare") // what has no undo code stays done
}

func TestActionsAndChecksLeaveNoJobs(t *testing.T) {
	in := mustInstall(t, sdk.Package[config]{
		Install: nothing,
		Check:   func(c *sdk.Context, _ config) error { _, err := c.Job(kube.NewJob("probe", "image")); return err },
		Actions: []sdk.Action[config]{{Name: "backup", Run: func(c *sdk.Context, _ config, args []string) error {
			return c.Step("dump-"+args[0], kube.NewJob("dump", "image").Mount("/out", kube.NewClaim("backups", "1Gi")))
		}}},
	})
	for range 2 {
		must(t, in.Action("backup", "a"))
		wantList(t, in.Last.Steps, "dump-a")
	}
	wantList(t, in.Objects(), "PersistentVolumeClaim/backups")
	must(t, in.Check())
	wantList(t, in.Objects(), "PersistentVolumeClaim/backups")
	wantError(t, in.Action("restore"), "no action")
}

func TestBindings(t *testing.T) {
	provider := mustInstall(t, sdk.Package[config]{
		Install: func(c *sdk.Context, _ config) error { return c.Export("host", "db") },
		Bind: func(c *sdk.Context, _ config, b sdk.Binding) error {
			return errors.Join(c.Apply(kube.NewSecret(b.Dependent)), c.Export("user", b.Dependent))
		},
	})
	var exports struct {
		Host string `json:"host"`
		User string `json:"user"`
	}
	must(t, errors.Join(provider.Bind("shop", nil), provider.Bind("blog", &exports), provider.Install(nil)))
	wantList(t, []string{exports.Host, exports.User}, "db", "blog")
	must(t, provider.Unbind(sdk.Binding{Dependent: "shop"}))
	wantList(t, provider.Objects(), "Secret/blog")

	dependent := sdktest.New(t, sdk.Package[config]{Install: func(c *sdk.Context, _ config) error {
		db, err := c.Bind("db")
		if err == nil {
			c.Note(db.Secret("url").Secret)
		}
		return err
	}})
	wantError(t, dependent.Install(nil), "db is not installed")
	dependent.Dependencies["db"] = sdktest.Values{"url": sdk.SecretKey{Secret: "login", Key: "url"}}
	must(t, dependent.Install(nil))
	wantList(t, dependent.Last.Notes, "login")
}

func TestListingSeededObjects(t *testing.T) {
	for selector, want := range map[string][]string{
		"": {"a", "b", "c"}, "tier=web": {"a"}, "tier==db": {"b"}, "tier != web": {"b", "c"}, "tier": {"a", "b"}, "!tier": {"c"}, "tier,tier!=db": {"a"},
		"tier in (web, db)": {"a", "b"}, "tier notin (web),tier": {"b"}, "tier>1": nil,
	} {
		in := sdktest.New(t, sdk.Package[config]{Install: func(c *sdk.Context, _ config) error {
			pods, err := sdk.List[k8s.Pod](c, selector)
			for _, pod := range pods {
				c.Note(pod.Metadata.Name)
			}
			return err
		}})
		for _, meta := range []k8s.ObjectMeta{
			{Name: "b", Labels: map[string]string{"tier": "db"}}, {Name: "a", Labels: map[string]string{"tier": "web"}}, {Name: "c"}, {Name: "d", Namespace: "other"},
		} {
			in.Seed(&k8s.Pod{Metadata: meta}, &k8s.Service{Metadata: meta})
		}
		must(t, in.Install(nil))
		wantList(t, in.Last.Notes, want...)
		wantList(t, in.Objects())
	}
}

func TestRefusesWhatKpkgDoes(t *testing.T) {
	own := kube.NewConfigMap("own")
	leak := func(use func(c *sdk.Context, password string) error) code {
		return func(c *sdk.Context, _ config) error {
			password, err := c.Secret("password")
			return errors.Join(err, c.Apply(own, kube.NewSecret("fine").Set("p", password)), use(c, password))
		}
	}
	for want, install := range map[string]code{
		"export p holds a secret": leak(func(c *sdk.Context, p string) error { return c.Export("p", p) }),
		"ConfigMap/bad holds":     leak(func(c *sdk.Context, p string) error { return c.Apply(kube.NewConfigMap("bad").Set("p", p)) }),
		"a patch can't hold":      leak(func(c *sdk.Context, p string) error { return c.Patch(own, sdk.PatchMerge, map[string]string{"p": p}) }),
		"a command line can't": leak(func(c *sdk.Context, p string) error {
			_, err := c.Exec(own, sdk.Command{Args: []string{p}})
			return err
		}),
		"only an action may":    func(c *sdk.Context, _ config) error { _, err := c.RenewSecret("p"); return err },
		"Service/typo doesn't":  func(c *sdk.Context, _ config) error { _, err := c.HTTP(sdk.Request{Service: "typo"}); return err },
		"ConfigMap/own doesn't": func(c *sdk.Context, _ config) error { return c.Patch(own, sdk.PatchMerge, "{}") },
		"needs an apiVersion":   func(c *sdk.Context, _ config) error { return c.Apply(map[string]string{"kind": "Pod"}) },
		"two steps named a": func(c *sdk.Context, _ config) error {
			return errors.Join(c.Step("a", func() error { return nil }), c.Step("a", func() error { return nil }))
		},
		"binds inside a step": func(c *sdk.Context, _ config) error {
			return c.Step("a", func() error { _, err := c.Bind("db"); return err })
		},
	} {
		wantError(t, sdktest.New(t, sdk.Package[config]{Install: install}).Install(nil), want)
	}
	// kpkg ends the run, so ignoring the error doesn't help.
	in := mustInstall(t, sdk.Package[config]{Install: nothing, Check: func(c *sdk.Context, _ config) error { _ = c.Apply(own); return nil }})
	wantError(t, in.Check(), "a check may read")
}

func TestAServiceMayBeInYAML(t *testing.T) {
	const text = "{apiVersion: v1, kind: Service, metadata: {name: web}}"
	in := mustInstall(t, sdk.Package[config]{
		Install: func(c *sdk.Context, _ config) error { return c.Apply(sdk.YAML(text)) },
		Check:   func(c *sdk.Context, _ config) error { _, err := c.HTTP(sdk.Request{Service: "web"}); return err },
	})
	wantList(t, in.Last.YAML, text)
	must(t, in.Check())
	in.HTTP = func(sdk.Request) sdktest.Output { return sdktest.Output{} }
	wantError(t, in.Check(), "no response")
}

func TestAcceptsWhatMayBeItsOwn(t *testing.T) {
	pod := coreRef("Pod", "own-0")
	controlledPod := objectWith("Pod", `"name": "own-0", "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "own", "controller": true}]`, "")
	for name, c := range map[string]struct {
		code  effect
		setUp func(*sdktest.Instance)
		// from, if set, is a version to upgrade from.
		from string
		// otherwise is the refusal with no setUp and no from.
		otherwise string
	}{
		"a seeded Secret": {code: apply(mounting("theirs")), otherwise: neitherOwnNor, setUp: func(in *sdktest.Instance) { in.Seed(json.RawMessage(theirSecret)) }},
		"a binding's Secret": {code: inOrder(bind("db"), apply(mounting("theirs"))), otherwise: neitherOwnNor, setUp: func(in *sdktest.Instance) {
			in.SeedForeign(json.RawMessage(theirSecret))
			in.Dependencies["db"] = sdktest.Values{"url": sdk.SecretKey{Secret: "theirs", Key: "url"}}
		}},
		"a Secret in YAML that can't be read": {otherwise: neitherOwnNor, setUp: func(in *sdktest.Instance) { in.Version = "2.0.0" },
			code: func(c *sdk.Context, cfg caseConfig) error {
				if c.Version == "2.0.0" {
					must(t, c.Apply(sdk.YAML("{apiVersion: v1, kind: Secret, metadata: {name: &name theirs}}")))
				}
				return apply(mounting("theirs"))(c, cfg)
			}},
		"a workload of an earlier version": {code: execIn(deploymentRef("own"), "true"), otherwise: "Deployment/own doesn't exist", from: "0.9.0"},
		"a pod of its workload": {code: inOrder(apply(retaining("{}")), execIn(pod, "true"), patch(pod, sdk.PatchMerge, "{}")), otherwise: "Pod/own-0 doesn't exist",
			setUp: func(in *sdktest.Instance) { in.SeedForeign(json.RawMessage(controlledPod)) }},
	} {
		t.Run(name, func(t *testing.T) {
			newInstance := func() *sdktest.Instance {
				in := sdktest.New(t, installing(c.code))
				in.Manifest = &sdktest.Manifest{Permissions: sdktest.Permissions{Exec: true}, Dependencies: []string{"db"}}
				return in
			}
			wantError(t, newInstance().Install(nil), c.otherwise)
			in := newInstance()
			if c.from != "" {
				must(t, in.Upgrade(c.from, nil))
				return
			}
			c.setUp(in)
			must(t, in.Install(nil))
		})
	}
}

func TestVetsWhatAJSONPatchLeadsTo(t *testing.T) {
	const volumes = "/spec/template/spec/volumes"
	const addTheirs = `{"op": "add", "path": "` + volumes + `/0", "value": {"secret": {"secretName": "theirs"}}}`
	for operations, refusal := range map[string]string{
		`{"op": "replace", "path": "` + volumes + `/0/secret/secretName", "value": "theirs"}`:                                           neitherOwnNor,
		`{"op": "add", "path": "/a", "value": "theirs"}, {"op": "copy", "from": "/a", "path": "` + volumes + `/0/secret/secretName"}`:   neitherOwnNor,
		`{"op": "move", "from": "/metadata/annotations/kpkg.dev~1owner", "path": "/a"}`:                                                 "changes who owns it",
		addTheirs + `, {"op": "remove", "path": "` + volumes + `/0"}`:                                                                   "",
		`{"op": "test", "path": "/kind", "value": "Deployment"}, {"op": "replace", "path": "/spec/strategy/type", "value": "Recreate"}`: "",
	} {
		in := sdktest.New(t, installing(apply(ownSecret, mounting("own")), patch(deploymentRef("own"), sdk.PatchJSON, "["+operations+"]")))
		in.Manifest = &sdktest.Manifest{}
		agreementCase{refusal: refusal}.judge(t, in.Install(nil))
	}
}
