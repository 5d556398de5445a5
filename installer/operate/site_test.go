package operate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state"
)

var shopKey = state.Key{Namespace: installertest.Namespace, Name: "shop"}

// site is a cluster in memory, whose objects a test makes as controllers would.
type site struct {
	*installertest.Site
	t      *testing.T
	client *client
}

// client has the logs that a test gives it. Its pods never change, and have no open port.
type client struct {
	cluster.Client
	openLog func(cluster.LogQuery) io.Reader
}

func (c *client) OpenLog(_ context.Context, _ *corev1.Pod, query cluster.LogQuery) (io.ReadCloser, error) {
	return io.NopCloser(c.openLog(query)), nil
}

func (*client) Follow(ctx context.Context, _ cluster.Query, _ func(map[string]*object.Object)) error {
	<-ctx.Done()
	return ctx.Err()
}

func (*client) Tunnel(context.Context, *corev1.Pod, int32, net.Conn) error {
	return errors.New("refused")
}

func newSite(t *testing.T) *site {
	s := &site{Site: installertest.NewSite(t.TempDir()), t: t}
	s.client = &client{Client: s.Cluster}
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("the error is %v, and should have %q", err, part)
	}
}

func decode(t *testing.T, text string) *object.Object {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	must(t, err)
	obj := &object.Object{}
	must(t, json.Unmarshal(encoded, obj))
	return obj
}

// put stores "APIVERSION KIND NAMESPACE/NAME" with more fields in YAML. It bears the mark of a key, or has a controller.
func (s *site) put(what, fields string, mark state.Key, controller *object.Object) *object.Object {
	words := strings.Fields(what)
	obj := decode(s.t, fmt.Sprintf("{apiVersion: %s, kind: %s, %s}", words[0], words[1], fields))
	namespace, name, _ := strings.Cut(words[2], "/")
	obj.SetNamespace(namespace)
	obj.SetName(name)
	if mark != (state.Key{}) {
		obj.SetAnnotations(map[string]string{object.OwnerAnnotation: mark.String()})
	}
	if controller != nil {
		obj.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(controller, controller.GroupVersionKind())})
	}
	s.Cluster.Put(obj)
	return s.Cluster.Objects()[object.IDOf(obj)]
}

func (s *site) own(what, fields string) *object.Object { return s.put(what, fields, shopKey, nil) }

func (s *site) child(controller *object.Object, what, fields string) *object.Object {
	return s.put(what, fields, state.Key{}, controller)
}

func (s *site) operator() Operator {
	store := installer.New(s.t.Context(), s.Config(installer.Options{Timeout: 200 * time.Millisecond})).Store()
	return Operator{Store: store, Client: s.client, Report: event.Reporter{Sink: func(event.Event) {}, Redactor: store.Redactor}}
}

// app opens an instance whose record names the objects, truly or not.
func (s *site) app(key state.Key, recorded ...*object.Object) *App {
	operator, record := s.operator(), state.NewRecord(key)
	record.Namespace, record.Package, record.Pending = installertest.Namespace, "store", &state.Pending{}
	for _, obj := range recorded {
		record.Pending.Touched = append(record.Pending.Touched, object.IDOf(obj))
	}
	app, err := operator.open(s.t.Context(), operator.Store.New(record))
	must(s.t, err)
	return app
}

// running returns the fields of a pod whose containers run.
func running(ready bool, containers ...string) string {
	var specs, statuses []string
	for _, name := range containers {
		specs, statuses = append(specs, "{name: "+name+"}"), append(statuses, "{name: "+name+", containerID: first, state: {running: {}}}")
	}
	condition := map[bool]string{true: "True", false: "False"}[ready]
	return fmt.Sprintf("spec: {containers: [%s]}, status: {phase: Running, containerStatuses: [%s], conditions: [{type: Ready, status: %q}]}",
		strings.Join(specs, ", "), strings.Join(statuses, ", "), condition)
}
