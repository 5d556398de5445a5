package export

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/internal/mockregistry"
	"kpkg.dev/kpkg/internal/sync"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

const (
	programSchema = `{"properties":{"any":{},"token":{"type":"string","x-kpkg-secret":true},
		"site":{"type":"object","additionalProperties":{"type":"string","contentEncoding":"base64"},"x-kpkg-files":true}}}`
	chartSchema = `{"type":"object","x-kpkg-chart":true}`
	// The secrets of a setting, of a hidden file, of a patch and of an added object.
	token, hiddenFile, inPatch, inObject = "hush-token", "hush-file", "hush-patch", "hush-object"
)

// shelves holds the packages of each repository. The team's app hides the other's.
var shelves = map[string][]string{
	"team": {
		"{name: app, version: 1.0.0, requires: {lib: ^1}, recommends: {extra: '*'}}",
		"{name: app, version: 1.0.0, release: 2, requires: {lib: ^1}, recommends: {extra: '*'}}",
		"{name: app, version: 1.1.0, requires: {lib: ^1}, suggests: {extra: '*'}}",
		"{name: app, version: 1.4.0, oneWay: ['1.4']}",
		"{name: app, version: 2.0.0-rc.1}",
		"{name: app, version: 2.0.0}",
		"{name: lib, version: 1.0.0}", "{name: lib, version: 1.2.0}", "{name: extra, version: 0.1.0}", "{name: extra, version: 0.2.0}",
		"{name: operator, version: 1.0.0, scope: cluster}", "{name: operator, version: 1.1.0, scope: cluster}",
		"{name: chart, version: 1.0.0}", "{name: chart, version: 1.1.0}",
	},
	"other": {"{name: app, version: 1.0.0}", "{name: app, version: 1.3.0}"},
}

var (
	sources = []string{
		"app@1.0.0-1", "app@1.0.0-2", "app@1.1.0", "app@1.4.0", "app@2.0.0-rc.1", "app", "other/app@1.0.0", "extra@0.1.0", "extra",
		"REGISTRY/team/app@1.0.0-1", "REGISTRY/other/app@1.0.0", "chart@1.0.0", "operator@1.0.0",
	}
	oddValues = []string{
		`"yes"`, `"1.10"`, `"0o7"`, `"null"`, `""`, `" a\n\n b \n"`, `"\ta: #b"`, `"é😀\u0085\u2028"`, `"\u001b\u007f"`, `"2001-01-01"`, `"<<"`, `20000000`, `9007199254740993`, `1.5`, `1e-7`,
		`true`, `[]`, `{}`, `[null,{"a":[1]}]`, `{"a.b":{"on":"off"},"<<":"x","1":2}`, `"has-` + token + `"`,
	}
)

// showsConfig runs every package as a program that puts its settings into a Secret.
type showsConfig struct{}

func (showsConfig) Preload(context.Context, *registry.Package) {}

func (showsConfig) Program(*registry.Package) effects.Program {
	return installertest.ProgramFunc(func(ctx context.Context, start protocol.Start, host effects.Host) (protocol.Done, error) {
		shown := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Secret","metadata":{"name":%q},"data":{"shown":%q}}`, start.Name, base64.StdEncoding.EncodeToString(start.Config))
		_, err := host.Answer(ctx, protocol.Request{Apply: &protocol.Apply{Objects: []json.RawMessage{shown}}})
		return protocol.Done{}, err
	})
}

// world is a registry, and a cluster that is reached from machines of their own.
type world struct {
	*testing.T
	*rand.Rand
	address string
	client  *registry.Client
	site    *installertest.Site
}

func (w world) newMachine() *repoindex.Catalog {
	catalog := repoindex.NewCatalog(w.client, repoindex.Options{ConfigDir: w.TempDir(), CacheDir: w.TempDir()})
	w.Cleanup(catalog.Close)
	return catalog
}

func (w world) installer(catalog *repoindex.Catalog, options installer.Options) *installer.Installer {
	config := w.site.Config(options)
	config.Catalog, config.Runtime = catalog, showsConfig{}
	return installer.New(w.Context(), config)
}

func pick[T any](w world, items ...T) T { return items[w.IntN(len(items))] }

func (w world) sometimes() bool { return w.IntN(3) == 0 }

func (w world) overrides(name string, isChart bool) instance.Overrides {
	var o instance.Overrides
	set := func(arg string) { o.Values = append(o.Values, must(pkgvalues.SetJSON(arg))) }
	value := pick(w, oddValues...)
	set("any=" + value)
	if w.sometimes() || strings.Contains(value, token) {
		set(`token="` + token + `"`)
	}
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	switch {
	case isChart:
		o.Values = append(o.Values, must(pkgvalues.Set("bytes=20000000,id=9007199254740993,gone=null")))
	case w.sometimes():
		set(fmt.Sprintf(`site={"index.html":%q,"a/empty":"",%q:%q}`, encode("\x00\xff"+name), pick(w, "b c.txt", "Index.html", `a\..\up`), encode("x")))
	case w.sometimes():
		set(fmt.Sprintf(`site={"index.html":%q,".env":%q}`, encode(name), encode(hiddenFile)))
	}
	added := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"%s-added"},"stringData":{"key":%q}}`, name, inObject)
	patches := []state.Patch{
		must(patch.ReadObjects("objects.yaml", added))[0],
		{File: "secret.yaml", Target: state.PatchTarget{Kind: "Secret", Name: name}, Body: fmt.Appendf(nil, `{"stringData":{"key":%q}}`, inPatch)},
		{File: "label.yaml", Target: state.PatchTarget{Kind: "Secret"}, Body: []byte(`{"metadata":{"labels":{"a":"1"}}}`)},
	}
	w.Shuffle(len(patches), func(i, j int) { patches[i], patches[j] = patches[j], patches[i] })
	o.Patches = patches[:w.IntN(len(patches)+1)]
	if name != "operator" && w.sometimes() {
		o.Serve = state.Consent{"team-*"}
	}
	return o
}

// installByHand installs a few instances, and holds some.
func (w world) installByHand(catalog *repoindex.Catalog) {
	ctx := w.Context()
	for i := range 1 + w.IntN(4) {
		source, place := pick(w, sources...), installed.Place{Namespace: pick(w, "a", "b")}
		request := choose.InstallRequest{Name: fmt.Sprint("i", i), Spec: must(repoindex.ParseAddress(strings.Replace(source, "REGISTRY", w.address, 1)))}
		if !request.Spec.Indexed() {
			request.Package = must(catalog.Find(ctx, request.Spec))
		}
		if strings.HasPrefix(source, "operator") {
			request.Name = "operator"
		}
		w.Logf("install %s --name %s -n %s", source, request.Name, place.Namespace)
		overrides := w.overrides(request.Name, strings.HasPrefix(source, "chart"))
		w.install(catalog, place, request, overrides)
		if w.sometimes() {
			must(w.installer(catalog, installer.Options{}).Amend(ctx, place, request.Name, func(r *state.Record) { r.Held = true }))
		}
	}
	// An older dependency in one namespace than a sync would choose.
	place := installed.Place{Namespace: "a"}
	if _, has := w.state()["a/lib"]; has && w.sometimes() {
		w.install(catalog, place, installertest.Request("lib", "lib", "1.0.0"), instance.Overrides{})
		must(w.installer(catalog, installer.Options{}).Amend(ctx, place, "lib", func(r *state.Record) { r.Reason = state.ReasonDependency }))
	}
}

func (w world) install(catalog *repoindex.Catalog, place installed.Place, request choose.InstallRequest, overrides instance.Overrides) {
	in := w.installer(catalog, installer.Options{NoRecommends: w.sometimes()})
	p, err := in.Install(w.Context(), place, []choose.InstallRequest{request}, instance.Settings{"": overrides})
	noError(w.T, err)
	noError(w.T, p.Err())
	must(in.Execute(w.Context(), p))
}

func (w world) summaries() []state.Summary {
	return must(state.NewStore(w.site.Records.Client(nil)).List(w.Context(), ""))
}

// state describes each instance and each object.
func (w world) state() map[string]string {
	described := map[string]string{}
	for _, s := range w.summaries() {
		described[s.Key().Namespace+"/"+s.Name] = fmt.Sprint(s.Release, s.Namespace, s.Reason, s.Relations.Met(), s.Relations.Serves)
	}
	for id, obj := range w.site.Cluster.Objects() {
		if object.KindOf(id) == object.KindSecret {
			described[id.Namespace+" "+id.String()] = fmt.Sprint(obj.Object["data"], obj.Object["stringData"], obj.GetLabels()["a"])
		}
	}
	return described
}

// export writes the file, as one or with folders, and returns the variables of its secrets for another cluster.
func (w world) export(catalog *repoindex.Catalog) (path string, variables map[string]string) {
	path = filepath.Join(w.TempDir(), "packages.yaml")
	options := Options{Dir: pick(w, "", filepath.Dir(path))}
	x := must(Describe(w.Context(), w.installer(catalog, installer.Options{}), catalog, installertest.Place, w.summaries(), options))
	must(x.Save(path, false))
	text := string(must(os.ReadFile(path)))
	w.Log(text)
	if strings.Contains(text, "hush") || strings.Contains(text, "aHVzaC") {
		w.Error("the export holds a secret")
	}
	variables = map[string]string{}
	for _, s := range x.secrets {
		byLabel := map[string]string{"token": token, "any": "has-" + token, "key": inPatch}
		variables[s.ref.Env] = cmp.Or(byLabel[s.label], hiddenFile)
		if strings.Contains(s.place, "object") {
			variables[s.ref.Env] = inObject
		}
	}
	return path, variables
}

func (w world) open(catalog *repoindex.Catalog, path string) *sync.Job {
	return must(sync.Open(sync.Inputs{}, []string{path}, catalog, nil))
}

func (w world) plan(catalog *repoindex.Catalog, path string) (*installer.Installer, *reconcile.Plan) {
	job, options := w.open(catalog, path), installer.Options{ForceConflicts: true}
	job.Configure(&options)
	in := w.installer(catalog, options)
	p, err := job.Plan(w.Context(), in, nil, "default")
	noError(w.T, err)
	noError(w.T, p.Err())
	return in, p
}

func (w world) sync(path string) {
	in, p := w.plan(w.newMachine(), path)
	must(in.Execute(w.Context(), p.Plan))
}

func (w world) lock(path string) {
	job := w.open(w.newMachine(), path)
	noError(w.T, job.Relock(w.Context()))
	must(job.Lock.Write())
}

func (w world) wantClean(path, when string) {
	w.Helper()
	if _, p := w.plan(w.newMachine(), path); p.Differs() && !p.OnlyTakesOver() {
		w.Fatalf("%s, a check finds differences: %s", when, must(json.Marshal([]any{p.Changes, p.TakeOvers, p.HeldBack})))
	}
}

func (w world) roundTrip() {
	machine := w.newMachine()
	for _, name := range []string{"team", "other"} {
		must(machine.Add(w.Context(), repoindex.Repository{Name: name, Address: w.address + "/" + name, Priority: repoindex.DefaultPriority, AllowUnsigned: true}))
	}
	w.installByHand(machine)
	before := w.state()
	path, variables := w.export(machine)
	w.wantClean(path, "after the export")
	if w.sometimes() {
		w.lock(path)
		w.wantClean(path, "after a lock")
	}
	if w.sometimes() {
		// The file comes to keep the instances, and then another is exported.
		w.sync(path)
		path, _ = w.export(machine)
		w.wantClean(path, "for what another file keeps")
	}
	bare, _ := w.export(w.newMachine())
	w.wantClean(bare, "from a machine without the repositories")

	w.site = installertest.NewSite(w.TempDir())
	for name, value := range variables {
		w.Setenv(name, value)
	}
	w.sync(path)
	after := w.state()
	for _, key := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		if before[key] != after[key] {
			w.Fatalf("on an empty cluster %s is\n%s, and not\n%s", key, after[key], before[key])
		}
	}
}

func TestRoundTrip(t *testing.T) {
	server := mockregistry.Start(mockregistry.Quirks{})
	defer server.Close()
	w := world{T: t, address: registry.Scheme + server.Host, client: registry.NewClient(registry.Options{CacheDir: t.TempDir()})}
	publisher := w.newMachine()
	for name, shelf := range shelves {
		for _, text := range shelf {
			metadata := pkgformat.Metadata{Manifest: must(pkgformat.ParseManifest("kpkg.yaml", []byte(text))), Schema: json.RawMessage(programSchema)}
			if metadata.Name == "chart" {
				metadata.Schema = json.RawMessage(chartSchema)
			}
			metadata.Entries = []string{"install", "upgrade"}
			artifact := must(registry.NewArtifact(metadata, []pkgformat.Program{{Platform: pkgformat.PlatformWASM, Data: []byte(name + text)}}))
			must(publisher.Publish(t.Context(), artifact, w.address+"/"+name, repoindex.PublishOptions{}))
		}
	}
	seeds := uint64(60)
	if testing.Short() {
		seeds = 6
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			w.T, w.Rand, w.site = t, rand.New(rand.NewPCG(seed, 0)), installertest.NewSite(t.TempDir())
			w.roundTrip()
		})
	}
}
