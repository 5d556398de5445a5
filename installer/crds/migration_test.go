package crds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/expect"
)

func decode(text string) *object.Object {
	return expect.Must(object.Decode(expect.Must(yaml.YAMLToJSON([]byte(text)))))
}

// widgets returns a CRD whose first version is the storage version.
func widgets(migrates bool, stored string, versions ...string) *object.Object {
	var entries []string
	for i, name := range versions {
		entries = append(entries, fmt.Sprintf("{name: %s, served: true, storage: %v}", name, i == 0))
	}
	return decode(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		metadata: {name: widgets.a.test, generation: 7, annotations: {kpkg.dev/migrate-storage: "%v", %s: abc}}, status: {storedVersions: [%s]},
		spec: {group: a.test, names: {kind: Widget, plural: widgets}, versions: [%s]}}`, migrates, object.DigestAnnotation, stored, strings.Join(entries, ",")))
}

func TestPlanMigration(t *testing.T) {
	for name, test := range map[string]struct {
		live, desired *object.Object
		want          string
	}{
		"a new CRD":     {nil, widgets(true, "", "v2"), ""},
		"not asked for": {widgets(true, "v1", "v1"), widgets(false, "", "v2", "v1"), ""},
		"done":          {widgets(true, "v2", "v2", "v1"), widgets(true, "", "v2"), ""},
		"a new version": {widgets(false, "v1", "v1"), widgets(true, "", "v2", "v1"), "from v1 to v2"},
		"cut short":     {widgets(true, "v1, v2", "v2", "v1"), widgets(true, "", "v2", "v1"), "from v1 to v2"},
		"one goes":      {widgets(false, "v0, v1", "v1", "v0"), widgets(true, "", "v2", "v1"), "from v0 and v1 to v2, and then drop v0"},
	} {
		got := ""
		if m := PlanMigration(test.live, test.desired); m != nil {
			got = strings.TrimPrefix(m.String(), "migrate the stored Widget objects ")
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestTheInterimCRDKeepsTheDroppedVersion(t *testing.T) {
	desired := widgets(true, "", "v2")
	interim := PlanMigration(widgets(false, "v1", "v1"), desired).Interim
	want := []object.CRDVersion{{Name: "v2", Served: true, Storage: true}, {Name: "v1", Served: true}}
	if got := object.Field[object.CRDSpec](interim, "spec").Versions; !slices.Equal(got, want) || object.Annotation(interim, object.DigestAnnotation) != "" {
		t.Errorf("got %v, with %v", got, interim.GetAnnotations())
	}
	if !object.SameContent(desired, widgets(true, "", "v2")) {
		t.Errorf("the wanted CRD has become %v", desired)
	}
}

// server notes patches, and answers the first for each name in failures with that error.
type server struct {
	Server
	objects  map[string]*object.Object
	failures map[string]error

	mu      sync.Mutex
	patches []string
}

func (s *server) Get(_ context.Context, _ object.Resource, _, name string) (*object.Object, error) {
	return s.objects[name], nil
}

func (s *server) List(context.Context, cluster.Query) ([]*object.Object, error) {
	return []*object.Object{widget("a", "v1"), widget("b", "v2")}, nil
}

func (s *server) Patch(_ context.Context, target object.Target, _ types.PatchType, patch []byte, options cluster.WriteOptions) (*object.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.failures[target.Name]
	delete(s.failures, target.Name)
	if err == nil {
		s.patches = append(s.patches, target.Name+"/"+options.Subresource+" "+string(patch))
	}
	return nil, err
}

func widget(name, writtenAt string) *object.Object {
	return decode(`{apiVersion: a.test/v2, kind: Widget, metadata: {name: ` + name + `, resourceVersion: "5", managedFields: [{manager: ann, apiVersion: a.test/` + writtenAt + `}]}}`)
}

func TestStoredVersionsChangeOnlyOnceAllIsRewritten(t *testing.T) {
	const (
		a      = `a/ {"metadata":{"resourceVersion":"5","managedFields":[{"manager":"ann","apiVersion":"a.test/v2"}]}}`
		b      = `b/ {}`
		status = `widgets.a.test/status [{"op":"test","path":"/metadata/generation","value":7},{"op":"replace","path":"/status/storedVersions","value":["v2"]}]`
	)
	notFound := apierrors.NewNotFound(schema.GroupResource{}, "a")
	for name, test := range map[string]struct {
		failure error
		now     *object.Object
		// want is nil if the migration must fail.
		want []string
	}{
		"all is well":         {want: []string{a, b, status}},
		"changed meanwhile":   {apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("stale")), widget("a", "v1"), []string{a, b, status}},
		"deleted meanwhile":   {notFound, nil, []string{b, status}},
		"not found, yet here": {notFound, widget("a", "v1"), nil},
		"refused":             {apierrors.NewBadRequest("a webhook says no"), nil, nil},
	} {
		m := PlanMigration(widgets(false, "v1", "v1"), widgets(true, "", "v2"))
		s := &server{objects: map[string]*object.Object{"widgets.a.test": m.Interim, "a": test.now}, failures: map[string]error{"a": test.failure}}
		err := m.Run(t.Context(), s, cluster.WriteOptions{})
		if test.want == nil {
			if err == nil || slices.Contains(s.patches, status) {
				t.Errorf("%s: got %v after %q", name, err, s.patches)
			}
			continue
		}
		if err != nil || s.patches[len(s.patches)-1] != status || !slices.Equal(slices.Sorted(slices.Values(s.patches)), test.want) {
			t.Errorf("%s: got %v after %q", name, err, s.patches)
		}
	}
}
