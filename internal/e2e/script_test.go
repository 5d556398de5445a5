package e2e

import (
	"cmp"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"kpkg.dev/kpkg/internal/gittest"
	"kpkg.dev/kpkg/internal/testcluster"
)

// shellTools are all that a script finds on its PATH besides kpkg and kubectl.
var shellTools = strings.Fields("sh cat chmod cmp cp cut dd find grep head ln ls mkdir mv rm sed sleep sort tail test touch tr wc")

// coldScripts are about a machine's own cache, so they don't get the shared compiled programs.
var coldScripts = strings.Fields("harness second_machine blob_cache clean local_database plain_build caddy_default compile_later")

// full says that `make test-full` is running, which adds the tests that are too slow for CI.
var full = os.Getenv("KPKG_TEST_FULL") != ""

func TestMain(m *testing.M) {
	// Scripts mostly wait, so run more of them than there are cores. The command line overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}

// suite is what all scripts share.
type suite struct {
	cluster  testcluster.Cluster
	root     string // of the module
	kpkg     string // the binary under test
	bin      string // the scripts' PATH
	scratch  string
	kinds    string // the namespaced kinds, with commas
	fixtures *fixtures
}

func TestScript(t *testing.T) {
	s := newSuite(t)
	scripts := s.scripts(t, "*.txtar")
	if full {
		native := filepath.Join(t.TempDir(), "effects_native.txtar")
		noError(t, os.Symlink(filepath.Join(s.root, "testdata", "script", "effects.txtar"), native))
		scripts = append(scripts, native)
	}
	s.run(t, scripts...)
}

// TestAlone runs, one at a time, the scripts whose doings the whole cluster sees.
func TestAlone(t *testing.T) {
	s := newSuite(t)
	for _, script := range s.scripts(t, "alone/*.txtar") {
		t.Run(strings.TrimSuffix(filepath.Base(script), ".txtar"), func(t *testing.T) {
			noError(t, retry(patience, s.noRoutesLeft))
			s.run(t, script)
		})
	}
}

func (s *suite) scripts(t *testing.T, pattern string) []string {
	scripts, err := filepath.Glob(filepath.Join(s.root, "testdata", "script", pattern))
	if err != nil || len(scripts) == 0 {
		t.Fatalf("no scripts match %s: %v", pattern, err)
	}
	scripts = slices.DeleteFunc(scripts, func(script string) bool { return !full && strings.HasSuffix(script, "_slow.txtar") })
	// The longest start first, so that the run doesn't end with them alone.
	long := func(script string) bool {
		return strings.Contains(script, "postgresql_") || strings.Contains(script, "provider_") || strings.Contains(script, "webapp")
	}
	return append(slices.DeleteFunc(slices.Clone(scripts), func(s string) bool { return !long(s) }), slices.DeleteFunc(scripts, long)...)
}

func (s *suite) run(t *testing.T, scripts ...string) {
	testscript.Run(t, testscript.Params{
		Files:               scripts,
		Setup:               s.setUp,
		Condition:           condition,
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"absent":       positive(2, "KIND NAME [FLAG...]", absent),
			"chartrepo":    positive(2, "VAR DIR", serveCharts),
			"deadend":      positive(1, "VAR", deadEnd),
			"defer":        positive(1, "PROGRAM [ARG...]", deferCommand),
			"developer":    positive(1, "PROGRAM [ARG...]", developer),
			"doc":          positive(2, "PAGE DIR", s.docFiles),
			"eventually":   positive(1, "[-stdout REGEXP] [!] PROGRAM [ARG...]", eventually),
			"exits":        positive(2, "CODE PROGRAM [ARG...]", exits),
			"fetch":        s.fetch,
			"fixture":      positive(2, "NAME OUT.kpkg [KPKG.YAML]", s.fixtures.fixture),
			"gitcommit":    positive(2, "DIR SUBJECT", gitCommit),
			"gitserver":    gitServer,
			"hub":          positive(1, "ANSWER.json", serveHub),
			"images":       positive(1, "NAME...", s.images),
			"json":         positive(3, "FILE PATH VALUE", jsonValue),
			"kubeletcert":  positive(1, "signed|self-signed", s.kubeletCertificate),
			"lockfile":     positive(1, "FILE", lockFile),
			"managed":      positive(1, "KUBECONFIG [QUIRK...]", managed),
			"mockregistry": positive(2, "VAR KIND", startMockRegistry),
			"oidc":         positive(2, "VAR TOKENFILE", serveOIDC),
			"openshift":    positive(0, "", s.imitateSCC),
			"proxy":        positive(2, "VAR ADDRESS", startProxy),
			"agekey":       positive(2, "FILE VAR", ageKey),
			"randfile":     positive(2, "FILE SIZE", randFile),
			"registry":     positive(2, "VAR basic|token|referrers", s.startRegistry),
			"released":     positive(2, "FOLDER OUT.kpkg", released),
			"relay":        s.relay,
			"restore":      positive(3, "FROM TO MANAGER", s.restore),
			"shelf":        positive(2, "NAME MANIFESTS", s.fixtures.shelf),
			"snapshot":     positive(0, "", s.snapshot),
			"module":       positive(2, "MODULE@VERSION VAR", moduleFolder),
			"source":       positive(2, "NAME DIR", s.fixtures.source),
			"terminal":     useTerminal,
			"unchanged":    s.unchanged,
			"usecosign":    positive(0, "", useCosign),
			"usego":        positive(0, "", s.fixtures.useGo),
			"usehelm":      positive(0, "", usePinned("helm")),
			"useoras":      positive(0, "", usePinned("oras")),
			"usesops":      positive(0, "", usePinned("sops")),
			"user":         positive(2, "CLUSTERROLE KUBECONFIG", s.user),
			"vacant":       positive(0, "", s.vacant),
		},
	})
}

// positive makes a command that can't be negated and takes at least minArgs arguments.
func positive(minArgs int, usage string, run func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, neg bool, args []string) {
		if neg || len(args) < minArgs {
			ts.Fatalf("this command takes no ! and these arguments: %s", usage)
		}
		run(ts, args)
	}
}

func newSuite(t *testing.T) *suite {
	must := func(path string, err error) string {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return path
	}
	s := &suite{cluster: testcluster.Find(t), root: must(filepath.Abs("../..")), bin: t.TempDir(), scratch: t.TempDir()}
	kpkg := must(filepath.Abs(cmp.Or(os.Getenv("KPKG_TEST_BIN"), "../../bin/kpkg")))
	if _, err := os.Stat(kpkg); err != nil {
		t.Fatalf("%v; run `make build`, or set KPKG_TEST_BIN", err)
	}
	links := map[string]string{"kpkg": kpkg, "kubectl-kpkg": kpkg, "kubectl-install": kpkg, "kubectl": s.cluster.Kubectl}
	links["kubectl_complete-kpkg"], links["kubectl_complete-install"] = kpkg, kpkg
	for _, tool := range shellTools {
		links[tool] = must(exec.LookPath(tool))
	}
	for name, target := range links {
		must("", os.Symlink(target, filepath.Join(s.bin, name)))
	}
	s.kpkg = kpkg
	s.fixtures = &fixtures{root: s.root, kpkg: kpkg, dir: t.TempDir()}
	s.kinds = must(s.listKinds())
	return s
}

func (s *suite) setUp(env *testscript.Env) error {
	script := strings.TrimPrefix(filepath.Base(env.WorkDir), "script-")
	namespace := fmt.Sprintf("e2e-%.20s-%.6s", strings.NewReplacer("_", "-", ".", "-").Replace(script), strings.ToLower(rand.Text()))
	kubeconfig := filepath.Join(env.WorkDir, ".kubeconfig")
	for name, value := range map[string]string{
		"PATH":       s.bin,
		"HOME":       filepath.Join(env.WorkDir, ".home"),
		"KPKG_HOME":  filepath.Join(env.WorkDir, ".kpkg"),
		"KUBECONFIG": kubeconfig,
		"NS":         namespace,
		"REGISTRY":   s.cluster.Registry,
		"REPO":       s.cluster.Registry + "/" + namespace,
		"API_SERVER": s.apiServer(),
		"ROOT":       s.root,
		"KPKG":       s.kpkg,
	} {
		env.Setenv(name, value)
	}
	if slices.Contains(coldScripts, script) {
		// A worker would write to the script's folder while that is being deleted.
		env.Setenv("KPKG_BACKGROUND_COMPILE", "false")
	} else if err := shareCompileCache(env.Getenv("KPKG_HOME")); err != nil {
		return err
	}
	env.Values[snapshotKey{}] = new(snapshot)
	env.Values[terminalKey{}] = new(terminal)
	env.Values[gitServerKey{}] = new(*gittest.Server)
	env.Defer(func() {
		if err := s.deleteNamespaces(namespace); err != nil {
			env.T().Log("clean-up failed:", err)
		}
	})
	return s.writeKubeconfig(kubeconfig, namespace, "")
}
