package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"kpkg.dev/kpkg/internal/faultproxy"
)

// lab is what the tests that inject faults share.
type lab struct {
	*suite
	config *rest.Config
	api    *rest.RESTClient
	// packages holds v1.kpkg to v3.kpkg of the fixture killable, and the same under the name twin.
	packages string
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLab(t *testing.T) *lab {
	l := &lab{suite: newSuite(t), packages: t.TempDir()}
	config, err := clientcmd.BuildConfigFromFlags("", l.cluster.Kubeconfig)
	noError(t, err)
	l.config = dynamic.ConfigFor(config)
	l.config.QPS = -1
	l.api, err = rest.UnversionedRESTClientFor(l.config)
	noError(t, err)
	return l
}

func (l *lab) buildKillable(t *testing.T) {
	for file, manifest := range map[string]string{
		"v1.kpkg": "", "v2.kpkg": "name: killable\nversion: 2.0.0\n", "v3.kpkg": "name: killable\nversion: 3.0.0\n",
		"twin.kpkg": "name: twin\nversion: 1.0.0\n",
	} {
		artifact, err := l.fixtures.artifact(variant{"killable", manifest})
		noError(t, err)
		noError(t, os.WriteFile(filepath.Join(l.packages, file), artifact, 0o644))
	}
}

// site is one test's namespace, not yet created, and the machine from which it works there.
type site struct {
	*lab
	t               *testing.T
	namespace, home string
	// cold says that home lacks the shared compiled programs.
	cold bool
}

func (l *lab) newSite(t *testing.T) *site {
	s := &site{lab: l, t: t, namespace: "e2e-faults-" + strings.ToLower(rand.Text()[:8])}
	t.Cleanup(func() { s.deleteLater("/api/v1/namespaces/" + s.namespace) })
	return s.otherMachine()
}

func (s *site) deleteLater(path string) {
	_ = s.api.Delete().AbsPath(path).Do(context.Background()) // it may never have been made
}

// otherMachine returns the site as seen from a KPKG_HOME that has nothing but compiled code.
func (s *site) otherMachine() *site {
	other := *s
	other.home, other.cold = s.t.TempDir(), false
	noError(s.t, shareCompileCache(other.home))
	return &other
}

func (s *site) path(resource string) string {
	group := map[string]string{"leases": "/apis/coordination.k8s.io/v1", "jobs": "/apis/batch/v1"}[resource]
	if group == "" {
		group = "/api/v1"
	}
	return group + "/namespaces/" + s.namespace + "/" + resource
}

func listIn[T any](s *site, resource string) []T {
	s.t.Helper()
	body, err := s.api.Get().AbsPath(s.path(resource)).DoRaw(s.t.Context())
	noError(s.t, err)
	var list struct{ Items []T }
	noError(s.t, json.Unmarshal(body, &list))
	return list.Items
}

func (s *site) create(path, object string) error {
	return s.api.Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body([]byte(object)).Do(s.t.Context()).Error()
}

func (s *site) createNamespace() {
	noError(s.t, s.create("/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q}}`, s.namespace)))
}

// process is a run of kpkg, behind a proxy of its own.
type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	proxy *faultproxy.Proxy
	// started is closed once cmd.Process is set.
	started chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

func (s *site) prepare(command string) *process {
	p := &process{t: s.t, started: make(chan struct{})}
	p.cmd = exec.CommandContext(s.t.Context(), s.kpkg, strings.Fields(command)...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = s.packages, p, p
	return p
}

func (s *site) launch(p *process, intercept faultproxy.Interceptor) *process {
	var err error
	p.proxy, err = faultproxy.Start(s.config, faultproxy.Options{Intercept: intercept})
	noError(s.t, err)
	s.t.Cleanup(p.proxy.Close)
	kubeconfig := filepath.Join(s.t.TempDir(), "kubeconfig")
	noError(s.t, p.proxy.WriteKubeconfig(kubeconfig, s.namespace))
	p.cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "KPKG_HOME=" + s.home, "HOME=" + s.home}
	if s.cold {
		p.cmd.Env = append(p.cmd.Env, noBackgroundCompile)
	}
	noError(s.t, p.cmd.Start())
	close(p.started)
	return p
}

func (s *site) start(command string, intercept faultproxy.Interceptor) *process {
	return s.launch(s.prepare(command), intercept)
}

// run runs a command that must succeed, and returns what it printed.
func (s *site) run(command string) string {
	s.t.Helper()
	return s.start(command, nil).exits(0)
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

func (p *process) said() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func (p *process) signal(signal os.Signal) {
	<-p.started
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Error(err)
	}
}

// killed is the exit code of a process that a signal ended.
const killed = -1

func (p *process) wait() int {
	_ = p.cmd.Wait() // the code says it all
	p.proxy.Close()
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) exits(want int) string {
	p.t.Helper()
	if code := p.wait(); code != want {
		p.t.Fatalf("kpkg %s exited with %d, want %d:\n%s", p.cmd.Args[1:], code, want, p.said())
	}
	return p.said()
}

func (p *process) until(what string, done func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("waited in vain for %s; kpkg said:\n%s", what, p.said())
		}
	}
}

func (p *process) untilItSays(text string) {
	p.t.Helper()
	p.until(fmt.Sprintf("%q", text), func() bool { return strings.Contains(p.said(), text) })
}

func mustSay(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Fatalf("%q is missing from:\n%s", text, output)
		}
	}
}

func mustNotSay(t *testing.T, output, text string) {
	t.Helper()
	if strings.Contains(output, text) {
		t.Fatalf("%q is in:\n%s", text, output)
	}
}
