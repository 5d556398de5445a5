package main

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func installWith(t *testing.T, more sdktest.Values) (*sdktest.Instance, error) {
	values := sdktest.Values{"image": "kpkg:1", "to": "s3://backups/prod"}
	maps.Copy(values, more)
	in := sdktest.New(t, kpkgBackup)
	return in, in.Install(values)
}

func TestKeysStayOffTheCommandLine(t *testing.T) {
	in, err := installWith(t, sdktest.Values{"passphrase": "correct horse\n", "accessKey": "the-id", "secretKey": "the-secret", "instances": []string{"shop", "blog"}})
	if err != nil {
		t.Fatal(err)
	}
	cronJob := sdktest.Get[k8s.CronJob](in, "app")
	want := strings.Fields("/kpkg backup --namespace=test --to=s3://backups/prod --keep=14 shop blog")
	if got := cronJob.Spec.JobTemplate.Spec.Template.Spec.Containers[0].Command; !slices.Equal(got, want) {
		t.Errorf("the command is %q", got)
	}
	if got := cronJob.Metadata.Annotations[instancesAnnotation]; got != "shop,blog" {
		t.Errorf("it is marked for %q", got)
	}
	if got := string(sdktest.Get[k8s.Secret](in, "app-env").Data["KPKG_BACKUP_PASSPHRASE"]); got != "correct horse" {
		t.Errorf("the passphrase is %q", got)
	}
}

func TestRefusals(t *testing.T) {
	for want, values := range map[string]sdktest.Values{
		"always encrypted":  {},
		"can't both be set": {"passphrase": "secret", "recipients": []string{"age1abc"}},
		"names one file":    {"passphrase": "secret", "to": "s3://backups/one.backup"},
		"as in 30m":         {"passphrase": "secret", "deadline": "2"},
		"go together":       {"passphrase": "secret", "accessKey": "the-id"},
	} {
		if _, err := installWith(t, values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", values, err, want)
		}
	}
}
