package rabbit

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

// broker is an instance whose series a test can change, and which notes its tasks and Jobs.
type broker struct {
	*sdktest.Instance
	t      *testing.T
	series Series
	ran    []string
	stdin  string
	job    k8s.Job
}

func newBroker(t *testing.T, series Series, values sdktest.Values) *broker {
	b := &broker{t: t}
	p := series.lifecycle()
	p.Install = func(c *sdk.Context, cfg config) error { return b.series.install(c, cfg) }
	p.Undo = func(c *sdk.Context, cfg config, step sdk.UndoStep) error { return b.series.undo(c, cfg, step) }
	b.Instance = sdktest.New(t, p)
	b.Exec = func(_ sdk.Ref, command sdk.Command) sdktest.Output {
		b.ran, b.stdin = append(b.ran, strings.Join(command.Args[3:], " ")), command.Stdin
		return sdktest.Output{}
	}
	b.Job = func(job k8s.Job) sdktest.Output {
		b.ran, b.job = append(b.ran, job.Metadata.Name), job
		return sdktest.Output{}
	}
	b.must(b.installSeries(series, values))
	return b
}

func (b *broker) installSeries(series Series, values sdktest.Values) error {
	b.series, b.Version = series, series.name+".0"
	return b.Install(values)
}

func (b *broker) must(errs ...error) {
	b.t.Helper()
	if err := errors.Join(errs...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *broker) mustHaveRun(want ...string) {
	b.t.Helper()
	if !slices.Equal(b.ran, want) {
		b.t.Errorf("ran %q, want %q", b.ran, want)
	}
	b.ran = nil
}

func (b *broker) filesSeries() string {
	return sdktest.Get[k8s.PersistentVolumeClaim](b.Instance, "app-data").Metadata.Annotations[seriesAnnotation]
}

func mustFail(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("the error is %v, want one with %q", err, want)
	}
}

func envOf(container k8s.Container, name string) string {
	return container.Env[slices.IndexFunc(container.Env, func(v k8s.EnvVar) bool { return v.Name == name })].Value
}

func TestABindingIsMadeOnceAndOnlyAPurgeDeletesIt(t *testing.T) {
	b := newBroker(t, Series42, nil)
	b.must(b.Bind("admin", nil), b.Bind("admin", nil), b.Unbind(sdk.Binding{Dependent: "admin"}),
		b.Bind("admin", nil), b.Unbind(sdk.Binding{Dependent: "admin", Purge: true}))
	b.mustHaveRun("bind kpkg-admin", "bind kpkg-admin", "purge kpkg-admin")
}

func TestARotationMovesTheSecretToAStandIn(t *testing.T) {
	for _, test := range []struct{ dependent, generated, secret, user, vhost string }{
		{"", adminSecret, "app", "admin", "%2F"},
		{"shop", bindingSecret, "binding.app.shop", "kpkg-shop", "kpkg-shop"},
	} {
		b, renewal := newBroker(t, Series42, nil), sdktest.Renewal(test.generated)
		b.must(b.Bind("shop", nil), b.Rotate(sdk.Prepare, test.dependent, test.generated))
		url := string(sdktest.Get[k8s.Secret](b.Instance, test.secret).Data[urlKey])
		if want := "amqp://" + test.user + ".stand-in:" + renewal.Old + "@app.test.svc:5672/" + test.vhost; url != want || b.stdin != renewal.Old+"\n" {
			t.Errorf("the stand-in got %q and its url is %q, want %q", b.stdin, url, want)
		}
		for _, phase := range []sdk.RotationPhase{sdk.Switch, sdk.Retire} {
			b.must(b.Rotate(phase, test.dependent, test.generated))
			if b.stdin != renewal.New+"\n" {
				t.Errorf("%s gave %q, and not the new password", phase, b.stdin)
			}
		}
		b.mustHaveRun("bind kpkg-shop", "add-stand-in "+test.user, "set-password "+test.user, "retire-stand-in "+test.user)
	}
}

func TestEachNodeOfAnUpgradeHasItsOwnSettingsAndForwardsNothing(t *testing.T) {
	b := newBroker(t, Series313, sdktest.Values{
		"image": "mine:3.13", "parameters": map[string]string{"old": "1"}, "plugins": []string{"rabbitmq_shovel", "rabbitmq_mqtt"},
	})
	b.must(b.installSeries(Series42, sdktest.Values{"plugins": []string{"rabbitmq_federation"}}))
	pod := b.job.Spec.Template.Spec
	var got []string
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		got = append(got, c.Image, envOf(c, "SERIES"), envOf(c, "PARAMETERS"), envOf(c, "PLUGINS"))
	}
	if want := []string{"mine:3.13", "3.13", "old = 1\n", "['rabbitmq_mqtt'].", Series42.image, "4.2", "", "[]."}; !slices.Equal(got, want) {
		t.Errorf("the Job has %q, want %q", got, want)
	}
}

func TestOnlyAConversionThatSucceedsMarksTheClaim(t *testing.T) {
	b := newBroker(t, Series313, nil)
	succeed := b.Job
	b.Job = func(k8s.Job) sdktest.Output { return sdktest.Output{Code: 1} }
	if err := b.installSeries(Series42, nil); err == nil || b.filesSeries() != "3.13" {
		t.Errorf("after a failed Job, the claim says %s: %v", b.filesSeries(), err)
	}
	b.Job = succeed
	b.must(b.Install(nil), b.Install(nil))
	b.mustHaveRun("app-upgrade")
	if b.filesSeries() != "4.2" {
		t.Errorf("the claim says %s", b.filesSeries())
	}
}

func TestThereIsNoWayBackToOlderFiles(t *testing.T) {
	const refusal = "are RabbitMQ 4.2's, which 3.13 can't read"
	b := newBroker(t, Series313, nil)
	b.must(b.Uninstall(), b.installSeries(Series42, nil))
	b.mustHaveRun("app-upgrade")

	b.RollbackTo = "3.13.7"
	mustFail(t, b.Undo(Series42.oneWayStep()), refusal)
	b.RollbackTo = "4.2.1"
	b.must(b.Undo(Series42.oneWayStep()))

	mustFail(t, b.installSeries(Series313, nil), refusal)
	b.must(b.Uninstall())
	mustFail(t, b.Install(nil), refusal)
}

func TestABackupSaysWhatItLacks(t *testing.T) {
	b := newBroker(t, Series42, nil)
	b.Exec = func(_ sdk.Ref, command sdk.Command) sdktest.Output {
		return sdktest.Output{Text: command.Args[3] + " of " + command.Args[4] + "\n"}
	}
	saved, err := b.Backup("shop")
	b.must(err)
	if !slices.Equal(b.Last.Warnings, []string{"omissions of kpkg-shop"}) || !slices.Equal(saved.Streams, []sdktest.Stream{{Name: stream, Data: "save of kpkg-shop\n"}}) {
		t.Errorf("saved %q, with the warnings %q", saved.Streams, b.Last.Warnings)
	}
}

func TestABackupLoadsUnlessItsSeriesIsNewer(t *testing.T) {
	b := newBroker(t, Series313, nil)
	saved := sdktest.Backup{Version: "3.13.9", Streams: []sdktest.Stream{{Name: stream}}}
	b.must(b.Restore(saved))
	saved.Version = "4.2.5"
	mustFail(t, b.Restore(saved), "run `kpkg upgrade app@4.2` first")
	b.mustHaveRun("load")
}

func TestADependentsRestoreHasItsPresentPassword(t *testing.T) {
	b := newBroker(t, Series42, nil)
	b.must(b.Bind("shop", nil))
	password := b.stdin
	b.must(b.Restore(sdktest.Backup{Version: "3.13.7", Dependent: "shop", Streams: []sdktest.Stream{{Name: stream, Data: "frames"}}}))
	b.mustHaveRun("bind kpkg-shop", "load kpkg-shop")
	if b.stdin != password+"frames" {
		t.Errorf("the task read %q", b.stdin)
	}
}

func TestSettingsStayText(t *testing.T) {
	for _, test := range []struct{ key, value, want string }{
		{"a = 1\nb", "1", "is not a key"},
		{"listeners.tcp.other", "5673", "the package manages it"},
		{"load_definitions", "/x", "the package manages it"},
		{"cluster_name", "a\ndefault_user = b", "can't hold"},
		{"cluster_name", "a#b", "can't hold"},
		{"cluster_name", "$(ADMIN_USER)", "can't hold"},
		{"cluster_name", " ", "can't hold"},
		{"cluster_name", strings.Repeat("x", maxParameterBytes), "the limit is 64 KiB"},
	} {
		mustFail(t, config{Parameters: map[string]string{test.key: test.value}}.validate(), test.want)
	}
	mustFail(t, config{Plugins: []string{"a','b"}}.validate(), "is not a plugin's name")
	if err := (config{Parameters: map[string]string{"default_user_tags.x": "true"}}).validate(); err != nil {
		t.Error(err)
	}
}
