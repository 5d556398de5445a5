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
	in.Dependencies["mysql"], in.Dependencies["rabbitmq"] = in.Dependencies["postgresql"], in.Dependencies["postgresql"]
	settings := values{"migrate": "up"}
	for _, change := range []struct {
		name  string
		value any
		runs  int
	}{
		{"image", "a:1", 1}, {"replicas", 2, 0}, {"env", values{"A": "b"}, 0},
		{"image", "a:2", 1}, {"image", "a:1", 0}, {"database", true, 1}, {"migrate", "up --all", 1},
		{"queue", true, 0}, {"mysql", true, 1}, {"volume", values{"size": "1Gi"}, 1}, {"volume", values{"size": "2Gi"}, 0},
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
		"set secrets.AMQP_URL instead":   {"queue": true},
		"bucket and env both set":        {"bucket": true, "env": values{"S3_BUCKET": "x"}},
		"set volume.size":                {"volume": values{"path": "/data"}},
		`volume.path is "data"`:          {"volume": values{"size": "1Gi", "path": "data"}},
		`volume.path is "/."`:            {"volume": values{"size": "1Gi", "path": "/."}},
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

func TestMigrationKeepsTheNameThatRecordsHave(t *testing.T) {
	in := sdktest.New(t, webapp)
	err := in.Install(values{"image": "a:1", "migrate": "up"})
	if want := []string{"migrate-a:1-dba89fdb"}; err != nil || !slices.Equal(in.Last.Steps, want) {
		t.Errorf("ran %q, want %q: %v", in.Last.Steps, want, err)
	}
}

func TestBindingsGiveVariables(t *testing.T) {
	for want, settings := range map[string]values{
		"MYSQL_URL=mysql/url DATABASE_URL=mysql/url":      {"mysql": true},
		"DATABASE_URL=postgresql/url MYSQL_URL=mysql/url": {"mysql": true, "database": true},
		"MYSQL_URL=mysql/url":                             {"mysql": true, "secrets": values{"DATABASE_URL": "x"}},
		"AMQP_URL=rabbitmq/url":                           {"queue": true},
		"AWS_SECRET_ACCESS_KEY=s3/secret AWS_ACCESS_KEY_ID=s3/access AWS_ENDPOINT_URL=http://s3 AWS_ENDPOINT_URL_S3=http://s3 " +
			"AWS_REGION=here AWS_DEFAULT_REGION=here S3_BUCKET=files": {"bucket": true},
	} {
		in := sdktest.New(t, webapp)
		for _, name := range []string{"postgresql", "mysql", "rabbitmq"} {
			in.Dependencies[name] = values{"url": sdk.SecretKey{Secret: name, Key: "url"}}
		}
		in.Dependencies["s3"] = values{
			"endpoint": "http://s3", "region": "here", "bucket": "files",
			"accessKey": sdk.SecretKey{Secret: "s3", Key: "access"}, "secretKey": sdk.SecretKey{Secret: "s3", Key: "secret"},
		}
		settings["image"] = "a"
		if err := in.Install(settings); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, v := range sdktest.Get[k8s.Deployment](in, "app").Spec.Template.Spec.Containers[0].Env {
			if v.ValueFrom != nil {
				v.Value = v.ValueFrom.SecretKeyRef.Name + "/" + v.ValueFrom.SecretKeyRef.Key
			}
			got = append(got, v.Name+"="+v.Value)
		}
		if strings.Join(got, " ") != want+" PORT=8080" {
			t.Errorf("%v gives %q", settings, got)
		}
	}
}

func TestAllPodsShareTheVolumeAndItsNode(t *testing.T) {
	in := sdktest.New(t, webapp)
	pods := map[string]k8s.PodTemplateSpec{}
	in.Job = func(job k8s.Job) sdktest.Output {
		pods["migration"] = job.Spec.Template
		return sdktest.Output{}
	}
	err := in.Install(values{
		"image": "a", "replicas": 2, "migrate": "up", "volume": values{"size": "1Gi", "path": "/files/"},
		"workers": values{"w": values{"command": "w"}}, "jobs": values{"j": values{"command": "j", "schedule": "@daily"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	pods["job"] = sdktest.Get[k8s.CronJob](in, "app-job-j").Spec.JobTemplate.Spec.Template
	for _, name := range []string{"app", "app-worker-w"} {
		deployment := sdktest.Get[k8s.Deployment](in, name)
		pods[name] = deployment.Spec.Template
		if deployment.Spec.Strategy.Type != "Recreate" {
			t.Errorf("%s has the strategy %+v", name, deployment.Spec.Strategy)
		}
	}
	for _, name := range []string{"migration", "job", "app", "app-worker-w"} {
		pod := pods[name]
		term := pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
		if pod.Metadata.Labels[volumeLabel] != "app-data" || term.LabelSelector.MatchLabels[volumeLabel] != "app-data" {
			t.Errorf("%s has the labels %v, and runs beside %v", name, pod.Metadata.Labels, term.LabelSelector)
		}
		if !slices.ContainsFunc(pod.Spec.Containers[0].VolumeMounts, func(m k8s.VolumeMount) bool { return m.MountPath == "/files" }) {
			t.Errorf("%s mounts %v", name, pod.Spec.Containers[0].VolumeMounts)
		}
	}
}
