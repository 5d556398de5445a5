package main

import (
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

type values = sdktest.Values

func TestOnlyShellSyntaxGetsAShell(t *testing.T) {
	for line, want := range map[command][]string{
		" ":                             nil,
		"bin/rails  db:migrate\r\n":     {"bin/rails", "db:migrate"},
		"app --mode=web":                {"app", "--mode=web"},
		`["app", "two words", "$HOME"]`: {"app", "two words", "$HOME"},
	} {
		if got := line.words(); !slices.Equal(got, want) {
			t.Errorf("%q gives %q", line, got)
		}
	}
	for _, line := range []string{"a && b", "serve -p $PORT", "A=1 app", "exec app", "a\nb", "echo 'a  b'", "[ -f x ]"} {
		if got := command(line).words(); !slices.Equal(got, []string{"/bin/sh", "-c", line}) {
			t.Errorf("%q gives %q", line, got)
		}
	}
}

func TestMigrationRunsOncePerImage(t *testing.T) {
	in := sdktest.New(t, webapp)
	in.Dependencies["postgresql"] = values{"url": sdk.SecretKey{Secret: "s", Key: "url"}}
	settings := values{"migrate": "up"}
	for _, change := range []struct {
		name  string
		value any
		runs  int
	}{
		{"image", "a:1", 1}, {"replicas", 2, 0}, {"env", values{"A": "b"}, 0},
		{"image", "a:2", 1}, {"image", "a:1", 0}, {"database", true, 1}, {"migrate", "up --all", 1},
	} {
		settings[change.name] = change.value
		if err := in.Install(settings); err != nil || len(in.Last.Steps) != change.runs {
			t.Errorf("%s=%v ran %v, %v", change.name, change.value, in.Last.Steps, err)
		}
	}
}

func TestWorkersOwnResourcesReplaceTheWebs(t *testing.T) {
	in := sdktest.New(t, webapp)
	err := in.Install(values{
		"image": "a", "resources": values{"limits": values{"memory": "256Mi"}},
		"workers": values{"big": values{"command": "w", "resources": values{"requests": values{"memory": "1Gi"}}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	if got := sdktest.Get[k8s.Deployment](in, "app-worker-big").Spec.Template.Spec.Containers[0].Resources; got.Limits != nil || got.Requests["memory"] != "1Gi" {
		t.Errorf("resources %+v", got)
	}
}

func TestBadSettingsAreExplained(t *testing.T) {
	for want, settings := range map[string]values{
		"set autoscale.max":              {"autoscale": values{"min": 2}},
		"port and env both set":          {"env": values{"PORT": "1"}},
		"database and secrets both set":  {"database": true, "secrets": values{"DATABASE_URL": "x"}},
		"env and generate both set":      {"env": values{"A": "x"}, "generate": []string{"A"}},
		`"A B" is not a variable's name`: {"env": values{"A B": "x"}},
		`"Mail_Out" can't be part`:       {"workers": values{"Mail_Out": values{"command": "w"}}},
		"migrate has a no-break space":   {"migrate": "a\u00a0&& b"},
		"give minute, hour":              {"jobs": values{"j": values{"command": "w", "schedule": "daily"}}},
		"set secrets.REDIS_URL instead":  {"cache": true},
	} {
		settings["image"] = "a"
		if err := sdktest.New(t, webapp).Install(settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOpenShiftAssignsOnlyAUserThatIsNotSet(t *testing.T) {
	in := sdktest.New(t, webapp)
	in.Facts.APIs = append(in.Facts.APIs, "security.openshift.io/v1")
	settings := values{"image": "a", "workers": values{"mail": values{"command": "w"}}}
	for _, isSet := range []bool{false, true} {
		if isSet {
			settings["user"] = 1000
		}
		if err := in.Install(settings); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"app", "app-worker-mail"} {
			pod := sdktest.Get[k8s.Deployment](in, name).Spec.Template.Spec
			user := pod.Containers[0].SecurityContext.RunAsUser
			if pod.SecurityContext.RunAsUser != nil || (user != nil) != isSet || (len(in.Last.Warnings) > 0) != isSet {
				t.Errorf("with %v, %s runs as %v and %v; warnings %q", settings, name, pod.SecurityContext.RunAsUser, user, in.Last.Warnings)
			}
		}
	}
}
