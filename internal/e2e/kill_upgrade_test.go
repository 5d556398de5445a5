package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/internal/faultproxy"
	"kpkg.dev/kpkg/state"
)

// upgradeStory is an upgrade of a server, during which a client writes.
type upgradeStory struct {
	instance string
	// command upgrades the instance, which is installed.
	command string
	// steps are all those that the upgrade runs, in order, with pointOfNoReturn among them if it has one.
	steps []string
	// cutsAt holds those of the steps that are no steps to kpkg, each with a test of a write or a command:
	// whether the kill falls there, and whether the request still reaches the server.
	cutsAt map[string]func(*http.Request) (cuts, passes bool)
	// undoIn names the steps at which a kill is also undone. Each costs another run of the steps before it.
	undoIn []string
	writer writer
	// stored returns the writes that the server has, as the writer logs them.
	stored func() []string
	// servesOld and servesNew fail the test unless the server has that version.
	servesOld, servesNew func()
}

// pointOfNoReturn stands among an upgrade's steps for the moment just after it has passed that point.
const pointOfNoReturn = "(no return)"

// writer is a client in a pod. Its script, which sh runs, writes through the
// Service for ever, and prints one word for each write that is acknowledged.
type writer struct {
	image string
	// secret has its keys set as variables, such as $host and $password.
	secret string
	script string
}

// writeLoop returns a writer's script for a command that writes the number $n.
func writeLoop(command string) string {
	return `n=0; while sleep 0.5; do n=$((n+1)); { ` + command + `; } >/dev/null 2>&1 && echo $n; done`
}

// killUpgrade kills an upgrade in each of its steps, and has the next run take it up from there. It wants each
// undo to bring the old server back or, past the point of no return, to be refused, and no acknowledged write lost.
func (s *site) killUpgrade(story upgradeStory) {
	s.t.Helper()
	revision := s.mustRecord(story.instance).LastRevision
	s.startWriter(story.writer)
	s.mustKeepWrites(story, "before the upgrade")
	for i, step := range story.steps {
		if slices.Contains(story.undoIn, step) {
			s.killInStep(story, step)
			s.run("history undo -y")
			story.servesOld()
			s.mustKeepWrites(story, "after an undo in "+step)
		}
		s.killInStep(story, step)
		if slices.Contains(story.steps[:i+1], pointOfNoReturn) {
			mustSay(s.t, s.start("history undo -y", nil).exits(1), "point of no return")
		}
	}
	s.run(story.command)
	story.servesNew()
	s.mustKeepWrites(story, "after the upgrade")
	s.deleteLater(s.path("pods") + "/writer")

	for _, step := range s.mustRecord(story.instance).StepsAfter(revision) {
		if step.Scope == "" && !slices.Contains(story.steps, step.Name) {
			s.t.Errorf("the upgrade has run the step %s, in which it was not killed", step.Name)
		}
	}
}

// killInStep kills the upgrade while a step's first write or command takes effect or, if it has none, as the step ends.
func (s *site) killInStep(story upgradeStory, step string) {
	s.t.Helper()
	// Long enough for a command to start in its pod.
	const commandHeadStart = 300 * time.Millisecond
	var (
		mu  sync.Mutex
		cut bool
	)
	p := s.prepare(story.command)
	// judge says whether the cut falls at a request, and whether the request still reaches the server.
	judge := func(r *http.Request) (cuts, passes bool) {
		mu.Lock()
		defer mu.Unlock()
		if cut {
			return true, false
		}
		if cutsAt := story.cutsAt[step]; cutsAt != nil {
			cut, passes = cutsAt(r)
			return cut, passes || !cut
		}
		record, err := s.record(story.instance)
		if err != nil {
			s.t.Error(err)
			return false, true
		}
		mark := record.Step("", step)
		begun := mark != nil && mark.Revision > record.LastRevision
		switch {
		case step == pointOfNoReturn:
			cut = record.Pending != nil && record.Pending.NoReturn != ""
		case begun && mark.Finished:
			cut = true
		case begun && !strings.Contains(r.URL.Path, "/secrets"):
			cut = true
			return true, true
		}
		return cut, !cut
	}
	s.launch(p, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		isCommand := strings.HasSuffix(r.URL.Path, "/exec")
		isWrite := faultproxy.IsWrite(r) && !strings.Contains(r.URL.Path, "/leases")
		if !isCommand && !isWrite {
			server.ServeHTTP(w, r)
			return
		}
		cuts, passes := judge(r)
		if !cuts {
			server.ServeHTTP(w, r)
			return
		}
		if passes && isCommand {
			time.AfterFunc(commandHeadStart, func() { _ = p.cmd.Process.Kill() }) // its next write may have ended it
			server.ServeHTTP(w, r)
			return
		}
		if passes {
			faultproxy.Swallow(r, server)
		}
		p.signal(os.Kill)
		faultproxy.Drop()
	})
	s.t.Logf("killed in %s:\n%s", step, p.exits(killed))
}

func (s *site) startWriter(w writer) {
	s.t.Helper()
	pod, err := json.Marshal(corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "writer"},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(0)),
			Containers: []corev1.Container{{
				Name: "main", Image: w.image, Command: []string{"sh", "-c", w.script},
				EnvFrom: []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: w.secret}}}},
			}},
		},
	})
	noError(s.t, err)
	noError(s.t, s.create(s.path("pods"), string(pod)))
}

// mustKeepWrites waits until the writer gets through again, and then looks for every write that it has logged.
func (s *site) mustKeepWrites(story upgradeStory, when string) {
	s.t.Helper()
	var acknowledged []string
	atFirst := -1
	noError(s.t, retry(patience, func() error {
		log, err := s.api.Get().AbsPath(s.path("pods"), "writer", "log").DoRaw(s.t.Context())
		if err != nil {
			return fmt.Errorf("%s, the writer's log: %w", when, err)
		}
		acknowledged = strings.Fields(string(log))
		if atFirst < 0 {
			atFirst = len(acknowledged)
		}
		if len(acknowledged) == atFirst {
			return errors.New(when + ", the server takes no write")
		}
		return nil
	}))
	stored := story.stored()
	lost := slices.DeleteFunc(slices.Clone(acknowledged), func(write string) bool { return slices.Contains(stored, write) })
	if len(lost) > 0 {
		s.t.Fatalf("%s, the server lacks %d of %d acknowledged writes: %v", when, len(lost), len(acknowledged), lost)
	}
	s.t.Logf("%s, the server has all %d acknowledged writes", when, len(acknowledged))
}

func (s *site) record(instance string) (*state.Record, error) {
	return state.NewStore(recordReader{api: s.api}).Load(s.t.Context(), state.Key{Namespace: s.namespace, Name: instance})
}

func (s *site) mustRecord(instance string) *state.Record {
	s.t.Helper()
	record, err := s.record(instance)
	noError(s.t, err)
	return record
}

// recordReader is as much of a [state.Client] as loading a record needs.
type recordReader struct {
	state.Client
	api *rest.RESTClient
}

func (r recordReader) Get(ctx context.Context, resource state.Resource, namespace, name string) (state.Object, error) {
	body, err := r.api.Get().AbsPath("/api/v1/namespaces", namespace, string(resource), name).DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	object := resource.New()
	return object, json.Unmarshal(body, object)
}

// writeDependent makes NAME.kpkg, a package that binds to a provider if it is installed with the values in NAME.yaml.
func (s *site) writeDependent(name, provider string) {
	s.t.Helper()
	artifact, err := s.fixtures.artifact(variant{"puppet", fmt.Sprintf("{name: %s, version: 1.0.0, requires: {%s: '*'}}\n", name, provider)})
	noError(s.t, err)
	noError(s.t, os.WriteFile(filepath.Join(s.packages, name+".kpkg"), artifact, 0o644))
	noError(s.t, os.WriteFile(filepath.Join(s.packages, name+".yaml"), []byte("install: [{need: "+provider+"}]\n"), 0o644))
}
