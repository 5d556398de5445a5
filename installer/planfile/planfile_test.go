package planfile_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/planfile"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/state/statetest"
)

const sample = "../../testdata/formats/v1/plan.yaml"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newSite has the package app, which needs lib. Both put the value `word` in a ConfigMap, and `motto` in a Secret.
func newSite(t *testing.T) *installertest.Site {
	site := installertest.NewSite(t.TempDir())
	for name, requires := range map[string]map[string]string{"app": {"lib": "^1"}, "lib": nil} {
		metadata := pkgformat.Metadata{
			Manifest: pkgformat.Manifest{Name: name, Version: "1.0.0", Requires: requires},
			Schema:   json.RawMessage(`{"type":"object","properties":{"word":{"type":"string"},"motto":{"type":"string"},"apiKey":{"type":"string"}}}`),
		}
		site.Catalog.Add(metadata, func(ctx context.Context, start protocol.Start, host effects.Host) (protocol.Done, error) {
			var values struct{ Word, Motto string }
			must(t, json.Unmarshal(start.Config, &values))
			_, err := host.Answer(ctx, protocol.Request{Apply: &protocol.Apply{Objects: []json.RawMessage{
				fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q,"annotations":{"secret-digest":"0a1b2c3d"}},"data":{"word":%q}}`, start.Name, values.Word),
				fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Secret","metadata":{"name":%q},"stringData":{"motto":"<%s>"}}`, start.Name, values.Motto),
			}}})
			return protocol.Done{}, err
		})
	}
	return site
}

// planInstall plans for app with some arguments of --set.
func planInstall(ctx context.Context, t *testing.T, in *installer.Installer, arguments ...string) (*reconcile.Plan, []planfile.Flag) {
	t.Helper()
	var overrides instance.Overrides
	var flags []planfile.Flag
	for _, argument := range arguments {
		edit, err := pkgvalues.Set(argument)
		must(t, err)
		overrides.Values, flags = append(overrides.Values, edit), append(flags, planfile.Flag{Name: "set", Value: argument})
	}
	p, err := in.Install(ctx, installertest.Place, []choose.InstallRequest{installertest.Request("app", "app", "")}, instance.Settings{"": overrides})
	must(t, err)
	return &reconcile.Plan{Plan: p}, flags
}

func save(t *testing.T, site *installertest.Site, arguments ...string) (path string) {
	t.Helper()
	in := installer.New(t.Context(), site.Config(installer.Options{Preview: true}))
	p, flags := planInstall(t.Context(), t, in, arguments...)
	file, err := planfile.New(p, planfile.Command{Name: "install", Arguments: []string{"app"}, Flags: flags, Namespace: installertest.Namespace}, in.Store().Redactor)
	must(t, err)
	path = filepath.Join(t.TempDir(), "plan.yaml")
	must(t, file.Write(path))
	return path
}

var errApplied = errors.New("already applied")

// apply does as the command does. Its error has the differences, if there are any.
func apply(ctx context.Context, t *testing.T, config installer.Config, path string, arguments ...string) error {
	t.Helper()
	file, err := planfile.Read(path)
	must(t, err)
	config.TransactionPrefix = file.ID
	in := installer.New(ctx, config)
	progress, err := file.Progress(ctx, in.Store())
	must(t, err)
	if len(progress.Done) == len(file.Changes) {
		return errApplied
	}
	p, flags := planInstall(ctx, t, in, arguments...)
	if differences := file.Differences(p, flags, progress, in.Store().Redactor); len(differences) > 0 {
		return errors.New(strings.Join(differences, "\n"))
	}
	_, err = in.Execute(ctx, p.Plan)
	return err
}

func TestTheSampleStillApplies(t *testing.T) {
	config := newSite(t).Config(installer.Options{})
	if err := apply(t.Context(), t, config, sample, "word=hello", "motto=another"); err == nil || !strings.Contains(err.Error(), "app: its package, or one of its values") {
		t.Errorf("with another secret: %v", err)
	}
	must(t, apply(t.Context(), t, config, sample, "word=hello", "motto=open-sesame"))
}

func TestTheFileHoldsNoSecret(t *testing.T) {
	for _, c := range []struct{ argument, secret, stored string }{
		{"motto=open-sesame", "open-sesame", "motto"},
		{"apiKey=abc", "abc\n", "apiKey"},
		{"word=postgres://ann:hunter2@db/app", "hunter2", "word"},
		{"word=hello", "0a1b2c3d", "word=hello"},
	} {
		path := save(t, newSite(t), c.argument)
		text, err := os.ReadFile(path)
		must(t, err)
		if strings.Contains(string(text), "="+c.secret) || (len(c.secret) > 4 && strings.Contains(string(text), c.secret)) || !strings.Contains(string(text), "value: "+c.stored+"\n") {
			t.Errorf("with --set %s, the file is:\n%s", c.argument, text)
		}
	}
}

func TestSealsAreSalted(t *testing.T) {
	site := newSite(t)
	first, err := planfile.Read(save(t, site, "motto=open-sesame"))
	must(t, err)
	second, err := planfile.Read(save(t, site, "motto=open-sesame"))
	must(t, err)
	if a, b := first.Changes[1], second.Changes[1]; a.Inputs == b.Inputs || a.Content == b.Content {
		t.Errorf("two files have the same seal: %+v", a)
	}
}

func TestADiffThatIsNotTrueIsRefused(t *testing.T) {
	site := newSite(t)
	path := save(t, site, "word=harmful")
	file, err := planfile.Read(path)
	must(t, err)
	diff := &file.Changes[1].Objects[0].Diff
	*diff = strings.Replace(*diff, "harmful", "harmless", 1)
	must(t, file.Write(path))
	if err := apply(t.Context(), t, site.Config(installer.Options{}), path, "word=harmful"); err == nil || !strings.Contains(err.Error(), "would get `word: harmful`") {
		t.Errorf("got %v", err)
	}
}

func TestAnyDamageIsRefusedButLineEnds(t *testing.T) {
	whole, err := os.ReadFile(sample)
	must(t, err)
	path := filepath.Join(t.TempDir(), "plan.yaml")
	read := func(text string) error {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := planfile.Read(path)
		return err
	}
	must(t, read(strings.ReplaceAll(string(whole), "\n", "\r\n")))
	for i := 0; i < len(whole)-1; i += 7 {
		if read(string(whole[:i])) == nil || read(string(whole[:i])+"~"+string(whole[i+1:])) == nil {
			t.Fatalf("damage at byte %d goes unnoticed", i)
		}
	}
}

func TestAnApplyThatIsKilledAtAnyWriteIsFinished(t *testing.T) {
	path, arguments := save(t, newSite(t), "word=hello"), []string{"word=hello"}
	stride := map[bool]int{false: 1, true: 5}[testing.Short()]
	for writes, killed := 0, true; killed; writes += stride {
		site := newSite(t)
		ctx, cancel := context.WithCancel(t.Context())
		var mu sync.Mutex
		left := writes
		allow := func(do func() error) error {
			mu.Lock()
			defer mu.Unlock()
			if killed = left == 0; killed {
				cancel()
				return context.Canceled
			}
			left--
			return do()
		}
		doomed := site.Config(installer.Options{})
		doomed.Records = site.Records.Client(func(_ context.Context, _ statetest.Write, do func() error) error { return allow(do) })
		doomed.Cluster = site.Cluster.Client(func(_ context.Context, _ installertest.Write, do func() error) error { return allow(do) })
		_ = apply(ctx, t, doomed, path, arguments...) // it may have come to its end
		cancel()
		config := site.Config(installer.Options{})
		if err := apply(t.Context(), t, config, path, arguments...); err != nil && !errors.Is(err, errApplied) {
			t.Fatalf("killed after %d writes: %v", writes, err)
		}
		if err := apply(t.Context(), t, config, path, arguments...); !errors.Is(err, errApplied) || len(site.Cluster.Objects()) != 4 {
			t.Fatalf("killed after %d writes: a further apply gives %v, and there are %d objects", writes, err, len(site.Cluster.Objects()))
		}
	}
}

func TestClustersAreToldApart(t *testing.T) {
	saved := planfile.Cluster{Context: "prod", ID: "uid", Endpoint: "address"}
	for other, want := range map[planfile.Cluster]bool{
		{Context: "ci", ID: "uid", Endpoint: "proxy"}: true, {Context: "prod", ID: "rebuilt", Endpoint: "address"}: false,
		{Endpoint: "address"}: true, {Context: "prod", Endpoint: "elsewhere"}: false,
	} {
		if saved.Is(other) != want {
			t.Errorf("%+v is the same: %t", other, !want)
		}
	}
}
